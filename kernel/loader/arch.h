/* SPDX-License-Identifier: GPL-2.0 */
/* All that the module needs from an architecture. Each directory under arch/ implements it. */
#ifndef SKERRY_ARCH_H
#define SKERRY_ARCH_H

#include <linux/interrupt.h>

#include "skerry.h"

/* The ELF machine number that an image must carry. */
extern const u32 skerry_arch_machine;

/* Prepares to run code on offline CPUs, or explains why this node cannot. */
int skerry_arch_cores_init(char *error);
/* Undoes that. Every CPU must be back in Linux. */
void skerry_arch_cores_exit(void);

/* Notes what parking @cpu will need, while it is still online. */
void skerry_arch_cpu_prepare(unsigned int cpu);
/* Stops whatever the offline @cpu runs. Returns 0 only if it is then known to be parked. */
int skerry_arch_cpu_park(unsigned int cpu);
/* Enters the image in the block at @block on the parked @cpu, as kernel/abi/src/boot.rs says. */
int skerry_arch_cpu_start(unsigned int cpu, phys_addr_t block, u32 index);
/* Interrupts a co-kernel's @cpu, which then sees all earlier stores. Interrupts are off. */
void skerry_arch_cpu_interrupt(unsigned int cpu);

int skerry_arch_doorbells_init(void);
void skerry_arch_doorbells_exit(void);
/* Returns an IRQ for @handler, and keeps the way to raise it in *@address until it is freed. */
int skerry_arch_doorbell_request(u64 *address, irq_handler_t handler, void *context);
void skerry_arch_doorbell_free(int irq, void *context);

/* Measures what skerry_arch_describe() reports. Called once, when the pool is reserved. */
void skerry_arch_calibrate(void);
/* Fills in the frequencies, the platform flags and the interrupt controller. */
void skerry_arch_describe(struct skerry_control *control);
/* Zeroes a page, where possible without filling the caches that running enclaves share. */
void skerry_arch_wipe_page(void *page);
/* Reads the cycle counter that all cores share, in order with the code around it. */
u64 skerry_arch_counter(void);

#endif
