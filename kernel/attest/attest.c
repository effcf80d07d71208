// SPDX-License-Identifier: GPL-2.0
/* /dev/skerry-attest, through which a secure guest's agent calls the monitor. */

#include <linux/arm-smccc.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "skerry_abi.h"

static long attest_ioctl(struct file *file, unsigned int command, unsigned long value)
{
	struct arm_smccc_1_2_regs call = {}, results;
	void __user *argument = (void __user *)value;

	if (command != SKERRY_IOCTL_SECURE_CALL)
		return -ENOTTY;
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(&call, argument, sizeof(struct skerry_secure_call)))
		return -EFAULT;
	if (call.a0 < SKERRY_SECURE_EXTEND || call.a0 > SKERRY_SECURE_SIGN)
		return -EINVAL;
	arm_smccc_1_2_hvc(&call, &results);
	if (results.a0)
		return -EOPNOTSUPP;
	return copy_to_user(argument, &results, sizeof(struct skerry_secure_call)) ? -EFAULT : 0;
}

static const struct file_operations attest_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = attest_ioctl,
};

static struct miscdevice attest_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "skerry-attest",
	.fops = &attest_operations,
};
module_misc_device(attest_device);

MODULE_DESCRIPTION("Lets a secure guest prove what it runs");
MODULE_LICENSE("GPL");
