// SPDX-License-Identifier: GPL-2.0
/*
 * Doorbells into Linux: IRQs with a vector and no device, which a co-kernel raises by a plain IPI.
 * They come from a domain of our own below the vector domain, as MSIs do.
 */

#include <linux/irq.h>
#include <linux/irqdomain.h>

#include <asm/hw_irq.h>
#include <asm/irqdomain.h>

#include "arch.h"

static struct fwnode_handle *domain_node;
static struct irq_domain *domain;

static void publish(struct irq_data *data)
{
	u64 *address = irq_data_get_irq_chip_data(data);
	unsigned int cpu = cpumask_first(irq_data_get_effective_affinity_mask(data));

	if (cpu < nr_cpu_ids)
		WRITE_ONCE(*address, (u64)cpu_physical_id(cpu) << 32 | irqd_cfg(data)->vector);
}

static int set_affinity(struct irq_data *data, const struct cpumask *mask, bool force)
{
	int status = irq_chip_set_affinity_parent(data, mask, force);

	if (status >= 0)
		publish(data);
	return status;
}

/* An IPI cannot be masked at its source. The edge handler replays one that comes while masked. */
static void leave_unmasked(struct irq_data *data)
{
}

static struct irq_chip doorbell_chip = {
	.name = "skerry",
	.irq_mask = leave_unmasked,
	.irq_unmask = leave_unmasked,
	.irq_ack = irq_chip_ack_parent,
	.irq_retrigger = irq_chip_retrigger_hierarchy,
	.irq_set_affinity = set_affinity,
	.flags = IRQCHIP_SKIP_SET_WAKE,
};

static int allocate(struct irq_domain *own, unsigned int irq, unsigned int count, void *address)
{
	struct irq_alloc_info info = {};
	int status = irq_domain_alloc_irqs_parent(own, irq, count, &info);

	if (status < 0)
		return status;
	irq_domain_set_info(own, irq, irq, &doorbell_chip, address, handle_edge_irq, NULL, "edge");
	return 0;
}

/* The vector is assigned when the parent is activated, just before this. */
static int activate(struct irq_domain *own, struct irq_data *data, bool reserve)
{
	publish(data);
	return 0;
}

static const struct irq_domain_ops domain_operations = {
	.alloc = allocate,
	.free = irq_domain_free_irqs_common,
	.activate = activate,
};

int skerry_arch_doorbell_request(u64 *address, irq_handler_t handler, void *context)
{
	int status, irq = irq_domain_alloc_irqs(domain, 1, NUMA_NO_NODE, address);

	if (irq < 0)
		return irq;
	status = request_irq(irq, handler, 0, "skerry", context);
	if (status)
		irq_dispose_mapping(irq);
	return status ?: irq;
}

void skerry_arch_doorbell_free(int irq, void *context)
{
	free_irq(irq, context);
	irq_dispose_mapping(irq);
}

int skerry_arch_doorbells_init(void)
{
	domain_node = irq_domain_alloc_named_fwnode("skerry");
	if (!domain_node)
		return -ENOMEM;
	domain = irq_domain_create_hierarchy(x86_vector_domain, 0, 0, domain_node,
					     &domain_operations, NULL);
	if (domain)
		return 0;
	irq_domain_free_fwnode(domain_node);
	return -ENOMEM;
}

void skerry_arch_doorbells_exit(void)
{
	irq_domain_remove(domain);
	irq_domain_free_fwnode(domain_node);
}
