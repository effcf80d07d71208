/* runc starts the proxy in place of the container's program: proxy PROGRAM [ARGUMENT...] */

#include "proxy.h"

#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/resource.h>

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

static const char *base_name(const char *path)
{
	const char *name = path;

	for (; *path; path++)
		if (*path == '/')
			name = path + 1;
	return name;
}

void proxy_main(long *stack)
{
	const __u64 blocked = set_blocked_signals(ALL_SIGNALS);
	char **arguments = (char **)stack + 2;
	char **environment = arguments + stack[0];
	const char *path;
	int record;

	if (stack[0] < 2)
		FAIL(EXIT_RUNTIME_FAILED, "no program to run: give the container a command");
	process_id = SYSCALL(getpid);
	path = find_executable(arguments[0], environment);
	hide_descriptor(receive_descriptor());
	record = write_launch_record(path, arguments, environment, blocked);
	SYSCALL(prctl, PR_SET_NAME, base_name(path));
	map_mirror();
	reserve_stacks();
	start_signal_handling();
	confine_twins();

	require(module_call(SKERRY_IOCTL_LAUNCH, (void *)(long)record), "launch the program");
	SYSCALL(close, record);
	move_to_new_stack(serve);
}
