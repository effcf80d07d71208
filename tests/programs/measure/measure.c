/* The benchmarks' instruments. Each prints samples as lines of "NAME VALUE". */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../xemem/mark.h"
#include "detours.h"

#define MIB (1024 * 1024UL)

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static double nanoseconds_per_call(long number, long argument, int calls)
{
	long start = now();

	for (int i = 0; i < calls; i++) {
		if (syscall(number, argument, "x", 1) < 0)
			err(1, "system call %ld", number);
	}
	return (double)(now() - start) / calls;
}

static void measure_calls(const char *unused)
{
	int sink = open("/dev/null", O_WRONLY);

	printf("local-call %.1f\n", nanoseconds_per_call(SYS_gettid, 0, 100000));
	printf("delegated-call %.1f\n", nanoseconds_per_call(SYS_write, sink, 2000));
	close(sink);
}

/* The mapping is timed too, so that a kernel gains nothing by filling it early. */
static void measure_touch(const char *mebibytes)
{
	size_t size = atol(mebibytes) * MIB, page = getpagesize();
	long start = now();
	volatile char *area =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED)
		err(1, "mmap");
	for (size_t offset = 0; offset < size; offset += page)
		area[offset] = 1;
	printf("first-touch %.2f\n", (now() - start) / 1e6);
	munmap((void *)area, size);
}

static void reap(pid_t child)
{
	int status;

	if (child < 0 || waitpid(child, &status, 0) != child || status)
		errx(1, "a child did not start, or failed");
}

static void measure_processes(const char *count)
{
	char *no_rounds[] = {"measure", "0", "calls", NULL};
	long start = now();

	for (int i = 0; i < atoi(count); i++) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		reap(child);
	}
	printf("fork %.3f\n", (now() - start) / 1e6 / atoi(count));

	start = now();
	for (int i = 0; i < atoi(count); i++) {
		pid_t child;
		int error = posix_spawn(&child, "/bin/measure", NULL, NULL, no_rounds, environ);

		reap(error ? -1 : child);
	}
	printf("exec %.3f\n", (now() - start) / 1e6 / atoi(count));
}

/* Two threads take the even and the odd turns. */
static atomic_int turn;
static int turns;
static cpu_set_t allowed;

/* Binds to the first allowed CPU or the last: Linux does not spread threads over isolated CPUs. */
static void bind_to_end(int last)
{
	cpu_set_t chosen;

	CPU_ZERO(&chosen);
	for (int i = 0; !CPU_COUNT(&chosen); i++) {
		int cpu = last ? CPU_SETSIZE - 1 - i : i;

		if (CPU_ISSET(cpu, &allowed))
			CPU_SET(cpu, &chosen);
	}
	if (sched_setaffinity(0, sizeof(chosen), &chosen))
		err(1, "sched_setaffinity");
}

static void take_turn(int mine)
{
	for (int seen; (seen = turn) != mine;)
		syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, seen, NULL);
	turn++;
	syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1);
}

static void *take_odd_turns(void *unused)
{
	bind_to_end(1);
	for (int mine = 1; mine < turns; mine += 2)
		take_turn(mine);
	return NULL;
}

static void measure_hand_off(const char *pairs)
{
	const int untimed = 4; /* until both threads are bound and running */
	pthread_t partner;
	long start = 0;

	turn = 0;
	turns = untimed + 2 * atoi(pairs);
	if (!CPU_COUNT(&allowed) && sched_getaffinity(0, sizeof(allowed), &allowed))
		err(1, "sched_getaffinity");
	if (pthread_create(&partner, NULL, take_odd_turns, NULL))
		errx(1, "cannot start a thread");
	bind_to_end(0);
	for (int mine = 0; mine <= turns; mine += 2) {
		take_turn(mine);
		if (mine == untimed)
			start = now();
	}
	printf("hand-off %.2f\n", (now() - start) / 1e3 / (turns - untimed));
	pthread_join(partner, NULL);
}

static void measure_detours(const char *seconds)
{
	const long length = atol(seconds) * 1000000000L, start = now();
	struct detours seen = {.previous = start};

	while (seen.previous - start < length)
		note_reading(&seen, now());
	printf("detours %.1f\n", seen.count * 1e9 / (seen.previous - start));
	printf("detour-share %.3f\n", 100.0 * seen.lost / (seen.previous - start));
	printf("longest-detour %.1f\n", seen.longest / 1e3);
}

