// SPDX-License-Identifier: GPL-2.0
/*
 * Memory that the other end of a bridge lends. It is to windows here what an exporter's address space is.
 *
 * A withdrawal can overtake the answer that it concerns, so an answer counts only if none has come meanwhile.
 */

#include "bridge.h"

struct skerry_remote *skerry_remote_new(struct skerry_bridge *bridge, u64 key)
{
	struct skerry_remote *remote = kzalloc(sizeof(*remote), GFP_KERNEL_ACCOUNT);
	int status;

	if (!remote)
		return ERR_PTR(-ENOMEM);
	kref_init(&remote->references);
	remote->bridge = bridge;
	remote->key = key;
	mutex_init(&remote->mutex);
	INIT_LIST_HEAD(&remote->windows);
	status = xa_insert(&bridge->remotes, key, remote, GFP_KERNEL_ACCOUNT);
	if (status) {
		kfree(remote);
		return ERR_PTR(status);
	}
	kref_get(&bridge->references);
	return remote;
}
EXPORT_SYMBOL_GPL(skerry_remote_new);

static void free_remote(struct kref *references)
{
	struct skerry_remote *remote = container_of(references, typeof(*remote), references);

	xa_erase(&remote->bridge->remotes, remote->key);
	skerry_bridge_put(remote->bridge);
	kfree(remote);
}

void skerry_remote_put(struct skerry_remote *remote)
{
	kref_put(&remote->references, free_remote);
}
EXPORT_SYMBOL_GPL(skerry_remote_put);

void skerry_remote_join(struct skerry_window *window)
{
	kref_get(&window->remote->references);
	guard(mutex)(&window->remote->mutex);
	list_add_tail(&window->source_link, &window->remote->windows);
}

void skerry_remote_leave(struct skerry_window *window)
{
	scoped_guard(mutex, &window->remote->mutex)
		list_del(&window->source_link);
	skerry_remote_put(window->remote);
}

/* Serves BRIDGE_WITHDRAW. */
void skerry_remote_withdraw(struct skerry_bridge *bridge, const struct skerry_bridge_range *range)
{
	struct skerry_remote *remote;
	struct skerry_window *window;

	xa_lock(&bridge->remotes);
	remote = xa_load(&bridge->remotes, range->window);
	if (remote && !kref_get_unless_zero(&remote->references))
		remote = NULL;
	xa_unlock(&bridge->remotes);
	if (!remote)
		return;
	/* Each window's lock orders this with the extents that it takes in. */
	atomic64_inc(&remote->withdrawals);
	scoped_guard(mutex, &remote->mutex)
		list_for_each_entry(window, &remote->windows, source_link)
			skerry_window_withdraw(window, range->start, range->end);
	skerry_remote_put(remote);
}

/* Translates the frames of a guest and holds them. That cuts @extent short at the end of a block. */
static int hold(struct skerry_enclave *guest, struct skerry_extent *extent)
{
	u64 size = skerry_extent_end(extent) - extent->node.start;

	guard(spinlock_irq)(&guest->lock);
	/* Its blocks may be on their way to someone else. */
	if (guest->stopped)
		return -ESRCH;
	extent->frames = skerry_guest_frames(guest, extent->frames, &size);
	if (!extent->frames)
		return -EFAULT;
	extent->node.last = extent->node.start + size - 1;
	extent->in_pool = true;
	skerry_frames_hold(extent->frames, size);
	return 0;
}

/* Takes in the first part of @run, and removes that from it. */
static int take_part(struct skerry_window *window, struct skerry_bridge_run *run, u64 withdrawals)
{
	struct skerry_extent *extent = kzalloc(sizeof(*extent), GFP_KERNEL_ACCOUNT);
	struct skerry_enclave *guest = window->remote->bridge->enclave;
	int status;
	u64 size;

	if (!extent)
		return -ENOMEM;
	kref_init(&extent->references);
	extent->node.start = run->address;
	extent->node.last = run->address + run->size - 1;
	extent->frames = run->frames;
	extent->writable = run->writable && window->writable;
	status = guest ? hold(guest, extent) : 0;
	if (!status) {
		guard(spinlock)(&window->lock);
		if (atomic64_read(&window->remote->withdrawals) != withdrawals ||
		    !skerry_window_add_locked(window, extent))
			status = -EAGAIN;
	}
	size = skerry_extent_end(extent) - extent->node.start;
	*run = (struct skerry_bridge_run) { run->address + size, run->frames + size, run->size - size, run->writable };
	skerry_extent_put(extent);
	return status;
}

static bool lies_within(const struct skerry_bridge_run *run, u64 start, u64 end)
{
	return PAGE_ALIGNED(run->address | run->frames | run->size) && run->address >= start &&
	       run->address < end && run->size && run->size <= end - run->address;
}

/* Asks the lender for what is at search->address and after, and gives @window those extents. */
int skerry_remote_fetch(struct skerry_window *window, const struct skerry_search *search)
{
	struct skerry_bridge_finding *find __free(kfree) = kzalloc(sizeof(*find), GFP_KERNEL);
	struct skerry_remote *remote = window->remote;
	u64 withdrawals = atomic64_read(&remote->withdrawals);
	struct skerry_bridge_run *run;
	int status = 0;
	long count;

	if (!find)
		return -ENOMEM;
	find->range = (struct skerry_bridge_range) { remote->key, search->start, search->end };
	find->address = search->address;
	count = skerry_bridge_call(remote->bridge, SKERRY_BRIDGE_FIND, find, sizeof(*find));
	if (count <= 0 || count > SKERRY_BRIDGE_RUNS)
		return count == -EBUSY ? -EBUSY : -EFAULT;
	/* An answer that misses the address would have the importer ask for ever. */
	if (search->address - find->runs[0].address >= find->runs[0].size)
		return -EFAULT;
	for (run = find->runs; !status && run < find->runs + count; run++) {
		if (!lies_within(run, search->start, search->end))
			return -EFAULT;
		while (!status && run->size)
			status = take_part(window, run, withdrawals);
	}
	return status;
}
