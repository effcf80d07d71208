// SPDX-License-Identifier: GPL-2.0
/*
 * Shared mappings of files, for which the enclave borrows Linux's own pages.
 *
 * The proxy has the real mapping, and the enclave follows its page table
 * as a second MMU would. Before Linux unmaps or write-protects a page there, for writeback or
 * truncation say, the co-kernel gives it back. Each borrowed page also holds a reference, so that
 * Linux never reuses one on the word of a co-kernel that does not answer.
 */

#include <linux/delay.h>
#include <linux/file.h>
#include <linux/io.h>
#include <linux/sched/mm.h>

#include "arch.h"
#include "process.h"

#define WITHDRAWAL_SECONDS 5

void skerry_borrow_init(struct skerry_process *process)
{
	mutex_init(&process->borrowed.mutex);
	xa_init_flags(&process->borrowed.pages, XA_FLAGS_ACCOUNT);
}

static struct page *find_page(struct mm_struct *mm, u64 address, bool *writable)
{
	struct page *page, *same;
	long found;

	if (mmap_read_lock_killable(mm))
		return ERR_PTR(-EINTR);
	found = get_user_pages_remote(mm, address, 1, *writable ? FOLL_WRITE : 0, &page, NULL);
	/* A read spares the next write its fault where Linux does so too, as on tmpfs. */
	if (found == 1 && !*writable &&
	    get_user_pages_remote(mm, address, 1, FOLL_WRITE | FOLL_NOFAULT, &same, NULL) == 1) {
		*writable = same == page;
		put_page(same);
	}
	mmap_read_unlock(mm);
	return found == 1 ? page : ERR_PTR(found ?: -EFAULT);
}

/* Takes over the reference to @page, unless it fails. */
static int keep(struct skerry_process *process, u64 address, struct page *page)
{
	struct page *held = xa_load(&process->borrowed.pages, PHYS_PFN(address));
	int status;

	/* Without an invalidation in between, the address still has the same page. */
	if (held) {
		if (held != page)
			return -EFAULT;
		put_page(page);
		return 0;
	}
	status = skerry_arch_page_share(&process->enclave->partition, page_to_phys(page));
	if (status)
		return status;
	/* Reclaim would come back here through the notifier, and wait for our lock. */
	status = xa_insert(&process->borrowed.pages, PHYS_PFN(address), page, GFP_NOWAIT | __GFP_HIGH);
	if (status)
		skerry_arch_page_unshare(&process->enclave->partition, page_to_phys(page));
	return status == -ENOMEM ? -EAGAIN : status;
}

/* Answers @request, unless it fails. -EAGAIN means that Linux changed the mapping meanwhile. */
static int lend(struct skerry_process *process, struct skerry_request *request)
{
	u64 address = request->message.args[0];
	bool writable = request->message.args[1] == 1;
	int status = -EAGAIN;
	u64 invalidations;
	struct page *page;

	scoped_guard(mutex, &process->borrowed.mutex) {
		if (process->borrowed.in_progress)
			return -EAGAIN;
		invalidations = process->borrowed.invalidations;
	}
	page = find_page(process->mm, address, &writable);
	if (IS_ERR(page))
		return PTR_ERR(page);
	guard(mutex)(&process->borrowed.mutex);
	if (READ_ONCE(process->ended))
		status = -ESRCH;
	else if (invalidations == process->borrowed.invalidations)
		status = keep(process, address, page);
	if (status) {
		put_page(page);
		return status;
	}
	/* Under the mutex, so that the answer is in the ring before any withdrawal of it. */
	guard(spinlock_irq)(&process->enclave->lock);
	skerry_reply_locked(process->enclave, request, page_to_phys(page), writable, 0);
	return 0;
}

static void borrow_work(struct work_struct *work)
{
	struct skerry_request *request = container_of(work, typeof(*request), work);
	struct skerry_process *process = request->process;
	int attempts = 0, status = -ESRCH;

	if (mmget_not_zero(process->mm)) {
		/* The first attempt often fails by the invalidation that its own fault causes. */
		while ((status = lend(process, request)) == -EAGAIN)
			if (++attempts > 2)
				schedule_timeout_idle(1);
		mmput(process->mm);
	}
	if (status) {
		guard(spinlock_irq)(&process->enclave->lock);
		skerry_reply_locked(process->enclave, request, status, 0, 0);
	}
	fput(process->file);
}

