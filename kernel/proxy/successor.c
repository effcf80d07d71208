/* Forking and executing. The module hands the twin a descriptor for the process that this makes. */

#include "proxy.h"

#include <linux/fcntl.h>

#define PROCESS_DESCRIPTOR 5
#define EXECUTABLE_DESCRIPTOR 4
#define DIGITS 10

long fork_proxy(const struct skerry_message *request)
{
	const int descriptor = request->args[PROCESS_DESCRIPTOR];
	/* The child takes no signal until it can pass them in. */
	const __u64 blocked = set_blocked_signals(ALL_SIGNALS);
	const long child = SYSCALL(clone, request->args[1], NULL, request->args[2]);

	if (child) {
		SYSCALL(close, descriptor);
		set_blocked_signals(blocked);
		return child;
	}
	process_id = SYSCALL(getpid);
	SYSCALL(close, own_descriptor());
	hide_descriptor(descriptor);
	forget_other_threads();
	/* The co-kernel then makes the fork fail. */
	if (start_signal_handling() < 0)
		exit_process(EXIT_RUNTIME_FAILED);
	/* The co-kernel lays the mirror out, around the shared mappings that came with the fork. */
	launch(-1);
}

/* Returns only if it fails. */
long execute_proxy(const struct skerry_message *request)
{
	char mark[1 + DIGITS + 1] = { SUCCESSOR_MARK };
	const char *const arguments[] = { mark, NULL };
	const __u64 blocked = set_blocked_signals(ALL_SIGNALS);
	__u32 rest = request->args[PROCESS_DESCRIPTOR];
	long result;

	for (int place = DIGITS; place > 0; place--, rest /= 10)
		mark[place] = '0' + rest % 10;
	result = SYSCALL(execveat, request->args[EXECUTABLE_DESCRIPTOR], "", arguments, arguments + 1,
			 AT_EMPTY_PATH);
	SYSCALL(close, request->args[EXECUTABLE_DESCRIPTOR]);
	SYSCALL(close, request->args[PROCESS_DESCRIPTOR]);
	set_blocked_signals(blocked);
	return result;
}

int inherited_descriptor(const char *mark)
{
	unsigned int descriptor = 0;

	while (*++mark)
		descriptor = 10 * descriptor + (*mark - '0');
	return descriptor;
}
