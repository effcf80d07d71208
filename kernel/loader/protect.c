// SPDX-License-Identifier: GPL-2.0
/*
 * Making parts of the mirror read-only or writable, by mapping them afresh.
 *
 * That takes mmap_lock, which a fault holds while it waits for the ring to be read. So the ring's
 * reader only queues the changes. The next twin to get a request applies them first, and a work
 * item does if none comes.
 */

#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/mman.h>
#include <linux/sched/mm.h>

#include "process.h"

/* With this many changes waiting, the ring's reader pauses after each batch to let them through. */
#define THROTTLE_BACKLOG 2048
#define THROTTLE_BATCH 256
#define THROTTLE_PAUSE (HZ / 4)
/* Only a proxy that keeps its mmap_lock from us gets this far. */
#define FATAL_BACKLOG 65536

struct change {
	struct list_head link;
	u64 start;
	u64 end;
	/* PROT_NONE unmaps, and PROT_REVOKE leaves the mapping. */
	int protection;
};

static void apply(struct skerry_process *process, const struct change *change)
{
	unsigned long result = 0, size = change->end - change->start;

	if (change->protection == PROT_REVOKE)
		skerry_mirror_revoke(process, change->start, change->end);
	else if (change->protection == PROT_NONE)
		result = vm_munmap(change->start, size);
	else
		result = vm_mmap(process->file, change->start, size, change->protection,
				 MAP_SHARED | MAP_FIXED, change->start);

	guard(spinlock_irq)(&process->enclave->lock);
	WRITE_ONCE(process->protect.count, process->protect.count - 1);
	/* A mapping of the wrong kind is safe: it fails the calls that it cannot serve. */
	if (IS_ERR_VALUE(result) && result != -EINTR && !process->protect.failed) {
		process->protect.failed = true;
		skerry_log_locked(process->enclave,
				  "mirroring a mapping of process %u failed with error %ld, so calls may fail with EFAULT: raise vm.max_map_count",
				  process->id, (long)result);
	}
}

static struct change *next_change(struct skerry_process *process)
{
	struct change *change;

	guard(spinlock_irq)(&process->enclave->lock);
	change = list_first_entry_or_null(&process->protect.changes, struct change, link);
	if (change)
		list_del(&change->link);
	return change;
}

/* Applies the changes that are queued now. The caller runs in the proxy's address space. */
void skerry_protect_apply(struct skerry_process *process)
{
	u32 count = READ_ONCE(process->protect.count);
	struct change *change;

	if (!count || mutex_lock_killable(&process->protect.mutex))
		return;
	while (count-- && !READ_ONCE(process->ended) && (change = next_change(process))) {
		apply(process, change);
		kfree(change);
		cond_resched();
	}
	mutex_unlock(&process->protect.mutex);
	wake_up_all(&process->wait);
}

static void protect_work(struct work_struct *work)
{
	struct skerry_process *process = container_of(work, typeof(*process), protect.work.work);
	struct mem_cgroup *memcg, *previous;

	if (!READ_ONCE(process->protect.count) || !mmget_not_zero(process->mm))
		return;
	memcg = get_mem_cgroup_from_mm(process->mm);
	previous = set_active_memcg(memcg);
	kthread_use_mm(process->mm);
	skerry_protect_apply(process);
	kthread_unuse_mm(process->mm);
	set_active_memcg(previous);
	mem_cgroup_put(memcg);
	mmput(process->mm);
}

/* Waits, for a limited time, until no more than @backlog changes are left. */
void skerry_protect_wait(struct skerry_process *process, u32 backlog)
{
	scoped_guard(spinlock_irq, &process->enclave->lock) {
		if (process->ended || process->protect.count <= backlog)
			return;
		mod_delayed_work(skerry_slow_queue, &process->protect.work, 0);
	}
	wait_event_killable_timeout(process->wait, READ_ONCE(process->protect.count) <= backlog ||
				    READ_ONCE(process->ended), THROTTLE_PAUSE);
}

/* Queues @change, unless it returns false. */
static bool enqueue_locked(struct skerry_process *process, struct change *change)
{
	struct list_head *changes = &process->protect.changes;
	struct change *last = list_last_entry(changes, struct change, link);

	if (process->ended || !process->launched)
		return false;
	/* A program that flips one range back and forth costs Linux nothing. */
	if (!list_empty(changes) && last->start == change->start && last->end == change->end &&
	    last->protection != PROT_REVOKE && change->protection != PROT_REVOKE) {
		last->protection = change->protection;
		return false;
	}
	if (process->protect.count >= FATAL_BACKLOG) {
		skerry_log_locked(process->enclave, "killing process %u, whose mirror cannot be changed",
				  process->id);
		skerry_process_kill_locked(process);
		return false;
	}
	list_add_tail(&change->link, changes);
	WRITE_ONCE(process->protect.count, process->protect.count + 1);
	queue_delayed_work(skerry_slow_queue, &process->protect.work, 1);
	return true;
}

void skerry_protect(struct skerry_process *process, u64 start, u64 end, int protection)
{
	struct change *change;
	u32 count;

	start = max(start, SKERRY_USER_START);
	if (start >= end)
		return;
	change = kmalloc(sizeof(*change), GFP_KERNEL | __GFP_NOFAIL);
	*change = (struct change) { .start = start, .end = end, .protection = protection };

	scoped_guard(spinlock_irq, &process->enclave->lock) {
		if (!enqueue_locked(process, change)) {
			kfree(change);
			return;
		}
		count = process->protect.count;
	}
	if (count >= THROTTLE_BACKLOG && count % THROTTLE_BATCH == 0)
		skerry_protect_wait(process, THROTTLE_BACKLOG / 2);
}

void skerry_protect_init(struct skerry_process *process)
{
	mutex_init(&process->protect.mutex);
	INIT_LIST_HEAD(&process->protect.changes);
	INIT_DELAYED_WORK(&process->protect.work, protect_work);
}

/* The process has ended, so nothing queues the work or a change again. */
void skerry_protect_exit(struct skerry_process *process)
{
	struct change *change;

	cancel_delayed_work_sync(&process->protect.work);
	while ((change = next_change(process)))
		kfree(change);
}
