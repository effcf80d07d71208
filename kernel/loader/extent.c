// SPDX-License-Identifier: GPL-2.0
/*
 * Finding and holding the frames behind an exporter's addresses.
 *
 * This is where a request is routed down the tree of enclaves: an address in a proxy's mirror is
 * its co-kernel's business, and any other is Linux's.
 */

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/io.h>
#include <linux/sched/mm.h>

#include "process.h"
#include "window.h"

static void free_extent(struct kref *references)
{
	struct skerry_extent *extent = container_of(references, typeof(*extent), references);
	u64 size = skerry_extent_end(extent) - extent->node.start;

	if (extent->account) {
		/* Pinning dirtied the pages, and Linux cannot have cleaned them without telling us. */
		unpin_user_page(pfn_to_page(PHYS_PFN(extent->frames)));
		atomic_long_sub(PHYS_PFN(size), &extent->account->pages);
		skerry_account_put(extent->account);
	} else if (extent->in_pool) {
		skerry_frames_release(extent->frames, size);
	}
	kfree(extent);
}

void skerry_extent_put(struct skerry_extent *extent)
{
	kref_put(&extent->references, free_extent);
}

/* Faults the page in as the file's opener would, so that its quotas and permissions hold. */
static long pin_page(struct vm_area_struct *vma, u64 address, unsigned int flags, struct page **page)
{
	const struct cred *credentials = vma->vm_file ? override_creds(vma->vm_file->f_cred) : NULL;
	long pinned = pin_user_pages_remote(vma->vm_mm, address, 1, flags, page, NULL);

	if (credentials)
		revert_creds(credentials);
	return pinned == 1 ? 0 : pinned ?: -EFAULT;
}

/* The frame that a large page maps at @address, or 0. No table is freed while interrupts are off. */
static phys_addr_t large_page_frame(struct mm_struct *mm, u64 address)
{
	pgd_t *pgd = pgd_offset(mm, address);
	p4d_t *p4d;
	pud_t *pud, upper;
	pmd_t middle;

	guard(irqsave)();
	if (pgd_none(pgdp_get(pgd)))
		return 0;
	p4d = p4d_offset(pgd, address);
	if (!p4d_present(p4dp_get(p4d)))
		return 0;
	pud = pud_offset(p4d, address);
	upper = pudp_get(pud);
	if (!pud_present(upper))
		return 0;
	if (pud_leaf(upper))
		return PFN_PHYS(pud_pfn(upper)) + address % PUD_SIZE;
	middle = pmdp_get_lockless(pmd_offset_lockless(pud, upper, address));
	return pmd_present(middle) && pmd_leaf(middle) ? PFN_PHYS(pmd_pfn(middle)) + address % PMD_SIZE : 0;
}

/* Grows an extent of one page to the large page around it. That is one folio, so one pin holds it all. */
static void widen(struct skerry_extent *extent, struct mm_struct *mm, const struct skerry_search *search)
{
	struct folio *folio = pfn_folio(PHYS_PFN(extent->frames));
	u64 start = max(round_down(search->address, PMD_SIZE), search->start);

	if (folio_size(folio) < PMD_SIZE || large_page_frame(mm, search->address) != extent->frames)
		return;
	extent->frames -= search->address - start;
	extent->node.start = start;
	extent->node.last = min(ALIGN(search->address + 1, PMD_SIZE), search->end) - 1;
}

/* Linux asks for a file's pinned page through the notifier, but never tries to move an anonymous one. */
static int pin(struct skerry_extent *extent, struct skerry_window *window,
	       struct vm_area_struct *vma, const struct skerry_search *search)
{
	bool writable = window->writable && vma->vm_flags & VM_WRITE;
	unsigned int flags = (writable ? FOLL_WRITE : 0) | (search->ahead ? FOLL_NOFAULT : 0) |
			     (vma_is_anonymous(vma) ? FOLL_LONGTERM : 0);
	struct skerry_account *account = window->account;
	unsigned long pages = 0;
	struct page *page;
	int status;

	status = skerry_account_charge(account, PTRS_PER_PTE, search->ahead);
	if (status)
		return status;
	status = pin_page(vma, search->address, flags, &page);
	if (!status) {
		extent->frames = page_to_phys(page);
		extent->node.start = search->address;
		extent->node.last = search->address + PAGE_SIZE - 1;
		extent->writable = writable;
		extent->account = account;
		kref_get(&account->references);
		widen(extent, vma->vm_mm, search);
		pages = PHYS_PFN(skerry_extent_end(extent) - extent->node.start);
	}
	atomic_long_sub(PTRS_PER_PTE - pages, &account->pages);
	return status;
}

/* Drops the exporter's mmap_lock, since a co-kernel may take long to answer. */
static int ask_enclave(struct skerry_extent *extent, struct vm_area_struct *vma,
		       struct skerry_search search)
{
	/* A proxy can move its mirror. Whatever it does, the offset is the program's address. */
	u64 shift = PFN_PHYS(vma->vm_pgoff) - vma->vm_start;
	struct file *file __free(fput) = get_file(vma->vm_file);
	int status;

	search.address += shift;
	search.start = max_t(u64, search.start, vma->vm_start) + shift;
	search.end = min_t(u64, search.end, vma->vm_end) + shift;
	mmap_read_unlock(vma->vm_mm);
	status = skerry_published_find(file->private_data, &search, extent);
	extent->in_pool = true;
	extent->node.start -= shift;
	extent->node.last -= shift;
	return status;
}

static int resolve(struct skerry_extent *extent, struct skerry_window *window,
		   const struct skerry_search *search)
{
	struct mm_struct *exporter = window->notifier.mm;
	struct vm_area_struct *vma;
	int status;

	if (search->hurried ? !mmap_read_trylock(exporter) : mmap_read_lock_killable(exporter))
		return -EBUSY;
	vma = vma_lookup(exporter, search->address);
	if (vma && vma->vm_file && skerry_is_process_file(vma->vm_file))
		return ask_enclave(extent, vma, *search);
	status = vma ? pin(extent, window, vma, search) : -EFAULT;
	mmap_read_unlock(exporter);
	return status;
}

/* The result may be out of date already. -EAGAIN asks for another try. */
struct skerry_extent *skerry_extent_resolve(struct skerry_window *window,
					    const struct skerry_search *search)
{
	struct skerry_extent *extent = kzalloc(sizeof(*extent), GFP_KERNEL_ACCOUNT);
	int status = -ESRCH;

	if (!extent)
		return ERR_PTR(-ENOMEM);
	if (mmget_not_zero(window->notifier.mm)) {
		status = resolve(extent, window, search);
		mmput_async(window->notifier.mm);
	}
	if (status) {
		kfree(extent);
		return ERR_PTR(status);
	}
	extent->writable &= window->writable;
	kref_init(&extent->references);
	return extent;
}

/* After -EBUSY, and without any lock: waits until the exporter's mmap_lock has been free, or may have been. */
void skerry_exporter_wait(struct skerry_window *window)
{
	if (window->remote)
		schedule_timeout_killable(1);
	else if (!mmap_read_lock_killable(window->notifier.mm))
		mmap_read_unlock(window->notifier.mm);
}
