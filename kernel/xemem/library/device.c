#include "device.h"

#include <fcntl.h>
#include <skerry_abi.h>
#include <stdatomic.h>
#include <xpmem.h>

#include "system.h"

#define NOT_OPEN (-1)

/* No lock guards this, because fork() could copy a lock that another thread holds. */
static atomic_int device = NOT_OPEN;

/*
 * Returns the descriptor that takes the place of @stale, or a negated error number. @stale stays
 * open, since another thread may be about to use its number.
 */
static long replace(int stale)
{
	long opened = system_call(SYS_openat, AT_FDCWD, (long)XPMEM_DEV_PATH, O_RDWR | O_CLOEXEC);

	/* To callers, ENOENT means that a segment is missing. */
	if (opened == -ENOENT)
		return -ENODEV;
	if (opened < 0 || atomic_compare_exchange_strong(&device, &stale, (int)opened))
		return opened;
	/* Another thread was first, and the exchange has put its descriptor in @stale. */
	system_call(SYS_close, opened);
	return stale;
}

int device_call(unsigned long request, void *argument)
{
	long descriptor = atomic_load(&device);

	if (descriptor != NOT_OPEN) {
		long result = system_call(SYS_ioctl, descriptor, request, (long)argument);

		/* A forked child has its parent's descriptor, unless it has closed them all. */
		if (result != -(long)SKERRY_XPMEM_REOPEN && result != -EBADF)
			return with_errno(result);
	}
	descriptor = replace(descriptor);
	if (descriptor < 0)
		return with_errno(descriptor);
	return with_errno(system_call(SYS_ioctl, descriptor, request, (long)argument));
}
