/*
 * The proxy: the Linux process that stands for one enclave process, and makes its delegated calls.
 * It has no C library. docs/loader.md has the overview.
 */
#ifndef PROXY_H
#define PROXY_H

#include <stddef.h>

#include <asm/signal.h>
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/sched.h>

#include <asm/siginfo.h>

#include <skerry_abi.h>

#include "arch.h"

#pragma GCC visibility push(hidden)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define SIGNAL_COUNT 64
#define SIGNAL_BIT(signal) (1ULL << ((signal) - 1))
#define ALL_SIGNALS (~0ULL)

/* The exit codes of a container that could not start, as Docker and shells have them. */
#define EXIT_RUNTIME_FAILED 125
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID)
#define TWIN_FLAGS (THREAD_FLAGS | CLONE_FILES | CLONE_SYSVSEM)

/* Makes system call @name. Arguments that are left out are 0. */
#define SYSCALL(name, ...) SYSCALL_OF_SIX(__NR_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSCALL_OF_SIX(number, a, b, c, d, e, f, ...) \
	arch_syscall(number, (const __u64[]){ (__u64)(a), (__u64)(b), (__u64)(c), (__u64)(d), \
					      (__u64)(e), (__u64)(f) })

/* main.c */
extern int process_id;
_Noreturn void launch(int record);

/* successor.c */
/* The first argument of a proxy that an exec has started. runc always passes a path. */
#define SUCCESSOR_MARK '+'
long fork_proxy(const struct skerry_message *request);
long execute_proxy(const struct skerry_message *request);
int inherited_descriptor(const char *mark);

/* support.c */
size_t string_length(const char *string);
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
_Noreturn void exit_process(int code);
/* Prints one line, made of the strings given, and exits. */
#define FAIL(code, ...) fail(code, (const char *const[]){ "skerry: ", __VA_ARGS__, "\n", NULL })
_Noreturn void fail(int code, const char *const *parts);
const char *error_text(long result);
/* Returns @result, unless that is an error. */
long require(long result, const char *step);

/* connect.c */
int receive_descriptor(void);

/* lookup.c */
const char *find_executable(const char *name, char **environment);

/* launch.c */
int write_launch_record(const char *path, char **arguments, char **environment, __u64 blocked);

/* descriptor.c */
void hide_descriptor(int fd);
int own_descriptor(void);
long module_call(unsigned long command, void *argument);
long delegate(const struct skerry_message *request, const volatile __u16 *cancelled);

/* filter.c */
void confine_twins(void);
void confine_signal_thread(void);

/* signals.c */
__u64 set_blocked_signals(__u64 signals);
__u64 ignored_signals(void);
long set_action(int signal, __u64 handler, __u64 flags);
long start_signal_handling(void);
void raise_by_default(int signal);

/* stacks.c */
void reserve_stacks(void);
void forget_other_threads(void);
long start_thread(unsigned long flags, void (*function)(void));
_Noreturn void move_to_new_stack(void (*function)(void));
struct skerry_exchange *own_exchange(void);

/* twin.c */
_Noreturn void serve(void);
void cancel_own_call(void *context);

#pragma GCC visibility pop

#endif
