// SPDX-License-Identifier: GPL-2.0
/*
 * The mirror: the program's memory, in its proxy, at its own addresses.
 *
 * It is filled on demand with ordinary pages, so Linux can pin them. A write fault on a present
 * page never reaches us, because a page_mkwrite handler would make Linux refuse long-term pins.
 * So a read-only frame is safe only in a mapping that can never become writable: see protect.c.
 *
 * The file offset is the program's address. Whatever the proxy does to its mappings, the process's
 * address_space finds them all.
 */

#include <linux/file.h>
#include <linux/sched/signal.h>

#include "process.h"

#define INSERT_BATCH 64

/* On the stack of the faulting thread, and on enclave->faults. Guarded by enclave->lock. */
struct fault {
	struct list_head link;
	struct skerry_process *process;
	u64 token;
	u64 address;
	struct completion answered;
	/* What was lent, if size is not 0. The frames are then held. */
	u64 start;
	u64 size;
	phys_addr_t frames;
	bool writable;
	/* A part of that has been revoked since. Also guarded by mirror_mutex. */
	bool stale;
};

void skerry_mirror_lend_locked(struct skerry_enclave *enclave, const struct skerry_message *lend)
{
	u64 start = lend->args[0], size = lend->args[2] << PAGE_SHIFT;
	struct fault *fault;

	/* If the faulting thread was killed meanwhile, nobody waits for this. */
	list_for_each_entry(fault, &enclave->faults, link) {
		if (fault->token != lend->token || completion_done(&fault->answered))
			continue;
		if (size && fault->address - start >= size) {
			skerry_crash_locked(enclave, "the co-kernel answered a fault at %#llx with %#llx",
					    fault->address, start);
			return;
		}
		fault->start = start;
		fault->size = size;
		fault->frames = lend->args[1];
		fault->writable = lend->args[3] == 1;
		if (size)
			skerry_frames_hold(fault->frames, size);
		complete_all(&fault->answered);
		return;
	}
}

void skerry_mirror_fail_faults_locked(struct skerry_process *process)
{
	struct fault *fault;

	list_for_each_entry(fault, &process->enclave->faults, link)
		if (fault->process == process)
			complete_all(&fault->answered);
}

/* On return no page of the range is mapped, and no earlier loan can still put one there. */
void skerry_mirror_revoke(struct skerry_process *process, u64 start, u64 end)
{
	struct fault *fault;

	if (start == end)
		return;
	guard(mutex)(&process->mirror_mutex);
	scoped_guard(spinlock_irq, &process->enclave->lock)
		list_for_each_entry(fault, &process->enclave->faults, link)
			if (fault->process == process && fault->start < end &&
			    start < fault->start + fault->size)
				fault->stale = true;
	unmap_mapping_range(process->file->f_mapping, start, end - start, 1);
}

/* Puts @fault on the list, where it stays, and waits for the co-kernel's answer. */
static int borrow(struct fault *fault, bool write, bool publish)
{
	struct skerry_process *process = fault->process;
	struct skerry_enclave *enclave = process->enclave;
	struct skerry_message message = {
		.kind = SKERRY_DOWN_FAULT,
		.process = process->id,
		.args = { fault->address, write, publish },
	};
	struct skerry_twin *twin;

	init_completion(&fault->answered);
	scoped_guard(spinlock_irq, &enclave->lock) {
		fault->token = ++enclave->last_fault;
		message.token = fault->token;
		list_add_tail(&fault->link, &enclave->faults);
		enclave->info.mirror_faults++;
		/* The core whose thread made the call is the one that can best afford the interrupt. */
		twin = skerry_twin_of_current_locked(process);
		message.core = twin && twin->serving ? twin->serving->message.core :
						       skerry_idle_core_locked(enclave, 0);
	}
	return skerry_send(enclave, process, &message) ?:
	       wait_for_completion_killable(&fault->answered);
}

static void conclude(struct fault *fault)
{
	scoped_guard(spinlock_irq, &fault->process->enclave->lock)
		list_del(&fault->link);
	if (fault->size)
		skerry_frames_release(fault->frames, fault->size);
}

