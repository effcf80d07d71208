// SPDX-License-Identifier: GPL-2.0
/*
 * Files that the co-kernel maps or executes.
 *
 * A twin opens them, so the container's credentials and mounts decide. The module then opens the
 * same file once more for itself: the program can close its descriptor or set O_DIRECT on it.
 */

#include <linux/backing-dev.h>
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <linux/memcontrol.h>
#include <linux/mount.h>

#include "process.h"

#define MAX_FILES (1 << 17)
#define DEV_ZERO MKDEV(MEM_MAJOR, 5)
/* File systems round time stamps, so a second change within this time might not show in ctime. */
#define SETTLED_SECONDS 2

static void free_file(struct kref *references)
{
	struct skerry_file *file = container_of(references, typeof(*file), references);

	fput(file->file);
	mem_cgroup_put(file->memcg);
	kfree(file);
}

/* Safe in any context. */
void skerry_file_put(struct skerry_file *file)
{
	kref_put(&file->references, free_file);
}

/* The caller holds enclave->lock. */
struct skerry_file *skerry_file_get(struct skerry_enclave *enclave, u64 handle)
{
	struct skerry_file *file = xa_load(&enclave->files.handles, handle);

	if (file)
		kref_get(&file->references);
	return file;
}

/* Whether any later change to the contents is sure to move ctime. */
static bool is_settled(struct file *file, const struct kstat *stat)
{
	struct inode *real = d_real_inode(file_dentry(file));

	/* A file system that writes nothing back, like tmpfs, misses writes through mappings. */
	return !inode_is_open_for_write(file_inode(file)) && !inode_is_open_for_write(real) &&
	       mapping_can_writeback(real->i_mapping) &&
	       stat->ctime.tv_sec + SETTLED_SECONDS < ktime_get_real_seconds();
}

/* Adds an open to an existing handle of the same contents, if there is one. */
static u32 share(struct skerry_enclave *enclave, const struct path *path, const struct kstat *stat)
{
	struct skerry_file *file;

	guard(mutex)(&enclave->files.mutex);
	hash_for_each_possible(enclave->files.shareable, file, shareable, (long)path->dentry) {
		if (path_equal(&file->file->f_path, path) && file->size == stat->size &&
		    timespec64_equal(&file->ctime, &stat->ctime)) {
			file->opens++;
			return file->handle;
		}
	}
	return 0;
}

static s64 publish(struct skerry_enclave *enclave, struct skerry_file *file, bool shareable)
{
	int status;

	guard(mutex)(&enclave->files.mutex);
	if (READ_ONCE(enclave->stopped))
		return -ESRCH;
	if (enclave->files.count == MAX_FILES)
		return -ENFILE;
	status = xa_alloc_cyclic(&enclave->files.handles, &file->handle, file, xa_limit_31b,
				 &enclave->files.next_handle, GFP_KERNEL);
	if (status < 0)
		return status;
	enclave->files.count++;
	if (shareable)
		hash_add(enclave->files.shareable, &file->shareable, (long)file->file->f_path.dentry);
	return file->handle;
}

static s64 new_handle(struct skerry_enclave *enclave, struct file *opened, const struct kstat *stat,
		      bool shareable)
{
	struct file *own = dentry_open(&opened->f_path, O_RDONLY | O_LARGEFILE, opened->f_cred);
	struct skerry_file *file;
	s64 result;

	if (IS_ERR(own))
		return PTR_ERR(own);
	file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);
	if (!file) {
		fput(own);
		return -ENOMEM;
	}
	kref_init(&file->references);
	file->file = own;
	file->memcg = get_mem_cgroup_from_mm(current->mm);
	file->size = stat->size;
	file->ctime = stat->ctime;
	file->opens = 1;
	result = publish(enclave, file, shareable);
	if (result < 0)
		skerry_file_put(file);
	return result;
}

static struct skerry_outcome hold(struct skerry_enclave *enclave, struct file *opened)
{
	struct skerry_outcome outcome = {};
	struct kstat stat;
	bool settled;

