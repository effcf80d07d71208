/*
 * A peer obeys one command on each line of its input, and answers with one line, so that a test can
 * play a process in each of several containers.
 *
 *   COMMAND ARGUMENT...   an argument is a number, or a text after an apostrophe
 *   @SLOT COMMAND...      has the descendant in that slot obey
 *   >SLOT COMMAND...      the same, but does not wait
 *   <SLOT                 waits for that answer
 *
 * The answer is "ok VALUE...", "errno NUMBER", or "signal NUMBER" if the command took a fault.
 */
#include "peer.h"

#include <err.h>
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_ARGUMENTS 8

int own_slot;
static sigjmp_buf after_fault;
static char further_values[LINE_SIZE - 32];

void say(const char *format, ...)
{
	size_t used = strlen(further_values);
	va_list values;

	va_start(values, format);
	vsnprintf(further_values + used, sizeof(further_values) - used, format, values);
	va_end(values);
}

static void on_fault(int number)
{
	siglongjmp(after_fault, number);
}

static long run(const char *name, const union argument *a)
{
	const struct command *lists[] = {library_commands, memory_commands, process_commands,
					 timing_commands, workflow_commands};
	long call = system_call_named(name);

	if (call >= 0)
		return syscall(call, a[0].number, a[1].number, a[2].number, a[3].number,
			       a[4].number, a[5].number);
	for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++) {
		for (const struct command *command = lists[i]; command->name; command++) {
			if (!strcmp(command->name, name))
				return command->run(a);
		}
	}
	errx(2, "there is no command '%s'", name);
}

static long parse_and_run(char *line)
{
	union argument a[MAX_ARGUMENTS] = {0};
	char *name = strtok(line, " \n"), *word;

	for (int i = 0; i < MAX_ARGUMENTS && (word = strtok(NULL, " \n")); i++) {
		if (*word == '\'')
			a[i].text = word + 1;
		else
			a[i].number = strtoul(word, NULL, 0);
	}
	return run(name ? name : "", a);
}

/* Replaces a command with its answer. */
static void obey(char *line)
{
	int fault = sigsetjmp(after_fault, 0);
	long result;

	if (fault) {
		snprintf(line, LINE_SIZE, "signal %d\n", fault);
		return;
	}
	further_values[0] = 0;
	result = parse_and_run(line);
	if (result == -1)
		snprintf(line, LINE_SIZE, "errno %d\n", errno);
	else
		snprintf(line, LINE_SIZE, "ok %#lx%s\n", result, further_values);
}

static void put_line(int descriptor, const char *line)
{
	if (write(descriptor, line, strlen(line)) < 0)
		err(1, "cannot write to descriptor %d", descriptor);
}

static void get_line(int descriptor, char *line)
{
	ssize_t length = read(descriptor, line, LINE_SIZE - 1);

	if (length <= 0)
		err(1, "cannot read descriptor %d", descriptor);
	line[length] = 0;
}

void serve_slot(int slot)
{
	char line[LINE_SIZE];

	own_slot = slot;
	for (;;) {
		get_line(CHILD_END(slot), line);
		obey(line);
		put_line(CHILD_END(slot), line);
	}
}

static void relay(char *line)
{
	char manner = line[0], *command;
	int end = ROOT_END(strtol(line + 1, &command, 10));

	if (manner != '<')
		put_line(end, command);
	if (manner == '>')
		strcpy(line, "ok 0\n");
	else
		get_line(end, line);
}

static void open_slots(void)
{
	for (int slot = 1; slot < SLOTS; slot++) {
		int ends[2];

		if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ||
		    dup2(ends[0], ROOT_END(slot)) < 0 || dup2(ends[1], CHILD_END(slot)) < 0)
			err(1, "cannot open slot %d", slot);
		close(ends[0]);
		close(ends[1]);
	}
}

static void do_nothing(int number)
{
}

int main(void)
{
	struct sigaction recover = {.sa_handler = on_fault, .sa_flags = SA_NODEFER};
	struct sigaction interrupt = {.sa_handler = do_nothing};
	const char *slot = getenv(SLOT_VARIABLE);
	char line[LINE_SIZE];

	sigaction(SIGBUS, &recover, NULL);
	sigaction(SIGSEGV, &recover, NULL);
	sigaction(SIGALRM, &interrupt, NULL);
	if (slot) {
		put_line(CHILD_END(atoi(slot)), "ok 0\n");
		serve_slot(atoi(slot));
	}
	open_slots();
	while (fgets(line, sizeof(line), stdin)) {
		if (strchr("@<>", line[0]))
			relay(line);
		else
			obey(line);
		put_line(STDOUT_FILENO, line);
	}
	return 0;
}
