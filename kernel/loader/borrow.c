// SPDX-License-Identifier: GPL-2.0
/*
 * Shared mappings of files, and windows, for which the enclave borrows frames that are not its own.
 *
 * The proxy has the real mapping, and the enclave follows its page table as a second MMU would.
 * Before Linux unmaps or write-protects a page there, for writeback or truncation say, the
 * co-kernel gives it back. Each loan also holds its frames, so that they are never reused on the
 * word of a co-kernel that does not answer.
 */

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/io.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "arch.h"
#include "process.h"
#include "window.h"

void skerry_borrow_init(struct skerry_process *process)
{
	mutex_init(&process->borrowed.mutex);
}

static struct skerry_loan *loan_of(struct interval_tree_node *node)
{
	return node ? container_of(node, struct skerry_loan, node) : NULL;
}

#define for_each_loan(loan, process, start, last) \
	for (loan = loan_of(interval_tree_iter_first(&(process)->borrowed.loans, start, last)); loan; \
	     loan = loan_of(interval_tree_iter_next(&loan->node, start, last)))

static u64 size_of(const struct skerry_loan *loan)
{
	return loan->node.last + 1 - loan->node.start;
}

void skerry_loan_free(struct skerry_loan *loan)
{
	if (!loan)
		return;
	if (loan->extent)
		skerry_extent_put(loan->extent);
	else
		put_page(pfn_to_page(PHYS_PFN(loan->frames)));
	kfree(loan);
}

/*
 * Takes over @loan, unless it fails. -EAGAIN means that Linux has changed a mapping since the count
 * was @invalidations. The caller holds borrowed.mutex until the answer is in the ring, which puts
 * that before any withdrawal of it.
 */
int skerry_loan_keep(struct skerry_process *process, struct skerry_loan *loan, u64 invalidations)
{
	struct skerry_loan *held;
	int status;

	if (READ_ONCE(process->ended))
		return -ESRCH;
	if (invalidations != process->borrowed.invalidations)
		return -EAGAIN;
	for_each_loan(held, process, loan->node.start, loan->node.start) {
		if (held->node.last < loan->node.last)
			continue;
		/* Without an invalidation in between, an address still has the same frame. */
		if (held->frames + (loan->node.start - held->node.start) != loan->frames)
			return -EFAULT;
		held->writable |= loan->writable;
		skerry_loan_free(loan);
		return 0;
	}
	status = skerry_arch_share(&process->enclave->partition, loan->frames, size_of(loan));
	if (!status)
		interval_tree_insert(&loan->node, &process->borrowed.loans);
	return status == -ENOMEM ? -EAGAIN : status;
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

/* Answers UP_BORROW, unless it fails. */
static int lend_page(struct skerry_process *process, struct skerry_request *request, u64 invalidations)
{
	struct skerry_loan *loan = kzalloc(sizeof(*loan), GFP_KERNEL_ACCOUNT);
	u64 address = request->message.args[0];
	bool writable = request->message.args[1] == 1;
	struct page *page = loan ? find_page(process->mm, address, &writable) : ERR_PTR(-ENOMEM);
	int status;

	if (IS_ERR(page)) {
		kfree(loan);
		return PTR_ERR(page);
	}
	loan->node.start = address;
	loan->node.last = address + PAGE_SIZE - 1;
	loan->frames = page_to_phys(page);
	loan->writable = writable;
	guard(mutex)(&process->borrowed.mutex);
	status = skerry_loan_keep(process, loan, invalidations);
	if (status) {
		skerry_loan_free(loan);
		return status;
	}
	guard(spinlock_irq)(&process->enclave->lock);
	skerry_reply_locked(process->enclave, request, page_to_phys(page), writable, 0);
	return 0;
}

/* Answers @request, unless it fails. -EAGAIN means that Linux changed the mapping meanwhile. */
static int lend(struct skerry_process *process, struct skerry_request *request)
{
	u64 invalidations;

	scoped_guard(mutex, &process->borrowed.mutex) {
		if (READ_ONCE(process->ended))
			return -ESRCH;
		if (process->borrowed.in_progress)
			return -EAGAIN;
		invalidations = process->borrowed.invalidations;
		process->borrowed.core = request->message.core;
	}
	if (request->message.kind == SKERRY_UP_IMPORT)
		return skerry_import(process, request, invalidations);
	return lend_page(process, request, invalidations);
}

/* Ends the loans that overlap a range. With @reusable unset, their frames are held for ever. */
static void end_loans(struct skerry_process *process, u64 start, u64 last, bool reusable)
{
	struct skerry_loan *loan;

	guard(mutex)(&process->borrowed.mutex);
	while ((loan = loan_of(interval_tree_iter_first(&process->borrowed.loans, start, last)))) {
		interval_tree_remove(&loan->node, &process->borrowed.loans);
		if (reusable) {
			skerry_arch_unshare(&process->enclave->partition, loan->frames, size_of(loan));
			skerry_loan_free(loan);
		} else {
			kfree(loan);
		}
		cond_resched();
	}
}

/*
 * Takes back the loans that overlap a range, unless only writers are concerned and it has none.
 * Nothing is lent meanwhile. The loans of an enclave that has stopped stay until its cores have.
 */
static void withdraw(struct skerry_process *process, u64 start, u64 last, bool only_writers)
{
	struct skerry_message message = {
		.kind = SKERRY_DOWN_WITHDRAW,
		.process = process->id,
		.args = { U64_MAX, 0 },
	};
	struct skerry_loan *loan;
	bool concerned = false;

	scoped_guard(mutex, &process->borrowed.mutex) {
		for_each_loan(loan, process, start, last) {
			message.args[0] = min_t(u64, message.args[0], loan->node.start);
			message.args[1] = max_t(u64, message.args[1], loan->node.last + 1);
			concerned |= loan->writable || !only_writers;
		}
		message.core = process->borrowed.core;
	}
	if (concerned && skerry_command(process->enclave, message))
		end_loans(process, start, last, true);
}

static void begin_invalidation(struct skerry_process *process, u64 start, u64 end, bool only_writers)
{
	scoped_guard(mutex, &process->borrowed.mutex) {
		process->borrowed.in_progress++;
		process->borrowed.invalidations++;
	}
	if (start < end)
		withdraw(process, start, end - 1, only_writers);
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
				   range->start, range->end, protects);
	return 0;
}

