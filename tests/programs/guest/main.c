// SPDX-License-Identifier: GPL-2.0
/*
 * Makes a guest misbehave, to test the VMM and the back ends: "insmod misdeed.ko deed=NAME".
 * Loading succeeds if the guest has lived through the deed and has had the answer that is due.
 */

#include <linux/io.h>
#include <linux/module.h>
#include <linux/reboot.h>
#include <linux/smp.h>

#include "misdeed.h"

static char *deed = "";
module_param(deed, charp, 0);
MODULE_PARM_DESC(deed, "what to do");

static unsigned int times = 1;
module_param(times, uint, 0);
MODULE_PARM_DESC(times, "how often to do it");

static int write_outside(void)
{
	void __iomem *nowhere = ioremap(NOWHERE, PAGE_SIZE);

	if (!nowhere)
		return -ENOMEM;
	writel(1, nowhere);
	iounmap(nowhere);
	return -EPROTO;
}

static int give_up(void)
{
	panic("on request");
}

static int power_off(void)
{
	kernel_power_off();
	return -EPROTO;
}

static int reset(void)
{
	emergency_restart();
	return -EPROTO;
}

/* Linux calls this with interrupts off. */
static void spin(void *unused)
{
	while (READ_ONCE(times))
		cpu_relax();
}

static int spin_everywhere(void)
{
	on_each_cpu(spin, NULL, false);
	return -EPROTO;
}

static const struct deed common_deeds[] = {
	{"outside", write_outside}, {"panic", give_up},        {"power-off", power_off},
	{"reset", reset},           {"spin", spin_everywhere}, {},
};

static const struct deed *find(const struct deed *list)
{
	while (list->name && strcmp(list->name, deed))
		list++;
	return list->name ? list : NULL;
}

static int __init misdeed_init(void)
{
	const struct deed *chosen = find(common_deeds) ?: find(arch_deeds) ?: find(ring_deeds) ?: find(bridge_deeds);
	int error = chosen ? 0 : -EINVAL;

	for (unsigned int i = 0; i < times && !error; i++)
		error = chosen->commit();
	return error;
}
module_init(misdeed_init);

static void __exit misdeed_exit(void)
{
}
module_exit(misdeed_exit);

MODULE_DESCRIPTION("Bad input for Skerry's VMM and back ends");
MODULE_LICENSE("GPL");
