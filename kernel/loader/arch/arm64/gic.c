// SPDX-License-Identifier: GPL-2.0
/*
 * The GIC's registers. Linux's driver leaves the redistributor of an offline CPU alone, and sets
 * up again all that is changed here when the CPU comes back.
 */

#include <linux/io.h>
#include <linux/iopoll.h>
#include <linux/irq.h>
#include <linux/irqchip/arm-gic-v3.h>

#include <asm/cputype.h>

#include "arm64.h"

/* A redistributor's second frame holds its SGIs and PPIs. */
#define SGI_FRAME SZ_64K
#define REDISTRIBUTOR_SIZE (2 * SZ_64K)
#define COKERNEL_INTERRUPTS (BIT(SKERRY_ARM64_DOORBELL_SGI) | BIT(SKERRY_ARM64_PEER_SGI) | \
			     BIT(SKERRY_ARM64_TIMER_PPI) | BIT(SKERRY_ARM64_MAINTENANCE_PPI))
#define PRIORITY 0xa0

static int await_clear(void __iomem *address, u32 bit)
{
	u32 value;

	return readl_poll_timeout(address, value, !(value & bit), 10, USEC_PER_SEC);
}

/* With ACPI the domain has no name to look up. Linux's own IPIs always belong to it. */
struct irq_domain *skerry_gic_domain(void)
{
	struct irq_data *data;
	int irq;

	guard(rcu)();
	for (irq = 1; irq < nr_irqs; irq++) {
		data = irq_get_irq_data(irq);
		if (data && !data->hwirq && data->chip && !strcmp(data->chip->name ?: "", "GICv3"))
			return data->domain;
	}
	return NULL;
}

/* Finds the redistributor for @affinity in a region, or returns 0. A @stride of 0 means packed. */
phys_addr_t skerry_gic_search(phys_addr_t region, u64 size, u64 stride, u64 affinity)
{
	u32 wanted = MPIDR_AFFINITY_LEVEL(affinity, 3) << 24 | (affinity & GENMASK(23, 0));
	void __iomem *registers = ioremap(region, size);
	phys_addr_t found = 0;
	u64 offset, type = 0;

	if (!registers)
		return 0;
	for (offset = 0; offset < size && !found && !(type & GICR_TYPER_LAST);
	     offset += stride ?: REDISTRIBUTOR_SIZE * (type & GICR_TYPER_VLPIS ? 2 : 1)) {
		type = readq_relaxed(registers + offset + GICR_TYPER);
		if (type >> 32 == wanted)
			found = region + offset;
	}
	iounmap(registers);
	return found;
}

void __iomem *skerry_redistributor_map(phys_addr_t address)
{
	return ioremap(address, REDISTRIBUTOR_SIZE);
}

/* Leaves nothing of the last owner. An interrupt that stayed active would never come again. */
int skerry_redistributor_silence(void __iomem *redistributor)
{
	void __iomem *frame = redistributor + SGI_FRAME;

	writel_relaxed(~0, frame + GICR_ICENABLER0);
	writel_relaxed(~0, frame + GICR_ICPENDR0);
	writel_relaxed(~0, frame + GICR_ICACTIVER0);
	/* The GIC manual: disabling has taken effect only when this bit is clear. */
	return await_clear(redistributor + GICR_CTLR, GICR_CTLR_RWP);
}

/* Where the GIC has a secure side, firmware owns the waking and the groups, and ignores these. */
int skerry_redistributor_enable(void __iomem *redistributor)
{
	void __iomem *waker = redistributor + GICR_WAKER, *frame = redistributor + SGI_FRAME;
	unsigned long id, interrupts = COKERNEL_INTERRUPTS;
	int status;

	writel_relaxed(readl_relaxed(waker) & ~GICR_WAKER_ProcessorSleep, waker);
	status = await_clear(waker, GICR_WAKER_ChildrenAsleep);
	if (status)
		return status;
	writel_relaxed(~0, frame + GICR_IGROUPR0);
	for_each_set_bit(id, &interrupts, 32)
		writeb_relaxed(PRIORITY, frame + GICR_IPRIORITYR0 + id);
	writel_relaxed(interrupts, frame + GICR_ISENABLER0);
	/* A write to a device may be acknowledged early. A read from it returns only after it. */
	readl(frame + GICR_ISENABLER0);
	return 0;
}

/* Linux's own IPI functions are not exported. */
void skerry_gic_send(u64 affinity)
{
	u64 lowest = MPIDR_AFFINITY_LEVEL(affinity, 0);

	/* A write to a system register is not ordered with stores, so those must be complete first. */
	dsb(ishst);
	gic_write_sgi1r(MPIDR_AFFINITY_LEVEL(affinity, 3) << ICC_SGI1R_AFFINITY_3_SHIFT |
			MPIDR_AFFINITY_LEVEL(affinity, 2) << ICC_SGI1R_AFFINITY_2_SHIFT |
			MPIDR_AFFINITY_LEVEL(affinity, 1) << ICC_SGI1R_AFFINITY_1_SHIFT |
			lowest / 16 << ICC_SGI1R_RS_SHIFT | BIT(lowest % 16) |
			SKERRY_ARM64_DOORBELL_SGI << ICC_SGI1R_SGI_ID_SHIFT);
	/* The write is sure to happen only at a context synchronisation. */
	isb();
}

/* Whether @spi exists, is disabled and quiet, and can be raised by us: a secure one cannot. */
bool skerry_spi_is_idle(unsigned int spi)
{
	void __iomem *word = skerry_machine.distributor + spi / 32 * 4;
	u32 bit = BIT(spi % 32);
	bool raised;

	if (spi >= GICD_TYPER_SPIS(readl_relaxed(skerry_machine.distributor + GICD_TYPER)) ||
	    (readl_relaxed(word + GICD_ISENABLER) | readl_relaxed(word + GICD_ISPENDR)) & bit)
		return false;
	writel_relaxed(bit, word + GICD_ISPENDR);
	raised = readl_relaxed(word + GICD_ISPENDR) & bit;
	writel_relaxed(bit, word + GICD_ICPENDR);
	return raised;
}
