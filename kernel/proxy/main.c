/* runc starts the proxy in place of the container's program: proxy PROGRAM [ARGUMENT...] */

#include "proxy.h"

#include <linux/futex.h>
#include <linux/mman.h>
#include <linux/resource.h>
#include <linux/time_types.h>

int process_id;

static void map_mirror(void)
{
	struct rlimit64 limit = { 0 };
	long result;

	/* The mirror spans all of the program's addresses. The launch record has the real limit. */
	SYSCALL(prlimit64, 0, RLIMIT_AS, NULL, &limit);
	if (limit.rlim_cur != RLIM64_INFINITY &&
	    SYSCALL(prlimit64, 0, RLIMIT_AS, &((struct rlimit64){ RLIM64_INFINITY, RLIM64_INFINITY })))
		FAIL(EXIT_RUNTIME_FAILED,
		     "an enclave cannot have a hard limit on its address space: remove RLIMIT_AS, and limit its memory instead");

	/* This can replace the vDSO, which the proxy does not use. All else of ours lies above. */
	result = SYSCALL(mmap, SKERRY_USER_START, SKERRY_USER_END - SKERRY_USER_START,
			 PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, own_descriptor(),
			 SKERRY_USER_START);
	require(result, "map the program's memory");
}

/* An exec cannot fail any more, but another process may have taken the pid of our old signal thread. */
static long start_signals_patiently(void)
{
	const struct __kernel_timespec pause = { .tv_nsec = 10 * 1000 * 1000 };
	long result;
	int never = 0;

	for (int tries = 1; (result = start_signal_handling()) == -EAGAIN && tries < 1000; tries++)
		SYSCALL(futex, &never, FUTEX_WAIT_PRIVATE, 0, &pause);
	return result;
}

/* The last step of every start. Only a process that the shim has started has a @record. */
void launch(int record)
{
	require(module_call(SKERRY_IOCTL_LAUNCH, (void *)(long)record), "launch the program");
	if (record >= 0)
		SYSCALL(close, record);
	move_to_new_stack(serve);
}

void proxy_main(long *stack)
{
	const __u64 blocked = set_blocked_signals(ALL_SIGNALS);
	char **own_arguments = (char **)stack + 1;
	char **arguments = own_arguments + 1;
	char **environment = arguments + stack[0];
	int record = -1;

	process_id = SYSCALL(getpid);
	if (stack[0] == 1 && own_arguments[0][0] == SUCCESSOR_MARK) {
		hide_descriptor(inherited_descriptor(own_arguments[0]));
	} else if (stack[0] < 2) {
		FAIL(EXIT_RUNTIME_FAILED, "no program to run: give the container a command");
	} else {
		const char *path = find_executable(arguments[0], environment);

		hide_descriptor(receive_descriptor());
		record = write_launch_record(path, arguments, environment, blocked);
	}
	map_mirror();
	reserve_stacks();
	require(start_signals_patiently(), "start the signal thread");
	/* A successor has inherited the filter. */
	if (record >= 0)
		confine_twins();
	launch(record);
}