/* Runs on the node: the time from launching a command to its first line of output. */
static void measure_start(const char *command)
{
	long start = now(), end;
	FILE *output = popen(command, "r");
	char line[256];

	if (!output || !fgets(line, sizeof(line), output))
		errx(1, "no output from: %s", command);
	end = now();
	if (pclose(output))
		errx(1, "failed: %s", command);
	printf("start %.1f\n", (end - start) / 1e6);
}

/* Prints nothing: the emulator counts the instructions between the marks. */
static void mark_compute(const char *millions)
{
	static volatile unsigned table[MIB];
	unsigned state = 1;

	MARK();
	for (long left = atol(millions) * 1000000; left; left--) {
		state = state * 1664525 + 1013904223;
		table[left % MIB] += state;
	}
	MARK();
}

static void mark_command(const char *command)
{
	MARK();
	if (system(command))
		errx(1, "failed: %s", command);
	MARK();
}

static char chunk[MIB];

static void write_chunks(int file, long count)
{
	for (size_t left = count * MIB; left;) {
		ssize_t written = write(file, chunk, left < MIB ? left : MIB);

		if (written < 0)
			err(1, "write");
		left -= written;
	}
}

static void read_chunks(int file, long count)
{
	for (ssize_t left = count * MIB, got; left; left -= got) {
		got = read(file, chunk, left < (ssize_t)MIB ? left : (ssize_t)MIB);
		if (got <= 0)
			err(1, "read");
	}
}

static void print_rate(const char *name, long count, long start)
{
	printf("%s %.1f\n", name, count * MIB * 1e3 / (now() - start));
}

/* In the working directory. The read finds nothing in this kernel's cache. */
static void measure_file(const char *mebibytes)
{
	int file = open("measured", O_CREAT | O_TRUNC | O_RDWR, 0600);
	long count = atol(mebibytes), start = now();

	write_chunks(file, count);
	if (fsync(file))
		err(1, "fsync");
	print_rate("file-write", count, start);
	if (posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) || lseek(file, 0, SEEK_SET))
		errx(1, "cannot drop the file from the cache");
	start = now();
	read_chunks(file, count);
	print_rate("file-read", count, start);
	close(file);
	unlink("measured");
}

#define NETWORK_MIB 32

static struct sockaddr *endpoint(const char *host)
{
	static struct sockaddr_in address = {.sin_family = AF_INET};

	address.sin_port = htons(5201);
	address.sin_addr.s_addr = inet_addr(host);
	return (struct sockaddr *)&address;
}

/* The other end of the next instrument. Each round serves one connection. */
static void serve_network(const char *host)
{
	static int listener;
	int client;

	if (!listener) {
		listener = socket(AF_INET, SOCK_STREAM, 0);
		if (bind(listener, endpoint(host), sizeof(struct sockaddr_in)) ||
		    listen(listener, 1))
			err(1, "cannot listen on %s", host);
		dprintf(STDOUT_FILENO, "ready\n");
	}
	client = accept(listener, NULL, NULL);
	read_chunks(client, NETWORK_MIB);
	write_chunks(client, NETWORK_MIB);
	close(client);
}

static void measure_network(const char *host)
{
	int server = socket(AF_INET, SOCK_STREAM, 0);
	long start;

	if (connect(server, endpoint(host), sizeof(struct sockaddr_in)))
		err(1, "cannot connect to %s", host);
	start = now();
	write_chunks(server, NETWORK_MIB);
	/* The answer begins once all has arrived. */
	if (recv(server, chunk, 1, MSG_PEEK) != 1)
		err(1, "recv");
	print_rate("network-send", NETWORK_MIB, start);
	start = now();
	read_chunks(server, NETWORK_MIB);
	print_rate("network-receive", NETWORK_MIB, start);
	close(server);
}

static const struct {
	const char *name;
	void (*sample)(const char *argument);
} instruments[] = {
	{"calls", measure_calls},         {"touch", measure_touch},
	{"processes", measure_processes}, {"hand-off", measure_hand_off},
	{"detours", measure_detours},     {"start", measure_start},
	{"compute", mark_compute},        {"file", measure_file},
	{"network", measure_network},     {"serve", serve_network},
	{"command", mark_command},
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc >= 3 && i < sizeof(instruments) / sizeof(*instruments); i++) {
		if (strcmp(argv[2], instruments[i].name))
			continue;
		for (int round = 0; round < atoi(argv[1]); round++)
			instruments[i].sample(argc > 3 ? argv[3] : "1");
		return 0;
	}
	errx(2, "usage: measure ROUNDS {calls | touch MIB | processes COUNT | hand-off PAIRS | "
		"detours SECONDS | start COMMAND | compute MILLIONS | file MIB | network ADDRESS | "
		"serve ADDRESS | command COMMAND}");
}
