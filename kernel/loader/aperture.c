// SPDX-License-Identifier: GPL-2.0
/*
 * The aperture: where a guest finds the frames that the node lends it.
 *
 * Each window has a place there, in which its addresses keep their order and their offset in a large
 * page. So scattered frames make one run for the guest. Frames are held until no core can reach them,
 * whatever the guest has promised.
 */

#include <linux/delay.h>

#include "bridge.h"

#define FLUSH_SECONDS 5

void skerry_aperture_init(struct skerry_aperture *aperture)
{
	mt_init_flags(&aperture->places, MT_FLAGS_ALLOC_RANGE);
	mutex_init(&aperture->mutex);
	INIT_LIST_HEAD(&aperture->extents);
	INIT_LIST_HEAD(&aperture->tables);
}

int skerry_aperture_place(struct skerry_window *window)
{
	u64 first = window->start >> PMD_SHIFT, end = DIV_ROUND_UP(window->start + window->size, PMD_SIZE);
	struct skerry_bridge *bridge = window->lending.bridge;
	unsigned long place;

	if (mtree_alloc_range(&bridge->aperture.places, &place, window, end - first, 0,
			      SKERRY_APERTURE_SIZE / PMD_SIZE - 1, GFP_KERNEL_ACCOUNT))
		return -ENOMEM;
	window->lending.shift = skerry_guest_aperture(bridge->enclave) + (place - first) * PMD_SIZE;
	return 0;
}

void skerry_aperture_vacate(struct skerry_window *window)
{
	struct skerry_bridge *bridge = window->lending.bridge;
	u64 offset = window->start + window->lending.shift - skerry_guest_aperture(bridge->enclave);

	mtree_erase(&bridge->aperture.places, offset / PMD_SIZE);
}

static bool is_large_at(const struct skerry_extent *extent, u64 address)
{
	return IS_ALIGNED(address | skerry_extent_frame(extent, address), PMD_SIZE) &&
	       address + PMD_SIZE <= skerry_extent_end(extent);
}

/* Shows as much of @extent as it can. The caller holds window->mutex. */
int skerry_aperture_show(struct skerry_window *window, struct skerry_extent *extent)
{
	struct skerry_bridge *bridge = window->lending.bridge;
	int status = 0;
	bool large;
	u64 next;

	guard(mutex)(&bridge->aperture.mutex);
	while (!status && (next = extent->node.start + extent->shown) < skerry_extent_end(extent)) {
		large = is_large_at(extent, next);
		status = skerry_arch_guest_show(&bridge->enclave->partition, next + window->lending.shift,
						skerry_extent_frame(extent, next), large, extent->writable);
		if (!status)
			extent->shown += large ? PMD_SIZE : PAGE_SIZE;
		cond_resched();
	}
	return status;
}

static atomic64_t *translations_of(struct skerry_enclave *enclave, u32 core)
{
	return (atomic64_t *)&enclave->control->guest.vcpus[core].translations;
}

static void mark_stale_locked(struct skerry_enclave *enclave)
{
	u32 core;

	/* A full barrier: a core that enters later finds the tables as they are now. */
	for (core = 0; core < enclave->grant.core_count; core++)
		if (atomic64_fetch_or(SKERRY_TRANSLATIONS_STALE, translations_of(enclave, core)) ==
		    SKERRY_TRANSLATIONS_IN_USE)
			skerry_arch_cpu_interrupt(enclave->grant.cores[core]->info.cpu);
}

static bool uses_stale_locked(struct skerry_enclave *enclave)
{
	u32 core;

	for (core = 0; core < enclave->grant.core_count; core++)
		if (atomic64_read_acquire(translations_of(enclave, core)) ==
		    (SKERRY_TRANSLATIONS_IN_USE | SKERRY_TRANSLATIONS_STALE))
			return true;
	return false;
}

/* Returns whether no core can reach what has been hidden. If not, the enclave has stopped. */
static bool flush(struct skerry_enclave *enclave)
{
	unsigned long deadline = jiffies + FLUSH_SECONDS * HZ;

	scoped_guard(spinlock_irq, &enclave->lock)
		if (!enclave->stopped)
			mark_stale_locked(enclave);
	for (;; usleep_range(20, 100)) {
		guard(spinlock_irq)(&enclave->lock);
		if (enclave->stopped)
			return false;
		if (!uses_stale_locked(enclave))
			return true;
		if (time_after(jiffies, deadline))
			skerry_crash_locked(enclave, "a core did not leave its guest within %d s", FLUSH_SECONDS);
	}
}

static void free_hidden(struct skerry_aperture *aperture)
{
	struct skerry_extent *extent, *next;
	struct page *table, *next_table;

	list_for_each_entry_safe(extent, next, &aperture->extents, hidden_link) {
		skerry_extent_put(extent);
		cond_resched();
	}
	INIT_LIST_HEAD(&aperture->extents);
	list_for_each_entry_safe(table, next_table, &aperture->tables, lru)
		__free_page(table);
	INIT_LIST_HEAD(&aperture->tables);
}

/* Takes over a list of extents, and puts them when that is safe. The caller holds window->mutex. */
void skerry_aperture_hide(struct skerry_window *window, struct list_head *extents)
{
	struct skerry_bridge *bridge = window->lending.bridge;
	struct skerry_aperture *aperture = &bridge->aperture;
	struct skerry_extent *extent;
	bool large;
	u64 next;

	guard(mutex)(&aperture->mutex);
	list_for_each_entry(extent, extents, hidden_link) {
		for (next = extent->node.start; next < extent->node.start + extent->shown;
		     next += large ? PMD_SIZE : PAGE_SIZE) {
			large = is_large_at(extent, next);
			skerry_arch_guest_hide(&bridge->enclave->partition, next + window->lending.shift, large,
					       &aperture->tables);
			cond_resched();
		}
	}
	list_splice(extents, &aperture->extents);
	if (aperture->deserted || flush(bridge->enclave))
		free_hidden(aperture);
}

/* The enclave has stopped. What a lost core may reach is held for ever. */
void skerry_aperture_desert(struct skerry_bridge *bridge)
{
	if (!skerry_enclave_wait_for_cores(bridge->enclave))
		return;
	guard(mutex)(&bridge->aperture.mutex);
	bridge->aperture.deserted = true;
	free_hidden(&bridge->aperture);
}
