// SPDX-License-Identifier: GPL-2.0
/*
 * The descriptor of one process: its launch and its end.
 *
 * The descriptor can be leaked or passed on, so its last close says nothing about the proxy. It
 * is bound to the first address space that uses it, and the process ends when that is torn down.
 */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "process.h"
#include "share.h"

/* Linux allows arguments and environment 6 MiB together. */
#define MAX_LAUNCH_SIZE SZ_8M

bool skerry_process_bind(struct skerry_process *process, struct mm_struct *mm)
{
	if (!READ_ONCE(process->mm) && !cmpxchg(&process->mm, NULL, mm))
		mmgrab(mm);
	return READ_ONCE(process->mm) == mm;
}

struct skerry_process *skerry_process_find_locked(struct skerry_enclave *enclave, u32 id)
{
	struct skerry_process *process = xa_load(&enclave->processes, id);

	return process && !process->ended ? process : NULL;
}

static void end_work(struct work_struct *work)
{
	struct skerry_process *process = container_of(work, typeof(*process), end_work);
	struct skerry_enclave *enclave = process->enclave;

	skerry_published_forget(process, 0, SKERRY_USER_END);
	skerry_mirror_revoke(process, 0, SKERRY_USER_END);
	skerry_borrow_exit(process);
	xa_erase(&enclave->processes, process->id);
	/* Taking the lock also waits for whoever found the process before it was erased. */
	scoped_guard(spinlock_irq, &enclave->lock) {
		process->farewell->message.core = skerry_idle_core_locked(enclave, 0);
		skerry_post_locked(enclave, process->farewell);
	}
	skerry_protect_exit(process);
	mmu_notifier_unregister(&process->notifier, process->mm);
	fput(process->file);
}

static void end_locked(struct skerry_process *process)
{
	if (process->ended)
		return;
	WRITE_ONCE(process->ended, true);
	skerry_twins_dismiss_locked(process);
	skerry_mirror_fail_faults_locked(process);
	wake_up_all(&process->wait);
	queue_work(skerry_slow_queue, &process->end_work);
}

/* Does not depend on the proxy dying: it may be stuck in a call that no signal ends. */
void skerry_process_kill_locked(struct skerry_process *process)
{
	if (!process->launched)
		return;
	kill_pid(process->pid, SIGKILL, 1);
	end_locked(process);
}

static void address_space_gone(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct skerry_process *process = container_of(notifier, typeof(*process), notifier);

	scoped_guard(spinlock_irq, &process->enclave->lock)
		if (process->launched)
			end_locked(process);
	/* Linux unmaps everything next, without telling us again. */
	skerry_borrow_end(process);
}

static const struct mmu_notifier_ops notifier_operations = {
	.release = address_space_gone,
	.invalidate_range_start = skerry_borrow_invalidate_start,
	.invalidate_range_end = skerry_borrow_invalidate_end,
};

/* The step of a launch after which there is no way back. */
static int announce(struct skerry_process *process, const struct skerry_outcome *record)
{
	struct skerry_enclave *enclave = process->enclave;
	struct skerry_request *launch;

	guard(spinlock_irq)(&enclave->lock);
	if (enclave->stopped)
		return -ESRCH;
	launch = skerry_request_new_locked(enclave);
	if (!launch)
		return -ENOMEM;
	process->farewell = skerry_request_new_locked(enclave);
	if (!process->farewell) {
		skerry_reply_locked(enclave, launch, 0, 0, 0);
		return -ENOMEM;
	}
	process->farewell->message.kind = SKERRY_DOWN_PROCESS_GONE;
	process->farewell->message.process = process->id;
	launch->message = (struct skerry_message) {
		.kind = SKERRY_DOWN_LAUNCH,
		.core = skerry_idle_core_locked(enclave, 0),
		.process = process->id,
		.thread = task_pid_vnr(current),
		.args = { record->result, record->size },
	};
	if (process->stillbirth) {
		swap(launch->message.token, process->stillbirth->message.token);
		/* Without a token, this only frees it. */
		skerry_reply_locked(enclave, process->stillbirth, 0, 0, 0);
		process->stillbirth = NULL;
	}
	get_file(process->file);
	WRITE_ONCE(process->launched, true);
	skerry_post_locked(enclave, launch);
	wake_up_all(&process->wait);
	return 0;
}

/* What a process that the shim has started begins with. The result is the record's handle. */
static struct skerry_outcome open_record(struct skerry_process *process, unsigned int fd)
{
	struct skerry_outcome record = skerry_open_mapped(process->enclave, fd);

	if (record.result > 0 &&
	    (record.size < sizeof(struct skerry_launch) || record.size > MAX_LAUNCH_SIZE)) {
		skerry_file_close(process->enclave, record.result);
		record.result = 0;
	}
	record.result = record.result ?: -EINVAL;
	guard(rcu)();
	process->proxy_executable = get_file_rcu(&process->mm->exe_file);
	return record;
}

