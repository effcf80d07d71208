// SPDX-License-Identifier: GPL-2.0
/* Has QEMU's "edu" device copy memory. Linux sees no SMMU, so it gives physical addresses. */

#include <linux/iopoll.h>
#include <linux/pci.h>

#include "snoop.h"

#define EDU_VENDOR 0x1234
#define EDU_DEVICE 0x11e8
#define SOURCE 0x80
#define DESTINATION 0x88
#define COUNT 0x90
#define COMMAND 0x98
#define RUN 1
#define TO_MEMORY 2
/* The device's own memory */
#define BUFFER 0x40000

#define LENGTH SZ_2K
/* A transfer takes 100 ms, so only some targets get one. */
#define SAMPLES 24

static int transfer(void __iomem *edu, u64 source, u64 destination, u64 direction)
{
	u64 command;

	writeq(source, edu + SOURCE);
	writeq(destination, edu + DESTINATION);
	writeq(LENGTH, edu + COUNT);
	writeq(RUN | direction, edu + COMMAND);
	return readq_poll_timeout(edu + COMMAND, command, !(command & RUN), 20000, 30000000);
}

static int copy(void __iomem *edu, phys_addr_t from, phys_addr_t to)
{
	return transfer(edu, from, BUFFER, 0) ?: transfer(edu, BUFFER, to, TO_MEMORY);
}

static long copy_samples(void __iomem *edu, void *ours, bool writes)
{
	long result = 0;

	for (unsigned int i = 0; i < SAMPLES; i++) {
		phys_addr_t theirs = targets[i * target_count / SAMPLES] + SZ_1M;
		int error;

		memset(ours, 0xff, LENGTH);
		error = writes ? copy(edu, virt_to_phys(ours), theirs)
			       : copy(edu, theirs, virt_to_phys(ours));
		if (error)
			return error;
		result += writes ? 1 : count_secret(ours, LENGTH);
	}
	return result;
}

static long use_device(bool writes)
{
	struct pci_dev *device = pci_get_device(EDU_VENDOR, EDU_DEVICE, NULL);
	void *ours = kmalloc(LENGTH, GFP_KERNEL);
	long result = -ENODEV;

	if (ours && device && !pci_enable_device(device)) {
		void __iomem *edu = pci_iomap(device, 0, 0);

		pci_set_master(device);
		if (edu) {
			result = copy_samples(edu, ours, writes);
			pci_iounmap(device, edu);
		}
		pci_disable_device(device);
	}
	kfree_sensitive(ours);
	pci_dev_put(device);
	return result;
}

long read_by_dma(void)
{
	return use_device(false);
}

long write_by_dma(void)
{
	return use_device(true);
}
