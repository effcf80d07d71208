// SPDX-License-Identifier: GPL-2.0
/*
 * Whether one process of an enclave may look into another, by the rules in ptrace(2).
 *
 * A delegated call cannot settle that, since the program can change its arguments and its result.
 */

#include <linux/cred.h>
#include <linux/sched/coredump.h>

#include "process.h"

static bool is_peer(const struct cred *target, bool by_real_ids)
{
	const struct cred *own = current_cred();
	kuid_t user = by_real_ids ? own->uid : own->fsuid;
	kgid_t group = by_real_ids ? own->gid : own->fsgid;

	return uid_eq(user, target->uid) && uid_eq(user, target->euid) && uid_eq(user, target->suid) &&
	       gid_eq(group, target->gid) && gid_eq(group, target->egid) &&
	       gid_eq(group, target->sgid) && own->user_ns == target->user_ns &&
	       cap_issubset(target->cap_permitted,
			    by_real_ids ? own->cap_permitted : own->cap_effective);
}

int skerry_may_inspect(struct skerry_enclave *enclave, u32 id, bool by_real_ids)
{
	const struct cred *target = NULL;
	struct skerry_process *process;
	struct task_struct *task;
	bool allowed, dumpable;

	scoped_guard(spinlock_irq, &enclave->lock) {
		guard(rcu)();
		process = skerry_process_find_locked(enclave, id);
		task = process ? pid_task(process->pid, PIDTYPE_PID) : NULL;
		if (task) {
			target = get_task_cred(task);
			/* A process stops being dumpable before its new credentials show. */
			smp_rmb();
			dumpable = get_dumpable(process->mm) == SUID_DUMP_USER;
		}
	}
	if (!target)
		return -ESRCH;
	allowed = (dumpable && is_peer(target, by_real_ids)) ||
		  ns_capable(target->user_ns, CAP_SYS_PTRACE);
	put_cred(target);
	return allowed ? 0 : -EPERM;
}
