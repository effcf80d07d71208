// SPDX-License-Identifier: GPL-2.0
/*
 * A window's extents: the parts of the exporter's memory that the importer may have mapped.
 *
 * Each is found at its first touch. An MMU notifier withdraws it when the exporter's mapping
 * changes, which also covers enclaves, whose changes all show in their mirrors. Withdrawing unmaps
 * the window's file, and an importing enclave follows that as it does any file: see borrow.c.
 */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/sched/signal.h>

#include "window.h"

/* Bounds the work of one search. */
#define LARGEST_EXTENT SZ_1G

static struct skerry_extent *first_extent(struct skerry_window *window, u64 start, u64 end)
{
	struct interval_tree_node *node = NULL;

	if (start < end)
		node = interval_tree_iter_first(&window->extents, start, end - 1);
	return node ? container_of(node, struct skerry_extent, node) : NULL;
}

/* Returns the known extent, or else NULL and the gap around the address in @search. */
static struct skerry_extent *recollect(struct skerry_window *window, struct skerry_search *search)
{
	u64 address = search->address, end = min(window->start + window->size, window->horizon);
	struct skerry_extent *next;

	guard(spinlock)(&window->lock);
	if (window->closed || address < window->start || address >= end)
		return ERR_PTR(-EFAULT);
	next = first_extent(window, address, end);
	if (next && next->node.start <= address) {
		if (next->withdrawn)
			return ERR_PTR(-EAGAIN);
		kref_get(&next->references);
		return next;
	}
	search->start = max(window->start, round_down(address, PMD_SIZE));
	search->end = min(next ? (u64)next->node.start : end,
			  round_down(address, PMD_SIZE) + LARGEST_EXTENT);
	if (first_extent(window, search->start, address))
		search->start = address;
	return NULL;
}

/* Gives the window a reference to an extent that is up to date, unless it is closed or has part of that. */
bool skerry_window_add_locked(struct skerry_window *window, struct skerry_extent *extent)
{
	if (window->closed || first_extent(window, extent->node.start, skerry_extent_end(extent)))
		return false;
	interval_tree_insert(&extent->node, &window->extents);
	window->resident += skerry_extent_end(extent) - extent->node.start;
	window->has_pins |= !!extent->account;
	kref_get(&extent->references);
	return true;
}

static struct skerry_extent *discover(struct skerry_window *window, const struct skerry_search *search)
{
	unsigned long sequence = mmu_interval_read_begin(&window->notifier);
	struct skerry_extent *extent = skerry_extent_resolve(window, search);

	if (IS_ERR(extent))
		return extent;
	scoped_guard(spinlock, &window->lock)
		if (!mmu_interval_read_retry(&window->notifier, sequence) &&
		    skerry_window_add_locked(window, extent))
			return extent;
	skerry_extent_put(extent);
	return ERR_PTR(-EAGAIN);
}

/* A lender's answer has all that it had at hand, so nothing is asked for ahead. */
static struct skerry_extent *discover_remote(struct skerry_window *window, struct skerry_search *search)
{
	int status = search->ahead ? -EAGAIN : skerry_remote_fetch(window, search);

	if (status == -EBUSY && !search->hurried) {
		skerry_exporter_wait(window);
		status = -EAGAIN;
	}
	return recollect(window, search) ?: ERR_PTR(status ?: -EAGAIN);
}

/* The extent at search.address, with a reference. -EAGAIN asks for another try. */
struct skerry_extent *skerry_window_find(struct skerry_window *window, struct skerry_search search)
{
	struct skerry_extent *extent = recollect(window, &search);

	if (extent == ERR_PTR(-EAGAIN)) {
		/* Waits for the withdrawal. */
		mutex_lock(&window->mutex);
		mutex_unlock(&window->mutex);
	}
	return extent ?: window->remote ? discover_remote(window, &search) : discover(window, &search);
}

static struct skerry_extent *next_extent(struct skerry_extent *extent, u64 end)
{
	struct interval_tree_node *node = interval_tree_iter_next(&extent->node, 0, end - 1);

	return node ? container_of(node, struct skerry_extent, node) : NULL;
}

/* Takes out the first withdrawn extent from *@start on, and moves that past it. */
static struct skerry_extent *take_withdrawn(struct skerry_window *window, u64 *start, u64 end)
{
	struct skerry_extent *extent;

	guard(spinlock)(&window->lock);
	extent = first_extent(window, *start, end);
	while (extent && !extent->withdrawn)
		extent = next_extent(extent, end);
	if (extent) {
		interval_tree_remove(&extent->node, &window->extents);
		window->resident -= skerry_extent_end(extent) - extent->node.start;
		*start = skerry_extent_end(extent);
	}
	window->has_pins &= window->resident > 0;
	return extent;
}

