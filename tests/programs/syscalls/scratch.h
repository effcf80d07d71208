/* Helpers for cases that make calls directly, and work on files of their own. */
#pragma once

#include <sys/stat.h>

#include "children.h"

/* Makes this very call, where a C library might pick a relative of it. */
#define RAW(name, ...) syscall(SYS_##name, ##__VA_ARGS__)
#define CALL(name, ...) OK(syscall(SYS_##name, ##__VA_ARGS__))

/* Newer than our headers. Every architecture has the same numbers from 424 on. */
#ifndef SYS_cachestat
#define SYS_cachestat 451
#endif
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif
#ifndef SYS_statmount
#define SYS_statmount 457
#define SYS_listmount 458
#endif

#define SAME_TEXT(left, right)                                               \
	do {                                                                 \
		const char *left_ = (left), *right_ = (right);               \
		if (strcmp(left_, right_))                                   \
			FAIL("%s is '%s', want '%s'", #left, left_, right_); \
	} while (0)

/* A case that runs in an empty directory. Its files and descriptors are removed after it. */
#define TEST_IN_SCRATCH(area, name)                   \
	static void area##_##name##_body(void);       \
	TEST(area, name)                              \
	{                                             \
		run_in_scratch(area##_##name##_body); \
	}                                             \
	static void area##_##name##_body(void)

/* A case that needs all capabilities. It runs in a child that has its own mount and UTS
 * namespaces, in an empty tmpfs on /tmp. */
#define TEST_PRIVILEGED(name)              \
	static void isolated_##name(void); \
	TEST_IN_CHILD(privileged, name)    \
	{                                  \
		enter_own_namespaces();    \
		isolated_##name();         \
	}                                  \
	static void isolated_##name(void)

void run_in_scratch(void (*body)(void));
void enter_own_namespaces(void);

/* Creates a file with mode 0600, and returns a descriptor that is at the end of the text. */
int file_with(const char *path, const char *text);
/* The start of a file. The next call overwrites it. */
const char *text_of(int file);
/* What one read yields. The next call overwrites it. */
const char *next_text(int descriptor);
/* Does not follow a symbolic link. */
struct stat status_at(const char *path);
bool exists(const char *path);
bool has_input(int descriptor);
