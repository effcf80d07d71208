/* Finding the program, by runc's rules and with its messages. */

#include "proxy.h"

#include <linux/fcntl.h>
#include <linux/limits.h>
#include <linux/stat.h>

#define X_OK 1

static long check_executable(const char *path)
{
	struct statx status = { 0 };
	long result = SYSCALL(statx, AT_FDCWD, path, 0, STATX_TYPE, &status);

	if (result < 0)
		return result;
	if (S_ISDIR(status.stx_mode))
		return -EISDIR;
	if (!S_ISREG(status.stx_mode))
		return -EACCES;
	return SYSCALL(faccessat2, AT_FDCWD, path, X_OK, AT_EACCESS);
}

/* The length of @string up to its first @stop, or its end. */
static size_t span(const char *string, char stop)
{
	size_t length = 0;

	while (string[length] && string[length] != stop)
		length++;
	return length;
}

static const char *search_path(char **environment)
{
	static const char prefix[] = "PATH=";

	for (; *environment; environment++) {
		size_t same = 0;

		while (prefix[same] && prefix[same] == (*environment)[same])
			same++;
		if (!prefix[same])
			return *environment + same;
	}
	return "";
}

static const char *search(const char *name, const char *directories)
{
	static char path[PATH_MAX];
	size_t name_size = string_length(name) + 1;

	for (bool more = *directories; more;) {
		size_t length = span(directories, ':');

		if (length + 1 + name_size <= sizeof(path)) {
			/* An empty entry means the working directory. */
			memcpy(path, directories, length);
			path[length] = '/';
			memcpy(path + (length ? length + 1 : 0), name, name_size);
			if (check_executable(path) == 0)
				return path;
		}
		more = directories[length];
		directories += length + 1;
	}
	FAIL(EXIT_NOT_FOUND, "exec: \"", name, "\": executable file not found in $PATH");
}

const char *find_executable(const char *name, char **environment)
{
	long result;

	if (!name[span(name, '/')])
		return search(name, search_path(environment));
	result = check_executable(name);
	if (result < 0)
		FAIL(result == -ENOENT || result == -ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE,
		     "exec: \"", name, "\": ", error_text(result));
	return name;
}
