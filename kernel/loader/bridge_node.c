// SPDX-License-Identifier: GPL-2.0
/* The node's end of a bridge: the back end of its slot, from the guest's joining to its end. */

#include <linux/io.h>
#include <linux/memcontrol.h>

#include "bridge.h"

static void ring_guest(struct skerry_bridge *bridge, u32 cause)
{
	struct skerry_enclave *enclave = bridge->enclave;

	guard(spinlock_irqsave)(&enclave->lock);
	if (!enclave->stopped)
		skerry_slot_raise_locked(enclave, SKERRY_BRIDGE_SLOT, cause);
}

static void take_mailbox_locked(struct skerry_bridge *bridge, const struct skerry_device_event *event)
{
	struct skerry_mailbox *mailbox;
	u64 size = sizeof(*mailbox);
	/* Being aligned, it lies in one block. */
	phys_addr_t frames = IS_ALIGNED(event->value, size) ?
			     skerry_guest_frames(bridge->enclave, event->value, &size) : 0;

	if (event->access != SKERRY_ACCESS_WRITE || event->offset != SKERRY_BRIDGE_MAILBOX || !frames ||
	    bridge->incoming) {
		skerry_crash_locked(bridge->enclave, "the guest misused its bridge, with %#llx at offset %#llx",
				    event->value, event->offset);
		return;
	}
	mailbox = phys_to_virt(frames);
	skerry_bridge_connect(bridge, mailbox->from_node, mailbox->from_guest);
	skerry_slot_answer_locked(bridge->enclave, SKERRY_BRIDGE_SLOT, 0);
}

/* The VMM rings again only after this, so a guest cannot keep a CPU of the node in its handler. */
static void attend_work(struct work_struct *work)
{
	struct skerry_bridge *bridge = container_of(work, typeof(*bridge), attend_work);
	struct skerry_device_event event = {};

	scoped_guard(spinlock_irq, &bridge->enclave->lock) {
		if (!bridge->enclave->stopped)
			skerry_slot_take_locked(bridge->enclave, SKERRY_BRIDGE_SLOT, &event);
		if (event.access)
			take_mailbox_locked(bridge, &event);
	}
	skerry_bridge_poll(bridge);
	skerry_bridge_put(bridge);
}

void skerry_bridge_wake_locked(struct skerry_bridge *bridge)
{
	skerry_bridge_poll(bridge);
	kref_get(&bridge->references);
	if (!queue_work(skerry_bell_queue, &bridge->attend_work))
		skerry_bridge_put(bridge);
}

static void end_work(struct work_struct *work)
{
	struct skerry_bridge *bridge = container_of(work, typeof(*bridge), end_work);

	skerry_aperture_desert(bridge);
	bridge->user->end(bridge->user);
	skerry_lendings_end(bridge);
	skerry_bridge_put(bridge);
}

/* The guest has stopped. Importers may be slow to give up its memory, and keep only those blocks waiting. */
void skerry_bridge_end(struct skerry_enclave *enclave)
{
	struct skerry_bridge *bridge;

	scoped_guard(spinlock_irq, &enclave->lock)
		bridge = xchg(&enclave->guest.bridge, NULL);
	if (!bridge)
		return;
	skerry_bridge_connect(bridge, NULL, NULL);
	queue_work(skerry_slow_queue, &bridge->end_work);
}

static int plug_in(struct skerry_bridge *bridge)
{
	struct skerry_enclave *enclave = bridge->enclave;

	if (skerry_is_secure(enclave))
		return -EPERM;
	if ((skerry_guest_aperture(enclave) + SKERRY_APERTURE_SIZE - 1) >> skerry_arch_address_bits())
		return -ERANGE;
	guard(spinlock_irq)(&enclave->lock);
	if (enclave->stopped || !enclave->control || !skerry_hosts_guest(enclave))
		return -ESRCH;
	if (enclave->guest.bridge)
		return -EEXIST;
	enclave->guest.bridge = bridge;
	__set_bit(SKERRY_BRIDGE_SLOT, &enclave->guest.present);
	WRITE_ONCE(enclave->control->guest.present, enclave->guest.present);
	return 0;
}

int skerry_bridge_join(u64 id, struct mm_struct *payer, struct skerry_bridge_user *user)
{
	struct skerry_enclave *enclave = skerry_record_find(id);
	struct skerry_bridge *bridge = enclave ? skerry_bridge_new(user) : NULL;
	int status;

	if (!bridge) {
		user->end(user);
		user->release(user);
		if (enclave)
			skerry_enclave_put(enclave);
		return enclave ? -ENOMEM : -ESRCH;
	}
	bridge->enclave = enclave;
	bridge->memcg = get_mem_cgroup_from_mm(payer);
	bridge->ring = ring_guest;
	skerry_aperture_init(&bridge->aperture);
	INIT_WORK(&bridge->attend_work, attend_work);
	INIT_WORK(&bridge->end_work, end_work);
	status = plug_in(bridge);
	if (status) {
		user->end(user);
		skerry_bridge_put(bridge);
	}
	return status;
}
EXPORT_SYMBOL_GPL(skerry_bridge_join);
