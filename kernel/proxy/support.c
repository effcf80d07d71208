/* The little that the proxy would take from a C library. */

#include "proxy.h"

#define STANDARD_ERROR 2

size_t string_length(const char *string)
{
	size_t length = 0;

	while (string[length])
		length++;
	return length;
}

/* The compiler also calls these two by itself. */
void *memcpy(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)to)[i] = ((const char *)from)[i];
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)to)[i] = (char)byte;
	return to;
}

void exit_process(int code)
{
	for (;;)
		SYSCALL(exit_group, code);
}

void fail(int code, const char *const *parts)
{
	for (; *parts; parts++)
		SYSCALL(write, STANDARD_ERROR, *parts, string_length(*parts));
	exit_process(code);
}

const char *error_text(long result)
{
	static const struct {
		int number;
		const char *text;
	} texts[] = {
		{ EACCES, "permission denied" },
		{ EAGAIN, "the container's process limit is too low" },
		{ ECONNREFUSED, "connection refused" },
		{ EFBIG, "the container's file size limit is too low" },
		{ EINVAL, "invalid argument" },
		{ EISDIR, "is a directory" },
		{ ELOOP, "too many levels of symbolic links" },
		{ EMFILE, "the container's open file limit is too low" },
		{ ENAMETOOLONG, "file name too long" },
		{ ENOENT, "no such file or directory" },
		{ ENOMEM, "out of memory" },
		{ ENOTDIR, "not a directory" },
		{ EPERM, "operation not permitted" },
		{ ESRCH, "the enclave has ended" },
	};
	static char other[] = "error 000";

	for (size_t i = 0; i < LENGTH(texts); i++)
		if (texts[i].number == -result)
			return texts[i].text;
	for (char *digit = other + sizeof(other) - 2; *digit != ' '; digit--, result /= 10)
		*digit = (char)('0' - result % 10);
	return other;
}

long require(long result, const char *step)
{
	if (result < 0)
		FAIL(EXIT_RUNTIME_FAILED, "cannot ", step, ": ", error_text(result));
	return result;
}
