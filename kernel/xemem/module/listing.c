// SPDX-License-Identifier: GPL-2.0
/* The list calls. Entries are gathered first, since user memory must not be touched under the mutex. */

#include <linux/cred.h>
#include <linux/mm.h>

#include "xemem.h"

struct listing {
	void *entries;
	size_t entry_size;
	/* The entries before this are only counted. */
	u32 first;
	u32 capacity;
	u32 count;
};

/* Counts one more entry, and returns its zeroed place if there is room. */
static void *next_entry(struct listing *listing)
{
	u32 index = listing->count++ - listing->first;

	return index < listing->capacity ? listing->entries + index * listing->entry_size : NULL;
}

static void describe_holder(struct skerry_xemem_holder *entry, const struct xemem_process *process)
{
	entry->pid = process->pid;
	entry->enclave = process->enclave;
	strscpy(entry->container, process->container->name);
	strscpy(entry->group, process->container->group->name);
}

static void add_segment(struct listing *listing, const struct xemem_segment *segment, bool with_owner)
{
	struct skerry_xemem_segment *entry = next_entry(listing);

	if (!entry)
		return;
	entry->id = segment->id;
	entry->size = segment->size;
	entry->flags = segment->flags;
	entry->mode = segment->mode;
	entry->user = from_kuid_munged(current_user_ns(), segment->user);
	entry->group = from_kgid_munged(current_user_ns(), segment->group);
	strscpy(entry->name, segment->name);
	if (with_owner)
		describe_holder(&entry->owner, segment->owner);
}

static void add_attachments(struct listing *listing, const struct xemem_access *access)
{
	struct skerry_xemem_attachment *entry;
	struct xemem_attachment *attachment;

	list_for_each_entry(attachment, &access->attachments, to_access.link) {
		entry = next_entry(listing);
		if (!entry)
			continue;
		entry->segment = access->segment->id;
		entry->offset = attachment->window.start - access->segment->start;
		entry->size = attachment->window.size;
		entry->resident = READ_ONCE(attachment->window.resident);
		entry->access = access->writable ? SKERRY_XPMEM_READ_WRITE : SKERRY_XPMEM_READ_ONLY;
		describe_holder(&entry->holder, access->holder);
	}
}

static void add_group(struct listing *listing, const struct xemem_group *group, unsigned int command)
{
	struct xemem_segment *segment;
	struct xemem_access *access;

	list_for_each_entry(segment, &group->segments, of_group) {
		if (command != SKERRY_XEMEM_IOCTL_LIST_ATTACHMENTS)
			add_segment(listing, segment, command == SKERRY_XEMEM_IOCTL_LIST_SEGMENTS);
		else
			list_for_each_entry(access, &segment->accesses, of_segment)
				add_attachments(listing, access);
	}
}

static void add_pins(struct listing *listing, const struct xemem_container *container)
{
	long pages = atomic_long_read(&container->account->pages);
	struct skerry_xemem_pins *entry = pages ? next_entry(listing) : NULL;

	if (!entry)
		return;
	entry->bytes = PFN_PHYS(pages);
	entry->limit = skerry_account_limit(container->account);
	strscpy(entry->container, container->name);
}

static void gather(struct listing *listing, struct xemem_process *process, unsigned int command)
{
	struct xemem_container *container;
	struct xemem_group *group;

	listing->count = 0;
	guard(xemem)();
	if (command == SKERRY_XEMEM_IOCTL_LIST)
		add_group(listing, process->container->group, command);
	else if (command == SKERRY_XEMEM_IOCTL_LIST_PINS)
		list_for_each_entry(container, &xemem_containers, link)
			add_pins(listing, container);
	else
		list_for_each_entry(group, &xemem_groups, link)
			add_group(listing, group, command);
}

/* For a guest, as BridgeRequest says. */
int xemem_list_part(struct xemem_process *process, struct skerry_list *list, void *entries, size_t size)
{
	struct listing listing = {
		.entries = memset(entries, 0, size),
		.entry_size = OWNERLESS_SIZE,
		.first = min_t(u64, list->entries, S32_MAX),
		.capacity = min_t(u32, list->capacity, size / OWNERLESS_SIZE),
	};

	gather(&listing, process, SKERRY_XEMEM_IOCTL_LIST);
	list->count = listing.count;
	return min(listing.capacity, listing.count - min(listing.count, listing.first));
}

static size_t entry_size(unsigned int command)
{
	if (command == SKERRY_XEMEM_IOCTL_LIST_ATTACHMENTS)
		return sizeof(struct skerry_xemem_attachment);
	if (command == SKERRY_XEMEM_IOCTL_LIST_PINS)
		return sizeof(struct skerry_xemem_pins);
	return sizeof(struct skerry_xemem_segment);
}

int xemem_list(struct xemem_process *process, unsigned int command, struct skerry_list *list)
{
	struct listing listing = { .entry_size = entry_size(command) };
	void *entries __free(kvfree) = NULL;
	u32 wanted;

	if (command != SKERRY_XEMEM_IOCTL_LIST && !capable(CAP_SYS_ADMIN))
		return -EPERM;
	/* The first round only counts. More may appear before the next. */
	for (;;) {
		gather(&listing, process, command);
		wanted = min(listing.count, list->capacity);
		if (wanted <= listing.capacity)
			break;
		kvfree(entries);
		listing.capacity = min(wanted + wanted / 4, list->capacity);
		entries = kvcalloc(listing.capacity, listing.entry_size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
		if (!entries)
			return -ENOMEM;
		listing.entries = entries;
	}
	list->count = listing.count;
	return copy_to_user(u64_to_user_ptr(list->entries), entries, wanted * listing.entry_size) ? -EFAULT : 0;
}