	outcome.result = vfs_getattr(&opened->f_path, &stat, STATX_SIZE | STATX_CTIME,
				     AT_STATX_SYNC_AS_STAT);
	if (outcome.result)
		return outcome;
	settled = is_settled(opened, &stat);
	if (settled)
		outcome.result = share(enclave, &opened->f_path, &stat);
	if (!outcome.result)
		outcome.result = new_handle(enclave, opened, &stat, settled);
	outcome.size = stat.size;
	if (opened->f_path.mnt->mnt_flags & MNT_NOEXEC)
		outcome.flags |= SKERRY_FILE_NO_EXEC;
	if (settled && opened->f_path.mnt->mnt_sb->s_magic == OVERLAYFS_SUPER_MAGIC)
		outcome.flags |= SKERRY_FILE_OF_IMAGE;
	return outcome;
}

/* Whether mapping @file shows what reading it gives. In /proc, /sys and devices it does not. */
static bool has_plain_contents(struct file *file)
{
	struct inode *real = d_real_inode(file_dentry(file));

	if (!S_ISREG(real->i_mode) || !file->f_op->mmap || real->i_sb->s_iflags & SB_I_NOEXEC)
		return false;
	return real->i_mapping->a_ops->read_folio || IS_DAX(real) ||
	       real->i_sb->s_magic == TMPFS_MAGIC || real->i_sb->s_magic == HUGETLBFS_MAGIC;
}

struct skerry_outcome skerry_open_mapped(struct skerry_enclave *enclave, unsigned int fd)
{
	struct file *file __free(fput) = fget(fd);

	if (!file || skerry_is_process_file(file))
		return (struct skerry_outcome) { .result = -EBADF };
	if (!(file->f_mode & FMODE_READ))
		return (struct skerry_outcome) { .result = -EACCES };
	if (S_ISCHR(file_inode(file)->i_mode) && file_inode(file)->i_rdev == DEV_ZERO)
		return (struct skerry_outcome) { .flags = SKERRY_FILE_ZERO };
	if (!has_plain_contents(file))
		return (struct skerry_outcome) { .result = -ENODEV };
	return hold(enclave, file);
}

struct skerry_outcome skerry_open_executable(struct skerry_enclave *enclave, u64 path)
{
	char *name __free(kfree) = kmalloc(PATH_MAX, GFP_KERNEL);
	struct skerry_outcome outcome = { .result = -ENOEXEC };
	struct file *file;
	long length;

	if (!name)
		return (struct skerry_outcome) { .result = -ENOMEM };
	length = strncpy_from_user(name, u64_to_user_ptr(path), PATH_MAX);
	if (length <= 0)
		return (struct skerry_outcome) { .result = length ?: -ENOENT };
	if (length == PATH_MAX)
		return (struct skerry_outcome) { .result = -ENAMETOOLONG };

	file = open_exec(name);
	if (IS_ERR(file))
		return (struct skerry_outcome) { .result = PTR_ERR(file) };
	if (has_plain_contents(file))
		outcome = hold(enclave, file);
	exe_file_allow_write_access(file);
	fput(file);
	return outcome;
}

static void remove(struct skerry_enclave *enclave, struct skerry_file *file)
{
	xa_erase(&enclave->files.handles, file->handle);
	hash_del(&file->shareable);
	enclave->files.count--;
	/* Waits for a skerry_file_get() that found the handle before it was erased. */
	scoped_guard(spinlock_irq, &enclave->lock)
		skerry_file_put(file);
}

int skerry_file_close(struct skerry_enclave *enclave, u64 handle)
{
	struct skerry_file *file;

	guard(mutex)(&enclave->files.mutex);
	file = xa_load(&enclave->files.handles, handle);
	if (!file)
		return -EBADF;
	if (!--file->opens)
		remove(enclave, file);
	return 0;
}

void skerry_files_init(struct skerry_enclave *enclave)
{
	mutex_init(&enclave->files.mutex);
	xa_init_flags(&enclave->files.handles, XA_FLAGS_ALLOC1);
	hash_init(enclave->files.shareable);
}

/* The enclave has stopped, so no handle is added after this. */
void skerry_files_exit(struct skerry_enclave *enclave)
{
	struct skerry_file *file;
	unsigned long handle;

	guard(mutex)(&enclave->files.mutex);
	xa_for_each(&enclave->files.handles, handle, file) {
		remove(enclave, file);
		cond_resched();
	}
	xa_destroy(&enclave->files.handles);
}
