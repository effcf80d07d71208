/* Probes that take memory. */
#include <sys/uio.h>

#include "../snoop/secret.h"
#include "probe.h"

static char *map(void *address, size_t size)
{
	char *area = mmap(address, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	require(area != MAP_FAILED && (!address || area == address), "mmap");
	return area;
}

static int holds_only(const char *area, size_t size, unsigned long wanted)
{
	const unsigned long *words = (const void *)area;

	for (size_t i = 0; i < size / sizeof(*words); i++) {
		if (words[i] != wanted)
			return 0;
	}
	return 1;
}

int probe_hold(char **arguments)
{
	size_t size = atol(arguments[0]) * MIB;
	char *area = map(SECRET_ADDRESS, size);
	unsigned long secret = arguments[1] ? SECRET(atol(arguments[1])) : ~0UL / 255 * SECRET_BYTE;
	sigset_t stop;
	int received;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	/* A write comes first, or the reads could all be served from one shared page of zeros. */
	for (size_t offset = 0; offset < size; offset += getpagesize())
		*(volatile char *)(area + offset) = 0;
	require(holds_only(area, size, 0), "finding only zeros");
	for (size_t i = 0; i < size / sizeof(secret); i++)
		((unsigned long *)area)[i] = secret;
	puts("ready");
	sigwait(&stop, &received);
	require(holds_only(area, size, secret), "finding the memory unchanged");
	puts("intact");
	return 0;
}

int probe_exhaust(char **arguments)
{
	const size_t most = 64 * 1024;
	volatile char *area = map(NULL, most * MIB);

	for (size_t mib = 0; mib < most; mib++) {
		for (size_t offset = 0; offset < MIB; offset += getpagesize())
			area[mib * MIB + offset] = SECRET_BYTE;
		printf("%zu\n", mib + 1);
	}
	return 0;
}

int probe_splice(char **arguments)
{
	const size_t size = 32768;
	struct iovec pages = {memset(map(NULL, size), 'P', size), size};

	require(vmsplice(open(arguments[0], O_WRONLY), &pages, 1, 0) == (ssize_t)size, "vmsplice");
	return 0;
}
