// SPDX-License-Identifier: GPL-2.0
/* A window that is seen from across a bridge, in place of being mapped here. remote.c is the other end. */

#include <linux/file.h>

#include "bridge.h"

/* One call looks no further when it has taken this many extents, or pinned this much. */
#define MAX_STEPS 512
#define MAX_PINNED SZ_128M

/* The next lent window from *@key up to @last, with a reference to its file. */
static struct skerry_window *next_lent(struct skerry_bridge *bridge, unsigned long *key, unsigned long last)
{
	struct skerry_window *window;

	xa_lock(&bridge->lent);
	window = xa_find(&bridge->lent, key, last, XA_PRESENT);
	if (window)
		get_file(window->file);
	xa_unlock(&bridge->lent);
	return window;
}

int skerry_window_lend(struct skerry_window *window, struct skerry_bridge *bridge, u64 key)
{
	int status;

	kref_get(&bridge->references);
	window->lending = (struct skerry_lending) { bridge, key };
	status = bridge->enclave ? skerry_aperture_place(window) : 0;
	if (status)
		return status;
	get_file(window->file);
	status = xa_insert(&bridge->lent, key, window, GFP_KERNEL_ACCOUNT);
	if (status) {
		if (bridge->enclave)
			skerry_aperture_vacate(window);
		fput(window->file);
		return status;
	}
	/* The sweep at the guest's end may have passed. The xarray's lock orders this after the stop. */
	if (bridge->enclave && READ_ONCE(bridge->enclave->stopped))
		skerry_lending_end(bridge, key);
	return 0;
}
EXPORT_SYMBOL_GPL(skerry_window_lend);

void skerry_lending_end(struct skerry_bridge *bridge, u64 key)
{
	struct skerry_window *window = xa_erase(&bridge->lent, key);

	if (!window)
		return;
	WRITE_ONCE(window->lending.given_back, !!bridge->enclave);
	skerry_window_close(window);
	if (bridge->enclave)
		skerry_aperture_vacate(window);
	fput(window->file);
}
EXPORT_SYMBOL_GPL(skerry_lending_end);

void skerry_lendings_end(struct skerry_bridge *bridge)
{
	struct skerry_window *window;
	unsigned long key = 0;

	while ((window = next_lent(bridge, &key, ULONG_MAX))) {
		skerry_lending_end(bridge, key);
		fput(window->file);
		cond_resched();
	}
}

/* Returns when the borrower no longer uses a range, or has been stopped. */
void skerry_lending_recall(struct skerry_window *window, u64 start, u64 end)
{
	struct skerry_bridge_range range = { window->lending.key, start, end };

	if (!READ_ONCE(window->lending.given_back))
		skerry_bridge_call(window->lending.bridge, SKERRY_BRIDGE_WITHDRAW, &range, sizeof(range));
}

/* Describes the part of @extent that the borrower may use. It holds @address, unless this fails. */
static int describe(struct skerry_window *window, struct skerry_extent *extent, u64 address,
		    struct skerry_bridge_run *run)
{
	int status;

	*run = (struct skerry_bridge_run) {
		extent->node.start, extent->frames, skerry_extent_end(extent) - extent->node.start, extent->writable,
	};
	guard(mutex)(&window->mutex);
	if (extent->withdrawn)
		return -EAGAIN;
	if (!window->lending.bridge->enclave)
		return 0;
	status = skerry_aperture_show(window, extent);
	run->frames = run->address + window->lending.shift;
	run->size = extent->shown;
	return address < run->address + run->size ? 0 : status;
}

/* Returns the new number of runs. */
static u32 append(struct skerry_bridge_finding *find, u32 count, struct skerry_bridge_run run, u64 from)
{
	struct skerry_bridge_run *last = count ? &find->runs[count - 1] : NULL;
	u64 start = max(run.address, from), end = min(run.address + run.size, find->range.end);

	run = (struct skerry_bridge_run) { start, run.frames + (start - run.address), end - start, run.writable };
	if (last && last->frames + last->size == run.frames && last->writable == run.writable)
		last->size += run.size;
	else
		find->runs[count++] = run;
	return count;
}

static long gather(struct skerry_window *window, struct skerry_bridge_finding *find)
{
	/* The borrower holds a lock of its importer, who may be the exporter too. */
	struct skerry_search search = { .address = find->address, .hurried = true };
	struct skerry_bridge_run run;
	struct skerry_extent *extent;
	u64 pinned = 0;
	u32 count = 0, steps;
	int status = -EINVAL;

	for (steps = 0; steps < MAX_STEPS && pinned < MAX_PINNED && count < SKERRY_BRIDGE_RUNS &&
	     search.address >= find->range.start && search.address < find->range.end; steps++) {
		extent = skerry_window_find(window, search);
		status = PTR_ERR_OR_ZERO(extent);
		if (status)
			break;
		status = describe(window, extent, search.address, &run);
		pinned += extent->account ? run.size : 0;
		skerry_extent_put(extent);
		if (status)
			break;
		count = append(find, count, run, count ? search.address : find->range.start);
		search.address = run.address + run.size;
		search.ahead = true;
	}
	return count ? (long)count : status;
}

static void withdraw_all(struct skerry_bridge *bridge)
{
	struct skerry_window *window;
	unsigned long key;

	for (key = 0; (window = next_lent(bridge, &key, ULONG_MAX - 1)); key++) {
		skerry_window_withdraw(window, 0, U64_MAX);
		fput(window->file);
	}
}

/* Serves BRIDGE_FIND. */
long skerry_lending_find(struct skerry_bridge *bridge, struct skerry_bridge_finding *find)
{
	unsigned long key = find->range.window;
	struct skerry_window *window;
	long result;

	if (!PAGE_ALIGNED(find->address | find->range.start | find->range.end))
		return -EINVAL;
	window = next_lent(bridge, &key, key);
	if (!window)
		return -ENOENT;
	result = gather(window, find);
	/* The first attempt often fails by the invalidation that its own fault causes. */
	if (result == -EAGAIN)
		result = gather(window, find);
	if (result == -ENOSPC) {
		/* The hardware can track no more pages, so the guest starts afresh. */
		withdraw_all(bridge);
		result = gather(window, find);
	}
	fput(window->file);
	return result == -EAGAIN ? -EBUSY : result;
}
