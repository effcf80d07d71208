/* SPDX-License-Identifier: GPL-2.0 */
/* All that the module needs from an architecture. Each directory under arch/ implements it. */
#ifndef SKERRY_ARCH_H
#define SKERRY_ARCH_H

#include <linux/interrupt.h>

#include "pool.h"

/* What runs on a grant, as far as an architecture must know it to confine and to stop it. */
struct skerry_partition {
	const struct skerry_grant *grant;
	struct skerry_control *control;
	/* The hardware's name for it, or 0 if nothing confines it. */
	u64 id;
	/* Guards the counts, and keeps the id from being given up while they change. */
	spinlock_t sharing_lock;
	/* How often each page, or large page, is shared with it, where that must be counted. */
	struct xarray shared_pages;
	struct xarray shared_large_pages;
	/* The top table of its guest's aperture, where that is Linux's to keep. */
	u64 *aperture_table;
};

/* The ELF machine number that an image must carry. */
extern const u32 skerry_arch_machine;

/* Prepares to run code on offline CPUs, or explains why this node cannot. */
int skerry_arch_cores_init(char *error);
/* Undoes that. Every CPU must be back in Linux. */
void skerry_arch_cores_exit(void);

/* Notes what parking @cpu will need, while it is still online. */
void skerry_arch_cpu_prepare(unsigned int cpu);
/* Stops the offline @cpu, after its partition. Returns 0 only if it is then known to be parked. */
int skerry_arch_cpu_park(unsigned int cpu);
/* The cause and the fix, for a core that could not be parked. */
const char *skerry_arch_park_failure(void);
/* Enters the image in the first block on the parked @cpu, as kernel/abi/src/boot.rs says. */
int skerry_arch_cpu_start(unsigned int cpu, const struct skerry_partition *partition, u32 index);
/* Interrupts a co-kernel's @cpu, which then sees all earlier stores. Interrupts are off. */
void skerry_arch_cpu_interrupt(unsigned int cpu);

/* Readies a partition whose doorbell is set, and whose image will occupy @image_size bytes. */
int skerry_arch_partition_create(struct skerry_partition *partition, u64 image_size, char *error);
/* Whether the hardware has stopped it for leaving its grant, and if so why. Slow, but atomic. */
bool skerry_arch_partition_violated(const struct skerry_partition *partition, char *reason);
/* Does what its first @cores cores need before they can be parked. */
void skerry_arch_partition_stop(const struct skerry_partition *partition, u32 cores);
/* Lets it use any frames until the second call undoes that. Neither waits for memory. */
int skerry_arch_share(struct skerry_partition *partition, phys_addr_t start, u64 size);
void skerry_arch_unshare(struct skerry_partition *partition, phys_addr_t start, u64 size);
/* Undoes as much of the creation as was done. Its cores are parked or lost. */
void skerry_arch_partition_destroy(struct skerry_partition *partition);

/* Returns 0 if guests can be secure, or else explains why not. */
int skerry_arch_check_protection(char *error);
/* The width of a guest's physical addresses. */
unsigned int skerry_arch_address_bits(void);
/* For a partition that will host a guest. It is destroyed once it shows nothing and has no core. */
int skerry_arch_aperture_create(struct skerry_partition *partition);
void skerry_arch_aperture_destroy(struct skerry_partition *partition);
/* Maps one page in the aperture, without waiting for memory. The caller serialises these two. */
int skerry_arch_guest_show(struct skerry_partition *partition, u64 address, phys_addr_t frames, bool large,
			   bool writable);
/* Undoes that. A table that becomes empty may go on @tables, to be freed once the TLBs have forgotten it. */
void skerry_arch_guest_hide(struct skerry_partition *partition, u64 address, bool large,
			    struct list_head *tables);

int skerry_arch_doorbells_init(void);
void skerry_arch_doorbells_exit(void);
/* Returns an IRQ for @handler, and keeps the way to raise it in *@address until it is freed. */
int skerry_arch_doorbell_request(u64 *address, irq_handler_t handler, void *context);
void skerry_arch_doorbell_free(int irq, void *context);

/* Measures what skerry_arch_describe() reports. Called once, when the pool is reserved. */
void skerry_arch_calibrate(void);
/* Fills in the frequencies, the platform flags, the interrupt controller and the capabilities. */
void skerry_arch_describe(struct skerry_control *control);
/* Zeroes a page, where possible without filling the caches that running enclaves share. */
void skerry_arch_wipe_page(void *page);
/* Reads the cycle counter that all cores share, in order with the code around it. */
u64 skerry_arch_counter(void);

#endif
