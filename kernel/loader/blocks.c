// SPDX-License-Identifier: GPL-2.0
/*
 * Taking memory from Linux, and wiping it between holders.
 *
 * Frames keep their struct page, with one reference that is the pool's. Whatever else in Linux can
 * still reach a frame holds another, so the counts alone say when a block is safe to reuse.
 */

#include <linux/memory_hotplug.h>
#include <linux/sched/signal.h>

#include "arch.h"
#include "pool.h"

/* What Linux must have left, so that reserving never wakes its out-of-memory killer. */
#define LINUX_MINIMUM_PAGES BLOCK_PAGES
#define LONGEST_RETURN_DELAY (HZ / 4)

static bool block_is_unused(const struct skerry_block *block)
{
	unsigned long pfn, first = PHYS_PFN(block->info.address);

	for (pfn = first; pfn < first + BLOCK_PAGES; pfn++)
		if (!skerry_frame_is_unused(block, pfn))
			return false;
	/* The wipe must follow the last access of whoever dropped the last reference. */
	smp_mb();
	return true;
}

static void wipe_frame(unsigned long pfn)
{
	skerry_arch_wipe_page(page_address(pfn_to_page(pfn)));
	cond_resched();
}

static void return_work(struct work_struct *work)
{
	struct skerry_block *block = container_of(work, struct skerry_block, return_work.work);
	unsigned long pfn, first = PHYS_PFN(block->info.address);

	if (!block_is_unused(block)) {
		block->return_delay = min(2 * block->return_delay + 1, LONGEST_RETURN_DELAY);
		queue_delayed_work(skerry_slow_queue, &block->return_work, block->return_delay);
		return;
	}
	for (pfn = first; pfn < first + BLOCK_PAGES; pfn++)
		wipe_frame(pfn);

	guard(mutex)(&skerry_pool.lock);
	block->info.state = SKERRY_RESOURCE_FREE;
	WRITE_ONCE(block->info.enclave, 0);
	skerry_pool_changed();
}

/* Starts a block on its way to being free. No new reference to it may be taken from now on. */
void skerry_block_return(struct skerry_block *block)
{
	lockdep_assert_held(&skerry_pool.lock);
	block->info.state = SKERRY_RESOURCE_RETURNING;
	block->return_delay = 0;
	queue_delayed_work(skerry_slow_queue, &block->return_work, 0);
}

static void count_holds(phys_addr_t address, u64 size, int change)
{
	unsigned long pfn = PHYS_PFN(address), end = PFN_UP(address + size);

	while (pfn < end) {
		if (pfn % PTRS_PER_PTE || end - pfn < PTRS_PER_PTE) {
			page_ref_add(pfn_to_page(pfn++), change);
			continue;
		}
		atomic_add(change,
			   &skerry_block_at(PFN_PHYS(pfn))->large_holds[pfn % BLOCK_PAGES / PTRS_PER_PTE]);
		pfn += PTRS_PER_PTE;
	}
}

/* Keeps frames of the pool from being reused. It costs by the large page where it can. */
void skerry_frames_hold(phys_addr_t address, u64 size)
{
	count_holds(address, size, 1);
}

void skerry_frames_release(phys_addr_t address, u64 size)
{
	/* The last access comes before any reuse. */
	smp_mb__before_atomic();
	count_holds(address, size, -1);
}

static bool is_candidate(struct zone *zone, unsigned long first)
{
	struct page *page;
	unsigned long pfn;

	if (xa_load(&skerry_pool.blocks, first / BLOCK_PAGES))
		return false;
	for (pfn = first; pfn < first + BLOCK_PAGES; pfn++) {
		page = pfn_to_online_page(pfn);
		if (!page || page_zone(page) != zone || PageReserved(page))
			return false;
	}
	return true;
}

