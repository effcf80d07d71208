/* Probes of streams, signals, exits and single calls. */
#include <sched.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "probe.h"

int probe_streams(char **arguments)
{
	char chunk[16384];
	size_t total = 0, count;

	setvbuf(stdout, NULL, _IOFBF, 0);
	while ((count = fread(chunk, 1, sizeof(chunk), stdin)))
		total += fwrite(chunk, 1, count, stdout);
	fprintf(stderr, "copied %zu bytes\n", total);
	return atoi(arguments[0]);
}

int probe_flood(char **arguments)
{
	setvbuf(stdout, NULL, _IOFBF, 0);
	for (int line = 0; line < atoi(arguments[0]); line++)
		printf("line %d\n", line);
	printf("the end");
	return 0;
}

static void print_signal(int number)
{
	dprintf(STDOUT_FILENO, "signal %d\n", number);
	if (number == SIGTERM)
		_exit(7);
}

int probe_signals(char **arguments)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM};

	for (size_t i = 0; i < COUNT(numbers); i++)
		signal(numbers[i], print_signal);
	puts("ready");
	for (;;)
		pause();
}

int probe_watch(char **paths)
{
	static char known[4][4096];

	for (puts("ready");; usleep(50000)) {
		for (size_t i = 0; i < COUNT(known) && paths[i]; i++) {
			char text[sizeof(known[i])] = "";
			int file = open(paths[i], O_RDONLY), code;

			if (file < 0)
				continue;
			require(read(file, text, sizeof(text) - 1) >= 0, "read");
			close(file);
			if (sscanf(text, "exit %d", &code) == 1)
				return code;
			if (strcmp(text, known[i]))
				puts(strcpy(known[i], text));
		}
	}
}

int probe_spin(char **arguments)
{
	puts("ready");
	for (;;)
		__asm__ volatile("");
}

int probe_segfault(char **arguments)
{
	volatile int *volatile nowhere = NULL;

	return *nowhere = 0;
}

static long call_number(const char *name)
{
	static const struct {
		const char *name;
		long number;
	} calls[] = {
		{"getpid", SYS_getpid},
		{"sched_yield", SYS_sched_yield},
		{"munlockall", SYS_munlockall},
		{"umask", SYS_umask},
		{"dup", SYS_dup},
	};

	for (size_t i = 0; i < COUNT(calls); i++) {
		if (!strcmp(name, calls[i].name))
			return calls[i].number;
	}
	return strtol(name, NULL, 0);
}

int probe_call(char **calls)
{
	for (; *calls; calls++) {
		char *argument = *calls, *name = strsep(&argument, ":");

		printf("calling %s\n", name);
		report(name, syscall(call_number(name), argument ? atol(argument) : 0, 0, 0));
	}
	return 0;
}

int probe_grant(char **arguments)
{
	struct utsname names;
	struct sysinfo system;
	cpu_set_t cores;

	require(!uname(&names) && !sysinfo(&system), "uname or sysinfo");
	require(!sched_getaffinity(0, sizeof(cores), &cores), "sched_getaffinity");
	printf("{\"kernel\": \"%s\", \"cores\": %d, \"memoryBytes\": %lu}\n", names.version,
	       CPU_COUNT(&cores), system.totalram * system.mem_unit);
	return 0;
}

int probe_features(char **arguments)
{
	printf("[%lu, %lu]\n", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
	return 0;
}
