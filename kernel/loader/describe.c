// SPDX-License-Identifier: GPL-2.0
/* Making /proc show a proxy as the program that it stands for. */

#include <linux/file.h>
#include <linux/mman.h>

#include "process.h"

#define MAX_DESCRIPTION_SIZE SZ_8M

/* Does what prctl(PR_SET_MM_EXE_FILE) does, for which a container lacks the capability. */
static int set_executable(struct mm_struct *mm, struct file *file)
{
	struct file *previous;

	if (exe_file_deny_write_access(file))
		return -ETXTBSY;
	mmap_write_lock(mm);
	previous = rcu_replace_pointer(mm->exe_file, get_file(file), true);
	mmap_write_unlock(mm);
	if (previous) {
		exe_file_allow_write_access(previous);
		fput(previous);
	}
	return 0;
}

static int copy_within_user(unsigned long to, unsigned long from, unsigned long size)
{
	void *buffer __free(kfree) = kmalloc(PAGE_SIZE, GFP_KERNEL);
	unsigned long done, step;

	if (!buffer)
		return -ENOMEM;
	for (done = 0; done < size; done += step) {
		step = min(size - done, PAGE_SIZE);
		if (copy_from_user(buffer, (void __user *)from + done, step) ||
		    copy_to_user((void __user *)to + done, buffer, step))
			return -EFAULT;
	}
	return 0;
}

/*
 * @bounds are the start of the arguments, the start of the environment, and its end. /proc reads
 * these from anonymous memory only, so it is given a copy. That also keeps `ps` on the node from
 * interrupting the enclave.
 */
int skerry_describe(struct skerry_process *process, struct file *executable, const u64 *bounds)
{
	unsigned long copy, size = bounds[2] - bounds[0], mapped = PAGE_ALIGN(size + 1);
	struct mm_struct *mm = current->mm;
	int status;

	if (size > MAX_DESCRIPTION_SIZE)
		return -E2BIG;
	copy = vm_mmap(NULL, 0, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	if (IS_ERR_VALUE(copy))
		return copy;
	status = copy_within_user(copy, bounds[0], size) ?: set_executable(mm, executable);
	if (!status) {
		guard(spinlock)(&mm->arg_lock);
		mm->arg_start = copy;
		mm->arg_end = copy + bounds[1] - bounds[0];
		mm->env_start = mm->arg_end;
		mm->env_end = copy + size;
		swap(process->description, copy);
		swap(process->description_size, mapped);
	}
	if (mapped)
		vm_munmap(copy, mapped);
	return status;
}
