// SPDX-License-Identifier: GPL-2.0
/*
 * Shared mappings of files, for which the enclave borrows Linux's own pages.
 *
 * The proxy has the real mapping, and the enclave follows its page table
 * as a second MMU would. Before Linux unmaps or write-protects a page there, for writeback or
 * truncation say, the co-kernel gives it back. Each borrowed page also holds a reference, so that
 * Linux never reuses one on the word of a co-kernel that does not answer.
 */

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/io.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "arch.h"
#include "process.h"

/* In process->borrowed.pages: the enclave may write to the page. */
#define WRITABLE XA_MARK_1

void skerry_borrow_init(struct skerry_process *process)
{
	mutex_init(&process->borrowed.mutex);
	xa_init_flags(&process->borrowed.pages, XA_FLAGS_ACCOUNT);
}

/* Faults the page in as the file's opener would, so that its quotas and permissions hold. */
static struct page *find_page(struct mm_struct *mm, u64 address, bool *writable)
{
	const struct cred *credentials;
	struct vm_area_struct *vma;
	struct page *page, *same;
	long found = -EFAULT;

	mmap_read_lock(mm);
	vma = vma_lookup(mm, address);
	if (vma && vma->vm_file) {
		credentials = override_creds(vma->vm_file->f_cred);
		found = get_user_pages_remote(mm, address, 1, *writable ? FOLL_WRITE : 0, &page, NULL);
		revert_creds(credentials);
	}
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
		if (READ_ONCE(process->ended))
			return -ESRCH;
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
	if (writable)
		xa_set_mark(&process->borrowed.pages, PHYS_PFN(address), WRITABLE);
	/* Under the mutex, so that the answer is in the ring before any withdrawal of it. */
	guard(spinlock_irq)(&process->enclave->lock);
	skerry_reply_locked(process->enclave, request, page_to_phys(page), writable, 0);
	return 0;
}

/*
 * Takes back a range, if it has a page with the mark @concerned. Nothing is lent meanwhile. The
 * pages of an enclave that has stopped stay until its cores have.
 */
static void withdraw(struct skerry_process *process, u64 start, u64 end, xa_mark_t concerned)
{
	unsigned long index = PHYS_PFN(start), last = PFN_UP(end) - 1;
	struct page *page;

	if (!xa_find(&process->borrowed.pages, &index, last, concerned) ||
	    !skerry_command(process->enclave, (struct skerry_message) {
		    .kind = SKERRY_DOWN_WITHDRAW,
		    .process = process->id,
		    .args = { start & PAGE_MASK, PFN_PHYS(last + 1) },
	    }))
		return;
	guard(mutex)(&process->borrowed.mutex);
	xa_for_each_range(&process->borrowed.pages, index, page, PHYS_PFN(start), last) {
		xa_erase(&process->borrowed.pages, index);
		skerry_arch_page_unshare(&process->enclave->partition, page_to_phys(page));
		put_page(page);
		cond_resched();
	}
}

static void begin_invalidation(struct skerry_process *process, u64 start, u64 end,
			       xa_mark_t concerned)
{
	scoped_guard(mutex, &process->borrowed.mutex) {
		process->borrowed.in_progress++;
		process->borrowed.invalidations++;
	}
	/* Some ranges end at the last address of all, which cannot be rounded up. */
	end = min(end, TASK_SIZE_MAX);
	if (start < end)
		withdraw(process, start, end, concerned);
}

static void end_invalidation(struct skerry_process *process)
{
	guard(mutex)(&process->borrowed.mutex);
	process->borrowed.in_progress--;
}

/* Only the OOM reaper cannot wait, and it leaves shared mappings alone. */
int skerry_borrow_invalidate_start(struct mmu_notifier *notifier,
				   const struct mmu_notifier_range *range)
{
	/* Writeback leaves each page where it is, so it need not interrupt a mere reader. */
	bool protects = range->event == MMU_NOTIFY_PROTECTION_PAGE;

	if (mmu_notifier_range_blockable(range))
		begin_invalidation(container_of(notifier, struct skerry_process, notifier),
				   range->start, range->end, protects ? WRITABLE : XA_PRESENT);
	return 0;
}

void skerry_borrow_invalidate_end(struct mmu_notifier *notifier,
				  const struct mmu_notifier_range *range)
{
	if (mmu_notifier_range_blockable(range))
		end_invalidation(container_of(notifier, struct skerry_process, notifier));
}

static int lend_patiently(struct skerry_process *process, struct skerry_request *request)
{
	int attempts, status;

	/* The first attempt often fails by the invalidation that its own fault causes. */
	for (attempts = 1; (status = lend(process, request)) == -EAGAIN; attempts++)
		if (attempts > 2)
			schedule_timeout_idle(1);
	return status;
}

void skerry_borrow_serve(struct skerry_enclave *enclave, struct skerry_request *request)
{
	struct skerry_process *process = request->process;
	struct mem_cgroup *memcg, *previous;
	int status = -ESRCH;

	if (mmget_not_zero(process->mm)) {
		memcg = get_mem_cgroup_from_mm(process->mm);
		previous = set_active_memcg(memcg);
		status = lend_patiently(process, request);
		if (status == -ENOSPC) {
			/* The hardware can track no more of them, so the process starts afresh. */
			begin_invalidation(process, 0, TASK_SIZE_MAX, XA_PRESENT);
			end_invalidation(process);
			status = lend_patiently(process, request);
		}
		set_active_memcg(previous);
		mem_cgroup_put(memcg);
		mmput(process->mm);
	}
	if (status) {
		guard(spinlock_irq)(&enclave->lock);
		skerry_reply_locked(enclave, request, status, 0, 0);
	}
	fput(process->file);
}

void skerry_borrow_locked(struct skerry_enclave *enclave, struct skerry_request *request)
{
	request->process = skerry_process_find_locked(enclave, request->message.process);
	if (!request->process) {
		skerry_reply_locked(enclave, request, -ESRCH, 0, 0);
		return;
	}
	get_file(request->process->file);
	skerry_lane_add_locked(&enclave->borrows, request);
}

/* Takes everything back, and lends nothing again. */
void skerry_borrow_end(struct skerry_process *process)
{
	begin_invalidation(process, 0, TASK_SIZE_MAX, XA_PRESENT);
}

/* The process has ended. */
void skerry_borrow_exit(struct skerry_process *process)
{
	struct page *page;
	unsigned long index;
	bool idle;

	skerry_borrow_end(process);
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
