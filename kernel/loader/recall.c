// SPDX-License-Identifier: GPL-2.0
/*
 * The quarantine: frames that the co-kernel has freed and Linux may still reference.
 *
 * Linux tells nobody when a pipe or a device lets go of a page, so the counts are polled, less
 * and less often. A bitmap for each block bounds the memory that this takes.
 */

#include <linux/bitmap.h>

#include "enclave.h"

#define LONGEST_DELAY (HZ / 4)

static bool send_return(struct skerry_enclave *enclave, unsigned long pfn, unsigned long count)
{
	struct skerry_message message = {
		.kind = SKERRY_DOWN_RETURN,
		.flags = SKERRY_MESSAGE_QUIET,
		.args = { PFN_PHYS(pfn), count },
	};

	/* Reuse must follow the last access of whoever dropped the last reference. */
	smp_mb();
	guard(spinlock_irq)(&enclave->lock);
	if (!skerry_try_send_locked(enclave, &message))
		return false;
	enclave->info.quarantined_frames -= count;
	return true;
}

/* Returns each run of frames that Linux has let go of. False means that the ring is full. */
static bool sweep(struct skerry_enclave *enclave, struct skerry_block *block)
{
	unsigned long first = PHYS_PFN(block->info.address);
	unsigned long start, end = 0;

	while (block->quarantined &&
	       (start = find_next_bit(block->quarantine, BLOCK_PAGES, end)) < BLOCK_PAGES) {
		for (end = start; end < BLOCK_PAGES && test_bit(end, block->quarantine); end++)
			if (!skerry_frame_is_unused(block, first + end))
				break;
		if (end == start) {
			end++;
			continue;
		}
		if (!send_return(enclave, first + start, end - start))
			return false;
		bitmap_clear(block->quarantine, start, end - start);
		block->quarantined -= end - start;
	}
	return true;
}

static void recall_work(struct work_struct *work)
{
	struct skerry_enclave *enclave = container_of(work, typeof(*enclave), recall.work.work);
	bool room = true, remaining = false;
	u32 i;

	guard(mutex)(&enclave->recall.mutex);
	for (i = 0; i < enclave->grant.block_count && room; i++) {
		room = sweep(enclave, enclave->grant.blocks[i]);
		remaining |= enclave->grant.blocks[i]->quarantined > 0;
		cond_resched();
	}
	if (!remaining)
		return;
	enclave->recall.delay = room ? min(2 * enclave->recall.delay + 1, LONGEST_DELAY) : 1;
	queue_delayed_work(skerry_urgent_queue, &enclave->recall.work, enclave->recall.delay);
}

/* The frames are known to lie in the grant. */
void skerry_recall(struct skerry_enclave *enclave, phys_addr_t address, u64 frames)
{
	unsigned long pfn = PHYS_PFN(address), end = pfn + frames, added = 0;
	struct skerry_block *block = NULL;

	guard(mutex)(&enclave->recall.mutex);
	for (; pfn < end; pfn++) {
		if (!block || pfn % BLOCK_PAGES == 0) {
			block = skerry_grant_block(&enclave->grant, PFN_PHYS(pfn));
			if (!block->quarantine)
				block->quarantine = bitmap_zalloc(BLOCK_PAGES, GFP_KERNEL | __GFP_NOFAIL);
			cond_resched();
		}
		if (!__test_and_set_bit(pfn % BLOCK_PAGES, block->quarantine)) {
			block->quarantined++;
			added++;
		}
	}
	scoped_guard(spinlock_irq, &enclave->lock)
		enclave->info.quarantined_frames += added;
	enclave->recall.delay = 0;
	mod_delayed_work(skerry_urgent_queue, &enclave->recall.work, 0);
}

/* The frames are known to lie in the grant. */
u64 skerry_count_pinned(phys_addr_t address, u64 frames)
{
	u64 pinned = 0;

	for (; frames; frames--, address += PAGE_SIZE)
		pinned += !skerry_frame_is_unused(skerry_block_at(address), PHYS_PFN(address));
	return pinned;
}

void skerry_recall_init(struct skerry_enclave *enclave)
{
	mutex_init(&enclave->recall.mutex);
	INIT_DELAYED_WORK(&enclave->recall.work, recall_work);
}

/* From here on a frame that Linux holds keeps its whole block from returning. */
void skerry_recall_exit(struct skerry_enclave *enclave)
{
	struct skerry_block *block;
	u32 i;

	cancel_delayed_work_sync(&enclave->recall.work);
	for (i = 0; i < enclave->grant.block_count; i++) {
		block = enclave->grant.blocks[i];
		bitmap_free(block->quarantine);
		block->quarantine = NULL;
		block->quarantined = 0;
	}
}
