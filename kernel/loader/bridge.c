// SPDX-License-Identifier: GPL-2.0
/* Calls through a bridge's mailbox. They work alike at both ends. */

#include <linux/memcontrol.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "bridge.h"

#define LANE_BOXES (SKERRY_BRIDGE_BOXES / 2)
/* An importer holds a lock of its address space while it waits. */
#define FIND_PATIENCE HZ
/* A guest has its cores to itself, and an interrupt costs it three exits. So it watches for this long. */
#define WATCH_NANOSECONDS (2 * NSEC_PER_MSEC)
#define PROMPT_PATIENCE (SKERRY_BRIDGE_PROMPT_SECONDS * HZ)
/* A prompt call is late after this. Of the time in which none is late, this part is forgiven. */
#define GRACE (HZ / 20)
#define FORGIVEN_PART 10

struct call {
	u32 kind;
	void *body;
	size_t size;
	/* In jiffies. */
	long patience;
	/* -1 while it has none. */
	int box;
	long result;
};

static bool is_prompt(u32 kind)
{
	return kind <= SKERRY_BRIDGE_LAST_PROMPT;
}

static bool is_answered(struct skerry_bridge *bridge, int box)
{
	/* Pairs with the release that follows the rest of the answer. */
	return smp_load_acquire(&bridge->outgoing[box].answered) == bridge->asked[box];
}

/*
 * One change can need many withdrawals, so their delays add up. Those that overlap count once.
 * This does not wait for the caller, whom the node may be throttling.
 */
static void judge(struct skerry_bridge *bridge, int box)
{
	u64 from = max(bridge->posted[box] + GRACE, bridge->judged), now = get_jiffies_64();

	if (!is_answered(bridge, box) || !__test_and_clear_bit(box, &bridge->timed) || now <= from)
		return;
	bridge->lateness -= min(bridge->lateness, (from - bridge->judged) / FORGIVEN_PART);
	bridge->lateness += now - from;
	bridge->judged = now;
}

/* The box of a call that was given up is free only once that has its answer. */
static bool post(struct skerry_bridge *bridge, struct call *call)
{
	int index, first = is_prompt(call->kind) ? 0 : LANE_BOXES;
	struct skerry_bridge_box *box;

	guard(spinlock_irqsave)(&bridge->lock);
	for (index = first; bridge->outgoing && index < first + LANE_BOXES; index++) {
		if (!is_answered(bridge, index) || __test_and_set_bit(index, &bridge->taken))
			continue;
		box = &bridge->outgoing[index];
		box->kind = call->kind;
		box->size = call->size;
		box->watching = !bridge->enclave;
		memcpy(box->body, call->body, call->size);
		/* The rest of the call comes first. */
		smp_store_release(&box->asked, ++bridge->asked[index]);
		bridge->posted[index] = get_jiffies_64();
		__assign_bit(index, &bridge->timed, is_prompt(call->kind));
		call->box = index;
		return true;
	}
	return !bridge->outgoing;
}

static bool collect(struct skerry_bridge *bridge, struct call *call)
{
	guard(spinlock_irqsave)(&bridge->lock);
	if (!bridge->outgoing)
		return true;
	if (!is_answered(bridge, call->box))
		return false;
	/* A guest need not have rung. */
	judge(bridge, call->box);
	call->result = READ_ONCE(bridge->outgoing[call->box].result);
	memcpy(call->body, bridge->outgoing[call->box].body, call->size);
	return true;
}

/* Only for a guest, whose mailbox never goes. */
static void watch(struct skerry_bridge *bridge, int box)
{
	u64 deadline = ktime_get_ns() + WATCH_NANOSECONDS;

	while (!is_answered(bridge, box) && !need_resched() && ktime_get_ns() < deadline)
		cpu_relax();
	/* Pairs with the barrier in answer(): either we see the answer, or the node rings. */
	smp_store_mb(bridge->outgoing[box].watching, 0);
}

static bool await(struct skerry_bridge *bridge, struct call *call,
		  bool (*step)(struct skerry_bridge *, struct call *))
{
	if (call->kind == SKERRY_BRIDGE_FIND)
		call->patience = wait_event_killable_timeout(bridge->wait, step(bridge, call), call->patience);
	else
		call->patience = wait_event_timeout(bridge->wait, step(bridge, call), call->patience);
	return call->patience > 0;
}

long skerry_bridge_call(struct skerry_bridge *bridge, u32 kind, void *body, size_t size)
{
	struct call call = { kind, body, size, MAX_SCHEDULE_TIMEOUT, .box = -1, .result = -ESRCH };
	struct skerry_enclave *guest = bridge->enclave;

	if (guest)
		call.patience = is_prompt(kind) ? PROMPT_PATIENCE : FIND_PATIENCE;
	if (await(bridge, &call, post) && call.box >= 0) {
		bridge->ring(bridge, SKERRY_BRIDGE_MAIL);
		if (!guest)
			watch(bridge, call.box);
		await(bridge, &call, collect);
		scoped_guard(spinlock_irqsave, &bridge->lock)
			__clear_bit(call.box, &bridge->taken);
		wake_up_all(&bridge->wait);
	}
	if (!guest || !is_prompt(kind))
		return call.patience > 0 ? call.result : -EBUSY;
	if (call.patience > 0 && READ_ONCE(bridge->lateness) <= PROMPT_PATIENCE)
		return call.result;
	guard(spinlock_irq)(&guest->lock);
	skerry_crash_locked(guest, "the guest kept the node's XEMEM waiting for %lu s",
			    SKERRY_BRIDGE_PROMPT_SECONDS);
	return -ESRCH;
}
EXPORT_SYMBOL_GPL(skerry_bridge_call);

