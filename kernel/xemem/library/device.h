/* The process's one descriptor of /dev/xpmem. */
#ifndef XEMEM_DEVICE_H
#define XEMEM_DEVICE_H

/* Makes an ioctl, opening the device if need be. Failure is -1 with errno. */
int device_call(unsigned long request, void *argument);

#endif
