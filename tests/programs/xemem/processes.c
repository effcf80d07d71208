/* Commands that start and end processes, and those that are plain system calls. */
#include "peer.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* The call that makes the fault-injecting co-kernel fail. */
#define INJECT_FAULT 0x5ce0

/* clang-format off */
#define CALL(name) {#name, SYS_##name}
/* clang-format on */

static const struct {
	const char *name;
	long number;
} system_calls[] = {
	CALL(close),  CALL(ftruncate), CALL(futex),      CALL(getpid),   CALL(getuid),
	CALL(ioctl),  CALL(madvise),   CALL(mmap),       CALL(mprotect), CALL(mremap),
	CALL(munmap), CALL(openat),    CALL(pread64),    CALL(pwrite64), CALL(setgid),
	CALL(setuid), CALL(unlinkat),  CALL(exit_group), CALL(accept4),  {"fault", INJECT_FAULT},
};

long system_call_named(const char *name)
{
	for (size_t i = 0; i < sizeof(system_calls) / sizeof(*system_calls); i++) {
		if (!strcmp(system_calls[i].name, name))
			return system_calls[i].number;
	}
	return -1;
}

/* fork SLOT */
static long fork_into(const union argument *a)
{
	int slot = a[0].number;
	char stale;
	pid_t child;

	/* The slot's last process may have been killed in the middle of a command. */
	recv(ROOT_END(slot), &stale, 1, MSG_DONTWAIT);
	recv(CHILD_END(slot), &stale, 1, MSG_DONTWAIT);
	child = fork();
	if (!child)
		serve_slot(slot);
	return child;
}

/* exec PROGRAM [LIBRARY-FOLDER]; the new program answers. */
static long execute(const union argument *a)
{
	char slot[16];

	snprintf(slot, sizeof(slot), "%d", own_slot);
	setenv(SLOT_VARIABLE, slot, 1);
	if (a[1].text)
		setenv("LD_LIBRARY_PATH", a[1].text, 1);
	return execlp(a[0].text, a[0].text, NULL);
}

/* reap PID SIGNAL returns the wait status. Signal 0 lets the child end by itself. */
static long reap(const union argument *a)
{
	int status;

	if (kill(a[0].number, a[1].number) || waitpid(a[0].number, &status, 0) < 0)
		return -1;
	return status;
}

/* alarm MILLISECONDS */
static long alarm_after(const union argument *a)
{
	struct itimerval timer = {.it_value = {a[0].number / 1000, a[0].number % 1000 * 1000}};

	return setitimer(ITIMER_REAL, &timer, NULL);
}

/* readable DESCRIPTOR MILLISECONDS */
static long readable(const union argument *a)
{
	struct pollfd wanted = {.fd = a[0].number, .events = POLLIN};

	return poll(&wanted, 1, a[1].number) < 0 ? -1 : wanted.revents == POLLIN;
}

/* mode PATH */
static long mode(const union argument *a)
{
	struct stat status;

	return stat(a[0].text, &status) ? -1 : (long)status.st_mode;
}

/* open-direct FOLDER opens a nameless file. The flags differ among architectures. */
static long open_direct(const union argument *a)
{
	char path[256];
	int file;

	/* A guest's volumes have no O_TMPFILE. */
	snprintf(path, sizeof(path), "%s/direct-XXXXXX", a[0].text);
	file = mkostemp(path, O_DIRECT);
	return file < 0 || unlink(path) ? -1 : file;
}

const struct command process_commands[] = {
	{"fork", fork_into},
	{"exec", execute},
	{"reap", reap},
	{"alarm", alarm_after},
	{"readable", readable},
	{"mode", mode},
	{"open-direct", open_direct},
	{0},
};
