/* What is known about a file: its mode, times, extended attributes and file system. */
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "scratch.h"

/* After the C library's header, which defines some of the same names. */
#include <linux/magic.h>
#include <linux/stat.h>

TEST_IN_SCRATCH(attributes, mode_decides_access)
{
	int file = file_with("file", "");

	FAILS(RAW(faccessat, AT_FDCWD, "file", X_OK), EACCES);
	CALL(fchmodat, AT_FDCWD, "file", 0750);
	EQ(status_at("file").st_mode, S_IFREG | 0750);
	CALL(faccessat, AT_FDCWD, "file", X_OK);
	CALL(faccessat2, file, "", X_OK, AT_EMPTY_PATH | AT_EACCESS);
	CALL(fchmodat2, file, "", 0640, AT_EMPTY_PATH);
	EQ(status_at("file").st_mode, S_IFREG | 0640);
	FAILS(RAW(faccessat2, file, "", X_OK, AT_EMPTY_PATH | AT_EACCESS), EACCES);
}

TEST_IN_SCRATCH(attributes, times_are_set_and_reported)
{
	struct statx status;

	file_with("file", "text");
	CALL(utimensat, AT_FDCWD, "file", ((struct timespec[]){{1000, 1}, {2000, 2}}), 0);
	CALL(utimensat, AT_FDCWD, "file", ((struct timespec[]){{0, UTIME_OMIT}, {3000, 3}}), 0);
	CALL(statx, AT_FDCWD, "file", 0, STATX_BASIC_STATS, &status);
	EQ(status.stx_atime.tv_sec, 1000);
	EQ(status.stx_mtime.tv_sec, 3000);
	EQ(status.stx_mtime.tv_nsec, 3);
	EQ(status.stx_size, 4);
}

TEST_IN_SCRATCH(attributes, file_system_is_identified)
{
	struct statfs system;

	CALL(statfs, "/proc", &system);
	EQ(system.f_type, PROC_SUPER_MAGIC);
	CALL(fstatfs, OK(memfd_create("file", 0)), &system);
	EQ(system.f_type, TMPFS_MAGIC);
}

/* A security module may add names of its own to the list. */
static bool lists_colour(const char *names, long size)
{
	return memmem(names, size, "user.colour", sizeof("user.colour"));
}

/* The four calls have a variant for each way to name a file. */
#define EXERCISE_EXTENDED_ATTRIBUTE(variant, file)                                              \
	do {                                                                                    \
		char value[8] = "", names[256];                                                 \
                                                                                                \
		OK(variant##setxattr(file, "user.colour", "red", 3, XATTR_CREATE));             \
		FAILS(variant##setxattr(file, "user.colour", "blue", 4, XATTR_CREATE), EEXIST); \
		EQ(variant##getxattr(file, "user.colour", value, sizeof(value)), 3);            \
		SAME_TEXT(value, "red");                                                        \
		CHECK(lists_colour(names, OK(variant##listxattr(file, names, sizeof(names))))); \
		OK(variant##removexattr(file, "user.colour"));                                  \
		FAILS(variant##getxattr(file, "user.colour", value, sizeof(value)), ENODATA);   \
	} while (0)

TEST_IN_SCRATCH(attributes, extended_by_path_link_and_descriptor)
{
	int file = file_with("file", "");

	OK(symlink("file", "link"));
	EXERCISE_EXTENDED_ATTRIBUTE(, "link");
	EXERCISE_EXTENDED_ATTRIBUTE(l, "file");
	EXERCISE_EXTENDED_ATTRIBUTE(f, file);
	FAILS(lsetxattr("link", "user.colour", "red", 3, 0), EPERM);
}
