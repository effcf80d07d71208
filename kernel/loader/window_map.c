// SPDX-License-Identifier: GPL-2.0
/*
 * A window in a Linux address space. It maps bare frames, with large pages where they fit.
 *
 * Linux cannot pin such frames, so nothing of the importer's can outlast a withdrawal.
 */

#include <linux/file.h>
#include <linux/mman.h>
#include <linux/pfn_t.h>
#include <linux/sched/signal.h>

#include <asm/pgalloc.h>

#include "window.h"

/* How many more extents one fault maps, if the exporter has them at hand. */
#define EXTENTS_AHEAD 15

static u64 exported_address(struct vm_area_struct *vma, unsigned long address)
{
	return PFN_PHYS(vma->vm_pgoff) + (address - vma->vm_start);
}

static vm_fault_t map_one_large(struct vm_fault *vmf, const struct skerry_extent *extent)
{
	struct vm_area_struct *vma = vmf->vma;
	unsigned long address = vmf->address & PMD_MASK;
	u64 start = exported_address(vma, address);
	phys_addr_t frames = skerry_extent_frame(extent, start);
	bool writes = vma->vm_flags & VM_WRITE;

	if (!IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) || address < vma->vm_start ||
	    address + PMD_SIZE > vma->vm_end || start < extent->node.start ||
	    start + PMD_SIZE > skerry_extent_end(extent) || !IS_ALIGNED(frames, PMD_SIZE) ||
	    (writes && !extent->writable) || !pmd_none(pmdp_get(vmf->pmd)))
		return VM_FAULT_FALLBACK;
	return vmf_insert_pfn_pmd(vmf, pfn_to_pfn_t(PHYS_PFN(frames)), writes);
}

/* Also maps the large pages that follow in the extent, as far as they are in the same table. */
static vm_fault_t map_large(struct vm_fault *vmf, const struct skerry_extent *extent)
{
	vm_fault_t result = map_one_large(vmf, extent), last = result;
	unsigned long step;

	for (step = 1; last == VM_FAULT_NOPAGE && pmd_index(vmf->address) + step < PTRS_PER_PMD; step++)
		last = map_one_large(&(struct vm_fault) {
			.vma = vmf->vma,
			.address = vmf->address + step * PMD_SIZE,
			.pmd = vmf->pmd + step,
		}, extent);
	return result;
}

/* Installs the table that Linux has allocated for the fault. False means that a large page is there. */
static bool provide_table(struct vm_fault *vmf)
{
	struct mm_struct *mm = vmf->vma->vm_mm;
	spinlock_t *lock = pmd_lock(mm, vmf->pmd);
	bool provided;

	if (pmd_none(*vmf->pmd) && vmf->prealloc_pte) {
		mm_inc_nr_ptes(mm);
		/* A walker must not see the table before it sees the table's zeros. */
		smp_wmb();
		pmd_populate(mm, vmf->pmd, vmf->prealloc_pte);
		vmf->prealloc_pte = NULL;
	}
	provided = pmd_present(*vmf->pmd) && !pmd_leaf(*vmf->pmd);
	spin_unlock(lock);
	return provided;
}

/* Maps what lies in the table of the faulting address. */
static vm_fault_t map_small(struct vm_fault *vmf, const struct skerry_extent *extent)
{
	struct vm_area_struct *vma = vmf->vma;
	pgprot_t protection = vm_get_page_prot(vma->vm_flags & ~(extent->writable ? 0 : VM_WRITE));
	u64 first = exported_address(vma, max(vma->vm_start, vmf->address & PMD_MASK));
	u64 end = exported_address(vma, pmd_addr_end(vmf->address, vma->vm_end));
	vm_fault_t result = VM_FAULT_NOPAGE;
	u64 next;

	if (!provide_table(vmf))
		return result;
	end = min(end, skerry_extent_end(extent));
	for (next = max_t(u64, first, extent->node.start); next < end && result == VM_FAULT_NOPAGE;
	     next += PAGE_SIZE)
		result = vmf_insert_pfn_prot(vma, vma->vm_start + (next - PFN_PHYS(vma->vm_pgoff)),
					     PHYS_PFN(skerry_extent_frame(extent, next)), protection);
	return result;
}

/* Takes over the reference to @extent. With nothing mapped, the access faults again. */
static vm_fault_t map_extent(struct vm_fault *vmf, struct skerry_extent *extent, bool large)
{
	struct skerry_window *window = vmf->vma->vm_file->private_data;
	vm_fault_t result = VM_FAULT_NOPAGE;

	scoped_guard(mutex, &window->mutex)
		if (!extent->withdrawn)
			result = large ? map_large(vmf, extent) : map_small(vmf, extent);
	skerry_extent_put(extent);
	return result;
}

static void map_ahead(struct vm_fault *vmf, u64 next)
{
	u64 end = exported_address(vmf->vma, pmd_addr_end(vmf->address, vmf->vma->vm_end));
	struct skerry_search search = { .address = next, .ahead = true, .hurried = true };
	struct skerry_extent *extent;
	int left;

	for (left = EXTENTS_AHEAD; left && search.address < end; left--) {
		extent = skerry_window_find(vmf->vma->vm_file->private_data, search);
		if (IS_ERR(extent))
			return;
		search.address = skerry_extent_end(extent);
		map_extent(vmf, extent, false);
	}
}