/* Has the co-kernel fill in the page at @address and publish it. */
int skerry_mirror_solicit(struct skerry_process *process, u64 address)
{
	struct fault fault = { .process = process, .address = address };
	int status = borrow(&fault, false, true);

	conclude(&fault);
	return status ?: fault.size ? 0 : -EFAULT;
}

/* Maps as much of the loan as lies in @vma, around the pages that are there already. */
static int insert(struct vm_area_struct *vma, const struct fault *fault)
{
	u64 offset = (u64)vma->vm_pgoff << PAGE_SHIFT;
	u64 next = max(fault->start, offset);
	u64 end = min(fault->start + fault->size, offset + vma->vm_end - vma->vm_start);
	struct page *pages[INSERT_BATCH];
	unsigned long i, count, left;
	int status;

	while (next < end) {
		count = min((end - next) >> PAGE_SHIFT, INSERT_BATCH);
		for (i = 0; i < count; i++)
			pages[i] = pfn_to_page(PHYS_PFN(fault->frames + next - fault->start) + i);
		left = count;
		status = vm_insert_pages(vma, vma->vm_start + next - offset, pages, &left);
		if (status == -EBUSY)
			left--;
		else if (status)
			return status;
		next += (count - left) << PAGE_SHIFT;
		cond_resched();
	}
	return 0;
}

static vm_fault_t map_loan(struct vm_fault *vmf, const struct fault *fault)
{
	struct skerry_process *process = fault->process;
	int status;

	if (!fault->writable && vmf->vma->vm_flags & VM_MAYWRITE) {
		/* A change that makes this part read-only may be waiting for the lock that we hold. */
		if (fault_flag_allow_retry_first(vmf->flags) && !(vmf->flags & FAULT_FLAG_RETRY_NOWAIT))
			return VM_FAULT_RETRY;
		return VM_FAULT_SIGBUS;
	}

	guard(mutex)(&process->mirror_mutex);
	if (READ_ONCE(process->ended))
		return VM_FAULT_SIGBUS;
	/* With nothing mapped, the access faults again and asks again. */
	status = fault->stale ? 0 : insert(vmf->vma, fault);
	return status ? vmf_error(status) : VM_FAULT_NOPAGE;
}

/* Only the proxy's system calls touch the mirror, so VM_FAULT_SIGBUS ends as their EFAULT. */
static vm_fault_t mirror_fault(struct vm_fault *vmf)
{
	struct skerry_process *process = vmf->vma->vm_file->private_data;
	struct fault fault = { .process = process, .address = (u64)vmf->pgoff << PAGE_SHIFT };
	vm_fault_t result = VM_FAULT_SIGBUS;

	if (vmf->vma->vm_mm != process->mm || !READ_ONCE(process->launched) ||
	    vmf->pgoff >= SKERRY_USER_END >> PAGE_SHIFT)
		return result;

	if (!borrow(&fault, vmf->flags & FAULT_FLAG_WRITE, false) && fault.size)
		result = map_loan(vmf, &fault);
	conclude(&fault);

	if (result == VM_FAULT_RETRY) {
		get_file(process->file);
		release_fault_lock(vmf);
		skerry_protect_wait(process, 0);
		fput(process->file);
	}
	return result;
}

static const struct vm_operations_struct mirror_operations = { .fault = mirror_fault };

int skerry_mirror_mmap(struct file *file, struct vm_area_struct *vma)
{
	unsigned long last_page = SKERRY_USER_END >> PAGE_SHIFT;

	if (!skerry_process_bind(file->private_data, vma->vm_mm))
		return -EPERM;
	/* A private mapping would keep copies that no revocation reaches. */
	if (!(vma->vm_flags & VM_SHARED) || vma->vm_pgoff > last_page ||
	    vma_pages(vma) > last_page - vma->vm_pgoff)
		return -EINVAL;

	if (!(vma->vm_flags & VM_WRITE))
		vm_flags_clear(vma, VM_MAYWRITE);
	vm_flags_set(vma, VM_MIXEDMAP | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_ops = &mirror_operations;
	return 0;
}
