/*
 * Stands in runc's place, so that an annotation alone can give a container XEMEM: no runtime turns
 * an annotation into a device. Every call of runc passes through here, which is why this is not Go.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The directory that stands for "/". */
#ifndef ROOT
#define ROOT ""
#endif

#define RUNC ROOT "/usr/lib/skerry/runc"
#define SKERRY ROOT "/usr/bin/skerry"
#define GROUP_KEY "\"skerry.io/xemem-group\""

static bool is(const char *argument, const char *word)
{
	return argument && strcmp(argument, word) == 0;
}

/* Skips runc's global options. */
static char **find_command(char **args)
{
	while (*args && **args == '-') {
		bool takes_value = is(*args, "--root") || is(*args, "--log") ||
				   is(*args, "--log-format") || is(*args, "--rootless");

		args += takes_value && args[1] ? 2 : 1;
	}
	return args;
}

/* Finds "NAME VALUE" or "NAME=VALUE". */
static char *option(char **args, const char *name, char *otherwise)
{
	size_t length = strlen(name);

	for (; *args; args++) {
		if (is(*args, name) && args[1])
			return args[1];
		if (strncmp(*args, name, length) == 0 && (*args)[length] == '=')
			return *args + length + 1;
	}
	return otherwise;
}

/* Only a hint: skerry parses the file. If it cannot be read, runc says why. */
static bool mentions_group(const char *bundle)
{
	char path[PATH_MAX], *config = NULL;
	size_t capacity = 0;
	FILE *file;
	bool found;

	snprintf(path, sizeof(path), "%s/config.json", bundle);
	file = fopen(path, "re");
	if (!file)
		return false;
	/* JSON holds no zero byte, so this reads all of it. */
	found = getdelim(&config, &capacity, 0, file) > 0 && strstr(config, GROUP_KEY);
	free(config);
	fclose(file);
	return found;
}

/* Returns only if the bundle is ready. skerry explains its own refusals. */
static void inject(char *bundle, char *log)
{
	char *args[] = {"skerry", "xemem", "inject", "--bundle", bundle, "--log", log, NULL};
	pid_t child;
	int status;

	errno = posix_spawn(&child, SKERRY, NULL, NULL, args, environ);
	if (errno || waitpid(child, &status, 0) < 0)
		err(EXIT_FAILURE, "cannot run " SKERRY);
	if (status != 0)
		exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	char **command = find_command(argv + (argc > 0));

	if (is(*command, "create") || is(*command, "run")) {
		char *bundle = option(command, "--bundle", option(command, "-b", "."));

		if (mentions_group(bundle))
			inject(bundle, option(argv, "--log", ""));
	}
	execv(RUNC, argv);
	err(EXIT_FAILURE, "cannot run " RUNC);
}
