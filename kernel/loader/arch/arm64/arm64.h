/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the files of this directory share. "Arm ARM" is the Arm Architecture Reference Manual for
 * A-profile, and "the GIC manual" is the architecture specification of GICv3 and GICv4.
 */
#ifndef SKERRY_ARM64_H
#define SKERRY_ARM64_H

#include <linux/arm-smccc.h>
#include <linux/irqdomain.h>

#include "arch.h"

#define FIRST_SPI 32
#define SPI_END 1020
/* The first cell of an SPI in a device tree. The second counts from FIRST_SPI. */
#define TREE_SPI 0

/* Fixed once the pool is reserved. */
struct skerry_machine {
	bool psci_by_hvc;
	bool has_monitor;
	bool protects_guests;
	/* The smallest line of any data cache, in bytes. */
	unsigned int cache_line;
	struct irq_domain *gic_domain;
	phys_addr_t distributor_address;
	void __iomem *distributor;
	/* The SPIs that firmware has promised to devices, which may have no driver yet. */
	DECLARE_BITMAP(wired_spis, SPI_END);
};

extern struct skerry_machine skerry_machine;

/* core.c */
bool skerry_cpu_is_off(unsigned int cpu);

/* firmware.c */
int skerry_firmware_read(char *error);
phys_addr_t skerry_firmware_redistributor(u64 affinity);
long skerry_psci(u32 function, u64 first, u64 second, u64 third);

/* gic.c */
struct irq_domain *skerry_gic_domain(void);
phys_addr_t skerry_gic_search(phys_addr_t region, u64 size, u64 stride, u64 affinity);
void __iomem *skerry_redistributor_map(phys_addr_t address);
int skerry_redistributor_silence(void __iomem *redistributor);
int skerry_redistributor_enable(void __iomem *redistributor);
void skerry_gic_send(u64 affinity);
bool skerry_spi_is_idle(unsigned int spi);

/* partition.c */
struct arm_smccc_res skerry_monitor_call(u32 function, u64 x1, u64 x2, u64 x3, u64 x4);
int skerry_monitor_probe(char *error);
int skerry_partition_enter(const struct skerry_partition *partition, u64 affinity, u32 index);

/* share.c */
void skerry_sharing_end(struct skerry_partition *partition);

/* platform.c */
void skerry_caches_measure(void);
void skerry_clean_to_memory(void *start, size_t size);

#endif
