#include "system.h"

#include <sys/mman.h>

void *map_pages(size_t size)
{
	long start = system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1);

	return with_errno(start) < 0 ? NULL : (void *)start;
}

void unmap_pages(void *start, size_t size)
{
	system_call(SYS_munmap, (long)start, size);
}

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
	typedef unsigned long __attribute__((may_alias, aligned(1))) word;
	size_t done = 0;

	for (; size - done >= sizeof(word); done += sizeof(word))
		*(word *)((char *)to + done) = *(const word *)((const char *)from + done);
	for (; done < size; done++)
		((char *)to)[done] = ((const char *)from)[done];
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)to)[i] = (char)byte;
	return to;
}
