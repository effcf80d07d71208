/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What skerry.ko offers xemem.ko: windows, through which one process sees the memory of another.
 *
 * Either may run on Linux or in an enclave, and is named by its address space or its proxy's.
 * The caller decides who may have a window. Everything here may sleep.
 */
#ifndef SKERRY_SHARE_H
#define SKERRY_SHARE_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>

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

struct skerry_window {
	/* The caller fills in this group, and zeroes the rest. Addresses are the exporter's. */
	u64 start;
	u64 size;
	/* Nothing shows from here on. */
	u64 horizon;
	bool writable;
	struct skerry_account *account;
	struct module *owner;
	/* Frees the window, which nothing maps any more. It can be closed until this returns. */
	void (*release)(struct skerry_window *window);

	/* The window lives as long as this. Its offsets are the exporter's addresses. */
	struct file *file;
	/* Where the importer has had it mapped, or 0. */
	u64 address;
	struct mmu_interval_notifier notifier;
	struct list_head account_link;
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
/* The caller keeps @exporter alive. On success it has one reference to window->file. */
int skerry_window_open(struct skerry_window *window, struct mm_struct *exporter);
/* Maps it in the caller: at @address, or at most @slack above, or anywhere if that is 0. */
long skerry_window_map(struct skerry_window *window, u64 address, u64 slack);
/* Takes the memory away for good. A touch then gives SIGBUS. */
void skerry_window_close(struct skerry_window *window);
/* Unmaps it from the caller, who holds its file. */
int skerry_window_unmap(struct skerry_window *window);
/* Unmaps the window that the caller has at @address. Fails with -EINVAL if other memory is there. */
int skerry_window_unmap_at(u64 address);

/* The enclave for which the caller is a proxy, or 0. */
u64 skerry_current_enclave(void);

#endif
