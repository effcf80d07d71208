// SPDX-License-Identifier: GPL-2.0
/* Segments and their names. Neither can be seen from outside the owner's group. */

#include <linux/cred.h>
#include <linux/eventfd.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/stringhash.h>

#include "xemem.h"

#define KNOWN_FLAGS (SKERRY_XEMEM_MEMORY | SKERRY_XEMEM_SIGNAL | SKERRY_XEMEM_REQUEST)
/* Past every address space, so that a window around the highest page fits. It is still a file offset. */
#define END_OF_ADDRESSES BIT_ULL(62)

static DEFINE_HASHTABLE(by_id, 10);
static DEFINE_HASHTABLE(by_name, 10);

/* Positive, and never a well-known id. */
u64 xemem_random_id(void)
{
	return get_random_u64() >> 2 | BIT_ULL(62);
}

static bool is_visible(const struct xemem_segment *segment, const struct xemem_process *asker)
{
	return segment->owner->container->group == asker->container->group;
}

struct xemem_segment *xemem_segment_find(const struct xemem_process *asker, u64 id)
{
	struct xemem_segment *segment;

	hash_for_each_possible(by_id, segment, by_id, id)
		if (segment->id == id && is_visible(segment, asker))
			return segment;
	return NULL;
}

static u32 name_key(const struct xemem_process *asker, const char *name)
{
	return full_name_hash(asker->container->group, name, strlen(name));
}

static struct xemem_segment *find_named(const struct xemem_process *asker, const char *name)
{
	struct xemem_segment *segment;

	hash_for_each_possible(by_name, segment, by_name, name_key(asker, name))
		if (!strcmp(segment->name, name) && is_visible(segment, asker))
			return segment;
	return NULL;
}

void xemem_segment_free(struct xemem_segment *segment)
{
	if (segment->remote)
		skerry_remote_put(segment->remote);
	if (segment->events)
		eventfd_ctx_put(segment->events);
	kfree(segment);
}

void xemem_segment_end(struct xemem_segment *segment)
{
	while (!list_empty(&segment->accesses))
		xemem_access_cut(list_first_entry(&segment->accesses, struct xemem_access, of_segment));
	xemem_close_later(&segment->attachments);
	hash_del(&segment->by_id);
	hash_del(&segment->by_name);
	list_del(&segment->of_group);
	list_del(&segment->of_owner);
	segment->owner->segment_count--;
	xemem_segment_free(segment);
}

static int describe(struct xemem_segment *segment, const struct xemem_process *owner,
		    const struct skerry_xemem_make *make)
{
	const struct skerry_xpmem_make *stock = &make->stock;

	if (stock->permit_type != SKERRY_XPMEM_PERMIT_MODE || stock->mode & ~0777ULL ||
	    make->flags & ~KNOWN_FLAGS || !(make->flags & ~SKERRY_XEMEM_REQUEST))
		return -EINVAL;
	if (!xemem_is_text(make->name, sizeof(make->name)))
		return -ENAMETOOLONG;
	if (make->flags & SKERRY_XEMEM_MEMORY) {
		segment->start = stock->address;
		segment->size = stock->size == U64_MAX ? END_OF_ADDRESSES - segment->start : stock->size;
		if (!segment->size || !PAGE_ALIGNED(segment->start | segment->size) ||
		    segment->start >= END_OF_ADDRESSES || segment->size > END_OF_ADDRESSES - segment->start)
			return -EINVAL;
	}
	if (make->flags & SKERRY_XEMEM_REQUEST) {
		segment->id = stock->segment;
		if (!segment->id || segment->id > SKERRY_XEMEM_LAST_WELL_KNOWN)
			return -EINVAL;
	}
	if (make->flags & SKERRY_XEMEM_SIGNAL && !owner->bridge) {
		struct eventfd_ctx *events = eventfd_ctx_fdget(make->events);

		if (IS_ERR(events))
			return PTR_ERR(events);
		segment->events = events;
	}
	segment->flags = make->flags;
	segment->mode = stock->mode;
	current_euid_egid(&segment->user, &segment->group);
	INIT_LIST_HEAD(&segment->accesses);
	INIT_LIST_HEAD(&segment->attachments);
	strscpy(segment->name, make->name);
	return 0;
}

