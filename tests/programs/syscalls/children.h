/* Helpers for cases that have more than one process. */
#pragma once

#include <stdio.h>
#include <sys/wait.h>

#include "test.h"

/* A failed check ends a child with this code, so that it never returns to the runner. */
#define CHILD_FAILED 99

bool is_runner_process(void);

/* Declares `child`, which runs the block that follows and then exits with 0. */
#define FORK(child)               \
	pid_t child = OK(fork()); \
	for (; !child; _exit(0))

/* A case in a process of its own, which is not init, has no children and may be spoiled. */
#define TEST_IN_CHILD(area, name)                   \
	static void area##_##name##_body(void);     \
	TEST(area, name)                            \
	{                                           \
		FORK(child) area##_##name##_body(); \
		EXITS(child, 0);                    \
	}                                           \
	static void area##_##name##_body(void)

/* Images hold no other program, so cases execute this one with a role in its environment. The
 * role runs in place of main. */
#define SELF "/proc/self/exe"
#define ROLE_VARIABLE "SYSCALLS_ROLE"
#define AS(role, ...) ((char *[]){ROLE_VARIABLE "=" #role, ##__VA_ARGS__, NULL})
#define ARGUMENTS(...) ((char *[]){__VA_ARGS__, NULL})
#define BECOME(role) OK(execve(SELF, ARGUMENTS(#role), AS(role)))

#define ROLE(name)                                                \
	static void role_##name(int argc, char **argv);           \
	__attribute__((constructor)) static void try_##name(void) \
	{                                                         \
		play_if_chosen(#name, role_##name);               \
	}                                                         \
	static void role_##name(int argc, char **argv)

void play_if_chosen(const char *name, void (*role)(int argc, char **argv));
const char *own_path(void);

int status_of(pid_t child, int options);
#define EXITS(child, code) EQ(status_of(child, 0), (code) << 8)
#define DIES_OF(child, number) EQ(status_of(child, 0) & ~WCOREFLAG, number)
#define STOPS_WITH(child, number) EQ(status_of(child, WUNTRACED), (number) << 8 | 0x7f)
#ifndef WCOREFLAG
#define WCOREFLAG 0x80
#endif

/* Orders two processes without sharing memory. Each opening lets one waiter through. */
struct gate {
	int ends[2];
};

struct gate new_gate(void);
void open_gate(struct gate gate);
void pass_gate(struct gate gate);

/* Maps a file, or anonymous memory if `file` is -1. */
void *map_shared(size_t size, int file);

/* Reads a small file whole, terminates it and returns its length. */
size_t read_text(const char *path, char *text, size_t size);
