// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. */

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/reboot.h>

#include "arch.h"
#include "enclave.h"

struct workqueue_struct *skerry_urgent_queue;
struct workqueue_struct *skerry_slow_queue;

/* The next kernel, after a kexec, must not find co-kernels running in its memory. */
static int before_reboot(struct notifier_block *block, unsigned long action, void *command)
{
	skerry_records_halt_all();
	return NOTIFY_DONE;
}

static struct notifier_block reboot_notifier = { .notifier_call = before_reboot };

static int __init skerry_init(void)
{
	int status = -ENOMEM;

	skerry_urgent_queue = alloc_workqueue("skerry", WQ_UNBOUND | WQ_HIGHPRI, WQ_MAX_ACTIVE);
	if (!skerry_urgent_queue)
		return status;
	skerry_slow_queue = alloc_workqueue("skerry-slow", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!skerry_slow_queue)
		goto destroy_urgent_queue;
	status = skerry_arch_doorbells_init();
	if (status)
		goto destroy_slow_queue;
	status = skerry_guards_init();
	if (status)
		goto remove_doorbells;
	status = register_reboot_notifier(&reboot_notifier);
	if (status)
		goto remove_guards;
	status = misc_register(&skerry_device);
	if (status)
		goto remove_notifier;
	return 0;

remove_notifier:
	unregister_reboot_notifier(&reboot_notifier);
remove_guards:
	skerry_guards_exit();
remove_doorbells:
	skerry_arch_doorbells_exit();
destroy_slow_queue:
	destroy_workqueue(skerry_slow_queue);
destroy_urgent_queue:
	destroy_workqueue(skerry_urgent_queue);
	return status;
}

/* Every descriptor holds the module, so all are closed. Their enclaves may still be ending. */
static void __exit skerry_exit(void)
{
	misc_deregister(&skerry_device);
	flush_workqueue(skerry_urgent_queue);
	/* A read can outlast its enclave, and writes to the pool's memory. */
	flush_workqueue(skerry_slow_queue);
	unregister_reboot_notifier(&reboot_notifier);
	skerry_pool_exit();
	destroy_workqueue(skerry_slow_queue);
	destroy_workqueue(skerry_urgent_queue);
	skerry_records_exit();
	skerry_guards_exit();
	skerry_arch_doorbells_exit();
}

module_init(skerry_init);
module_exit(skerry_exit);

MODULE_DESCRIPTION("Takes cores and memory from Linux and runs co-kernels on them");
MODULE_LICENSE("GPL");
