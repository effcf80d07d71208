/*
 * The stock XPMEM interface: one process exports a range of its addresses, and others map it.
 * A call that fails returns -1, or (void *)-1, and sets errno. Link with -lxpmem.
 */
#ifndef XPMEM_H
#define XPMEM_H

#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ids are positive. A segment's is valid in the whole group, and an access id in one process. */
typedef long long xpmem_segid_t;
typedef long long xpmem_apid_t;

struct xpmem_addr {
	xpmem_apid_t apid;
	off_t offset;
};

#define XPMEM_DEV_PATH "/dev/xpmem"
/* As the size of a segment at address 0: the whole address space. */
#define XPMEM_MAXADDR_SIZE ((size_t)-1)
#define XPMEM_RDONLY 0x1
#define XPMEM_RDWR 0x2
/* The only type of permit. Its value is a file mode, such as (void *)0600. */
#define XPMEM_PERMIT_MODE 0x1

int xpmem_version(void);

/* Exports whole pages, which need not be mapped yet. */
xpmem_segid_t xpmem_make(void *vaddr, size_t size, int permit_type, void *permit_value);
/* Importers that touch the segment afterwards get SIGBUS. */
int xpmem_remove(xpmem_segid_t segid);

/* Asks for access. @flags is XPMEM_RDONLY or XPMEM_RDWR. */
xpmem_apid_t xpmem_get(xpmem_segid_t segid, int flags, int permit_type, void *permit_value);
/* Also unmaps what was attached through @apid. */
int xpmem_release(xpmem_apid_t apid);

/* Maps part of a segment at @vaddr, in place of what is there, or anywhere if that is NULL. */
void *xpmem_attach(struct xpmem_addr addr, size_t size, void *vaddr);
int xpmem_detach(void *vaddr);

#ifdef __cplusplus
}
#endif

#endif
