// SPDX-License-Identifier: GPL-2.0
/*
 * The processes that have the device open.
 *
 * A forked child can keep a descriptor open for ever, so what a process has also ends with its
 * address space.
 */

#include <linux/pid.h>

#include "xemem.h"

static struct xemem_process *process_of(struct mmu_notifier *notifier)
{
	return container_of(notifier, struct xemem_process, notifier);
}

static void give_up_everything(struct xemem_process *process)
{
	if (xemem_node) {
		xemem_forward_leave(process);
		return;
	}
	while (!list_empty(&process->segments))
		xemem_segment_end(list_first_entry(&process->segments, struct xemem_segment, of_owner));
	while (!list_empty(&process->accesses))
		xemem_access_end(list_first_entry(&process->accesses, struct xemem_access, of_holder));
}

static void address_space_gone(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	guard(xemem)();
	give_up_everything(process_of(notifier));
}

struct xemem_process *xemem_process_new(void)
{
	struct xemem_process *process = kzalloc(sizeof(*process), GFP_KERNEL_ACCOUNT);

	if (process) {
		INIT_LIST_HEAD(&process->segments);
		INIT_LIST_HEAD(&process->accesses);
		INIT_LIST_HEAD(&process->imports);
	}
	return process;
}

static struct mmu_notifier *new_process(struct mm_struct *mm)
{
	struct xemem_process *process = xemem_process_new();

	return process ? &process->notifier : ERR_PTR(-ENOMEM);
}

static void free_process(struct mmu_notifier *notifier)
{
	kfree(process_of(notifier));
}

static const struct mmu_notifier_ops notifier_operations = {
	.release = address_space_gone,
	.alloc_notifier = new_process,
	.free_notifier = free_process,
};

struct xemem_process *xemem_process_open(void)
{
	struct mmu_notifier *notifier;
	struct xemem_process *process;
	u64 enclave;
	int status;

	if (!current->mm)
		return ERR_PTR(-EINVAL);
	enclave = skerry_current_enclave();
	status = skerry_windows_prepare();
	notifier = status ? ERR_PTR(status) : mmu_notifier_get(&notifier_operations, current->mm);
	/* Registering gives way to any signal, though it does not wait for long. */
	if (notifier == ERR_PTR(-EINTR))
		return ERR_PTR(-ERESTARTNOINTR);
	if (IS_ERR(notifier))
		return ERR_CAST(notifier);
	process = process_of(notifier);
	scoped_guard(xemem) {
		if (!process->opens) {
			process->container = xemem_container_enter(current);
			process->pid = task_tgid_nr(current);
			process->enclave = enclave;
			process->key = xemem_new_key();
		}
		if (process->container) {
			process->opens++;
			return process;
		}
	}
	mmu_notifier_put(notifier);
	return ERR_PTR(-ENOMEM);
}

/* Takes away one open, and returns whether that was the last. The caller holds the module's lock. */
bool xemem_process_drop(struct xemem_process *process)
{
	if (--process->opens)
		return false;
	give_up_everything(process);
	xemem_container_leave(process->container);
	process->container = NULL;
	return true;
}

void xemem_process_close(struct xemem_process *process)
{
	scoped_guard(xemem)
		xemem_process_drop(process);
	mmu_notifier_put(&process->notifier);
}
