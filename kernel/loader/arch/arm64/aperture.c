// SPDX-License-Identifier: GPL-2.0
/* A guest's aperture. The monitor has the tables, and empties the TLBs itself. */

#include <linux/io.h>

#include <asm/cpufeature.h>

#include "arm64.h"

unsigned int skerry_arch_address_bits(void)
{
	u64 features = read_sanitised_ftr_reg(SYS_ID_AA64MMFR0_EL1);

	return min(id_aa64mmfr0_parange_to_phys_shift(SYS_FIELD_GET(ID_AA64MMFR0_EL1, PARANGE, features)), 48);
}

int skerry_arch_guest_show(struct skerry_partition *partition, u64 address, phys_addr_t frames, bool large,
			   bool writable)
{
	u64 flags = (large ? SKERRY_SHOW_LARGE : 0) | (writable ? SKERRY_SHOW_WRITABLE : 0);
	long status;

	/* A guest can read past the caches, where Linux's zeros may not have arrived. */
	skerry_clean_to_memory(phys_to_virt(frames), large ? PMD_SIZE : PAGE_SIZE);
	guard(spinlock)(&partition->sharing_lock);
	if (!partition->id)
		return -ESRCH;
	status = skerry_monitor_call(SKERRY_MONITOR_SHOW_GUEST, partition->id, address, frames, flags).a0;
	return !status ? 0 : status == -SKERRY_MONITOR_NO_ROOM ? -ENOSPC : -EFAULT;
}

void skerry_arch_guest_hide(struct skerry_partition *partition, u64 address, bool large,
			    struct list_head *tables)
{
	guard(spinlock)(&partition->sharing_lock);
	if (partition->id)
		skerry_monitor_call(SKERRY_MONITOR_HIDE_GUEST, partition->id, address, large, 0);
}

int skerry_arch_aperture_create(struct skerry_partition *partition)
{
	return 0;
}

void skerry_arch_aperture_destroy(struct skerry_partition *partition)
{
}
