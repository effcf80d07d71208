// SPDX-License-Identifier: GPL-2.0
/* A guest's end of its bridge. The node keeps the mailbox's address, so nothing here is ever undone. */

#include <linux/io.h>
#include <linux/mod_devicetable.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/virtio_mmio.h>

#include "bridge.h"

static void __iomem *registers;
static int interrupt;

static void ring_node(struct skerry_bridge *bridge, u32 cause)
{
	writel(0, registers + VIRTIO_MMIO_QUEUE_NOTIFY);
}

static irqreturn_t answer_bell(int irq, void *context)
{
	u32 causes = readl(registers + VIRTIO_MMIO_INTERRUPT_STATUS);
	struct skerry_bridge *bridge = context;

	writel(causes, registers + VIRTIO_MMIO_INTERRUPT_ACK);
	/* The node raises no cause that is still set, so the look at the mailbox must come after that. */
	mb();
	skerry_bridge_poll(bridge);
	if (causes & SKERRY_BRIDGE_NEWS)
		bridge->user->hear_news(bridge->user);
	return IRQ_HANDLED;
}

static int __init probe(struct platform_device *device)
{
	registers = devm_platform_ioremap_resource(device, 0);
	interrupt = platform_get_irq(device, 0);
	return PTR_ERR_OR_ZERO(registers) ?: min(interrupt, 0);
}

static struct platform_driver driver = {
	.driver = {
		.name = "skerry-bridge",
		.acpi_match_table = (const struct acpi_device_id[]) { { "SKRY0001" }, {} },
		.of_match_table = (const struct of_device_id[]) { { .compatible = "skerry,bridge" }, {} },
	},
};

static bool in_guest;

void __init skerry_bridge_detect(void)
{
	in_guest = !platform_driver_probe(&driver, probe);
}

void skerry_bridge_forget(void)
{
	if (in_guest)
		platform_driver_unregister(&driver);
}

bool skerry_in_guest(void)
{
	return in_guest;
}
EXPORT_SYMBOL_GPL(skerry_in_guest);

struct skerry_bridge *skerry_bridge_to_node(struct skerry_bridge_user *user)
{
	struct skerry_mailbox *mailbox;
	struct skerry_bridge *bridge;
	int status;

	mailbox = alloc_pages_exact(sizeof(*mailbox), GFP_KERNEL | __GFP_ZERO);
	bridge = mailbox ? skerry_bridge_new(user) : NULL;
	status = bridge ? request_irq(interrupt, answer_bell, 0, "skerry-bridge", bridge) : -ENOMEM;
	if (status) {
		if (bridge)
			module_put(user->owner);
		kvfree(bridge);
		if (mailbox)
			free_pages_exact(mailbox, sizeof(*mailbox));
		return ERR_PTR(status);
	}
	bridge->ring = ring_node;
	skerry_bridge_connect(bridge, mailbox->from_guest, mailbox->from_node);
	writeq(virt_to_phys(mailbox), registers + SKERRY_BRIDGE_MAILBOX);
	return bridge;
}
EXPORT_SYMBOL_GPL(skerry_bridge_to_node);