/* Withdraws each extent that overlaps a range. It stays listed until it is unmapped, so that others wait. */
void skerry_window_withdraw(struct skerry_window *window, u64 start, u64 end)
{
	struct skerry_extent *extent;
	LIST_HEAD(shown);
	u64 last = 0;

	guard(mutex)(&window->mutex);
	scoped_guard(spinlock, &window->lock) {
		extent = first_extent(window, start, end);
		if (!extent)
			return;
		for (start = extent->node.start; extent; extent = next_extent(extent, end)) {
			extent->withdrawn = true;
			last = extent->node.last;
			if (extent->shown) {
				kref_get(&extent->references);
				list_add_tail(&extent->hidden_link, &shown);
			}
		}
	}
	if (window->lending.bridge)
		skerry_lending_recall(window, start, last + 1);
	else
		unmap_mapping_range(window->file->f_mapping, start, last + 1 - start, 1);
	if (!list_empty(&shown))
		skerry_aperture_hide(window, &shown);
	while ((extent = take_withdrawn(window, &start, last + 1))) {
		skerry_extent_put(extent);
		cond_resched();
	}
}

/*
 * Unmapping a window calls this for the windows that look at the importer. They have no extent
 * there, since a window cannot be exported, and so no mutex is taken twice or out of order.
 */
static bool invalidate(struct mmu_interval_notifier *notifier, const struct mmu_notifier_range *range,
		       unsigned long sequence)
{
	struct skerry_window *window = container_of(notifier, typeof(*window), notifier);

	scoped_guard(spinlock, &window->lock) {
		mmu_interval_set_seq(notifier, sequence);
		if (!first_extent(window, range->start, range->end))
			return true;
	}
	if (!mmu_notifier_range_blockable(range))
		return false;
	skerry_window_withdraw(window, range->start, range->end);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_operations = { .invalidate = invalidate };

void skerry_window_close(struct skerry_window *window)
{
	scoped_guard(spinlock, &window->lock)
		window->closed = true;
	skerry_window_withdraw(window, 0, U64_MAX);
}
EXPORT_SYMBOL_GPL(skerry_window_close);

/* Leaving its source waits for the withdrawals from other windows. */
static void free_window(struct work_struct *work)
{
	struct skerry_window *window = container_of(work, typeof(*window), free_work);
	struct module *owner = window->owner;

	if (window->remote) {
		skerry_remote_leave(window);
	} else {
		mmu_interval_notifier_remove(&window->notifier);
		skerry_account_leave(window);
	}
	if (window->lending.bridge)
		skerry_bridge_put(window->lending.bridge);
	window->release(window);
	module_put(owner);
}

static int window_release(struct inode *inode, struct file *file)
{
	struct skerry_window *window = file->private_data;

	skerry_window_close(window);
	WRITE_ONCE(window->file, NULL);
	INIT_WORK(&window->free_work, free_window);
	/* One work item releases the files of all Linux's own threads, and must not wait for a guest. */
	if (current->flags & PF_KTHREAD)
		queue_work(skerry_slow_queue, &window->free_work);
	else
		free_window(&window->free_work);
	return 0;
}

const struct file_operations skerry_window_operations = {
	.owner = THIS_MODULE,
	.release = window_release,
	.mmap = skerry_window_mmap,
	.get_unmapped_area = thp_get_unmapped_area,
};

/*
 * The first notifier of an address space locks all its files, and then its anonymous memory. A
 * withdrawal can take a window's file in the opposite order, so that must be over by then.
 */
int skerry_windows_prepare(void)
{
	struct skerry_window *blind __free(kfree) = kzalloc(sizeof(*blind), GFP_KERNEL);
	int status;

	if (!blind)
		return -ENOMEM;
	spin_lock_init(&blind->lock);
	status = mmu_interval_notifier_insert(&blind->notifier, current->mm, 0, PAGE_SIZE,
					      &notifier_operations);
	if (!status)
		mmu_interval_notifier_remove(&blind->notifier);
	return status;
}
EXPORT_SYMBOL_GPL(skerry_windows_prepare);

int skerry_window_open(struct skerry_window *window, struct mm_struct *exporter)
{
	struct file *file;
	int status;

	mutex_init(&window->mutex);
	spin_lock_init(&window->lock);
	status = exporter ? mmu_interval_notifier_insert(&window->notifier, exporter, window->start,
							 window->size, &notifier_operations) : 0;
	if (status)
		return status;
	/* An inode of its own gives the window an address_space, by which it can be unmapped. */
	file = anon_inode_create_getfile("[xpmem]", &skerry_window_operations, window,
					 window->writable ? O_RDWR : O_RDONLY, NULL);
	if (IS_ERR(file)) {
		if (exporter)
			mmu_interval_notifier_remove(&window->notifier);
		return PTR_ERR(file);
	}
	window->file = file;
	__module_get(window->owner);
	if (exporter)
		skerry_account_join(window);
	else
		skerry_remote_join(window);
	return 0;
}
EXPORT_SYMBOL_GPL(skerry_window_open);
