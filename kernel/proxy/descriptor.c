/*
 * The proxy's own descriptor, in a table that belongs to the program.
 *
 * Hiding it keeps programs that close or reuse every number working. It is no defence: the
 * descriptor gives a program nothing but its own memory.
 */

#include "proxy.h"

#include <linux/fcntl.h>
#include <linux/resource.h>

/* Beyond what most programs reach, and not so far that Linux's table grows large. */
#define PREFERRED_NUMBER 4095
#define NOT_OPEN ((__u64)-1)

static int descriptor;

int own_descriptor(void)
{
	return __atomic_load_n(&descriptor, __ATOMIC_ACQUIRE);
}

/* A descriptor stays usable above the limit, where the program cannot even ask for its number. */
void hide_descriptor(int fd)
{
	struct rlimit64 limit = { 0 }, raised;

	require(SYSCALL(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit), "read the open file limit");
	raised = (struct rlimit64){ limit.rlim_max, limit.rlim_max };
	if (SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &raised) < 0)
		raised = limit;
	descriptor = require(SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC,
				     raised.rlim_cur > PREFERRED_NUMBER ? PREFERRED_NUMBER :
									  raised.rlim_cur - 1),
			     "move the process descriptor");
	SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &limit);
	SYSCALL(close, fd);
}

/* Another twin can move the descriptor at any time. The ioctl then fails on what took its place. */
long module_call(unsigned long command, void *argument)
{
	for (;;) {
		int fd = own_descriptor();
		long result = SYSCALL(ioctl, fd, command, argument);

		if (result != -EINTR && (result >= 0 || fd == own_descriptor()))
			return result;
	}
}

/* Gives the descriptor a number other than @fd, which stays open. */
static long move_from(int fd)
{
	long moved = SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, fd);

	/* The number is above the limit, so the program may not have it either. */
	if (moved == -EINVAL)
		return -EBADF;
	for (int distance = 1; moved == -EMFILE && distance / 2 < fd; distance *= 2)
		moved = SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, distance < fd ? fd - distance : 0);
	if (moved < 0)
		return moved;
	if (!__atomic_compare_exchange_n(&descriptor, &fd, (int)moved, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_ACQUIRE))
		SYSCALL(close, moved);
	return 0;
}

/* dup2 or dup3, with our number as its target. */
static long duplicate_onto(int fd, long number, const __u64 *arguments)
{
	long result = move_from(fd);

	if (result < 0)
		return result;
	result = arch_syscall(number, arguments);
	if (result < 0)
		SYSCALL(close, fd);
	return result;
}

/* close_range, with our number in its range. */
static long close_around(__u32 fd, const __u64 *arguments)
{
	__u32 first = arguments[0], last = arguments[1];
	/* No descriptor has the highest number, so this only checks the flags. */
	long result = SYSCALL(close_range, ~0U, ~0U, arguments[2]);

	if (!result && first < fd)
		result = SYSCALL(close_range, first, fd - 1, arguments[2]);
	if (!result && fd < last)
		result = SYSCALL(close_range, fd + 1, last, arguments[2]);
	return result;
}

static bool replaces_second_argument(long number)
{
	return number == __NR_dup3 || arch_is_dup2(number);
}

/* The calls with which programs find, copy and close descriptors that they did not open. */
static bool uses_first_argument(long number)
{
	switch (number) {
	case __NR_close:
	case __NR_dup:
	case __NR_fcntl:
	case __NR_flock:
	case __NR_fstat:
	case __NR_fstatfs:
	case __NR_ioctl:
	case __NR_lseek:
	case __NR_newfstatat:
	case __NR_read:
	case __NR_statx:
	case __NR_write:
		return true;
	default:
		return replaces_second_argument(number);
	}
}

/* Makes the program's call as if our descriptor were not open. */
long delegate(const struct skerry_message *request, const volatile __u16 *cancelled)
{
	__u32 fd = own_descriptor();
	long number = request->number;
	__u64 arguments[6];

	__builtin_memcpy(arguments, request->args, sizeof(arguments));
	if ((__u32)arguments[0] == fd && uses_first_argument(number))
		arguments[0] = NOT_OPEN;
	else if ((__u32)arguments[1] == fd && replaces_second_argument(number))
		return duplicate_onto(fd, number, arguments);
	else if (number == __NR_close_range && (__u32)arguments[0] <= fd && fd <= (__u32)arguments[1])
		return close_around(fd, arguments);
	return arch_cancellable_syscall(number, arguments, cancelled);
}
