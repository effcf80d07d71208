/* The helpers that children.h declares. */
#include <limits.h>
#include <poll.h>

#include "children.h"

static pid_t runner_process;

/* Runs before any role does. */
__attribute__((constructor(101))) static void note_runner_process(void)
{
	if (!getenv(ROLE_VARIABLE))
		runner_process = getpid();
}

bool is_runner_process(void)
{
	return getpid() == runner_process;
}

void play_if_chosen(const char *name, void (*role)(int argc, char **argv))
{
	const char *chosen = getenv(ROLE_VARIABLE);
	char **argv = environ - 1;
	long argc = 0;

	if (!chosen || strcmp(chosen, name))
		return;
	/* musl passes nothing to constructors. The initial stack holds argc, argv, NULL, envp. */
	for (; (long)argv[-1] != argc; argv--)
		argc++;
	role(argc, argv);
	_exit(0);
}

const char *own_path(void)
{
	static char path[PATH_MAX];

	path[OK(readlink(SELF, path, sizeof(path) - 1))] = 0;
	return path;
}

int status_of(pid_t child, int options)
{
	int status;

	EQ(waitpid(child, &status, options), child);
	return status;
}

struct gate new_gate(void)
{
	struct gate gate;

	OK(pipe(gate.ends));
	return gate;
}

void open_gate(struct gate gate)
{
	EQ(write(gate.ends[1], "", 1), 1);
}

void pass_gate(struct gate gate)
{
	struct pollfd opened = {.fd = gate.ends[0], .events = POLLIN};
	char token;

	EQ(poll(&opened, 1, PATIENCE / MS), 1);
	EQ(read(gate.ends[0], &token, 1), 1);
}

void *map_shared(size_t size, int file)
{
	int flags = MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0);

	return OK(mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0));
}

size_t read_text(const char *path, char *text, size_t size)
{
	int file = OK(open(path, O_RDONLY));
	size_t length = 0, got;

	while ((got = OK(read(file, text + length, size - length))))
		length += got;
	close(file);
	LT(length, size);
	text[length] = 0;
	return length;
}
