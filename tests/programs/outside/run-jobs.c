/*
 * Usage: run-jobs AT_ONCE <JOBS
 * Runs commands, each in a session of its own. Tabs separate the fields of every line.
 *   Input:  NAME SECONDS PROGRAM ARGUMENT...
 *   Output: start NAME
 *           end NAME STATUS MILLISECONDS OUTPUT
 * STATUS is "exit N", "signal N" or "timeout". OUTPUT is the end of what the job printed, with \v
 * for each newline. A job that holds several cases writes such lines for them to REPORT_FD.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REPORT_FD 100
#define MAX_AT_ONCE 64
/* A line stays below PIPE_BUF, so that the lines of several writers do not mix. */
#define MAX_OUTPUT 3500

struct slot {
	pid_t pid; /* 0 when free */
	char *name;
	int output;
	long started, deadline;
	int timed_out;
};

static struct slot slots[MAX_AT_ONCE];
static int running;

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void execute(char *command, int output)
{
	char **argv = calloc(strlen(command) + 2, sizeof(*argv));
	sigset_t none;

	for (int i = 0; command; i++)
		argv[i] = strsep(&command, "\t");
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (setsid() < 0 || dup2(1, REPORT_FD) < 0 || dup2(output, 1) < 0 || dup2(output, 2) < 0)
		err(126, "cannot set up the job");
	execvp(argv[0], argv);
	err(127, "%s", argv[0]);
}

static void start(struct slot *slot, char *job)
{
	char path[] = "/tmp/job-XXXXXX";
	char *name = strsep(&job, "\t"), *seconds = strsep(&job, "\t");

	if (!job || atoi(seconds) <= 0)
		errx(2, "job '%s' needs a time limit and a command, after tabs", name);
	*slot = (struct slot){.name = name, .started = now_ms()};
	slot->deadline = slot->started + atoi(seconds) * 1000L;
	slot->output = mkostemp(path, O_CLOEXEC | O_APPEND);
	if (slot->output < 0 || unlink(path))
		err(2, "%s", path);
	printf("start\t%s\n", name);
	fflush(stdout);
	slot->pid = fork();
	if (slot->pid < 0)
		err(2, "fork");
	if (!slot->pid)
		execute(job, slot->output);
	running++;
}

static void finish(struct slot *slot, int status)
{
	char text[MAX_OUTPUT + 1], ending[32] = "timeout";
	off_t size = lseek(slot->output, 0, SEEK_END);
	ssize_t length =
		pread(slot->output, text, MAX_OUTPUT, size > MAX_OUTPUT ? size - MAX_OUTPUT : 0);

	if (length < 0)
		err(2, "cannot read the output of %s", slot->name);
	for (int i = 0; i < length; i++)
		if (text[i] == '\n' || !text[i])
			text[i] = '\v';
	text[length] = 0;
	if (!slot->timed_out && WIFEXITED(status))
		sprintf(ending, "exit %d", WEXITSTATUS(status));
	else if (!slot->timed_out)
		sprintf(ending, "signal %d", WTERMSIG(status));
	printf("end\t%s\t%s\t%ld\t%s\n", slot->name, ending, now_ms() - slot->started, text);
	fflush(stdout);

	/* Between jobs, a container's init can also end what has left the job's process group. */
	running--;
	kill(!running && getpid() == 1 ? -1 : -slot->pid, SIGKILL);
	close(slot->output);
	slot->pid = 0;
}

/* Waits for a child or a deadline. It reaps orphans too. */
static void supervise(const sigset_t *sigchld)
{
	const struct timespec tick = {.tv_nsec = 500000000};
	int status;
	pid_t pid;

	sigtimedwait(sigchld, NULL, &tick);
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		for (int i = 0; i < MAX_AT_ONCE; i++)
			if (slots[i].pid == pid)
				finish(&slots[i], status);
	for (int i = 0; i < MAX_AT_ONCE; i++)
		if (slots[i].pid && now_ms() > slots[i].deadline) {
			slots[i].timed_out = 1;
			kill(slots[i].pid, SIGKILL);
		}
}

int main(int argc, char **argv)
{
	static char line[PIPE_BUF * 2];
	int at_once = argc == 2 ? atoi(argv[1]) : 0;
	char *jobs = NULL;
	size_t capacity = 0;
	sigset_t sigchld;

	if (at_once < 1 || at_once > MAX_AT_ONCE)
		errx(2, "usage: run-jobs AT_ONCE <JOBS, with AT_ONCE from 1 to %d", MAX_AT_ONCE);
	if (getdelim(&jobs, &capacity, 0, stdin) < 0)
		errx(2, "there is no job on the standard input");
	if (!freopen("/dev/null", "r", stdin))
		err(2, "/dev/null");
	setvbuf(stdout, line, _IOFBF, sizeof(line));
	sigemptyset(&sigchld);
	sigaddset(&sigchld, SIGCHLD);
	sigprocmask(SIG_BLOCK, &sigchld, NULL);

	do {
		for (int i = 0; i < at_once && jobs && *jobs; i++)
			if (!slots[i].pid)
				start(&slots[i], strsep(&jobs, "\n"));
		supervise(&sigchld);
	} while (running || (jobs && *jobs));
	return 0;
}
