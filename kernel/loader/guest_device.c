// SPDX-License-Identifier: GPL-2.0
/* A device descriptor: one back end's end of a DeviceLine. The VMM may write anything to that. */

#include <linux/anon_inodes.h>
#include <linux/module.h>

#include "enclave.h"

struct guest_device {
	struct skerry_enclave *enclave;
	u32 slot;
};

static struct skerry_device_line *line_of(struct skerry_enclave *enclave, u32 slot)
{
	return &enclave->control->guest.devices[slot];
}

static u32 new_access(struct skerry_enclave *enclave, u32 slot)
{
	if (test_bit(slot, &enclave->guest.answering))
		return SKERRY_ACCESS_NONE;
	/* Pairs with the VMM's release, which follows the rest of the access. */
	return smp_load_acquire(&line_of(enclave, slot)->access);
}

static bool has_event(struct skerry_enclave *enclave, u32 slot)
{
	return READ_ONCE(line_of(enclave, slot)->queues) || new_access(enclave, slot);
}

/* Returns whether any device has an event. */
bool skerry_guest_devices_wake_locked(struct skerry_enclave *enclave)
{
	bool any = false;
	u32 slot;

	for_each_set_bit(slot, &enclave->guest.present, SKERRY_MAX_GUEST_DEVICES) {
		if (!has_event(enclave, slot))
			continue;
		if (slot == SKERRY_BRIDGE_SLOT)
			skerry_bridge_wake_locked(enclave->guest.bridge);
		else
			wake_up_poll(&enclave->guest.events[slot], EPOLLIN);
		any = true;
	}
	return any;
}

static void interrupt(struct skerry_enclave *enclave, u32 core)
{
	core = core < enclave->grant.core_count ? core : 0;
	skerry_arch_cpu_interrupt(enclave->grant.cores[core]->info.cpu);
}

void skerry_slot_take_locked(struct skerry_enclave *enclave, u32 slot, struct skerry_device_event *event)
{
	struct skerry_device_line *line = line_of(enclave, slot);

	/* A full barrier: the back end sees all that the guest wrote before any notification taken here. */
	event->queues = xchg(&line->queues, 0);
	event->access = new_access(enclave, slot);
	if (!event->access)
		return;
	__set_bit(slot, &enclave->guest.answering);
	event->size = READ_ONCE(line->size);
	event->offset = READ_ONCE(line->offset);
	event->value = READ_ONCE(line->value);
}

int skerry_slot_answer_locked(struct skerry_enclave *enclave, u32 slot, u64 value)
{
	struct skerry_device_line *line = line_of(enclave, slot);
	u32 asker = READ_ONCE(line->asker);

	if (!__test_and_clear_bit(slot, &enclave->guest.answering))
		return -EINVAL;
	WRITE_ONCE(line->value, value);
	/* The value comes first, and the next asker comes after we have read this one. */
	smp_store_release(&line->access, SKERRY_ACCESS_NONE);
	interrupt(enclave, asker);
	return 0;
}

void skerry_slot_raise_locked(struct skerry_enclave *enclave, u32 slot, u32 causes)
{
	struct skerry_device_line *line = line_of(enclave, slot);

	/* A driver acknowledges before it looks at its queues, so a cause that is set will be seen. */
	if (!(~atomic_fetch_or(causes, (atomic_t *)&line->causes) & causes))
		return;
	atomic_or(BIT(slot), (atomic_t *)&enclave->control->guest.raised);
	interrupt(enclave, READ_ONCE(line->target));
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long value)
{
	const struct guest_device *device = file->private_data;
	struct skerry_enclave *enclave = device->enclave;
	void __user *argument = (void __user *)value;
	struct skerry_device_event event = {};
	u64 word = 0;

	if (command == SKERRY_IOCTL_VERSION)
		return skerry_put_version(argument);
	if (command != SKERRY_IOCTL_DEVICE_EVENT && command != SKERRY_IOCTL_DEVICE_ANSWER &&
	    command != SKERRY_IOCTL_DEVICE_INTERRUPT)
		return -ENOTTY;
	if (command != SKERRY_IOCTL_DEVICE_EVENT && get_user(word, (u64 __user *)argument))
		return -EFAULT;

	scoped_guard(spinlock_irq, &enclave->lock) {
		if (enclave->stopped)
			return -ESRCH;
		if (command == SKERRY_IOCTL_DEVICE_ANSWER)
			return skerry_slot_answer_locked(enclave, device->slot, word);
		if (command == SKERRY_IOCTL_DEVICE_INTERRUPT) {
			skerry_slot_raise_locked(enclave, device->slot, word);
			return 0;
		}
		skerry_slot_take_locked(enclave, device->slot, &event);
	}
	return copy_to_user(argument, &event, sizeof(event)) ? -EFAULT : 0;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	const struct guest_device *device = file->private_data;
	struct skerry_enclave *enclave = device->enclave;

	poll_wait(file, &enclave->wait, table);
	poll_wait(file, &enclave->guest.events[device->slot], table);
	guard(spinlock_irq)(&enclave->lock);
	if (enclave->stopped)
		return EPOLLHUP;
	return has_event(enclave, device->slot) ? EPOLLIN | EPOLLRDNORM : 0;
}

static int device_release(struct inode *inode, struct file *file)
{
	struct guest_device *device = file->private_data;

	skerry_enclave_put(device->enclave);
	kfree(device);
	return 0;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.release = device_release,
	.poll = device_poll,
	.unlocked_ioctl = device_ioctl,
};

int skerry_guest_device_open(struct skerry_enclave *enclave, u64 slot)
{
	struct guest_device *device __free(kfree) = kmalloc(sizeof(*device), GFP_KERNEL_ACCOUNT);
	int fd;

	if (!device)
		return -ENOMEM;
	if (slot >= SKERRY_BRIDGE_SLOT)
		return -EINVAL;
	scoped_guard(spinlock_irq, &enclave->lock)
		if (enclave->guest.started || __test_and_set_bit(slot, &enclave->guest.present))
			return -EBUSY;

	*device = (struct guest_device) { enclave, slot };
	kref_get(&enclave->references);
	fd = anon_inode_getfd("[skerry-device]", &device_operations, device, O_RDWR | O_CLOEXEC);
	if (fd >= 0) {
		device = NULL;
		return fd;
	}
	scoped_guard(spinlock_irq, &enclave->lock)
		__clear_bit(slot, &enclave->guest.present);
	skerry_enclave_put(enclave);
	return fd;
}
