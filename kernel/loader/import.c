// SPDX-License-Identifier: GPL-2.0
/* A window in an enclave. The proxy has the mapping, and the co-kernel borrows its extents. */

#include <linux/file.h>
#include <linux/io.h>

#include "process.h"
#include "window.h"

#define MAX_EXTENTS (PAGE_SIZE / sizeof(struct skerry_imported))
/* One request looks no further when it has pinned this much, or is this far past the touch. */
#define MAX_PINNED SZ_128M
#define LOOK_AHEAD SZ_1G

/* A mapping of a window in a proxy. */
struct view {
	struct file *file;
	u64 start;
	u64 end;
	/* From an address of the importer to that of the exporter. It wraps. */
	u64 shift;
	bool writable;
};

static int find_view(struct mm_struct *mm, u64 address, struct view *view)
{
	struct vm_area_struct *vma;

	view->file = NULL;
	mmap_read_lock(mm);
	vma = vma_lookup(mm, address);
	if (vma && vma->vm_file && vma->vm_file->f_op == &skerry_window_operations)
		*view = (struct view) {
			.file = get_file(vma->vm_file),
			.start = vma->vm_start,
			.end = vma->vm_end,
			.shift = PFN_PHYS(vma->vm_pgoff) - vma->vm_start,
			.writable = vma->vm_flags & VM_WRITE,
		};
	mmap_read_unlock(mm);
	return view->file ? 0 : -EFAULT;
}

static struct skerry_loan *new_loan(const struct view *view, u64 address, bool ahead)
{
	struct skerry_search search = { .address = address + view->shift, .ahead = ahead };
	struct skerry_extent *extent = skerry_window_find(view->file->private_data, search);
	struct skerry_loan *loan;
	u64 start;

	if (IS_ERR(extent))
		return ERR_CAST(extent);
	loan = kzalloc(sizeof(*loan), GFP_KERNEL_ACCOUNT);
	if (!loan) {
		skerry_extent_put(extent);
		return ERR_PTR(-ENOMEM);
	}
	start = max_t(u64, extent->node.start, view->start + view->shift);
	loan->node.start = start - view->shift;
	loan->node.last = min(skerry_extent_end(extent), view->end + view->shift) - view->shift - 1;
	loan->frames = skerry_extent_frame(extent, start);
	loan->writable = extent->writable && view->writable;
	loan->extent = extent;
	return loan;
}

struct batch {
	struct skerry_loan *loans[MAX_EXTENTS];
	struct skerry_imported list[MAX_EXTENTS];
	u32 count;
};

static int gather(struct batch *batch, const struct view *view, u64 address, bool writes)
{
	struct skerry_loan *loan;
	u64 end = min(view->end, address + LOOK_AHEAD), pinned = 0;

	while (batch->count < MAX_EXTENTS && address < end && pinned < MAX_PINNED) {
		loan = new_loan(view, address, batch->count);
		if (IS_ERR(loan))
			return batch->count ? 0 : PTR_ERR(loan);
		batch->list[batch->count] = (struct skerry_imported) {
			.address = loan->node.start,
			.frames = loan->frames,
			.size = loan->node.last + 1 - loan->node.start,
			.writable = loan->writable,
		};
		pinned += loan->extent->account ? batch->list[batch->count].size : 0;
		batch->loans[batch->count++] = loan;
		if (writes && !batch->list[0].writable)
			return -EFAULT;
		address = loan->node.last + 1;
	}
	return 0;
}

static int hand_over(struct skerry_process *process, struct skerry_request *request,
		     struct batch *batch, u64 invalidations)
{
	struct skerry_enclave *enclave = process->enclave;
	int status = 0;
	u32 kept;

	guard(mutex)(&process->borrowed.mutex);
	for (kept = 0; kept < batch->count; kept++) {
		status = skerry_loan_keep(process, batch->loans[kept], invalidations);
		if (status)
			break;
		batch->loans[kept] = NULL;
	}
	if (!kept)
		return status;
	guard(spinlock_irq)(&enclave->lock);
	if (!enclave->stopped)
		memcpy(phys_to_virt(request->message.args[2]), batch->list, kept * sizeof(*batch->list));
	skerry_reply_locked(enclave, request, kept, 0, 0);
	return 0;
}

/* Answers UP_IMPORT, unless it fails. -EAGAIN asks for another try. */
int skerry_import(struct skerry_process *process, struct skerry_request *request, u64 invalidations)
{
	struct batch *batch __free(kfree) = kmalloc(sizeof(*batch), GFP_KERNEL);
	const u64 *args = request->message.args;
	struct view view;
	int status;

	if (!batch)
		return -ENOMEM;
	status = find_view(process->mm, args[0], &view);
	if (status)
		return status;
	batch->count = 0;
	status = gather(batch, &view, args[0], args[1] == 1) ?:
		 hand_over(process, request, batch, invalidations);
	while (batch->count--)
		skerry_loan_free(batch->loans[batch->count]);
	fput(view.file);
	return status;
}