void skerry_bridge_tell_news(struct skerry_bridge *bridge)
{
	bridge->ring(bridge, SKERRY_BRIDGE_NEWS);
}
EXPORT_SYMBOL_GPL(skerry_bridge_tell_news);

static long serve(struct skerry_bridge *bridge, u32 kind, void *body)
{
	switch (kind) {
	case SKERRY_BRIDGE_WITHDRAW:
		skerry_remote_withdraw(bridge, body);
		return 0;
	case SKERRY_BRIDGE_FIND:
		return skerry_lending_find(bridge, body);
	default:
		return bridge->user->serve(bridge, bridge->user, kind, body);
	}
}

/* Returns whether the caller must be woken. */
static bool answer(struct skerry_server *server, long result)
{
	struct skerry_bridge *bridge = server->bridge;
	struct skerry_bridge_box *box;

	guard(spinlock_irqsave)(&bridge->lock);
	server->busy = false;
	if (!bridge->incoming)
		return false;
	box = &bridge->incoming[server - bridge->servers];
	box->result = result;
	memcpy(box->body, server->call.body, server->call.size);
	/* The rest of the answer comes first. */
	smp_store_release(&box->answered, server->call.asked);
	/* Pairs with the barrier in watch(). */
	smp_mb();
	return !READ_ONCE(box->watching);
}

static void serve_work(struct work_struct *work)
{
	struct skerry_server *server = container_of(work, typeof(*server), work);
	struct skerry_bridge *bridge = server->bridge;
	struct mem_cgroup *previous = set_active_memcg(bridge->memcg);
	long result = serve(bridge, server->call.kind, server->call.body);

	set_active_memcg(previous);
	if (answer(server, result))
		bridge->ring(bridge, SKERRY_BRIDGE_MAIL);
	skerry_bridge_put(bridge);
}

static void take_call(struct skerry_server *server, struct skerry_bridge_box *box)
{
	/* Pairs with the release that follows the rest of the call. */
	u32 asked = smp_load_acquire(&box->asked);
	struct skerry_bridge_box *call = &server->call;

	if (server->busy || asked == call->asked)
		return;
	server->busy = true;
	call->asked = asked;
	call->kind = READ_ONCE(box->kind);
	call->size = min_t(u32, READ_ONCE(box->size), sizeof(call->body));
	memcpy(call->body, box->body, call->size);
	kref_get(&server->bridge->references);
	queue_work(is_prompt(call->kind) ? skerry_prompt_queue : skerry_slow_queue, &server->work);
}

/* The other end has rung. */
void skerry_bridge_poll(struct skerry_bridge *bridge)
{
	int box;

	scoped_guard(spinlock_irqsave, &bridge->lock)
		for (box = 0; bridge->incoming && box < SKERRY_BRIDGE_BOXES; box++) {
			take_call(&bridge->servers[box], &bridge->incoming[box]);
			judge(bridge, box);
		}
	wake_up_all(&bridge->wait);
}

/* With NULL, every call fails from now on. */
void skerry_bridge_connect(struct skerry_bridge *bridge, struct skerry_bridge_box *outgoing,
			   struct skerry_bridge_box *incoming)
{
	scoped_guard(spinlock_irqsave, &bridge->lock) {
		bridge->outgoing = outgoing;
		bridge->incoming = incoming;
	}
	wake_up_all(&bridge->wait);
}

struct skerry_bridge *skerry_bridge_new(struct skerry_bridge_user *user)
{
	struct skerry_bridge *bridge = kvzalloc(sizeof(*bridge), GFP_KERNEL);
	int box;

	if (!bridge)
		return NULL;
	kref_init(&bridge->references);
	bridge->user = user;
	__module_get(user->owner);
	xa_init_flags(&bridge->lent, XA_FLAGS_ACCOUNT);
	xa_init_flags(&bridge->remotes, XA_FLAGS_ACCOUNT);
	spin_lock_init(&bridge->lock);
	init_waitqueue_head(&bridge->wait);
	for (box = 0; box < SKERRY_BRIDGE_BOXES; box++) {
		INIT_WORK(&bridge->servers[box].work, serve_work);
		bridge->servers[box].bridge = bridge;
	}
	return bridge;
}

static void free_bridge(struct kref *references)
{
	struct skerry_bridge *bridge = container_of(references, typeof(*bridge), references);
	struct module *owner = bridge->user->owner;

	bridge->user->release(bridge->user);
	module_put(owner);
	mtree_destroy(&bridge->aperture.places);
	mem_cgroup_put(bridge->memcg);
	skerry_enclave_put(bridge->enclave);
	kvfree(bridge);
}

/* A guest's end keeps its first reference for ever. */
void skerry_bridge_put(struct skerry_bridge *bridge)
{
	kref_put(&bridge->references, free_bridge);
}
