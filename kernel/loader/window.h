/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The inside of windows. The lock order is
 *
 *   an account's mutex or mirror_mutex, then window->mutex, then borrowed.mutex or window->lock
 *
 * Nobody waits for an exporter's mmap_lock while holding an importer's, as two may see each other.
 */
#ifndef SKERRY_WINDOW_H
#define SKERRY_WINDOW_H

#include <linux/interval_tree.h>

#include "share.h"
#include "skerry.h"

/* Adjacent frames at adjacent addresses of an exporter. They are not reused while this lives. */
struct skerry_extent {
	/* Its addresses. A window's extents never overlap. */
	struct interval_tree_node node;
	struct kref references;
	phys_addr_t frames;
	bool writable;
	/* It must not be mapped any more. Set under both locks of its window. */
	bool withdrawn;
	/* Who pays for the pins, if it has any. Frames of the pool are held, and a guest holds none of the node's. */
	struct skerry_account *account;
	bool in_pool;
	/* The bytes from its start that are in an aperture. Guarded by its window's mutex. */
	u64 shown;
	struct list_head hidden_link;
};

/* What to look for: the extent around @address, cut to the addresses from @start up to @end. */
struct skerry_search {
	u64 address;
	u64 start;
	u64 end;
	/* Nobody has touched it yet, so it is wanted only if that costs the exporter nothing. */
	bool ahead;
	/* Fail with -EBUSY rather than wait for the exporter's mmap_lock, or long for a guest. */
	bool hurried;
};

static inline u64 skerry_extent_end(const struct skerry_extent *extent)
{
	return extent->node.last + 1;
}

static inline phys_addr_t skerry_extent_frame(const struct skerry_extent *extent, u64 address)
{
	return extent->frames + (address - extent->node.start);
}

/* window.c */
extern const struct file_operations skerry_window_operations;
struct skerry_extent *skerry_window_find(struct skerry_window *window, struct skerry_search search);
bool skerry_window_add_locked(struct skerry_window *window, struct skerry_extent *extent);
void skerry_window_withdraw(struct skerry_window *window, u64 start, u64 end);

/* window_map.c */
int skerry_window_mmap(struct file *file, struct vm_area_struct *vma);

/* extent.c */
struct skerry_extent *skerry_extent_resolve(struct skerry_window *window,
					    const struct skerry_search *search);
void skerry_extent_put(struct skerry_extent *extent);
void skerry_exporter_wait(struct skerry_window *window);

/* remote.c, lend.c, aperture.c and bridge.c */
void skerry_remote_join(struct skerry_window *window);
void skerry_remote_leave(struct skerry_window *window);
int skerry_remote_fetch(struct skerry_window *window, const struct skerry_search *search);
void skerry_lending_recall(struct skerry_window *window, u64 start, u64 end);
void skerry_aperture_hide(struct skerry_window *window, struct list_head *extents);
void skerry_bridge_put(struct skerry_bridge *bridge);

/* account.c */
void skerry_account_join(struct skerry_window *window);
void skerry_account_leave(struct skerry_window *window);
int skerry_account_charge(struct skerry_account *account, unsigned long pages, bool ahead);

#endif
