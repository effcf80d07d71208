/* The stock calls, each of which is one ioctl. */
#include <skerry_abi.h>
#include <xpmem.h>

#include "device.h"

_Static_assert(XPMEM_RDONLY == SKERRY_XPMEM_READ_ONLY && XPMEM_RDWR == SKERRY_XPMEM_READ_WRITE &&
		       XPMEM_PERMIT_MODE == SKERRY_XPMEM_PERMIT_MODE,
	       "xpmem.h agrees with the kernel");

int xpmem_version(void)
{
	return device_call(SKERRY_XPMEM_IOCTL_VERSION, NULL);
}

xpmem_segid_t xpmem_make(void *vaddr, size_t size, int permit_type, void *permit_value)
{
	struct skerry_xpmem_make make = {
		.address = (__u64)vaddr,
		.size = size,
		.permit_type = permit_type,
		.mode = (__u64)permit_value,
	};

	return device_call(SKERRY_XPMEM_IOCTL_MAKE, &make) ? -1 : (xpmem_segid_t)make.segment;
}

int xpmem_remove(xpmem_segid_t segid)
{
	return device_call(SKERRY_XPMEM_IOCTL_REMOVE, &segid);
}

xpmem_apid_t xpmem_get(xpmem_segid_t segid, int flags, int permit_type, void *permit_value)
{
	struct skerry_xpmem_get get = {
		.segment = segid,
		.flags = flags,
		.permit_type = permit_type,
		.permit_value = (__u64)permit_value,
	};

	return device_call(SKERRY_XPMEM_IOCTL_GET, &get) ? -1 : (xpmem_apid_t)get.access;
}

int xpmem_release(xpmem_apid_t apid)
{
	return device_call(SKERRY_XPMEM_IOCTL_RELEASE, &apid);
}

void *xpmem_attach(struct xpmem_addr addr, size_t size, void *vaddr)
{
	struct skerry_xpmem_attach attach = {
		.access = addr.apid,
		.offset = addr.offset,
		.size = size,
		.address = (__u64)vaddr,
	};

	if (device_call(SKERRY_XPMEM_IOCTL_ATTACH, &attach))
		return (void *)-1;
	return (void *)attach.address;
}

int xpmem_detach(void *vaddr)
{
	return device_call(SKERRY_XPMEM_IOCTL_DETACH, &vaddr);
}
