/*
 * What the library has in place of a C library. One binary serves glibc and musl, so it imports
 * only
 * __errno_location, which both have. Their headers supply constants and types, never functions.
 */
#ifndef XEMEM_SYSTEM_H
#define XEMEM_SYSTEM_H

#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "arch.h"

/* Returns the result, or a negated error number, and leaves errno alone. */
#define system_call(number, ...) arch_syscall(number, (const long[6]){__VA_ARGS__})

/* Turns a negated error number into -1 and errno. */
static inline long with_errno(long result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

/* Returns private, zeroed pages, or NULL with errno. */
void *map_pages(size_t size);
void unmap_pages(void *start, size_t size);

/* The compiler may call these two by itself. */
void *memcpy(void *restrict to, const void *restrict from, size_t size);
void *memset(void *to, int byte, size_t size);

#endif
