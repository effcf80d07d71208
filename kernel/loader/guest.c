// SPDX-License-Identifier: GPL-2.0
/*
 * The guest descriptor: the back ends' view of a guest's memory, and its start.
 *
 * The memory is mapped as bare frames, which Linux cannot pin. So once it is unmapped, nothing in
 * Linux can reach it, whatever the back ends have done.
 */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/pfn_t.h>

#include "enclave.h"

/* The image and the heap, a stack and control blocks for each core, and nested tables for each block. */
static u64 kept_size(const struct skerry_enclave *enclave)
{
	const struct skerry_grant *grant = &enclave->grant;

	return round_up(SZ_2M + (u64)grant->core_count * SZ_128K + (u64)grant->block_count * SZ_1K,
			PMD_SIZE);
}

static u64 memory_size(const struct skerry_enclave *enclave)
{
	return (u64)enclave->grant.block_count * SKERRY_BLOCK_SIZE - kept_size(enclave);
}

static unsigned long frame_at(const struct skerry_enclave *enclave, pgoff_t page)
{
	page += PHYS_PFN(kept_size(enclave));
	return PHYS_PFN(enclave->grant.blocks[page / BLOCK_PAGES]->info.address) + page % BLOCK_PAGES;
}

/* The frames at a guest's address, or 0 outside its memory. *@size shrinks to those that are adjacent. */
phys_addr_t skerry_guest_frames(const struct skerry_enclave *enclave, u64 address, u64 *size)
{
	u64 offset = address, end = min(memory_size(enclave), SKERRY_GUEST_LOW_MEMORY);
	phys_addr_t frames;

	if (address >= SKERRY_GUEST_HIGH_MEMORY) {
		offset -= SKERRY_GUEST_HIGH_MEMORY - SKERRY_GUEST_LOW_MEMORY;
		end = memory_size(enclave);
	}
	if (offset >= end)
		return 0;
	frames = PFN_PHYS(frame_at(enclave, PHYS_PFN(offset)));
	*size = min3(*size, end - offset, (u64)(SKERRY_BLOCK_SIZE - frames % SKERRY_BLOCK_SIZE));
	return frames;
}

u64 skerry_guest_aperture(const struct skerry_enclave *enclave)
{
	return round_up(SKERRY_GUEST_HIGH_MEMORY + (u64)enclave->grant.block_count * SKERRY_BLOCK_SIZE,
			SKERRY_APERTURE_SIZE);
}

static vm_fault_t fault_of_order(struct vm_fault *vmf, unsigned int order)
{
	struct vm_area_struct *vma = vmf->vma;
	struct skerry_enclave *enclave = vma->vm_file->private_data;
	unsigned long large = vmf->address & PMD_MASK;
	pgoff_t first = vmf->pgoff - pte_index(vmf->address);

	guard(rwsem_read)(&enclave->guest.memory_lock);
	if (enclave->guest.revoked || vmf->pgoff >= PHYS_PFN(memory_size(enclave)))
		return VM_FAULT_SIGBUS;
	if (!order)
		return vmf_insert_pfn(vma, vmf->address, frame_at(enclave, vmf->pgoff));
	if (!IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) || order != PMD_SHIFT - PAGE_SHIFT ||
	    first % PTRS_PER_PTE || large < vma->vm_start || large + PMD_SIZE > vma->vm_end)
		return VM_FAULT_FALLBACK;
	return vmf_insert_pfn_pmd(vmf, pfn_to_pfn_t(frame_at(enclave, first)), vma->vm_flags & VM_WRITE);
}

static vm_fault_t fault(struct vm_fault *vmf)
{
	return fault_of_order(vmf, 0);
}

/* A move could carry entries past the sweep that revokes them. */
static int refuse_to_move(struct vm_area_struct *vma)
{
	return -EINVAL;
}

static const struct vm_operations_struct memory_operations = {
	.fault = fault,
	.huge_fault = fault_of_order,
	.mremap = refuse_to_move,
};

static int guest_mmap(struct file *file, struct vm_area_struct *vma)
{
	u64 pages = PHYS_PFN(memory_size(file->private_data));

	if (!(vma->vm_flags & VM_SHARED) || vma->vm_pgoff > pages || vma_pages(vma) > pages - vma->vm_pgoff)
		return -EINVAL;
	if (vma->vm_flags & VM_EXEC)
		return -EACCES;
	vm_flags_mod(vma, VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP | VM_HUGEPAGE,
		     VM_MAYEXEC);
	vma->vm_ops = &memory_operations;
	return 0;
}