/* Nobody can find it yet. */
struct xemem_segment *xemem_segment_new(const struct xemem_process *owner, const struct skerry_xemem_make *make)
{
	struct xemem_segment *segment __free(kfree) = kzalloc(sizeof(*segment), GFP_KERNEL_ACCOUNT);
	int status = segment ? describe(segment, owner, make) : -ENOMEM;

	return status ? ERR_PTR(status) : no_free_ptr(segment);
}

void xemem_tell_news(struct xemem_news *news)
{
	atomic64_inc(&news->count);
	wake_up_all(&news->wait);
}

static int announce(struct xemem_process *owner, struct xemem_segment *segment, u64 *id)
{
	struct xemem_group *group = owner->container->group;

	guard(xemem)();
	if (owner->segment_count == MAX_SEGMENTS)
		return -ENOSPC;
	if ((segment->id && xemem_segment_find(owner, segment->id)) || find_named(owner, segment->name))
		return -EEXIST;
	while (!segment->id || xemem_segment_find(owner, segment->id))
		segment->id = xemem_random_id();
	*id = segment->id;
	segment->owner = owner;
	owner->segment_count++;
	hash_add(by_id, &segment->by_id, segment->id);
	list_add_tail(&segment->of_group, &group->segments);
	list_add_tail(&segment->of_owner, &owner->segments);
	if (segment->name[0]) {
		hash_add(by_name, &segment->by_name, name_key(owner, segment->name));
		xemem_tell_news(&group->news);
	}
	return 0;
}

/* @key is for a stand-in, whose guest has lent the memory under it. */
int xemem_make(struct xemem_process *process, struct skerry_xemem_make *make, u64 key)
{
	struct xemem_segment *segment = xemem_segment_new(process, make);
	struct skerry_remote *remote;
	int status;

	if (IS_ERR(segment))
		return PTR_ERR(segment);
	remote = process->bridge ? skerry_remote_new(process->bridge, key) : NULL;
	segment->remote = IS_ERR(remote) ? NULL : remote;
	status = PTR_ERR_OR_ZERO(remote) ?: announce(process, segment, &make->stock.segment);
	if (status)
		xemem_segment_free(segment);
	return status;
}

int xemem_remove(struct xemem_process *process, s64 id)
{
	struct xemem_segment *segment;

	if (id <= 0)
		return -EINVAL;
	guard(xemem)();
	segment = xemem_segment_find(process, id);
	if (!segment)
		return -ENOENT;
	if (segment->owner != process)
		return -EACCES;
	xemem_segment_end(segment);
	return 0;
}

/* Looks again after each new name, for as long as @lookup allows. */
int xemem_await_name(struct xemem_news *news, int (*look)(struct xemem_process *, struct skerry_xemem_lookup *),
		     struct xemem_process *process, struct skerry_xemem_lookup *lookup)
{
	long left = lookup->milliseconds > INT_MAX ? MAX_SCHEDULE_TIMEOUT :
						     msecs_to_jiffies(lookup->milliseconds);
	s64 count;
	int status;

	if (!xemem_is_text(lookup->name, sizeof(lookup->name)))
		return -ENAMETOOLONG;
	if (!lookup->name[0])
		return -EINVAL;
	/* The first tick may come at once. */
	left += left && left != MAX_SCHEDULE_TIMEOUT;
	for (;;) {
		count = atomic64_read(&news->count);
		status = look(process, lookup);
		if (status != -ENOENT)
			return status;
		if (left <= 0)
			return left ? -EINTR : -ENOENT;
		left = wait_event_interruptible_timeout(news->wait, atomic64_read(&news->count) != count, left);
	}
}

static int look(struct xemem_process *process, struct skerry_xemem_lookup *lookup)
{
	struct xemem_segment *segment;

	guard(xemem)();
	segment = find_named(process, lookup->name);
	if (!segment)
		return -ENOENT;
	lookup->segment = segment->id;
	lookup->size = segment->size;
	return 0;
}

int xemem_lookup(struct xemem_process *process, struct skerry_xemem_lookup *lookup)
{
	return xemem_await_name(&process->container->group->news, look, process, lookup);
}
