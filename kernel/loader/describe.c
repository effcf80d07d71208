// SPDX-License-Identifier: GPL-2.0
/* Making /proc show a proxy as the program that it stands for. */

#include <linux/file.h>
#include <linux/mman.h>
#include <linux/sched/task.h>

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

static void set_name(u64 address)
{
	char name[TASK_COMM_LEN] = {};

	if (strncpy_from_user(name, u64_to_user_ptr(address), sizeof(name) - 1) < 0)
		return;
	task_lock(current);
	strscpy_pad(current->comm, name, sizeof(current->comm));
	task_unlock(current);
}

/* Writes "DEVICE INODE PATH" to the page at @address, as the caller would name @file. */
long skerry_name_file(struct file *file, u64 address)
{
	char *text __free(kfree) = kmalloc(2 * PAGE_SIZE, GFP_KERNEL);
	struct inode *inode = file_inode(file);
	const char *path;
	int length;

	if (!text)
		return -ENOMEM;
	path = file_path(file, text + PAGE_SIZE, PAGE_SIZE);
	length = scnprintf(text, PAGE_SIZE, "%02x:%02x %lu %s", MAJOR(inode->i_sb->s_dev),
			   MINOR(inode->i_sb->s_dev), inode->i_ino, IS_ERR(path) ? "" : path);
	return copy_to_user(u64_to_user_ptr(address), text, length) ? -EFAULT : length;
}

/*
 * @bounds are the start of the arguments, the start of the environment, its end, and the name.
 * /proc reads the first two from anonymous memory only, so it is given a copy. That also keeps
 * `ps` on the node from interrupting the enclave.
 */
int skerry_describe(struct skerry_process *process, struct file *executable, const u64 *bounds)
{
	unsigned long copy, size = bounds[2] - bounds[0], mapped = PAGE_ALIGN(size + 1);
	struct mm_struct *mm = current->mm;
	int status;

	set_name(bounds[3]);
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
