// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. */

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/reboot.h>

#include "arch.h"
#include "enclave.h"

struct workqueue_struct *skerry_urgent_queue;
struct workqueue_struct *skerry_slow_queue;
struct workqueue_struct *skerry_prompt_queue;
struct workqueue_struct *skerry_bell_queue;

/* In the order in which they are destroyed. */
static const struct {
	struct workqueue_struct **queue;
	const char *name;
	unsigned int flags;
} queues[] = {
	{ &skerry_bell_queue, "skerry-bell", WQ_MEM_RECLAIM },
	{ &skerry_prompt_queue, "skerry-prompt", WQ_MEM_RECLAIM },
	{ &skerry_slow_queue, "skerry-slow" },
	{ &skerry_urgent_queue, "skerry", WQ_HIGHPRI },
};

static int create_queues(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(queues); i++) {
		*queues[i].queue = alloc_workqueue("%s", WQ_UNBOUND | queues[i].flags, WQ_MAX_ACTIVE,
						   queues[i].name);
		if (!*queues[i].queue)
			return -ENOMEM;
	}
	return 0;
}

static void destroy_queues(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(queues) && *queues[i].queue; i++)
		destroy_workqueue(*queues[i].queue);
}

/* The next kernel, after a kexec, must not find co-kernels running in its memory. */
static int before_reboot(struct notifier_block *block, unsigned long action, void *command)
{
	skerry_records_halt_all();
	return NOTIFY_DONE;
}

static struct notifier_block reboot_notifier = { .notifier_call = before_reboot };

static int __init skerry_init(void)
{
	int status = create_queues() ?: skerry_arch_doorbells_init();

	if (status)
		goto remove_queues;
	status = skerry_guards_init();
	if (status)
		goto remove_doorbells;
	status = register_reboot_notifier(&reboot_notifier);
	if (status)
		goto remove_guards;
	status = misc_register(&skerry_device);
	if (status)
		goto remove_notifier;
	skerry_bridge_detect();
	return 0;

remove_notifier:
	unregister_reboot_notifier(&reboot_notifier);
remove_guards:
	skerry_guards_exit();
remove_doorbells:
	skerry_arch_doorbells_exit();
remove_queues:
	destroy_queues();
	return status;
}

/* Every descriptor holds the module, so all are closed. Their enclaves may still be ending. */
static void __exit skerry_exit(void)
{
	skerry_bridge_forget();
	misc_deregister(&skerry_device);
	flush_workqueue(skerry_urgent_queue);
	/* A read can outlast its enclave, and writes to the pool's memory. */
	flush_workqueue(skerry_slow_queue);
	unregister_reboot_notifier(&reboot_notifier);
	skerry_pool_exit();
	destroy_queues();
	skerry_records_exit();
	skerry_guards_exit();
	skerry_arch_doorbells_exit();
}

module_init(skerry_init);
module_exit(skerry_exit);

MODULE_DESCRIPTION("Takes cores and memory from Linux and runs co-kernels on them");
MODULE_LICENSE("GPL");
