/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What skerry.ko offers xemem.ko: windows, through which one process sees the memory of another.
 *
 * Either may run on Linux or in an enclave, and is named by its address space or its proxy's. For
 * one in a guest, a window at one end of the guest's bridge is lent to windows at the other.
 * The caller decides who may have a window. Everything here may sleep.
 */
#ifndef SKERRY_SHARE_H
#define SKERRY_SHARE_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/workqueue.h>

/* The pages of Linux's that are pinned for the windows into one container. */
struct skerry_account {
	struct kref references;
	atomic_long_t pages;
	/* May change at any time. It is read only while the account has windows. */
	const unsigned int *limit_mib;
	/* Guards the list, which starts with the window that is to give way first. */
	struct mutex mutex;
	struct list_head windows;
};

struct skerry_account *skerry_account_new(const unsigned int *limit_mib);
void skerry_account_put(struct skerry_account *account);
u64 skerry_account_limit(const struct skerry_account *account);

struct skerry_bridge;

/* What the other end of a bridge lends under a key. */
struct skerry_remote {
	struct kref references;
	struct skerry_bridge *bridge;
	u64 key;
	atomic64_t withdrawals;
	/* Guards the list. */
	struct mutex mutex;
	struct list_head windows;
};

struct skerry_lending {
	/* NULL for a window that is not lent. */
	struct skerry_bridge *bridge;
	u64 key;
	/* On the node, from the exporter's addresses to the aperture's. It wraps. */
	u64 shift;
	/* The borrower need not be told of withdrawals any more. */
	bool given_back;
};

struct skerry_window {
	/* The caller fills in this group, and zeroes the rest. Addresses are the exporter's. */
	u64 start;
	u64 size;
	/* Nothing shows from here on. */
	u64 horizon;
	bool writable;
	/* It shows an address space, whose pins count here, or else a remote. */
	struct skerry_account *account;
	struct skerry_remote *remote;
	struct module *owner;
	/* Frees the window, which nothing maps any more. It can be closed until this returns. */
	void (*release)(struct skerry_window *window);

	/* The window lives until this has gone, and is NULL. Its offsets are the exporter's addresses. */
	struct file *file;
	/* Where the importer has had it mapped, or 0. */
	u64 address;
	struct mmu_interval_notifier notifier;
	/* In the list of its account or its remote. */
	struct list_head source_link;
	struct skerry_lending lending;
	struct work_struct free_work;
	/* Held to put frames into the importer's tables, and to take them out. Nothing allocates under it. */
	struct mutex mutex;

	/* Guards this group. */
	spinlock_t lock;
	struct rb_root_cached extents;
	u64 resident;
	bool has_pins;
	bool closed;
};

/* A process calls this before it has a window, or is seen through one. */
int skerry_windows_prepare(void);
/* The caller keeps @exporter alive, which is NULL for a remote. On success it has one reference to window->file. */
int skerry_window_open(struct skerry_window *window, struct mm_struct *exporter);
/* Maps it in the caller: at @address, or at most @slack above, or anywhere if that is 0. */
long skerry_window_map(struct skerry_window *window, u64 address, u64 slack);
/* Takes the memory away for good. A touch then gives SIGBUS. */
void skerry_window_close(struct skerry_window *window);
/* Unmaps it from the caller, who holds its file. */
int skerry_window_unmap(struct skerry_window *window);
/* Unmaps the window that the caller has at @address. Fails with -EINVAL if other memory is there. */
int skerry_window_unmap_at(u64 address);

/* Lends a new window, in place of mapping it. That holds its file. */
int skerry_window_lend(struct skerry_window *window, struct skerry_bridge *bridge, u64 key);
/* Closes a lent window. On the node that is for the guest to ask, which then has nothing of it mapped. */
void skerry_lending_end(struct skerry_bridge *bridge, u64 key);

struct skerry_remote *skerry_remote_new(struct skerry_bridge *bridge, u64 key);
void skerry_remote_put(struct skerry_remote *remote);

/* Who makes and answers the calls of a bridge that are not about finding and withdrawing frames. */
struct skerry_bridge_user {
	struct module *owner;
	/* @body has BRIDGE_BODY_SIZE bytes, and is the answer too. Calls run side by side, also after the end. */
	long (*serve)(struct skerry_bridge *bridge, struct skerry_bridge_user *user, u32 kind, void *body);
	/* In a guest, from the interrupt. */
	void (*hear_news)(struct skerry_bridge_user *user);
	/* On the node: the guest has stopped, and later the bridge is gone. */
	void (*end)(struct skerry_bridge_user *user);
	void (*release)(struct skerry_bridge_user *user);
};

/* Gives the guest of an enclave its bridge. After a failure @user has been ended and released. */
int skerry_bridge_join(u64 enclave, struct mm_struct *payer, struct skerry_bridge_user *user);
bool skerry_in_guest(void);
/* Opens this guest's bridge, once and for ever. */
struct skerry_bridge *skerry_bridge_to_node(struct skerry_bridge_user *user);
/* Returns the other end's result, or -ESRCH if the guest has stopped. */
long skerry_bridge_call(struct skerry_bridge *bridge, u32 kind, void *body, size_t size);
/* Raises BRIDGE_NEWS. It does not sleep. */
void skerry_bridge_tell_news(struct skerry_bridge *bridge);

/* The enclave for which the caller is a proxy, or 0. */
u64 skerry_current_enclave(void);

#endif
