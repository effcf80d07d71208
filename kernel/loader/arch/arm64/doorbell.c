// SPDX-License-Identifier: GPL-2.0
/*
 * Doorbells into Linux: SPIs that no device uses, raised by setting them pending in the distributor.
 * Machines wire their devices from the lowest number up, so the search starts at the highest.
 */

#include <linux/of.h>

#include "arm64.h"

/* Makes finding an SPI and mapping it one step. */
static DEFINE_MUTEX(search_lock);

static unsigned int map_spi(unsigned int spi)
{
	struct fwnode_handle *gic = skerry_machine.gic_domain->fwnode;
	struct irq_fwspec by_tree = { gic, 3, { TREE_SPI, spi - FIRST_SPI, IRQ_TYPE_EDGE_RISING } };
	struct irq_fwspec by_acpi = { gic, 2, { spi, IRQ_TYPE_EDGE_RISING } };

	return irq_create_fwspec_mapping(is_of_node(gic) ? &by_tree : &by_acpi);
}

static bool is_unused(unsigned int spi)
{
	return !test_bit(spi, skerry_machine.wired_spis) &&
	       !irq_find_mapping(skerry_machine.gic_domain, spi) && skerry_spi_is_idle(spi);
}

int skerry_arch_doorbell_request(u64 *address, irq_handler_t handler, void *context)
{
	unsigned int irq, spi = SPI_END - 1;
	int status;

	guard(mutex)(&search_lock);
	while (!is_unused(spi))
		if (--spi < FIRST_SPI)
			return -ENOSPC;
	irq = map_spi(spi);
	if (!irq)
		return -ENOMEM;
	WRITE_ONCE(*address, spi);
	status = request_irq(irq, handler, 0, "skerry", context);
	if (status)
		irq_dispose_mapping(irq);
	return status ?: irq;
}

void skerry_arch_doorbell_free(int irq, void *context)
{
	guard(mutex)(&search_lock);
	/* A last ring that stayed pending would look like a device's, and keep the SPI from reuse. */
	disable_irq(irq);
	irq_set_irqchip_state(irq, IRQCHIP_STATE_PENDING, false);
	free_irq(irq, context);
	irq_dispose_mapping(irq);
}

/* The GIC is found when the pool is reserved, where a failure can be explained. */
int skerry_arch_doorbells_init(void)
{
	return 0;
}

void skerry_arch_doorbells_exit(void)
{
}
