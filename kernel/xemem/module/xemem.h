/* SPDX-License-Identifier: GPL-2.0 */
/*
 * xemem.ko: who may see which memory. skerry.ko does the mapping, and docs/xemem.md has the overview.
 *
 * One lock, guard(xemem), guards everything here that can change. A process that exits takes it, so its
 * holder takes no mmap_lock, touches no user memory and drops no address space. On a node it does not
 * wait for an importer either: the windows that it cuts off are closed when it lets go.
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

/* The part of a listed segment that is not for operators alone. */
#define OWNERLESS_SIZE offsetof(struct skerry_xemem_segment, owner)

extern unsigned int xemem_pinned_mib;

void xemem_lock(void);
void xemem_unlock(void);
DEFINE_LOCK_GUARD_0(xemem, xemem_lock(), xemem_unlock())

union xemem_argument {
	s64 id;
	struct skerry_xemem_make make;
	struct skerry_xpmem_get get;
	struct skerry_xpmem_attach attach;
	struct skerry_xemem_lookup lookup;
	struct skerry_xemem_admit admit;
	struct skerry_xemem_join join;
	struct skerry_list list;
};

/* Counts the names that have been given, for those who wait for one. */
struct xemem_news {
	atomic64_t count;
	wait_queue_head_t wait;
};

/* Lives as long as it has containers. */
struct xemem_group {
	struct list_head link;
	u32 containers;
	struct list_head segments;
	struct xemem_news news;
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

/* An address space that has the device open, or the stand-in for one in a guest. */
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
	/* Of a stand-in. */
	struct skerry_bridge *bridge;
	/* In a guest: what the node knows it by, and its attachments. */
	u64 key;
	struct list_head imports;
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
	/* A guest's segment has a key there, and on the node a remote in place of its events. */
	u64 key;
	struct skerry_remote *remote;
	struct list_head accesses;
	struct list_head attachments;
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

/* An entry in a list of attachments. */
struct xemem_tie {
	struct list_head link;
	struct skerry_window *window;
};

/* It stays mapped, but shows nothing, after either has gone. Each end waits until that is so. */
struct xemem_attachment {
	struct skerry_window window;
	struct xemem_tie to_access;
	struct xemem_tie to_segment;
};

/* containers.c */
extern struct list_head xemem_groups;
extern struct list_head xemem_containers;
int xemem_admit(struct skerry_xemem_admit *admit);
struct xemem_container *xemem_container_enter(struct task_struct *task);
void xemem_container_leave(struct xemem_container *container);
void xemem_containers_exit(void);

/* processes.c */
struct xemem_process *xemem_process_new(void);
struct xemem_process *xemem_process_open(void);
bool xemem_process_drop(struct xemem_process *process);
void xemem_process_close(struct xemem_process *process);

/* segments.c */
u64 xemem_random_id(void);
struct xemem_segment *xemem_segment_find(const struct xemem_process *asker, u64 id);
struct xemem_segment *xemem_segment_new(const struct xemem_process *owner, const struct skerry_xemem_make *make);
void xemem_segment_free(struct xemem_segment *segment);
void xemem_segment_end(struct xemem_segment *segment);
int xemem_make(struct xemem_process *process, struct skerry_xemem_make *make, u64 key);
int xemem_remove(struct xemem_process *process, s64 id);
int xemem_lookup(struct xemem_process *process, struct skerry_xemem_lookup *lookup);
void xemem_tell_news(struct xemem_news *news);
int xemem_await_name(struct xemem_news *news, int (*look)(struct xemem_process *, struct skerry_xemem_lookup *),
		     struct xemem_process *process, struct skerry_xemem_lookup *lookup);

/* access.c */
void xemem_access_cut(struct xemem_access *access);
void xemem_access_end(struct xemem_access *access);
int xemem_get(struct xemem_process *process, struct skerry_xpmem_get *get);
int xemem_release(struct xemem_process *process, s64 id);
struct skerry_window *xemem_attachment_open(struct xemem_process *process,
					    const struct skerry_xpmem_attach *attach);
int xemem_attach(struct xemem_process *process, struct skerry_xpmem_attach *attach, bool within);
int xemem_signal(struct xemem_process *process, s64 id);

/* listing.c */
int xemem_list(struct xemem_process *process, unsigned int command, struct skerry_list *list);
int xemem_list_part(struct xemem_process *process, struct skerry_list *list, void *entries, size_t size);

/* lock.c */
void xemem_close_later(struct list_head *ties);

/* guests.c */
int xemem_join(const struct skerry_xemem_join *request);

/* forward.c. The bridge is NULL on a node. */
extern struct skerry_bridge *xemem_node;
int xemem_forward_init(void);
u64 xemem_new_key(void);
int xemem_forward(struct xemem_process *process, unsigned int command, union xemem_argument *argument);
void xemem_forward_leave(struct xemem_process *process);

static inline int xemem_access_kind(const struct skerry_window *window)
{
	return window->writable ? SKERRY_XPMEM_READ_WRITE : SKERRY_XPMEM_READ_ONLY;
}

static inline bool xemem_is_text(const u8 *field, size_t size)
{
	return strnlen(field, size) < size;
}

#endif
