/* Cases, checks and helpers of the system-call suite. Linux is the judge of every case. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KIB 1024UL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define PAGE ((size_t)getpagesize())
#define LARGE_PAGE (2 * MIB)
#define MS 1000000L
#define SECOND (1000 * MS)
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* How long to wait for something that must happen. Generous, because emulators stall. */
#define PATIENCE (20 * SECOND)

struct test_case {
	const char *name;
	void (*run)(void);
	bool alone;
	int exit_code;
	struct test_case *next;
};

void register_case(struct test_case *test);

#define DEFINE_CASE(area, name, alone, code)                                                 \
	static void area##_##name(void);                                                     \
	__attribute__((constructor)) static void register_##area##_##name(void)              \
	{                                                                                    \
		static struct test_case test = {#area "/" #name, area##_##name, alone, code, \
						NULL};                                       \
		register_case(&test);                                                        \
	}                                                                                    \
	static void area##_##name(void)

/* A case that shares its process. The runner restores signal state after it. */
#define TEST(area, name) DEFINE_CASE(area, name, false, 0)

/* A case that ends or spoils its process. It runs as PID 1 of a container that must exit with
 * `code`. */
#define TEST_ALONE(area, name, code) DEFINE_CASE(area, name, true, code)

/* Fails the running case and leaves it; on another thread, ends that thread. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))

#define COMPARE(left, op, right)                                                             \
	do {                                                                                 \
		long left_ = (long)(left), right_ = (long)(right);                           \
		if (!(left_ op right_))                                                      \
			FAIL("%s is %ld, want " #op " %ld (errno %d)", #left, left_, right_, \
			     errno);                                                         \
	} while (0)

#define EQ(left, right) COMPARE(left, ==, right)
#define GE(left, right) COMPARE(left, >=, right)
#define LT(left, right) COMPARE(left, <, right)

/* The call must succeed; yields its result. */
#define OK(call)                                                \
	({                                                      \
		__auto_type result_ = (call);                   \
		if ((long)result_ == -1)                        \
			FAIL("%s: %s", #call, strerror(errno)); \
		result_;                                        \
	})

#define FAILS(call, error)                                                                   \
	do {                                                                                 \
		errno = 0;                                                                   \
		long result_ = (long)(call);                                                 \
		if (result_ != -1 || errno != (error))                                       \
			FAIL("%s gave %ld (errno %d), want " #error, #call, result_, errno); \
	} while (0)

#define EVENTUALLY(condition)                                           \
	for (long end_ = now() + PATIENCE; !(condition); sleep_for(MS)) \
		if (now() > end_)                                       \
	FAIL("never true: %s", #condition)

/* Time, in nanoseconds. */
long clock_ns(clockid_t clock);
long now(void);
struct timespec timespec_of(long ns);
void sleep_for(long ns);

/* Threads. */
pthread_t spawn(void *(*run)(void *), void *argument);
void *join(pthread_t thread);
/* Runs `count` threads to their end, giving each its index. */
void run_threads(int count, void *(*run)(void *));
int core_count(void);
pid_t thread_id(void);
void pin_to_nth_core(int n);

/* Memory. */
char *map_anonymous(size_t size, int protection);
char *map_filled(size_t size, int byte);
/* A filled, aligned range that a kernel is free to back with large pages. */
char *map_large(size_t size, int byte);
bool all_bytes(const void *memory, size_t size, int byte);

/* Files. */
int temp_file(int flags);
/* An unlinked file whose page N is filled with the byte N + 1. */
int paged_file(int pages);

/* Signals. */
extern atomic_int signals_seen;
extern siginfo_t last_signal;
void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags);
/* Installs a handler that fills in signals_seen and last_signal. */
void record(int number, int flags);
sigset_t set_of(int number);
void block(int number);
void unblock(int number);
bool is_blocked(int number);

/* Runs `action` and returns the fault that it raised; si_signo is 0 if there was none. */
siginfo_t fault_of(void (*action)(void *), void *argument);
void read_byte(void *address);
void write_byte(void *address);
bool readable(void *address);
bool writable(void *address);
