/* The futex operations, and the robust mutexes built on them. */
#include <limits.h>
#include <linux/futex.h>

#include "test.h"

static long futex(void *word, int operation, int value, const void *timeout, void *other, int third)
{
	return syscall(SYS_futex, word, operation, value, timeout, other, third);
}

static long wake(int *word, int count)
{
	return futex(word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

/* Requeueing a word onto itself counts its waiters and leaves them asleep. */
static long waiters_on(int *word)
{
	return OK(futex(word, FUTEX_CMP_REQUEUE_PRIVATE, 0, (void *)INT_MAX, word, *word));
}

struct waiter {
	int *word;
	int bits;
	pthread_t thread;
};

static void *wait_once(void *argument)
{
	struct waiter *waiter = argument;

	return (void *)(long)(futex(waiter->word, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL,
				    waiter->bits)
				      ? errno
				      : 0);
}

static void park(struct waiter *waiter, int *word, int bits)
{
	long before = waiters_on(word);

	*waiter = (struct waiter){.word = word, .bits = bits};
	waiter->thread = spawn(wait_once, waiter);
	EVENTUALLY(waiters_on(word) > before);
}

TEST(futex, bad_arguments)
{
	int words[2] = {1};

	FAILS(futex(words, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0), EAGAIN);
	FAILS(futex((char *)words + 1, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0), EINVAL);
	FAILS(futex(NULL, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0), EFAULT);
	FAILS(futex(words, FUTEX_WAIT_BITSET_PRIVATE, 1, NULL, NULL, 0), EINVAL);
	FAILS(futex(words, FUTEX_WAIT_PRIVATE, 1, &(struct timespec){0, SECOND}, NULL, 0), EINVAL);
	FAILS(futex(words, 99, 0, NULL, NULL, 0), ENOSYS);
	EQ(wake(words, 1), 0);
}

TEST(futex, relative_timeout)
{
	struct timespec timeout = timespec_of(20 * MS);
	long start = now();
	int word = 0;

	FAILS(futex(&word, FUTEX_WAIT, 0, &timeout, NULL, 0), ETIMEDOUT);
	GE(now() - start, 20 * MS);
}

static void wait_until_deadline(clockid_t clock, int flags)
{
	long end = clock_ns(clock) + 20 * MS;
	struct timespec deadline = timespec_of(end);
	int word = 0;

	FAILS(futex(&word, FUTEX_WAIT_BITSET_PRIVATE | flags, 0, &deadline, NULL, -1), ETIMEDOUT);
	GE(clock_ns(clock), end);
}

TEST(futex, absolute_timeouts)
{
	wait_until_deadline(CLOCK_MONOTONIC, 0);
	wait_until_deadline(CLOCK_REALTIME, FUTEX_CLOCK_REALTIME);
}

TEST(futex, wakes_as_many_as_asked)
{
	struct waiter waiters[4];
	static int word;

	for (int i = 0; i < 4; i++)
		park(&waiters[i], &word, -1);
	EQ(wake(&word, 1), 1);
	EQ(wake(&word, INT_MAX), 3);
	for (int i = 0; i < 4; i++)
		EQ(join(waiters[i].thread), 0);
}

TEST(futex, bitset_selects_waiters)
{
	struct waiter low, high;
	static int word;

	park(&low, &word, 0x1);
	park(&high, &word, 0x6);
	EQ(futex(&word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, 0x8), 0);
	EQ(futex(&word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, 0x2), 1);
	EQ(join(high.thread), 0);
	EQ(wake(&word, INT_MAX), 1);
	EQ(join(low.thread), 0);
}

TEST(futex, requeue_moves_waiters)
{
	struct waiter waiters[4];
	static int from, to;

	for (int i = 0; i < 4; i++)
		park(&waiters[i], &from, -1);
	FAILS(futex(&from, FUTEX_CMP_REQUEUE_PRIVATE, 1, (void *)2, &to, 1), EAGAIN);
	EQ(futex(&from, FUTEX_CMP_REQUEUE_PRIVATE, 1, (void *)2, &to, 0), 3);
	EQ(wake(&to, INT_MAX), 2);
	EQ(wake(&from, INT_MAX), 1);
	for (int i = 0; i < 4; i++)
		EQ(join(waiters[i].thread), 0);
}

TEST(futex, wake_op_updates_and_compares)
{
	const int add_five_if_was_five = FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 5);
	struct waiter on_first, on_second;
	static int first, second;

	park(&on_first, &first, -1);
	park(&on_second, &second, -1);
	EQ(futex(&first, FUTEX_WAKE_OP_PRIVATE, 1, (void *)1, &second, add_five_if_was_five), 1);
	EQ(join(on_first.thread), 0);
	EQ(futex(&first, FUTEX_WAKE_OP_PRIVATE, 1, (void *)1, &second, add_five_if_was_five), 1);
	EQ(join(on_second.thread), 0);
	EQ(second, 10);
}

TEST(futex, signal_interrupts_a_wait)
{
	struct waiter waiter;
	static int word;

	record(SIGUSR1, 0);
	park(&waiter, &word, -1);
	EQ(pthread_kill(waiter.thread, SIGUSR1), 0);
	EQ(join(waiter.thread), EINTR);
	EQ(waiters_on(&word), 0);
}

static atomic_bool holding;

static void *die_holding(void *mutex)
{
	EQ(pthread_mutex_lock(mutex), 0);
	holding = true;
	sleep_for(30 * MS);
	return NULL;
}

TEST(futex, robust_mutex_reports_a_dead_owner)
{
	static pthread_mutex_t mutex;
	pthread_mutexattr_t attributes;
	pthread_t owner;

	pthread_mutexattr_init(&attributes);
	EQ(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST), 0);
	pthread_mutex_init(&mutex, &attributes);
	owner = spawn(die_holding, &mutex);
	EVENTUALLY(holding);
	EQ(pthread_mutex_lock(&mutex), EOWNERDEAD);
	EQ(pthread_mutex_consistent(&mutex), 0);
	EQ(pthread_mutex_unlock(&mutex), 0);
	join(owner);
}