static int launch(struct skerry_process *process, unsigned int fd)
{
	struct skerry_enclave *enclave = process->enclave;
	struct skerry_outcome record = {};
	int status;

	guard(mutex)(&process->mutex);
	/* One attempt is all that a descriptor gets. */
	if (process->pid)
		return -EALREADY;
	if (!thread_group_leader(current))
		return -EINVAL;
	process->pid = get_task_pid(current, PIDTYPE_TGID);

	if (!process->stillbirth)
		record = open_record(process, fd);
	if (record.result < 0)
		return record.result;
	process->notifier.ops = &notifier_operations;
	status = skerry_twin_add(process, task_pid_vnr(current)) ?:
		 mmu_notifier_register(&process->notifier, process->mm);
	if (status)
		goto close_record;
	status = xa_insert(&enclave->processes, process->id, process, GFP_KERNEL);
	if (status)
		goto unregister;
	status = announce(process, &record);
	if (!status)
		return 0;

	xa_erase(&enclave->processes, process->id);
	/* Waits for whoever found the process before it was erased. */
	spin_lock_irq(&enclave->lock);
	spin_unlock_irq(&enclave->lock);
unregister:
	mmu_notifier_unregister(&process->notifier, process->mm);
close_record:
	if (record.result)
		skerry_file_close(enclave, record.result);
	return status;
}

static int list_filter(struct skerry_list *list, void *context)
{
	struct skerry_enclave *enclave = context;

	return skerry_list_add(list, enclave->filter, enclave->filter_length,
			       sizeof(*enclave->filter));
}

static long process_ioctl(struct file *file, unsigned int command, unsigned long value)
{
	struct skerry_process *process = file->private_data;
	void __user *argument = (void __user *)value;

	if (command == SKERRY_IOCTL_VERSION)
		return skerry_put_version(argument);
	if (_IOC_TYPE(command) != SKERRY_IOCTL_TYPE)
		return -ENOTTY;
	if (!skerry_process_bind(process, current->mm))
		return -EPERM;

	switch (command) {
	case SKERRY_IOCTL_SERVE:
		return skerry_serve(process, argument);
	case SKERRY_IOCTL_SIGNAL:
		return skerry_signal_pass(process, argument);
	case SKERRY_IOCTL_PASS_SIGNALS:
		return skerry_signals_forward(process);
	case SKERRY_IOCTL_LIST_FILTER:
		return skerry_list_call(argument, list_filter, process->enclave);
	case SKERRY_IOCTL_LAUNCH:
		return launch(process, value);
	default:
		return -ENOTTY;
	}
}

static int process_release(struct inode *inode, struct file *file)
{
	struct skerry_process *process = file->private_data;

	if (process->stillbirth) {
		guard(spinlock_irq)(&process->enclave->lock);
		skerry_post_locked(process->enclave, process->stillbirth);
	}
	if (process->proxy_executable)
		fput(process->proxy_executable);
	skerry_twins_free(process);
	put_pid(process->pid);
	if (process->mm)
		mmdrop(process->mm);
	skerry_enclave_put(process->enclave);
	kfree(process);
	return 0;
}

static const struct file_operations process_operations = {
	.owner = THIS_MODULE,
	.release = process_release,
	.mmap = skerry_mirror_mmap,
	.unlocked_ioctl = process_ioctl,
};

bool skerry_is_process_file(const struct file *file)
{
	return file->f_op == &process_operations;
}

u64 skerry_current_enclave(void)
{
	VMA_ITERATOR(mappings, current->mm, 0);
	struct skerry_process *process;
	struct vm_area_struct *vma;
	u64 id = 0;

	mmap_read_lock(current->mm);
	for_each_vma(mappings, vma) {
		if (vma->vm_file && skerry_is_process_file(vma->vm_file)) {
			process = vma->vm_file->private_data;
			id = process->enclave->info.id;
			break;
		}
	}
	mmap_read_unlock(current->mm);
	return id;
}
EXPORT_SYMBOL_GPL(skerry_current_enclave);

static struct file *new_process_file(struct skerry_enclave *enclave, u32 id)
{
	struct skerry_process *process = kzalloc(sizeof(*process), GFP_KERNEL_ACCOUNT);
	struct file *file;

	if (!process)
		return ERR_PTR(-ENOMEM);
	/* An inode of its own gives the mirror an address_space, by which it can be revoked. */
	file = anon_inode_create_getfile("[skerry-process]", &process_operations, process, O_RDWR,
					 NULL);
	if (IS_ERR(file)) {
		kfree(process);
		return file;
	}
	kref_get(&enclave->references);
	process->enclave = enclave;
	process->file = file;
	process->id = id;
	mutex_init(&process->mutex);
	mutex_init(&process->mirror_mutex);
	mutex_init(&process->signal_mutex);
	skerry_borrow_init(process);
	INIT_WORK(&process->end_work, end_work);
	xa_init_flags(&process->twins, XA_FLAGS_ACCOUNT);
	init_waitqueue_head(&process->wait);
	skerry_protect_init(process);
	return file;
}

struct file *skerry_process_new(struct skerry_enclave *enclave)
{
	u32 id;

	scoped_guard(spinlock_irq, &enclave->lock) {
		if (enclave->stopped)
			return ERR_PTR(-ESRCH);
		if (enclave->last_process == U32_MAX)
			return ERR_PTR(-ENOSPC);
		id = ++enclave->last_process;
	}
	return new_process_file(enclave, id);
}

/* Returns the descriptor for the proxy of a new process. */
int skerry_process_create(struct skerry_enclave *enclave)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct file *file;

	if (fd < 0)
		return fd;
	file = skerry_process_new(enclave);
	if (IS_ERR(file)) {
		put_unused_fd(fd);
		return PTR_ERR(file);
	}
	fd_install(fd, file);
	return fd;
}
