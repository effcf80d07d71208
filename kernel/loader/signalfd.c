// SPDX-License-Identifier: GPL-2.0
/*
 * Signal descriptors.
 *
 * A program polls one beside its other descriptors, so it must be a file in Linux, but its signals
 * are the co-kernel's. So the file only knows when there is something to read, and then fails the
 * read with a code that makes the co-kernel do it. As in Linux, it shows the signals of whoever asks.
 */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/signalfd.h>

#include "process.h"

struct reader {
	struct skerry_enclave *enclave;
	u64 set;
};

void skerry_signalfd_pending_locked(struct skerry_enclave *enclave,
				    const struct skerry_message *message)
{
	struct skerry_process *process = skerry_process_find_locked(enclave, message->process);
	struct skerry_twin *twin = process ? xa_load(&process->twins, message->thread) : NULL;

	if (twin)
		twin->pending_signals = message->args[0];
	else if (process && !message->thread)
		process->pending_signals = message->args[0];
	wake_up_all(&enclave->signal_wait);
}

static bool is_ready(const struct reader *reader)
{
	struct skerry_process *process;
	struct skerry_twin *twin;
	unsigned long id;

	guard(spinlock_irq)(&reader->enclave->lock);
	xa_for_each(&reader->enclave->processes, id, process) {
		twin = process->mm == current->mm ? skerry_twin_of_current_locked(process) : NULL;
		if (twin) {
			twin->reader_set = READ_ONCE(reader->set);
			return (process->pending_signals | twin->pending_signals) & twin->reader_set;
		}
	}
	return false;
}

static __poll_t reader_poll(struct file *file, poll_table *table)
{
	struct reader *reader = file->private_data;

	poll_wait(file, &reader->enclave->signal_wait, table);
	return is_ready(reader) ? EPOLLIN : 0;
}

static ssize_t reader_read(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	struct reader *reader = file->private_data;

	if (size < sizeof(struct signalfd_siginfo))
		return -EINVAL;
	if (file->f_flags & O_NONBLOCK)
		return is_ready(reader) ? -SKERRY_CALL_READ_SIGNALS : -EAGAIN;
	return wait_event_interruptible(reader->enclave->signal_wait, is_ready(reader)) ?:
	       -SKERRY_CALL_READ_SIGNALS;
}

static int reader_release(struct inode *inode, struct file *file)
{
	struct reader *reader = file->private_data;

	skerry_enclave_put(reader->enclave);
	kfree(reader);
	return 0;
}

static const struct file_operations reader_operations = {
	.owner = THIS_MODULE,
	.poll = reader_poll,
	.read = reader_read,
	.release = reader_release,
	.llseek = noop_llseek,
};

static int change_set(int fd, u64 set)
{
	struct file *file __free(fput) = fget(fd);
	struct reader *reader;

	if (!file)
		return -EBADF;
	if (file->f_op != &reader_operations)
		return -EINVAL;
	reader = file->private_data;
	WRITE_ONCE(reader->set, set);
	wake_up_all(&reader->enclave->signal_wait);
	return fd;
}

int skerry_signalfd(struct skerry_enclave *enclave, int fd, u64 set, u64 flags)
{
	struct reader *reader;

	if (flags & ~(u64)(SFD_CLOEXEC | SFD_NONBLOCK))
		return -EINVAL;
	if (fd != -1)
		return change_set(fd, set);
	reader = kmalloc(sizeof(*reader), GFP_KERNEL_ACCOUNT);
	if (!reader)
		return -ENOMEM;
	*reader = (struct reader) { .enclave = enclave, .set = set };
	kref_get(&enclave->references);
	fd = anon_inode_getfd("[signalfd]", &reader_operations, reader, O_RDWR | flags);
	if (fd < 0) {
		skerry_enclave_put(enclave);
		kfree(reader);
	}
	return fd;
}
