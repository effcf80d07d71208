/* Getting the process descriptor from the shim. */

#include "proxy.h"

#include <linux/uio.h>
#include <linux/un.h>

#define SOCKET_PATH "/dev/.skerry/socket"

/* Linux's headers leave these to the C library. */
#define AF_UNIX 1
#define SOCK_STREAM 1
#define SOL_SOCKET 1
#define SCM_RIGHTS 1

struct one_descriptor {
	size_t length;
	int level;
	int type;
	int fd;
};

struct socket_message {
	void *name;
	int name_length;
	struct iovec *parts;
	size_t part_count;
	void *control;
	size_t control_length;
	unsigned int flags;
};

int receive_descriptor(void)
{
	static const struct sockaddr_un address = { AF_UNIX, SOCKET_PATH };
	struct one_descriptor control = { 0 };
	char byte;
	struct socket_message message = {
		.parts = &(struct iovec){ &byte, 1 },
		.part_count = 1,
		.control = &control,
		.control_length = sizeof(control),
	};
	long socket = require(SYSCALL(socket, AF_UNIX, SOCK_STREAM), "make a socket");
	long result = SYSCALL(connect, socket, &address, sizeof(address));
	__u64 version = 0;

	if (result < 0)
		FAIL(EXIT_RUNTIME_FAILED, "cannot reach the shim at " SOCKET_PATH ": ",
		     error_text(result), ": start the container with the runtime io.containerd.kitten.v2");
	result = require(SYSCALL(recvmsg, socket, &message), "hear from the shim");
	SYSCALL(close, socket);
	if (result != 1 || control.level != SOL_SOCKET || control.type != SCM_RIGHTS)
		FAIL(EXIT_RUNTIME_FAILED,
		     "the shim refused this process a place in the enclave: see containerd's log");

	SYSCALL(ioctl, control.fd, SKERRY_IOCTL_VERSION, &version);
	if (version != SKERRY_ABI_VERSION)
		FAIL(EXIT_RUNTIME_FAILED,
		     "the proxy and skerry.ko have different ABI versions: install both from one release");
	return control.fd;
}
