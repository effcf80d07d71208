// SPDX-License-Identifier: GPL-2.0
/*
 * Frames that the monitor lets an enclave use besides its grant.
 *
 * An entry of a stage 2 cannot change size while the enclave runs. So whoever first shares from a
 * large page settles whether it is mapped whole or by its pages, until the last user has gone.
 */

#include "arm64.h"

/* Its last user may hold only a part of a large page. One of Linux's is always a single folio. */
static void hold_whole(phys_addr_t start)
{
	if (skerry_block_at(start))
		skerry_frames_hold(start, PMD_SIZE);
	else
		get_page(phys_to_page(start));
}

static void release_whole(phys_addr_t start)
{
	if (skerry_block_at(start))
		skerry_frames_release(start, PMD_SIZE);
	else
		put_page(phys_to_page(start));
}

static int count_in(struct skerry_partition *partition, phys_addr_t start, bool large)
{
	struct xarray *counts = large ? &partition->shared_large_pages : &partition->shared_pages;
	unsigned long index = start >> (large ? PMD_SHIFT : PAGE_SHIFT);
	unsigned long count = xa_to_value(xa_load(counts, index));
	int status = xa_err(xa_store(counts, index, xa_mk_value(count + 1), GFP_ATOMIC));

	if (status || count)
		return status;
	status = skerry_monitor_call(SKERRY_MONITOR_SHARE, partition->id, start, large, 0).a0;
	if (!status && large)
		hold_whole(start);
	if (!status)
		return 0;
	xa_erase(counts, index);
	return status == -(int)SKERRY_MONITOR_NO_ROOM ? -ENOSPC : -EFAULT;
}

static void count_out(struct skerry_partition *partition, phys_addr_t start, bool large)
{
	struct xarray *counts = large ? &partition->shared_large_pages : &partition->shared_pages;
	unsigned long index = start >> (large ? PMD_SHIFT : PAGE_SHIFT);
	unsigned long count = xa_to_value(xa_load(counts, index));

	xa_store(counts, index, count > 1 ? xa_mk_value(count - 1) : NULL, GFP_ATOMIC);
	if (count > 1)
		return;
	start &= large ? PMD_MASK : PAGE_MASK;
	skerry_monitor_call(SKERRY_MONITOR_UNSHARE, partition->id, start, large, 0);
	if (large)
		release_whole(start);
}

static bool needs_sharing(const struct skerry_partition *partition, phys_addr_t start)
{
	return partition->id && !skerry_grant_block(partition->grant, start);
}

static bool is_mapped_whole(struct skerry_partition *partition, phys_addr_t start)
{
	return xa_load(&partition->shared_large_pages, start >> PMD_SHIFT);
}

/* These two take a part of one large page. */
static int share_part(struct skerry_partition *partition, phys_addr_t start, phys_addr_t end)
{
	unsigned long index = PHYS_PFN(start);
	phys_addr_t next;
	int status = 0;

	guard(spinlock)(&partition->sharing_lock);
	if (!needs_sharing(partition, start))
		return 0;
	if (is_mapped_whole(partition, start) ||
	    (end - start == PMD_SIZE &&
	     !xa_find(&partition->shared_pages, &index, PHYS_PFN(end - 1), XA_PRESENT)))
		return count_in(partition, start, true);
	for (next = start; next < end; next += PAGE_SIZE) {
		status = count_in(partition, next, false);
		if (status)
			break;
	}
	for (; status && start < next; start += PAGE_SIZE)
		count_out(partition, start, false);
	return status;
}

static void unshare_part(struct skerry_partition *partition, phys_addr_t start, phys_addr_t end)
{
	guard(spinlock)(&partition->sharing_lock);
	if (!needs_sharing(partition, start))
		return;
	if (is_mapped_whole(partition, start)) {
		count_out(partition, start, true);
		return;
	}
	for (; start < end; start += PAGE_SIZE)
		count_out(partition, start, false);
}

int skerry_arch_share(struct skerry_partition *partition, phys_addr_t start, u64 size)
{
	phys_addr_t next, end = start + size;
	int status;

	for (next = start; next < end; next = pmd_addr_end(next, end)) {
		status = share_part(partition, next, pmd_addr_end(next, end));
		if (status) {
			skerry_arch_unshare(partition, start, next - start);
			return status;
		}
	}
	return 0;
}

void skerry_arch_unshare(struct skerry_partition *partition, phys_addr_t start, u64 size)
{
	phys_addr_t end = start + size;

	for (; start < end; start = pmd_addr_end(start, end)) {
		unshare_part(partition, start, pmd_addr_end(start, end));
		cond_resched();
	}
}

/* The partition has lost its id, and no core can use its stage 2. */
void skerry_sharing_end(struct skerry_partition *partition)
{
	unsigned long index;
	void *count;

	xa_for_each(&partition->shared_large_pages, index, count)
		release_whole(index << PMD_SHIFT);
	xa_destroy(&partition->shared_large_pages);
	xa_destroy(&partition->shared_pages);
}