/* Each request has its own work item: it needs mmap_lock, whose holder may be waiting for a reader. */
void skerry_borrow_locked(struct skerry_enclave *enclave, struct skerry_request *request)
{
	request->process = skerry_process_find_locked(enclave, request->message.process);
	if (!request->process) {
		skerry_reply_locked(enclave, request, -ESRCH, 0, 0);
		return;
	}
	get_file(request->process->file);
	INIT_WORK(&request->work, borrow_work);
	queue_work(skerry_slow_queue, &request->work);
}

/* Returns true once the co-kernel has unmapped the range, and false if the enclave has stopped. */
static bool ask_back(struct skerry_process *process, u64 start, u64 end)
{
	unsigned long deadline = jiffies + WITHDRAWAL_SECONDS * HZ;
	struct skerry_enclave *enclave = process->enclave;
	struct skerry_message message = {
		.kind = SKERRY_DOWN_WITHDRAW,
		.process = process->id,
		.args = { start, end },
	};
	bool sent = false;

	for (;; usleep_range(20, 100)) {
		guard(spinlock_irq)(&enclave->lock);
		if (time_after(jiffies, deadline))
			skerry_crash_locked(enclave, "the co-kernel kept Linux's pages for over %d s",
					    WITHDRAWAL_SECONDS);
		if (enclave->stopped)
			return false;
		/* Pairs with the co-kernel's release, which follows its shootdown. */
		if (sent && smp_load_acquire(&enclave->control->withdrawn) >= message.token)
			return true;
		if (!sent) {
			message.token = enclave->last_withdrawal + 1;
			message.core = skerry_idle_core_locked(enclave);
			sent = skerry_try_send_locked(enclave, &message);
			enclave->last_withdrawal += sent;
		}
	}
}

/* Nothing is lent meanwhile. The pages of an enclave that has stopped stay until its cores have. */
static void withdraw(struct skerry_process *process, u64 start, u64 end)
{
	unsigned long index = PHYS_PFN(start), last = PFN_UP(end) - 1;
	struct page *page;

	if (!xa_find(&process->borrowed.pages, &index, last, XA_PRESENT) ||
	    !ask_back(process, PFN_PHYS(index), PFN_PHYS(last + 1)))
		return;
	guard(mutex)(&process->borrowed.mutex);
	xa_for_each_range(&process->borrowed.pages, index, page, PHYS_PFN(start), last) {
		xa_erase(&process->borrowed.pages, index);
		skerry_arch_page_unshare(&process->enclave->partition, page_to_phys(page));
		put_page(page);
	}
}

int skerry_borrow_invalidate_start(struct mmu_notifier *notifier,
				   const struct mmu_notifier_range *range)
{
	struct skerry_process *process = container_of(notifier, typeof(*process), notifier);

	/* Only the OOM reaper cannot wait, and it leaves shared mappings alone. */
	if (!mmu_notifier_range_blockable(range))
		return 0;
	scoped_guard(mutex, &process->borrowed.mutex) {
		process->borrowed.in_progress++;
		process->borrowed.invalidations++;
	}
	if (range->start < range->end)
		withdraw(process, range->start, range->end);
	return 0;
}

void skerry_borrow_invalidate_end(struct mmu_notifier *notifier,
				  const struct mmu_notifier_range *range)
{
	struct skerry_process *process = container_of(notifier, typeof(*process), notifier);

	if (!mmu_notifier_range_blockable(range))
		return;
	guard(mutex)(&process->borrowed.mutex);
	process->borrowed.in_progress--;
}

/* The process has ended, so it borrows nothing more. */
void skerry_borrow_exit(struct skerry_process *process)
{
	struct page *page;
	unsigned long index;
	bool idle;

	/* Waits for a loan that began before the end. */
	mutex_lock(&process->borrowed.mutex);
	mutex_unlock(&process->borrowed.mutex);
	withdraw(process, 0, TASK_SIZE_MAX);
	if (xa_empty(&process->borrowed.pages))
		return;
	/* A core that is lost may still write to them, so they are never given back then. */
	idle = skerry_enclave_wait_for_cores(process->enclave);
	guard(mutex)(&process->borrowed.mutex);
	xa_for_each(&process->borrowed.pages, index, page)
		if (idle)
			put_page(page);
	xa_destroy(&process->borrowed.pages);
}
