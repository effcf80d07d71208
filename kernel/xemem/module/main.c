// SPDX-License-Identifier: GPL-2.0
/* /dev/xpmem. A process in an enclave uses it through its proxy, like any other device. */

#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "xemem.h"

unsigned int xemem_pinned_mib;
module_param_named(pinned_mib, xemem_pinned_mib, uint, 0644);
MODULE_PARM_DESC(pinned_mib, "The most MiB of one container's pages that attachments pin (default: half of Linux's memory)");

/* The size of a call's argument, or 0 if there is no such call. Stock numbers do not tell it. */
static size_t argument_size(unsigned int command, bool *answers)
{
	*answers = true;
	switch (command) {
	case SKERRY_XPMEM_IOCTL_MAKE:
		return sizeof(struct skerry_xpmem_make);
	case SKERRY_XPMEM_IOCTL_GET:
		return sizeof(struct skerry_xpmem_get);
	case SKERRY_XPMEM_IOCTL_ATTACH:
		return sizeof(struct skerry_xpmem_attach);
	case SKERRY_XPMEM_IOCTL_REMOVE:
	case SKERRY_XPMEM_IOCTL_RELEASE:
	case SKERRY_XPMEM_IOCTL_DETACH:
		*answers = false;
		return sizeof(u64);
	case SKERRY_XEMEM_IOCTL_SIGNAL:
	case SKERRY_XEMEM_IOCTL_ADMIT:
	case SKERRY_XEMEM_IOCTL_JOIN:
		*answers = false;
		fallthrough;
	case SKERRY_XEMEM_IOCTL_MAKE:
	case SKERRY_XEMEM_IOCTL_LOOKUP:
	case SKERRY_XEMEM_IOCTL_ATTACH_WITHIN:
	case SKERRY_XEMEM_IOCTL_LIST:
	case SKERRY_XEMEM_IOCTL_LIST_SEGMENTS:
	case SKERRY_XEMEM_IOCTL_LIST_ATTACHMENTS:
	case SKERRY_XEMEM_IOCTL_LIST_PINS:
		return _IOC_SIZE(command);
	default:
		return 0;
	}
}

static int serve(struct xemem_process *process, unsigned int command, union xemem_argument *argument)
{
	if (command == SKERRY_XPMEM_IOCTL_MAKE) {
		argument->make.flags = SKERRY_XEMEM_MEMORY;
		command = SKERRY_XEMEM_IOCTL_MAKE;
	}
	if (command == SKERRY_XPMEM_IOCTL_DETACH)
		return skerry_window_unmap_at(argument->id);
	if (xemem_node)
		return xemem_forward(process, command, argument);
	switch (command) {
	case SKERRY_XEMEM_IOCTL_MAKE:
		return xemem_make(process, &argument->make, 0);
	case SKERRY_XPMEM_IOCTL_REMOVE:
		return xemem_remove(process, argument->id);
	case SKERRY_XPMEM_IOCTL_GET:
		return xemem_get(process, &argument->get);
	case SKERRY_XPMEM_IOCTL_RELEASE:
		return xemem_release(process, argument->id);
	case SKERRY_XPMEM_IOCTL_ATTACH:
	case SKERRY_XEMEM_IOCTL_ATTACH_WITHIN:
		return xemem_attach(process, &argument->attach, command != SKERRY_XPMEM_IOCTL_ATTACH);
	case SKERRY_XEMEM_IOCTL_LOOKUP:
		return xemem_lookup(process, &argument->lookup);
	case SKERRY_XEMEM_IOCTL_SIGNAL:
		return xemem_signal(process, argument->id);
	case SKERRY_XEMEM_IOCTL_ADMIT:
		return xemem_admit(&argument->admit);
	case SKERRY_XEMEM_IOCTL_JOIN:
		return xemem_join(&argument->join);
	default:
		return xemem_list(process, command, &argument->list);
	}
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long value)
{
	struct xemem_process *process = file->private_data;
	void __user *user = (void __user *)value;
	union xemem_argument argument;
	bool answers;
	size_t size = argument_size(command, &answers);
	int result;

	if (command == SKERRY_XPMEM_IOCTL_VERSION)
		return SKERRY_XPMEM_STOCK_VERSION;
	if (command == SKERRY_XPMEM_IOCTL_FORK_BEGIN || command == SKERRY_XPMEM_IOCTL_FORK_END)
		return 0;
	if (!size)
		return -ENOTTY;
	if (current->mm != process->notifier.mm)
		return -(long)SKERRY_XPMEM_REOPEN;
	memset(&argument, 0, sizeof(argument));
	/* An argument that cannot take the answer is refused before anything is made. */
	if (copy_from_user(&argument, user, size) || (answers && copy_to_user(user, &argument, size)))
		return -EFAULT;
	result = serve(process, command, &argument);
	return result >= 0 && answers && copy_to_user(user, &argument, size) ? -EFAULT : result;
}

static int device_open(struct inode *inode, struct file *file)
{
	file->private_data = xemem_process_open();
	return PTR_ERR_OR_ZERO(file->private_data);
}

static int device_release(struct inode *inode, struct file *file)
{
	xemem_process_close(file->private_data);
	return 0;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "xpmem",
	.mode = 0666,
	.fops = &device_operations,
};

static int __init xemem_init(void)
{
	int status;

	xemem_pinned_mib = xemem_pinned_mib ?: PFN_PHYS(totalram_pages() / 2) >> 20;
	if (skerry_in_guest())
		device.minor = SKERRY_XEMEM_GUEST_MINOR;
	status = misc_register(&device);
	if (status || !skerry_in_guest())
		return status;
	/* This cannot be undone. The agent gives no container the device before the module has loaded. */
	status = xemem_forward_init();
	if (status)
		misc_deregister(&device);
	return status;
}

static void __exit xemem_exit(void)
{
	misc_deregister(&device);
	mmu_notifier_synchronize();
	xemem_containers_exit();
}

module_init(xemem_init);
module_exit(xemem_exit);

MODULE_DESCRIPTION("Shares memory among processes on Linux and in enclaves, with XPMEM's interface");
MODULE_LICENSE("GPL");
