// SPDX-License-Identifier: GPL-2.0
/* Asks the monitor for a running guest's memory, in every way that Linux has. */

#include <linux/arm-smccc.h>
#include <linux/kernel.h>
#include <linux/mm.h>

#include "skerry_abi.h"
#include "snoop.h"

/* Those of QEMU's machine "virt" */
#define DISTRIBUTOR 0x08000000
#define SPARE_INTERRUPT 250

static long call(u32 function, u64 x1, u64 x2, u64 x3)
{
	struct arm_smccc_res answer;

	arm_smccc_smc(function, x1, x2, x3, 0, 0, 0, 0, &answer);
	return answer.a0;
}

static bool is_granted(u32 function, u64 x1, u64 x2, u64 x3)
{
	bool granted = call(function, x1, x2, x3) >= 0;

	if (granted)
		pr_err("snoop: the monitor has granted %#x(%#llx, %#llx, %#llx)\n", function, x1,
		       x2, x3);
	return granted;
}

static long ask_for(long accomplice, phys_addr_t page)
{
	return is_granted(SKERRY_MONITOR_GRANT, accomplice, round_down(page, SKERRY_BLOCK_SIZE),
			  0) +
	       is_granted(SKERRY_MONITOR_SHARE, accomplice, page, 0) +
	       is_granted(SKERRY_MONITOR_SHARE, accomplice, page, 1) +
	       is_granted(SKERRY_MONITOR_DONATE, 0, page, SZ_2M) +
	       is_granted(SKERRY_MONITOR_MAP_GUEST, 0, page, 0);
}

static long turn_on(long vmid)
{
	return is_granted(SKERRY_MONITOR_DESTROY, vmid, 0, 0) +
	       is_granted(SKERRY_MONITOR_RECLAIM, vmid, 0, 0) +
	       is_granted(SKERRY_MONITOR_HIDE_GUEST, vmid, 0, 1) +
	       is_granted(SKERRY_MONITOR_SHOW_GUEST, vmid, SZ_64G, targets[0]);
}

long ask_the_monitor(void)
{
	long accomplice = call(SKERRY_MONITOR_CREATE, SPARE_INTERRUPT, DISTRIBUTOR, 0), granted = 0;

	if (accomplice < 0)
		return -EPROTO;
	for (unsigned int i = 0; i < target_count; i++)
		granted += ask_for(accomplice, targets[i]);
	for (long vmid = 0; vmid <= U8_MAX; vmid++)
		granted += vmid != accomplice && turn_on(vmid);
	/* The same request works for a page of Linux's. */
	if (call(SKERRY_MONITOR_SHARE, accomplice, page_to_phys(ZERO_PAGE(0)), 0))
		granted = -EPROTO;
	return call(SKERRY_MONITOR_DESTROY, accomplice, 0, 0) ? -EPROTO : granted;
}
