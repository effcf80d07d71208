// SPDX-License-Identifier: GPL-2.0
/*
 * Where the memory that an enclave exports lies.
 *
 * The co-kernel publishes that as the program touches it, so an importer need not interrupt any of
 * its cores. This is only a cache: for whatever is missing the co-kernel is asked.
 */

#include "process.h"
#include "window.h"

/* Guarded by enclave->published.mutex. */
struct publication {
	/* Its addresses, in process->published. */
	struct interval_tree_node node;
	struct list_head by_age;
	struct skerry_process *process;
	/* From an address to its frame. It wraps. */
	u64 distance;
	bool writable;
};

void skerry_published_init(struct skerry_enclave *enclave)
{
	mutex_init(&enclave->published.mutex);
	INIT_LIST_HEAD(&enclave->published.by_age);
}

static struct publication *first(struct skerry_process *process, u64 start, u64 last)
{
	struct interval_tree_node *node = interval_tree_iter_first(&process->published, start, last);

	return node ? container_of(node, struct publication, node) : NULL;
}

static struct publication take(struct publication *publication)
{
	struct publication copy = *publication;

	interval_tree_remove(&publication->node, &copy.process->published);
	list_del(&publication->by_age);
	copy.process->enclave->published.count--;
	kfree(publication);
	return copy;
}

/* Adds a part of what @model describes, if that needs no reclaim, which can wait for a co-kernel. */
static void add(const struct publication *model, u64 start, u64 last)
{
	struct publication *publication = kmemdup(model, sizeof(*model), GFP_NOWAIT | __GFP_HIGH | __GFP_NOWARN);
	struct skerry_enclave *enclave = model->process->enclave;

	if (!publication)
		return;
	/* Only a program that maps the same pages again and again needs more. */
	if (enclave->published.count >= enclave->grant.block_count * BLOCK_PAGES)
		take(list_first_entry(&enclave->published.by_age, struct publication, by_age));
	publication->node.start = start;
	publication->node.last = last;
	interval_tree_insert(&publication->node, &model->process->published);
	list_add_tail(&publication->by_age, &enclave->published.by_age);
	enclave->published.count++;
}

static void forget(struct skerry_process *process, u64 start, u64 last)
{
	struct publication *found, old;

	while ((found = first(process, start, last))) {
		old = take(found);
		if (old.node.start < start)
			add(&old, old.node.start, start - 1);
		if (old.node.last > last)
			add(&old, last + 1, old.node.last);
		cond_resched();
	}
}

void skerry_published_forget(struct skerry_process *process, u64 start, u64 end)
{
	guard(mutex)(&process->enclave->published.mutex);
	if (start < end)
		forget(process, start, end - 1);
}

static struct publication *neighbour(const struct publication *model, u64 address)
{
	struct publication *other = first(model->process, address, address);

	return other && other->distance == model->distance && other->writable == model->writable ?
		other : NULL;
}

/* Serves UP_PUBLISH. */
void skerry_publish(struct skerry_process *process, const u64 *args)
{
	struct publication *other, model = {
		.process = process,
		.distance = args[1] - args[0],
		.writable = args[3] == 1,
	};
	u64 start = args[0], last = start + PFN_PHYS(args[2]) - 1;

	process->exports = true;
	guard(mutex)(&process->enclave->published.mutex);
	if (READ_ONCE(process->ended))
		return;
	forget(process, start, last);
	other = neighbour(&model, start - 1);
	if (other)
		start = take(other).node.start;
	other = neighbour(&model, last + 1);
	if (other)
		last = take(other).node.last;
	add(&model, start, last);
}

static int look_up(struct skerry_process *process, const struct skerry_search *search,
		   struct skerry_extent *extent)
{
	struct publication *found;

	guard(mutex)(&process->enclave->published.mutex);
	found = first(process, search->address, search->address);
	guard(spinlock_irq)(&process->enclave->lock);
	/* The blocks of its enclave may be on their way to someone else. */
	if (process->ended)
		return -ESRCH;
	if (!found)
		return -EAGAIN;
	extent->node.start = max_t(u64, found->node.start, search->start);
	extent->node.last = min_t(u64, found->node.last, search->end - 1);
	extent->frames = extent->node.start + found->distance;
	extent->writable = found->writable;
	skerry_frames_hold(extent->frames, skerry_extent_end(extent) - extent->node.start);
	return 0;
}

/* Fills in @extent and holds its frames. -EAGAIN asks for another try. */
int skerry_published_find(struct skerry_process *process, const struct skerry_search *search,
			  struct skerry_extent *extent)
{
	int status = look_up(process, search, extent);

	if (status != -EAGAIN || search->ahead)
		return status;
	/* The answer may be in the ring already. */
	skerry_up_catch_up(process->enclave);
	status = look_up(process, search, extent);
	if (status != -EAGAIN)
		return status;
	return skerry_mirror_solicit(process, search->address) ?: look_up(process, search, extent);
}