void skerry_borrow_invalidate_end(struct mmu_notifier *notifier,
				  const struct mmu_notifier_range *range)
{
	if (mmu_notifier_range_blockable(range))
		end_invalidation(container_of(notifier, struct skerry_process, notifier));
}

/* The address space is held for one attempt only, so that a proxy that has been killed can end. */
static int lend_once(struct skerry_process *process, struct skerry_request *request)
{
	struct mem_cgroup *memcg, *previous;
	int status;

	if (!mmget_not_zero(process->mm))
		return -ESRCH;
	memcg = get_mem_cgroup_from_mm(process->mm);
	previous = set_active_memcg(memcg);
	status = lend(process, request);
	set_active_memcg(previous);
	mem_cgroup_put(memcg);
	mmput(process->mm);
	return status;
}

static int lend_patiently(struct skerry_process *process, struct skerry_request *request)
{
	int attempts, status;

	/* The first attempt often fails by the invalidation that its own fault causes. */
	for (attempts = 1; (status = lend_once(process, request)) == -EAGAIN; attempts++)
		if (attempts > 2)
			schedule_timeout_idle(1);
	return status;
}

/* The next process from *@id on, with a reference to its file. */
static struct skerry_process *next_process(struct skerry_enclave *enclave, unsigned long *id)
{
	struct skerry_process *process;

	guard(spinlock_irq)(&enclave->lock);
	process = xa_find(&enclave->processes, id, ULONG_MAX, XA_PRESENT);
	if (process)
		get_file(process->file);
	return process;
}

static void withdraw_from_all(struct skerry_enclave *enclave)
{
	struct skerry_process *process;
	unsigned long id;

	for (id = 0; (process = next_process(enclave, &id)); id++) {
		begin_invalidation(process, 0, TASK_SIZE_MAX, false);
		end_invalidation(process);
		fput(process->file);
	}
}

/* The revocations of a process that exports are queued, and the count must follow them. */
static void count_pinned(struct skerry_process *process, struct skerry_request *request)
{
	u64 pinned;

	flush_delayed_work(&process->protect.work);
	pinned = skerry_count_pinned(request->message.args[0], request->message.args[1]);
	guard(spinlock_irq)(&process->enclave->lock);
	skerry_reply_locked(process->enclave, request, pinned, 0, 0);
}

void skerry_borrow_serve(struct skerry_enclave *enclave, struct skerry_request *request)
{
	struct skerry_process *process = request->process;
	int status = 0;

	if (request->message.kind == SKERRY_UP_COUNT_PINNED)
		count_pinned(process, request);
	else
		status = lend_patiently(process, request);
	if (status == -ENOSPC) {
		/* The hardware can track no more loans, so the enclave starts afresh. */
		withdraw_from_all(enclave);
		status = lend_patiently(process, request);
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
	begin_invalidation(process, 0, TASK_SIZE_MAX, false);
}

/* The process has ended. */
void skerry_borrow_exit(struct skerry_process *process)
{
	skerry_borrow_end(process);
	scoped_guard(mutex, &process->borrowed.mutex)
		if (RB_EMPTY_ROOT(&process->borrowed.loans.rb_root))
			return;
	/* A core that is lost may still write to them. */
	end_loans(process, 0, U64_MAX, skerry_enclave_wait_for_cores(process->enclave));
}
