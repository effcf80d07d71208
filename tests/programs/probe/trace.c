/* Finds out which system calls a program and its descendants get served. It needs Linux's ptrace.
 */
#include <stdbool.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "probe.h"

#define CALL_STOP (SIGTRAP | 0x80)
#define NUMBERS 1024
#define THREAD_IDS (1 << 22)

/* The start of Linux's ptrace_syscall_info, whose header conflicts with the C library's. */
struct call_stop {
	enum { ENTRY = 1, EXIT } __attribute__((packed)) kind;
	uint64_t place[2];
	int64_t number_or_result;
};

static bool served[NUMBERS];

/* These never return. */
static bool ends_caller(int64_t number)
{
	return number == SYS_exit || number == SYS_exit_group;
}

/* A tracer sees codes from 512 to 516 when a signal has ended a wait. */
static bool is_success_or_interruption(int64_t result)
{
	return result >= 0 || result < -4095 || (result <= -512 && result >= -516);
}

static void note_call(pid_t thread)
{
	/* One more than the number of the call that each thread is in, or 0. */
	static uint16_t current[THREAD_IDS];
	struct call_stop stop;

	/* The thread may have been killed meanwhile. */
	if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof(stop), &stop) < 0)
		return;
	if (stop.kind == ENTRY) {
		int64_t number = stop.number_or_result;

		current[thread] = number >= 0 && number < NUMBERS ? number + 1 : 0;
		if (ends_caller(number))
			served[number] = true;
	} else if (current[thread] && is_success_or_interruption(stop.number_or_result)) {
		served[current[thread] - 1] = true;
	}
}

/* Lets a stopped thread go on as it would without a tracer. */
static void resume(pid_t thread, int status)
{
	long number = WSTOPSIG(status), event = status >> 16;

	if (event == PTRACE_EVENT_STOP && number != SIGTRAP)
		ptrace(PTRACE_LISTEN, thread, 0, 0);
	else
		ptrace(PTRACE_SYSCALL, thread, 0, event || number == CALL_STOP ? 0 : number);
}

static pid_t start_traced(char **command)
{
	const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
			     PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
	int attached[2];
	pid_t child;

	require(!pipe2(attached, O_CLOEXEC), "pipe");
	require((child = fork()) >= 0, "fork");
	if (!child) {
		require(read(attached[0], &(char){0}, 1) == 1, "waiting for the tracer");
		execvp(command[0], command);
		require(false, "exec");
	}
	/* Its first stop is the exec, so the calls before that do not count. */
	require(!ptrace(PTRACE_SEIZE, child, 0, options), "ptrace");
	require(write(attached[1], "", 1) == 1, "releasing the program");
	return child;
}

int probe_trace(char **command)
{
	pid_t program = start_traced(command), thread;
	const char *separator = "";
	int status;

	while ((thread = waitpid(-1, &status, __WALL)) != program || WIFSTOPPED(status)) {
		require(thread > 0, "wait");
		if (!WIFSTOPPED(status))
			continue;
		if (WSTOPSIG(status) == CALL_STOP)
			note_call(thread);
		resume(thread, status);
	}
	fputs("[", stderr);
	for (int number = 0; number < NUMBERS; number++) {
		if (served[number]) {
			fprintf(stderr, "%s%d", separator, number);
			separator = ",";
		}
	}
	fputs("]\n", stderr);
	return exit_code_of(status);
}
