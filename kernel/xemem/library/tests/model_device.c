/*
 * A model of /dev/xpmem within one process, which takes the place of device.c where there is no
 * node. A segment's pages move into a memfd, which attachments map. Removal empties that file, so
 * that they give SIGBUS as the real ones do. Lookups never wait longer than one short sleep.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <skerry_abi.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"

enum { CAPACITY = 1024, FIRST_ID = 1000, LOOKUP_MICROSECONDS = 1000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* An id is FIRST_ID plus an index, and is never used again. */
static struct segment {
	struct skerry_xemem_segment listed;
	void *start;
	int file;
	int events;
} segments[CAPACITY];
static struct access {
	struct segment *segment;
	int protection;
	void *attached;
	size_t size;
} accesses[CAPACITY];
static unsigned int segment_count, access_count;

static struct segment *find_segment(__u64 id)
{
	id -= FIRST_ID;
	return id < segment_count && segments[id].listed.id ? &segments[id] : NULL;
}

static struct access *find_access(__u64 id)
{
	id -= FIRST_ID;
	return id < access_count && accesses[id].segment ? &accesses[id] : NULL;
}

static struct segment *find_name(const __u8 *name)
{
	for (struct segment *each = segments; *name && each < segments + segment_count; each++) {
		if (each->listed.id && !strcmp((char *)each->listed.name, (const char *)name))
			return each;
	}
	return NULL;
}

static int make(struct skerry_xemem_make *call)
{
	struct segment *segment = &segments[segment_count];
	size_t size = call->flags & SKERRY_XEMEM_MEMORY ? call->stock.size : 0;

	if (find_name(call->name))
		return EEXIST;
	if (segment_count == CAPACITY || (call->stock.address | size) % getpagesize())
		return EINVAL;
	segment->start = (void *)call->stock.address;
	segment->file = memfd_create("segment", MFD_CLOEXEC);
	segment->events = call->flags & SKERRY_XEMEM_SIGNAL ? (int)call->events : -1;
	if (size && (write(segment->file, segment->start, size) < 0 ||
		     mmap(segment->start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			  segment->file, 0) == MAP_FAILED))
		return errno;
	call->stock.segment = FIRST_ID + segment_count++;
	segment->listed = (struct skerry_xemem_segment){
		.id = call->stock.segment,
		.size = size,
		.flags = call->flags,
		.mode = call->stock.mode,
		.user = getuid(),
		.group = getgid(),
	};
	memcpy(segment->listed.name, call->name, sizeof(call->name));
	return 0;
}

static int make_stock(struct skerry_xpmem_make *call)
{
	struct skerry_xemem_make extended = {.stock = *call, .flags = SKERRY_XEMEM_MEMORY};
	int error = make(&extended);

	*call = extended.stock;
	return error;
}

static int remove_segment(struct segment *segment)
{
	size_t size;

	if (!segment)
		return ENOENT;
	size = segment->listed.size;
	segment->listed.id = 0;
	if (size && (mmap(segment->start, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED ||
		     pread(segment->file, segment->start, size, 0) < 0))
		return errno;
	return ftruncate(segment->file, 0) || close(segment->file) ? errno : 0;
}

static int get(struct skerry_xpmem_get *call)
{
	struct segment *segment = find_segment(call->segment);
	int protection = PROT_READ | (call->flags == SKERRY_XPMEM_READ_WRITE ? PROT_WRITE : 0);

	if (!segment)
		return ENOENT;
	if (protection & PROT_WRITE && !(segment->listed.mode & 0200))
		return EACCES;
	if (access_count == CAPACITY)
		return ENOMEM;
	accesses[access_count] = (struct access){.segment = segment, .protection = protection};
	call->access = FIRST_ID + access_count++;
	return 0;
}

static int attach(struct skerry_xpmem_attach *call)
{
	struct access *access = find_access(call->access);
	void *start;

	if (!access || access->attached || call->offset + call->size > access->segment->listed.size)
		return EINVAL;
	start = mmap(NULL, call->size, access->protection, MAP_SHARED, access->segment->file,
		     call->offset);
	if (start == MAP_FAILED)
		return errno;
	access->attached = start;
	access->size = call->size;
	call->address = (__u64)start;
	return 0;
}

static int release(struct access *access)
{
	if (!access)
		return ENOENT;
	if (access->attached)
		munmap(access->attached, access->size);
	access->segment = NULL;
	return 0;
}

static int lookup(struct skerry_xemem_lookup *call)
{
	struct segment *segment = find_name(call->name);

	if (!segment)
		return ENOENT;
	call->segment = segment->listed.id;
	call->size = segment->listed.size;
	return 0;
}

static int signal_segment(struct access *access)
{
	if (!access || !access->segment->listed.id)
		return ENOENT;
	if (access->segment->events < 0)
		return EINVAL;
	return eventfd_write(access->segment->events, 1) ? errno : 0;
}

static int list(struct skerry_list *call)
{
	call->count = 0;
	for (struct segment *each = segments; each < segments + segment_count; each++) {
		if (each->listed.id && call->count++ < call->capacity)
			((struct skerry_xemem_segment *)call->entries)[call->count - 1] =
				each->listed;
	}
	return 0;
}

static int dispatch(unsigned long request, void *argument)
{
	switch (request) {
	case SKERRY_XPMEM_IOCTL_MAKE:
		return make_stock(argument);
	case SKERRY_XEMEM_IOCTL_MAKE:
		return make(argument);
	case SKERRY_XPMEM_IOCTL_REMOVE:
		return remove_segment(find_segment(*(__u64 *)argument));
	case SKERRY_XPMEM_IOCTL_GET:
		return get(argument);
	case SKERRY_XPMEM_IOCTL_ATTACH:
		return attach(argument);
	case SKERRY_XPMEM_IOCTL_RELEASE:
		return release(find_access(*(__u64 *)argument));
	case SKERRY_XEMEM_IOCTL_LOOKUP:
		return lookup(argument);
	case SKERRY_XEMEM_IOCTL_SIGNAL:
		return signal_segment(find_access(*(__u64 *)argument));
	case SKERRY_XEMEM_IOCTL_LIST:
		return list(argument);
	default:
		return ENOTTY;
	}
}

int device_call(unsigned long request, void *argument)
{
	int error;

	pthread_mutex_lock(&lock);
	error = dispatch(request, argument);
	pthread_mutex_unlock(&lock);
	if (!error)
		return 0;
	if (request == SKERRY_XEMEM_IOCTL_LOOKUP)
		usleep(LOOKUP_MICROSECONDS);
	errno = error;
	return -1;
}
