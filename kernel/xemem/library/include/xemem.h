/* What XEMEM adds to XPMEM: names, well-known ids and signals. Failure is -1 with errno. */
#ifndef XEMEM_H
#define XEMEM_H

#include "xpmem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The segment has memory. Without this flag, its address and size are ignored. */
#define XPMEM_MEM_MODE 0x1
/* The segment takes signals. */
#define XPMEM_SIG_MODE 0x2
/* The segment gets the id that is asked for, from 1 to 31. Each group has its own. */
#define XPMEM_REQUEST_MODE 0x4

/* A name has 1 to 63 bytes, and then a zero. */
#define XEMEM_NAME_SIZE 64

struct xemem_segment {
	xpmem_segid_t segid;
	size_t size;
	int flags;
	int mode;
	uid_t uid;
	gid_t gid;
	char name[XEMEM_NAME_SIZE];
};

/*
 * With XPMEM_SIG_MODE, *@fd becomes a descriptor that polls readable while signals wait. The caller
 * closes it.
 */
xpmem_segid_t xpmem_make_ext(void *vaddr, size_t size, int permit_type, void *permit_value,
			     int flags, xpmem_segid_t request, int *fd);
int xpmem_signal(xpmem_apid_t apid);
/* Takes one signal. Fails with EAGAIN if none waits. */
int xpmem_ack(int fd);

/* Exports memory under a name, at mode 0666. Fails with EEXIST if the group has that name. */
xpmem_segid_t xemem_make(void *vaddr, size_t size, const char *name);
xpmem_segid_t xemem_make_mode(void *vaddr, size_t size, const char *name, int mode);
/* The general form. @name may be NULL, and the last three are those of xpmem_make_ext(). */
xpmem_segid_t xemem_make_ext(void *vaddr, size_t size, const char *name, int mode, int flags,
			     xpmem_segid_t request, int *fd);

xpmem_segid_t xemem_lookup_segid(const char *name);
/*
 * Waits for a name, for ever if @milliseconds is negative. Fails with ENOENT when the time is up,
 * and with EINTR for a signal. @size may be NULL.
 */
xpmem_segid_t xemem_wait_segid(const char *name, long milliseconds, size_t *size);

/* Fills at most @capacity entries, and returns how many segments the group has. */
int xemem_list(struct xemem_segment *segments, int capacity);

#ifdef __cplusplus
}
#endif

#endif
