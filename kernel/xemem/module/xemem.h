/* SPDX-License-Identifier: GPL-2.0 */
/*
 * xemem.ko: who may see which memory. skerry.ko does the mapping, and docs/xemem.md has the overview.
 *
 * xemem_mutex guards everything here that can change. A process that exits takes it, so its holder
 * takes no mmap_lock, touches no user memory and drops no address space.
 */
#ifndef XEMEM_H
#define XEMEM_H

#undef pr_fmt
#define pr_fmt(fmt) "xemem: " fmt

#include <linux/hashtable.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include <skerry_abi.h>

#include "share.h"

/* Each is charged to its cgroup too. These keep a search, and the end of a process, short. */
#define MAX_SEGMENTS 4096
#define MAX_ACCESSES 65536

extern struct mutex xemem_mutex;
extern unsigned int xemem_pinned_mib;

/* Lives as long as it has containers. */
struct xemem_group {
	struct list_head link;
	u32 containers;
	struct list_head segments;
	/* Counts the names that have been given, for those who wait for one. */
	u64 namings;
	wait_queue_head_t named;
	char name[SKERRY_XEMEM_GROUP_SIZE];
};

/* A cgroup. It is remembered while it has users, and an admitted one while the cgroup exists. */
struct xemem_container {
	struct list_head link;
	u64 cgroup;
	bool admitted;
	u32 users;
	struct xemem_group *group;
	struct skerry_account *account;
	char name[SKERRY_NAME_SIZE];
};

/* An address space that has the device open. */
struct xemem_process {
	struct mmu_notifier notifier;
	u32 opens;
	/* NULL while it has no opens. */
	struct xemem_container *container;
	pid_t pid;
	u64 enclave;
	struct list_head segments;
	struct list_head accesses;
	u32 segment_count;
	u32 access_count;
};

struct xemem_segment {
	struct hlist_node by_id;
	struct hlist_node by_name;
	struct list_head of_group;
	struct list_head of_owner;
	struct xemem_process *owner;
	u64 id;
	u64 start;
	u64 size;
	u32 flags;
	umode_t mode;
	kuid_t user;
	kgid_t group;
	struct eventfd_ctx *events;
	struct list_head accesses;
	char name[SKERRY_XEMEM_NAME_SIZE];
};

struct xemem_access {
	struct hlist_node by_id;
	struct list_head of_holder;
	struct list_head of_segment;
	struct xemem_process *holder;
	/* NULL once it has been removed. */
	struct xemem_segment *segment;
	u64 id;
	bool writable;
	struct list_head attachments;
};

struct xemem_attachment {
	struct skerry_window window;
	/* It stays mapped, but shows nothing, after its access has gone. */
	struct list_head of_access;
};

/* containers.c */
extern struct list_head xemem_groups;
extern struct list_head xemem_containers;
int xemem_admit(struct skerry_xemem_admit *admit);
struct xemem_container *xemem_container_enter(void);
void xemem_container_leave(struct xemem_container *container);
void xemem_containers_exit(void);

/* processes.c */
struct xemem_process *xemem_process_open(void);
void xemem_process_close(struct xemem_process *process);

/* segments.c */
u64 xemem_random_id(void);
struct xemem_segment *xemem_segment_find(const struct xemem_process *asker, u64 id);
void xemem_segment_end(struct xemem_segment *segment);
int xemem_make(struct xemem_process *process, struct skerry_xemem_make *make);
int xemem_remove(struct xemem_process *process, s64 id);
int xemem_lookup(struct xemem_process *process, struct skerry_xemem_lookup *lookup);

/* access.c */
void xemem_access_cut(struct xemem_access *access);
void xemem_access_end(struct xemem_access *access);
int xemem_get(struct xemem_process *process, struct skerry_xpmem_get *get);
int xemem_release(struct xemem_process *process, s64 id);
int xemem_attach(struct xemem_process *process, struct skerry_xpmem_attach *attach, bool within);
int xemem_signal(struct xemem_process *process, s64 id);

/* listing.c */
int xemem_list(struct xemem_process *process, unsigned int command, struct skerry_list *list);

static inline bool xemem_is_text(const u8 *field, size_t size)
{
	return strnlen(field, size) < size;
}

#endif