static int start(struct skerry_enclave *enclave, const struct skerry_guest_start *how)
{
	struct skerry_message message = {
		.kind = SKERRY_DOWN_START_GUEST,
		.args = { how->entry, how->argument, enclave->grant.core_count },
	};

	scoped_guard(spinlock_irq, &enclave->lock) {
		if (enclave->stopped)
			return -ESRCH;
		if (enclave->guest.started)
			return -EBUSY;
		enclave->guest.started = true;
		WRITE_ONCE(enclave->control->guest.present, enclave->guest.present);
	}
	return skerry_send(enclave, NULL, &message);
}

static long guest_ioctl(struct file *file, unsigned int command, unsigned long value)
{
	struct skerry_enclave *enclave = file->private_data;
	struct skerry_guest_info info = {
		memory_size(enclave), enclave->grant.core_count, skerry_is_secure(enclave)
	};
	void __user *argument = (void __user *)value;
	struct skerry_guest_start how;
	u64 slot;

	if (command == SKERRY_IOCTL_VERSION)
		return skerry_put_version(argument);
	if (READ_ONCE(enclave->stopped))
		return -ESRCH;
	switch (command) {
	case SKERRY_IOCTL_GUEST_INFO:
		return copy_to_user(argument, &info, sizeof(info)) ? -EFAULT : 0;
	case SKERRY_IOCTL_OPEN_DEVICE:
		return get_user(slot, (u64 __user *)argument) ?: skerry_guest_device_open(enclave, slot);
	case SKERRY_IOCTL_START_GUEST:
		return copy_from_user(&how, argument, sizeof(how)) ? -EFAULT : start(enclave, &how);
	default:
		return -ENOTTY;
	}
}

static __poll_t guest_poll(struct file *file, poll_table *table)
{
	struct skerry_enclave *enclave = file->private_data;

	poll_wait(file, &enclave->wait, table);
	guard(spinlock_irq)(&enclave->lock);
	return enclave->stopped ? EPOLLHUP : 0;
}

static int guest_release(struct inode *inode, struct file *file)
{
	skerry_enclave_put(file->private_data);
	return 0;
}

static const struct file_operations guest_operations = {
	.owner = THIS_MODULE,
	.release = guest_release,
	.poll = guest_poll,
	.mmap = guest_mmap,
	.get_unmapped_area = thp_get_unmapped_area,
	.unlocked_ioctl = guest_ioctl,
};

static struct file *new_guest_file(struct skerry_enclave *enclave)
{
	struct file *file;

	guard(rwsem_write)(&enclave->guest.memory_lock);
	if (enclave->guest.revoked || enclave->guest.inode)
		return ERR_PTR(enclave->guest.revoked ? -ESRCH : -EBUSY);
	/* An inode of its own gives the memory an address_space, by which it can be revoked. */
	file = anon_inode_create_getfile("[skerry-guest]", &guest_operations, enclave, O_RDWR, NULL);
	if (IS_ERR(file))
		return file;
	kref_get(&enclave->references);
	enclave->guest.inode = file_inode(file);
	ihold(enclave->guest.inode);
	return file;
}

int skerry_guest_open(struct skerry_enclave *enclave)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct file *file;

	if (fd < 0)
		return fd;
	file = new_guest_file(enclave);
	if (IS_ERR(file)) {
		put_unused_fd(fd);
		return PTR_ERR(file);
	}
	fd_install(fd, file);
	return fd;
}

void skerry_guest_init(struct skerry_enclave *enclave)
{
	int slot;

	init_rwsem(&enclave->guest.memory_lock);
	for (slot = 0; slot < SKERRY_MAX_GUEST_DEVICES; slot++)
		init_waitqueue_head(&enclave->guest.events[slot]);
}

/* Tells the co-kernel, before it starts, that it is to host a guest. */
int skerry_guest_prepare(struct skerry_enclave *enclave)
{
	enclave->control->guest.kept = kept_size(enclave);
	enclave->control->guest.secure = skerry_is_secure(enclave);
	enclave->control->guest.aperture = skerry_guest_aperture(enclave);
	return skerry_arch_aperture_create(&enclave->partition);
}

/* The enclave has stopped. Its back ends learn that, and lose the memory. */
void skerry_guest_exit(struct skerry_enclave *enclave)
{
	struct inode *inode;

	skerry_bridge_end(enclave);
	wake_up_all(&enclave->wait);
	scoped_guard(rwsem_write, &enclave->guest.memory_lock) {
		enclave->guest.revoked = true;
		inode = enclave->guest.inode;
	}
	if (!inode)
		return;
	unmap_mapping_range(inode->i_mapping, 0, 0, true);
	iput(inode);
}
