// SPDX-License-Identifier: GPL-2.0
/* /dev/skerry: the operator's calls, and the conventions that all ioctls share. */

#include <linux/miscdevice.h>
#include <linux/module.h>

#include "enclave.h"

int skerry_explain(char *error, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error, SKERRY_REASON_SIZE, format, arguments);
	va_end(arguments);
	return code;
}

int skerry_put_version(void __user *argument)
{
	return put_user(SKERRY_MODULE_ABI, (u64 __user *)argument);
}

int skerry_list_add(struct skerry_list *list, const void *entries, u32 count, size_t size)
{
	void __user *next = u64_to_user_ptr(list->entries + list->count * size);
	u32 room = list->capacity - min(list->count, list->capacity);

	list->count += count;
	return copy_to_user(next, entries, min(count, room) * size) ? -EFAULT : 0;
}

int skerry_list_call(void __user *argument, int (*fill)(struct skerry_list *, void *),
		     void *context)
{
	struct skerry_list list;
	int status;

	if (copy_from_user(&list, argument, sizeof(list)))
		return -EFAULT;
	list.count = 0;
	status = fill(&list, context);
	if (status)
		return status;
	return copy_to_user(argument, &list, sizeof(list)) ? -EFAULT : 0;
}

static int check_operator(char *error)
{
	error[0] = '\0';
	if (capable(CAP_SYS_ADMIN))
		return 0;
	return skerry_explain(error, -EPERM, "this needs CAP_SYS_ADMIN: run it as root on the node");
}

/* Hands the explanation of a failure back, and makes sure that there is one. */
static int finish_call(int status, char *error, void __user *to)
{
	if (status >= 0)
		return status;
	if (!error[0])
		skerry_explain(error, status, "%s", status == -ENOMEM ?
			       "Linux is out of memory: free some and try again" :
			       status == -EFAULT ? "the request points to unreadable memory" :
			       "Linux refused a step of the request: see the error number and dmesg");
	return copy_to_user(to, error, strlen(error) + 1) ? -EFAULT : status;
}

static int reserve_pool(struct skerry_reserve *reserve)
{
	u32 *cpus = NULL;
	int status;

	if (!reserve->core_count || !reserve->block_count)
		return skerry_explain(reserve->error, -EINVAL,
				      "asked for %u cores and %llu MiB: a pool needs at least 1 core and %llu MiB",
				      reserve->core_count, BLOCKS_TO_MIB(reserve->block_count),
				      BLOCKS_TO_MIB(1));
	if (reserve->cpus) {
		cpus = vmemdup_array_user(u64_to_user_ptr(reserve->cpus), reserve->core_count,
					  sizeof(*cpus));
		if (IS_ERR(cpus))
			return PTR_ERR(cpus);
	}
	status = skerry_pool_reserve(cpus, reserve->core_count, reserve->block_count,
				     reserve->error);
	kvfree(cpus);
	return status;
}

static int reserve_call(struct skerry_reserve __user *argument)
{
	struct skerry_reserve reserve;

	if (copy_from_user(&reserve, argument, sizeof(reserve)))
		return -EFAULT;
	return finish_call(check_operator(reserve.error) ?: reserve_pool(&reserve), reserve.error,
			   argument->error);
}

static int create_call(struct skerry_create __user *argument)
{
	struct skerry_create create;

	if (copy_from_user(&create, argument, sizeof(create)))
		return -EFAULT;
	return finish_call(check_operator(create.error) ?: skerry_enclave_create(&create),
			   create.error, argument->error);
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long value)
{
	void __user *argument = (void __user *)value;

	switch (command) {
	case SKERRY_IOCTL_VERSION:
		return skerry_put_version(argument);
	case SKERRY_IOCTL_RESERVE:
		return reserve_call(argument);
	case SKERRY_IOCTL_LIST_CORES:
		return skerry_list_call(argument, skerry_pool_list_cores, file->private_data);
	case SKERRY_IOCTL_LIST_BLOCKS:
		return skerry_list_call(argument, skerry_pool_list_blocks, NULL);
	case SKERRY_IOCTL_LIST_ENCLAVES:
		return skerry_list_call(argument, skerry_records_list, NULL);
	case SKERRY_IOCTL_LIST_LOG:
		return skerry_list_call(argument, skerry_records_list_log, NULL);
	case SKERRY_IOCTL_LIST_CALLS:
		return skerry_list_call(argument, skerry_records_list_calls, NULL);
	case SKERRY_IOCTL_CREATE:
		return create_call(argument);
	default:
		return -ENOTTY;
	}
}

/* A descriptor's private data is the generation of the pool whose cores it last listed. */
static int device_open(struct inode *inode, struct file *file)
{
	file->private_data = kzalloc(sizeof(u64), GFP_KERNEL_ACCOUNT);
	return file->private_data ? 0 : -ENOMEM;
}

static int device_release(struct inode *inode, struct file *file)
{
	kfree(file->private_data);
	return 0;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	u64 *seen = file->private_data;

	poll_wait(file, &skerry_pool.changed, table);
	return READ_ONCE(*seen) == READ_ONCE(skerry_pool.generation) ? 0 : EPOLLIN | EPOLLRDNORM;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.poll = device_poll,
	.unlocked_ioctl = device_ioctl,
};

struct miscdevice skerry_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "skerry",
	.mode = 0600,
	.fops = &device_operations,
};
