/* A command for each function of libxpmem.so.0, with that function's arguments. */
#include "peer.h"

#include <dlfcn.h>
#include <xemem.h>
#include <xpmem.h>

/* The stock library lacks the extensions. */
#pragma weak xemem_list
#pragma weak xemem_lookup_segid
#pragma weak xemem_make
#pragma weak xemem_make_mode
#pragma weak xemem_wait_segid
#pragma weak xpmem_ack
#pragma weak xpmem_make_ext
#pragma weak xpmem_signal

#define LIST_CAPACITY 8

/* Returns whether the library has the extensions, then its path, then the C library's name. */
static long library(const union argument *a)
{
	Dl_info found;

	if (!dladdr(xpmem_version, &found))
		return -1;
#ifdef __GLIBC__
	say(" %s glibc", found.dli_fname);
#else
	say(" %s musl", found.dli_fname);
#endif
	return xemem_make != NULL;
}

static long version(const union argument *a)
{
	return xpmem_version();
}

static long make(const union argument *a)
{
	return xpmem_make(a[0].address, a[1].number, a[2].number, a[3].address);
}

static long remove_segment(const union argument *a)
{
	return xpmem_remove(a[0].number);
}

static long get(const union argument *a)
{
	return xpmem_get(a[0].number, a[1].number, a[2].number, a[3].address);
}

static long release(const union argument *a)
{
	return xpmem_release(a[0].number);
}

static long attach(const union argument *a)
{
	struct xpmem_addr from = {.apid = a[0].number, .offset = a[1].number};

	return (long)xpmem_attach(from, a[2].number, a[3].address);
}

static long detach(const union argument *a)
{
	return xpmem_detach(a[0].address);
}

/* The descriptor is the second value. */
static long make_extended(const union argument *a)
{
	int descriptor = -1;
	long segment = xpmem_make_ext(a[0].address, a[1].number, a[2].number, a[3].address,
				      a[4].number, a[5].number, &descriptor);

	if (segment != -1)
		say(" %#x", descriptor);
	return segment;
}

static long send_signal(const union argument *a)
{
	return xpmem_signal(a[0].number);
}

static long acknowledge(const union argument *a)
{
	return xpmem_ack(a[0].number);
}

static long make_named(const union argument *a)
{
	return xemem_make(a[0].address, a[1].number, a[2].text);
}

static long make_mode(const union argument *a)
{
	return xemem_make_mode(a[0].address, a[1].number, a[2].text, a[3].number);
}

static long lookup(const union argument *a)
{
	return xemem_lookup_segid(a[0].text);
}

/* The size follows the id. */
static long await(const union argument *a)
{
	size_t size = 0;
	long segment = xemem_wait_segid(a[0].text, a[1].number, &size);

	if (segment != -1)
		say(" %#zx", size);
	return segment;
}

/* A word for each segment follows the count: ID,SIZE,FLAGS,MODE,UID,GID,NAME. */
static long list(const union argument *a)
{
	struct xemem_segment segments[LIST_CAPACITY] = {0};
	int count = xemem_list(segments, a[0].number < LIST_CAPACITY ? a[0].number : LIST_CAPACITY);

	for (struct xemem_segment *s = segments; s < segments + LIST_CAPACITY && s->segid; s++)
		say(" %ld,%zu,%d,%o,%u,%u,%s", (long)s->segid, s->size, s->flags, s->mode, s->uid,
		    s->gid, s->name);
	return count;
}

const struct command library_commands[] = {
	{"library", library},
	{"version", version},
	{"make", make},
	{"remove", remove_segment},
	{"get", get},
	{"release", release},
	{"attach", attach},
	{"detach", detach},
	{"make-ext", make_extended},
	{"signal", send_signal},
	{"ack", acknowledge},
	{"make-named", make_named},
	{"make-mode", make_mode},
	{"lookup", lookup},
	{"wait", await},
	{"list", list},
	{0},
};
