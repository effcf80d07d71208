/* Picks a probe by name. */
#include <sys/wait.h>

#include "probe.h"

static const struct {
	const char *name;
	int (*run)(char **arguments);
	int least_arguments;
	const char *help;
} probes[] = {
	{"streams", probe_streams, 1, "CODE: copy stdin to stdout, count it on stderr, exit"},
	{"flood", probe_flood, 1, "LINES: print numbered lines and an unterminated one"},
	{"signals", probe_signals, 0, "print each signal's number; exit with 7 on SIGTERM"},
	{"watch", probe_watch, 1, "FILE...: print each change; obey the text 'exit CODE'"},
	{"spin", probe_spin, 0, "compute for ever"},
	{"segfault", probe_segfault, 0, "write to address 0"},
	{"call", probe_call, 1, "NAME-OR-NUMBER[:ARGUMENT]...: make system calls"},
	{"grant", probe_grant, 0, "print the kernel, cores and memory that it sees, as JSON"},
	{"features", probe_features, 0, "print AT_HWCAP and AT_HWCAP2, as JSON"},
	{"hold", probe_hold, 1, "MIB [SEED]: find zeros, fill them, recheck on SIGTERM"},
	{"exhaust", probe_exhaust, 0, "touch memory until killed, printing each MiB"},
	{"splice", probe_splice, 1, "FIFO: leave pages of 'P' in a pipe"},
	{"privileges", probe_privileges, 0, "print credentials, and try what needs more"},
	{"reach", probe_reach, 2, "MAJOR MINOR: look for the pool's device and a neighbour"},
	{"crowded", probe_crowded, 3, "MIB store|read COMMAND...: fill memory, then run a command"},
	{"bomb", probe_bomb, 2, "MOST KIB: fork until a limit; each process writes to KIB"},
	{"sums", probe_sums, 1, "COUNT: keep printing the sum of 1 to COUNT, until SIGTERM"},
	{"relay", probe_relay, 1, "ROUNDS: nap and wake CPU 1, until SIGTERM; time the rounds"},
	{"trace", probe_trace, 1, "COMMAND...: list on stderr the calls that worked, as JSON"},
};

void require(int worked, const char *step)
{
	if (worked)
		return;
	fprintf(stderr, "probe: %s failed (%s)\n", step, strerror(errno));
	exit(1);
}

void report(const char *attempt, long result)
{
	printf("%s: %s\n", attempt, result == -1 ? strerror(errno) : "ok");
}

int exit_code_of(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t i = 0; i < COUNT(probes); i++) {
		if (argc >= 2 + probes[i].least_arguments && !strcmp(argv[1], probes[i].name))
			return probes[i].run(argv + 2);
	}
	for (size_t i = 0; i < COUNT(probes); i++)
		fprintf(stderr, "probe %-10s %s\n", probes[i].name, probes[i].help);
	return 2;
}
