/* Names, well-known ids, signals and the listing. */
#include <skerry_abi.h>
#include <sys/cdefs.h> /* In a freestanding build, sys/eventfd.h lacks it. */
#include <sys/eventfd.h>
#include <xemem.h>

#include "device.h"
#include "system.h"

_Static_assert(XPMEM_MEM_MODE == SKERRY_XEMEM_MEMORY && XPMEM_SIG_MODE == SKERRY_XEMEM_SIGNAL &&
		       XPMEM_REQUEST_MODE == SKERRY_XEMEM_REQUEST &&
		       XEMEM_NAME_SIZE == SKERRY_XEMEM_NAME_SIZE,
	       "xemem.h agrees with the kernel");

static int copy_name(__u8 to[XEMEM_NAME_SIZE], const char *name)
{
	if (!name || !name[0])
		return with_errno(-EINVAL);
	for (int i = 0; i < XEMEM_NAME_SIZE; i++) {
		to[i] = name[i];
		if (!name[i])
			return 0;
	}
	return with_errno(-ENAMETOOLONG);
}

static int make_with_signals(struct skerry_xemem_make *make, int *fd)
{
	int events;

	if (!fd)
		return with_errno(-EINVAL);
	events = with_errno(
		system_call(SYS_eventfd2, 0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC));
	if (events < 0)
		return -1;
	make->events = events;
	if (device_call(SKERRY_XEMEM_IOCTL_MAKE, make)) {
		system_call(SYS_close, events);
		return -1;
	}
	*fd = events;
	return 0;
}

static xpmem_segid_t make_segment(struct skerry_xpmem_make stock, const char *name, int flags,
				  xpmem_segid_t request, int *fd)
{
	struct skerry_xemem_make make = {.stock = stock, .flags = flags};

	if (name && copy_name(make.name, name))
		return -1;
	if (flags & XPMEM_REQUEST_MODE)
		make.stock.segment = request;
	if (flags & XPMEM_SIG_MODE ? make_with_signals(&make, fd)
				   : device_call(SKERRY_XEMEM_IOCTL_MAKE, &make))
		return -1;
	return make.stock.segment;
}

xpmem_segid_t xpmem_make_ext(void *vaddr, size_t size, int permit_type, void *permit_value,
			     int flags, xpmem_segid_t request, int *fd)
{
	struct skerry_xpmem_make stock = {
		.address = (__u64)vaddr,
		.size = size,
		.permit_type = permit_type,
		.mode = (__u64)permit_value,
	};

	return make_segment(stock, NULL, flags, request, fd);
}

xpmem_segid_t xemem_make_ext(void *vaddr, size_t size, const char *name, int mode, int flags,
			     xpmem_segid_t request, int *fd)
{
	struct skerry_xpmem_make stock = {
		.address = (__u64)vaddr,
		.size = size,
		.permit_type = XPMEM_PERMIT_MODE,
		.mode = mode,
	};

	return make_segment(stock, name, flags, request, fd);
}

xpmem_segid_t xemem_make_mode(void *vaddr, size_t size, const char *name, int mode)
{
	if (!name)
		return with_errno(-EINVAL);
	return xemem_make_ext(vaddr, size, name, mode, XPMEM_MEM_MODE, 0, NULL);
}

xpmem_segid_t xemem_make(void *vaddr, size_t size, const char *name)
{
	return xemem_make_mode(vaddr, size, name, 0666);
}

int xpmem_signal(xpmem_apid_t apid)
{
	return device_call(SKERRY_XEMEM_IOCTL_SIGNAL, &apid);
}

int xpmem_ack(int fd)
{
	eventfd_t one;

	return with_errno(system_call(SYS_read, fd, (long)&one, sizeof(one))) < 0 ? -1 : 0;
}

xpmem_segid_t xemem_wait_segid(const char *name, long milliseconds, size_t *size)
{
	struct skerry_xemem_lookup lookup = {
		.milliseconds = milliseconds < 0 ? SKERRY_XEMEM_FOR_EVER : (__u64)milliseconds,
	};

	if (copy_name(lookup.name, name) || device_call(SKERRY_XEMEM_IOCTL_LOOKUP, &lookup))
		return -1;
	if (size)
		*size = lookup.size;
	return lookup.segment;
}

xpmem_segid_t xemem_lookup_segid(const char *name)
{
	return xemem_wait_segid(name, 0, NULL);
}

static void describe(struct xemem_segment *segment, const struct skerry_xemem_segment *entry)
{
	*segment = (struct xemem_segment){
		.segid = entry->id,
		.size = entry->size,
		.flags = entry->flags,
		.mode = entry->mode,
		.uid = entry->user,
		.gid = entry->group,
	};
	memcpy(segment->name, entry->name, XEMEM_NAME_SIZE);
}

int xemem_list(struct xemem_segment *segments, int capacity)
{
	struct skerry_list list = {.capacity = capacity};
	struct skerry_xemem_segment *entries;
	size_t size = capacity * sizeof(*entries);
	int failed;

	if (capacity < 0 || (capacity && !segments))
		return with_errno(-EINVAL);
	if (!capacity)
		return device_call(SKERRY_XEMEM_IOCTL_LIST, &list) ? -1 : (int)list.count;

	entries = map_pages(size);
	if (!entries)
		return -1;
	list.entries = (__u64)entries;
	failed = device_call(SKERRY_XEMEM_IOCTL_LIST, &list);
	for (int i = 0; !failed && i < capacity && i < (int)list.count; i++)
		describe(&segments[i], &entries[i]);
	unmap_pages(entries, size);
	return failed ? -1 : (int)list.count;
}
