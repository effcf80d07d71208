/* The launch record: what the program inherits from the process that runc has set up. */

#include "proxy.h"

#include <linux/memfd.h>
#include <linux/prctl.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x8U
#endif

static void write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;)
		done += require(SYSCALL(write, fd, (const char *)bytes + done, size - done),
				"write the launch record");
}

static __u32 count_strings(char **strings)
{
	__u32 count = 0;

	while (strings[count])
		count++;
	return count;
}

/* Linux has put the strings on the stack one after another. */
static void write_strings(int fd, char **strings, __u32 count)
{
	if (count)
		write_all(fd, strings[0],
			  strings[count - 1] + string_length(strings[count - 1]) + 1 - strings[0]);
}

int write_launch_record(const char *path, char **arguments, char **environment, __u64 blocked)
{
	struct skerry_launch launch = {
		.flags = SYSCALL(prctl, PR_GET_NO_NEW_PRIVS) == 1 ? SKERRY_LAUNCH_NO_NEW_PRIVILEGES : 0,
		.argument_count = count_strings(arguments),
		.environment_count = count_strings(environment),
		.ids = { SYSCALL(getuid), SYSCALL(geteuid), SYSCALL(getgid), SYSCALL(getegid) },
		.ignored_signals = ignored_signals(),
		.blocked_signals = blocked,
	};
	int fd = require(SYSCALL(memfd_create, "launch", MFD_NOEXEC_SEAL), "make the launch record");

	for (size_t resource = 0; resource < SKERRY_RESOURCE_LIMITS; resource++)
		require(SYSCALL(prlimit64, 0, resource, NULL, &launch.limits[2 * resource]),
			"read the resource limits");
	write_all(fd, &launch, sizeof(launch));
	write_all(fd, path, string_length(path) + 1);
	write_strings(fd, arguments, launch.argument_count);
	write_strings(fd, environment, launch.environment_count);
	return fd;
}
