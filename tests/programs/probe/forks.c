/* Probes that fork: with little memory to spare, without restraint, and as a bystander. */
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <time.h>

#include "probe.h"

static char *map_private(size_t size)
{
	char *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(area != MAP_FAILED, "mmap");
	return area;
}

/* Samples each page, since an emulator would take seconds over every byte. */
static bool pages_hold(const volatile char *area, size_t size, char byte)
{
	for (size_t offset = 0; offset < size; offset += 1024) {
		if (area[offset] != byte)
			return false;
	}
	return true;
}

static void await_success(pid_t child, const char *step)
{
	int status;

	require(child > 0 && waitpid(child, &status, 0) == child, step);
	if (status) {
		fprintf(stderr, "probe: %s ended with %d\n", step, exit_code_of(status));
		exit(1);
	}
}

/* Memory that a call has filled is memory that Linux has seen, which fork treats differently. */
static void fill_by_reading(char *area, size_t size, int byte)
{
	int file = memfd_create("input", 0);

	require(write(file, memset(area, byte, MIB), MIB) == MIB, "write");
	for (size_t offset = 0; offset < size; offset += MIB)
		require(pread(file, area + offset, MIB, 0) == MIB, "read");
}

int probe_crowded(char **arguments)
{
	size_t size = atol(arguments[0]) * MIB;
	char *area = map_private(size), **command = arguments + 2;
	pid_t child;

	if (!strcmp(arguments[1], "read"))
		fill_by_reading(area, size, 'A');
	else
		memset(area, 'A', size);
	if (!(child = fork())) {
		require(pages_hold(area, size, 'A'), "finding the parent's memory");
		memset(area, 'B', 4 * MIB);
		execvp(command[0], command);
		require(false, "exec");
	}
	await_success(child, "fork and exec");
	errno = posix_spawnp(&child, command[0], NULL, NULL, command, environ);
	await_success(errno ? -1 : child, "posix_spawn");
	require(pages_hold(area, size, 'A'), "finding the memory unchanged");
	/* This would run out of memory if the pages still counted as shared. */
	require(pages_hold(memset(area, 'C', size), size, 'C'), "rewriting the memory");
	puts("intact");
	return 0;
}

/* What all members of a bomb share. */
static struct {
	atomic_int attempts, members;
	/* The exit code of a member that died. */
	atomic_int casualty;
	atomic_bool refused;
} * bomb;

static void note_casualties(int number)
{
	int status, saved = errno;

	while (waitpid(-1, &status, WNOHANG) > 0) {
		if (status)
			bomb->casualty = exit_code_of(status);
	}
	errno = saved;
}

/* Returns in every member, once a limit has shown itself. Lack of memory does not deter it. */
static void multiply(int most, size_t size)
{
	char *own = map_private(size + 1);

	while (!bomb->refused && !bomb->casualty && bomb->attempts++ < most) {
		pid_t child = fork();

		if (!child)
			memset(own, ++bomb->members, size);
		else if (child < 0 && errno == EAGAIN)
			bomb->refused = true;
	}
}

static void await_end_of_file(int ends[2])
{
	close(ends[1]);
	require(read(ends[0], &(char){0}, 1) == 0, "waiting for the others");
}

int probe_bomb(char **arguments)
{
	int growing[2], held[2];

	if (getpid() != 1) {
		fputs("probe: a bomb runs only as the first process of a container\n", stderr);
		return 2;
	}
	bomb = mmap(NULL, sizeof(*bomb), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(bomb != MAP_FAILED && !pipe(growing) && !pipe(held), "preparing");
	signal(SIGCHLD, note_casualties);
	multiply(atoi(arguments[0]), atol(arguments[1]) * 1024);
	if (getpid() != 1) {
		close(growing[1]);
		await_end_of_file(held);
		_exit(0);
	}
	/* Members may be stuck for lack of memory, and the container's end removes them. */
	if (!bomb->casualty)
		await_end_of_file(growing);
	fprintf(stderr, "%d members\n", bomb->members);
	if (bomb->casualty)
		return bomb->casualty;
	puts(bomb->refused ? "fork was refused" : "nothing stopped the bomb");

	close(held[1]);
	while (wait(NULL) > 0)
		;
	signal(SIGCHLD, SIG_DFL);
	pid_t child = fork();
	if (!child)
		_exit(0);
	await_success(child, "a fork after the bomb");
	puts("fork works again");
	return 0;
}

/* Has a child add up the numbers from 1 to `count` in fresh memory, and send the sum back. */
static long sum_in_child(long count)
{
	long sum = 0;
	int ends[2];
	pid_t child;

	require(!pipe(ends), "pipe");
	if (!(child = fork())) {
		volatile long *numbers = (void *)map_private(count * sizeof(long));

		for (long i = 0; i < count; i++)
			numbers[i] = i + 1;
		for (long i = 0; i < count; i++)
			sum += numbers[i];
		_exit(write(ends[1], &sum, sizeof(sum)) != sizeof(sum));
	}
	await_success(child, "the sum");
	require(read(ends[0], &sum, sizeof(sum)) == sizeof(sum), "read");
	close(ends[0]);
	close(ends[1]);
	return sum;
}

int probe_sums(char **arguments)
{
	const struct timespec rest = {.tv_nsec = 100000000};
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	puts("ready");
	for (bool last = false; !last;) {
		last = sigtimedwait(&stop, NULL, &rest) == SIGTERM;
		printf("%ld\n", sum_in_child(atol(arguments[0])));
	}
	return 0;
}