static void take_block(struct zone *zone, unsigned long first)
{
	struct skerry_block *block = kzalloc(sizeof(*block), GFP_KERNEL);

	/* Asking for movable pageblocks also rules out CMA, whose pages cannot be pinned. */
	if (!block || alloc_contig_range(first, first + BLOCK_PAGES, MIGRATE_MOVABLE,
					 GFP_KERNEL | __GFP_NOWARN))
		goto free_block;
	block->info.address = PFN_PHYS(first);
	block->info.node = zone_to_nid(zone);
	INIT_DELAYED_WORK(&block->return_work, return_work);
	if (xa_insert(&skerry_pool.blocks, first / BLOCK_PAGES, block, GFP_KERNEL))
		goto free_frames;
	adjust_managed_page_count(pfn_to_page(first), -(long)BLOCK_PAGES);
	skerry_pool.block_count++;
	return;

free_frames:
	free_contig_range(first, BLOCK_PAGES);
free_block:
	kfree(block);
}

/* Takes blocks of @node until the pool has @goal. High ones go first: devices need the low ones. */
static void take_from_node(int node, u32 goal)
{
	unsigned long end;
	struct zone *zone;
	int type;

	for (type = ZONE_NORMAL; type >= 0; type--) {
		zone = &NODE_DATA(node)->node_zones[type];
		if (!populated_zone(zone))
			continue;
		for (end = round_down(zone_end_pfn(zone), BLOCK_PAGES);
		     end >= zone->zone_start_pfn + BLOCK_PAGES; end -= BLOCK_PAGES) {
			if (skerry_pool.block_count >= goal || fatal_signal_pending(current))
				return;
			if (is_candidate(zone, end - BLOCK_PAGES))
				take_block(zone, end - BLOCK_PAGES);
			cond_resched();
		}
	}
}

/* Each node gives in proportion to its cores in the pool. Then any node makes up the rest. */
int skerry_blocks_take(u32 count, char *error)
{
	long spare = max(si_mem_available() - (long)LINUX_MINIMUM_PAGES, 0L) / BLOCK_PAGES;
	struct skerry_core *core;
	u64 cores;
	int node;

	if (count > spare)
		return skerry_explain(error, -ENOSPC,
				      "asked for %llu MiB, found %llu MiB that Linux can spare: ask for less",
				      BLOCKS_TO_MIB(count), BLOCKS_TO_MIB(spare));

	for_each_node_state(node, N_MEMORY) {
		cores = 0;
		for_each_pool_core(core)
			cores += core->info.node == node;
		take_from_node(node, skerry_pool.block_count + cores * count / skerry_pool.core_count);
	}
	for_each_pool_core(core)
		if (node_state(core->info.node, N_MEMORY))
			take_from_node(core->info.node, min(skerry_pool.block_count + 1, count));
	for_each_node_state(node, N_MEMORY)
		take_from_node(node, count);

	if (skerry_pool.block_count == count)
		return 0;
	return skerry_explain(error, -ENOSPC,
			      "asked for %llu MiB, found %llu MiB in whole blocks: ask for less, or reserve earlier after boot",
			      BLOCKS_TO_MIB(count), BLOCKS_TO_MIB(skerry_pool.block_count));
}

static void give_back(struct skerry_block *block)
{
	unsigned long pfn, first = PHYS_PFN(block->info.address);

	adjust_managed_page_count(pfn_to_page(first), BLOCK_PAGES);
	/* A frame that Linux still uses keeps its contents, and is freed by its last user. */
	for (pfn = first; pfn < first + BLOCK_PAGES; pfn++) {
		if (block->info.state != SKERRY_RESOURCE_FREE && skerry_frame_is_unused(block, pfn))
			wipe_frame(pfn);
		put_page(pfn_to_page(pfn));
	}
}

void skerry_blocks_give_back(void)
{
	struct skerry_block *block;
	unsigned long index;

	xa_for_each(&skerry_pool.blocks, index, block) {
		cancel_delayed_work_sync(&block->return_work);
		if (block->info.state != SKERRY_RESOURCE_LOST)
			give_back(block);
		kfree(block);
		cond_resched();
	}
	xa_destroy(&skerry_pool.blocks);
	skerry_pool.block_count = 0;
}
