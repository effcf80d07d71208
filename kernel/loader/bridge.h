/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The inside of a bridge, whose protocol is in kernel/abi/src/bridge.rs. Both ends run this module.
 *
 * Withdrawing a lent window waits for the other end. A guest's withdrawal may make the node wait for
 * any guest, and the node's makes a guest wait for nobody, so no wait forms a circle. The lock order is
 *
 *   remote->mutex, then window->mutex, then aperture.mutex, then enclave->lock, then bridge->lock
 */
#ifndef SKERRY_BRIDGE_H
#define SKERRY_BRIDGE_H

#include <linux/maple_tree.h>

#include "enclave.h"
#include "window.h"

/* The guest's addresses at which the node shows what it lends. */
struct skerry_aperture {
	/* Which window has which of them, in large pages. */
	struct maple_tree places;

	/* Guards the nested tables, and this group. Nothing waits for memory under it. */
	struct mutex mutex;
	/* Extents and tables that are hidden, but that a core's TLB may still reach. */
	struct list_head extents;
	struct list_head tables;
	/* Every core has left the guest for good. */
	bool deserted;
};

/* Answers the calls of one box. */
struct skerry_server {
	struct work_struct work;
	struct skerry_bridge *bridge;
	/* While this is set, the rest is the work's. */
	bool busy;
	/* The other end can change the box at any time, and not this copy. */
	struct skerry_bridge_box call;
};

struct skerry_bridge {
	struct kref references;
	struct skerry_bridge_user *user;
	/* Interrupts the other end. */
	void (*ring)(struct skerry_bridge *bridge, u32 cause);
	/* Windows and remotes, by their keys. */
	struct xarray lent;
	struct xarray remotes;

	/* The guest at the other end. In a guest this is NULL, and the group is unused. */
	struct skerry_enclave *enclave;
	struct mem_cgroup *memcg;
	struct skerry_aperture aperture;
	struct work_struct attend_work;
	struct work_struct end_work;

	/* Guards the mailbox and all that follows. Interrupts are off. */
	spinlock_t lock;
	/* NULL until the guest has given its mailbox, and again once it has stopped. */
	struct skerry_bridge_box *outgoing;
	struct skerry_bridge_box *incoming;
	/* Woken when an outgoing box may have changed. */
	wait_queue_head_t wait;
	/* How long the guest has been late, less what is forgiven, as of when. In jiffies. */
	u64 lateness;
	u64 judged;
	unsigned long taken;
	/* The boxes whose prompt calls are still to be judged, and when those were posted. */
	unsigned long timed;
	u64 posted[SKERRY_BRIDGE_BOXES];
	u32 asked[SKERRY_BRIDGE_BOXES];
	struct skerry_server servers[SKERRY_BRIDGE_BOXES];
};

/* bridge.c */
struct skerry_bridge *skerry_bridge_new(struct skerry_bridge_user *user);
void skerry_bridge_connect(struct skerry_bridge *bridge, struct skerry_bridge_box *outgoing,
			   struct skerry_bridge_box *incoming);
void skerry_bridge_poll(struct skerry_bridge *bridge);

/* lend.c */
long skerry_lending_find(struct skerry_bridge *bridge, struct skerry_bridge_finding *find);
void skerry_lendings_end(struct skerry_bridge *bridge);

/* remote.c */
void skerry_remote_withdraw(struct skerry_bridge *bridge, const struct skerry_bridge_range *range);

/* aperture.c */
void skerry_aperture_init(struct skerry_aperture *aperture);
void skerry_aperture_desert(struct skerry_bridge *bridge);
int skerry_aperture_place(struct skerry_window *window);
void skerry_aperture_vacate(struct skerry_window *window);
int skerry_aperture_show(struct skerry_window *window, struct skerry_extent *extent);

#endif
