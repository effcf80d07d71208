/* The benchmarks' instruments. Each prints samples as lines of "NAME VALUE". */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

/* Selfish detour: a gap between two readings of the clock is time in which something else ran. */
static void measure_detours(const char *seconds)
{
	const long threshold = 10000, length = atol(seconds) * 1000000000L;
	long start = now(), previous = start, count = 0, lost = 0, longest = 0;

	while (previous - start < length) {
		long time = now(), gap = time - previous;

		previous = time;
		if (gap < threshold)
			continue;
		count++;
		lost += gap;
		if (gap > longest)
			longest = gap;
	}
	printf("detours %.1f\n", count * 1e9 / (previous - start));
	printf("detour-share %.3f\n", 100.0 * lost / (previous - start));
	printf("longest-detour %.1f\n", longest / 1e3);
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

static const struct {
	const char *name;
	void (*sample)(const char *argument);
} instruments[] = {
	{"calls", measure_calls},
	{"touch", measure_touch},
	{"detours", measure_detours},
	{"start", measure_start},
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
	errx(2, "usage: measure ROUNDS {calls | touch MIB | detours SECONDS | start COMMAND}");
}