static vm_fault_t wait_for_exporter(struct vm_fault *vmf)
{
	struct file *file = vmf->vma->vm_file;
	struct skerry_window *window = file->private_data;

	if (!(vmf->flags & FAULT_FLAG_ALLOW_RETRY))
		return VM_FAULT_NOPAGE;
	if (vmf->flags & FAULT_FLAG_RETRY_NOWAIT)
		return VM_FAULT_RETRY;
	get_file(file);
	release_fault_lock(vmf);
	skerry_exporter_wait(window);
	fput(file);
	return VM_FAULT_RETRY;
}

static vm_fault_t fault_of_order(struct vm_fault *vmf, unsigned int order)
{
	struct skerry_search search = { .address = PFN_PHYS(vmf->pgoff), .hurried = true };
	struct skerry_extent *extent;
	vm_fault_t result;
	u64 end;

	if (order && order != PMD_SHIFT - PAGE_SHIFT)
		return VM_FAULT_FALLBACK;
	extent = skerry_window_find(vmf->vma->vm_file->private_data, search);
	/* Only that lets a fault in a system call end, once its thread has been killed. */
	if (IS_ERR(extent) && fatal_signal_pending(current))
		return VM_FAULT_SIGBUS;
	if (extent == ERR_PTR(-EBUSY))
		return wait_for_exporter(vmf);
	if (IS_ERR(extent))
		return extent == ERR_PTR(-EAGAIN) ? VM_FAULT_NOPAGE : VM_FAULT_SIGBUS;
	if (vmf->flags & FAULT_FLAG_WRITE && !extent->writable) {
		skerry_extent_put(extent);
		return VM_FAULT_SIGBUS;
	}
	end = skerry_extent_end(extent);
	result = map_extent(vmf, extent, order);
	if (!order && result == VM_FAULT_NOPAGE)
		map_ahead(vmf, end);
	return result;
}

static vm_fault_t fault(struct vm_fault *vmf)
{
	return fault_of_order(vmf, 0);
}

/* Only the extent knows whether the page may be written, so the access starts afresh. */
static vm_fault_t make_writable(struct vm_fault *vmf)
{
	zap_vma_ptes(vmf->vma, vmf->address, PAGE_SIZE);
	return VM_FAULT_NOPAGE;
}

/* An enclave could not follow, and releasing an access id finds its windows by their addresses. */
static int refuse_to_move(struct vm_area_struct *vma)
{
	return -EINVAL;
}

static const struct vm_operations_struct mapping_operations = {
	.fault = fault,
	.huge_fault = fault_of_order,
	.pfn_mkwrite = make_writable,
	.mremap = refuse_to_move,
};

int skerry_window_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct skerry_window *window = file->private_data;

	if (cmpxchg(&window->address, 0, vma->vm_start))
		return -EINVAL;
	vm_flags_mod(vma, VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP | VM_HUGEPAGE,
		     VM_EXEC | VM_MAYEXEC);
	vma->vm_ops = &mapping_operations;
	return 0;
}

long skerry_window_map(struct skerry_window *window, u64 address, u64 slack)
{
	u64 to_align = (window->start - address) % PMD_SIZE;

	if (address && to_align <= slack)
		address += to_align;
	return vm_mmap(window->file, address, window->size,
		       PROT_READ | (window->writable ? PROT_WRITE : 0),
		       MAP_SHARED | (address ? MAP_FIXED : 0), window->start);
}
EXPORT_SYMBOL_GPL(skerry_window_map);

/* Finds the first part of the window that the program has not unmapped or replaced. */
static bool find_part(struct skerry_window *window, u64 *start, u64 *end)
{
	struct vm_area_struct *vma;
	VMA_ITERATOR(parts, current->mm, window->address);

	*end = 0;
	mmap_read_lock(current->mm);
	for_each_vma_range(parts, vma, window->address + window->size) {
		if (vma->vm_file == window->file) {
			*start = vma->vm_start;
			*end = vma->vm_end;
			break;
		}
	}
	mmap_read_unlock(current->mm);
	return *end;
}

int skerry_window_unmap(struct skerry_window *window)
{
	u64 start, end;
	int status = 0;

	while (!status && window->address && find_part(window, &start, &end))
		status = vm_munmap(start, end - start);
	return status;
}
EXPORT_SYMBOL_GPL(skerry_window_unmap);

int skerry_window_unmap_at(u64 address)
{
	struct file *file __free(fput) = NULL;
	struct vm_area_struct *vma;

	mmap_read_lock(current->mm);
	vma = vma_lookup(current->mm, address);
	if (vma && vma->vm_ops == &mapping_operations)
		file = get_file(vma->vm_file);
	mmap_read_unlock(current->mm);
	if (file)
		return skerry_window_unmap(file->private_data);
	return vma ? -EINVAL : 0;
}
EXPORT_SYMBOL_GPL(skerry_window_unmap_at);
