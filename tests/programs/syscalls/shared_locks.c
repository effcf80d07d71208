/* Semaphores and mutexes between processes. */
#include <sched.h>
#include <semaphore.h>

#include "children.h"

#define ROUNDS 50

struct shared {
	pthread_mutex_t mutex;
	atomic_bool held;
	int count;
};

static struct shared *init_shared(struct shared *shared, int robustness, int protocol)
{
	pthread_mutexattr_t attributes;

	memset(shared, 0, sizeof(*shared));
	pthread_mutexattr_init(&attributes);
	EQ(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED), 0);
	EQ(pthread_mutexattr_setrobust(&attributes, robustness), 0);
	EQ(pthread_mutexattr_setprotocol(&attributes, protocol), 0);
	EQ(pthread_mutex_init(&shared->mutex, &attributes), 0);
	return shared;
}

static struct shared *new_shared(int robustness, int protocol)
{
	return init_shared(map_shared(PAGE, -1), robustness, protocol);
}

static void count_under_lock(struct shared *shared)
{
	for (int i = 0; i < ROUNDS; i++) {
		int seen;

		EQ(pthread_mutex_lock(&shared->mutex), 0);
		seen = shared->count;
		sleep_for(MS / 10);
		shared->count = seen + 1;
		EQ(pthread_mutex_unlock(&shared->mutex), 0);
	}
}

static void contend(int protocol)
{
	struct shared *shared = new_shared(PTHREAD_MUTEX_STALLED, protocol);

	FORK(first) count_under_lock(shared);
	FORK(second) count_under_lock(shared);
	count_under_lock(shared);
	EXITS(first, 0);
	EXITS(second, 0);
	EQ(shared->count, 3 * ROUNDS);
}

TEST_IN_CHILD(shared_locks, mutex_excludes)
{
	contend(PTHREAD_PRIO_NONE);
}

TEST_IN_CHILD(shared_locks, priority_inheriting_mutex_excludes)
{
	contend(PTHREAD_PRIO_INHERIT);
}

static void outlive_owner(int protocol, bool killed)
{
	struct shared *shared = new_shared(PTHREAD_MUTEX_ROBUST, protocol);

	FORK(owner)
	{
		EQ(pthread_mutex_lock(&shared->mutex), 0);
		shared->held = true;
		sleep_for(20 * MS);
		if (killed)
			raise(SIGKILL);
	}
	EVENTUALLY(shared->held);
	EQ(pthread_mutex_lock(&shared->mutex), EOWNERDEAD);
	EQ(pthread_mutex_consistent(&shared->mutex), 0);
	EQ(pthread_mutex_unlock(&shared->mutex), 0);
	EQ(pthread_mutex_trylock(&shared->mutex), 0);
	EQ(status_of(owner, 0), killed ? SIGKILL : 0);
}

TEST_IN_CHILD(shared_locks, robust_mutex_outlives_its_owner)
{
	outlive_owner(PTHREAD_PRIO_NONE, false);
	outlive_owner(PTHREAD_PRIO_NONE, true);
}

TEST_IN_CHILD(shared_locks, robust_inheriting_mutex_outlives_its_owner)
{
	outlive_owner(PTHREAD_PRIO_INHERIT, false);
	outlive_owner(PTHREAD_PRIO_INHERIT, true);
}

static void *hold_while_reading(void *argument)
{
	struct shared *shared = argument;

	EQ(pthread_mutex_lock(&shared->mutex), 0);
	shared->held = true;
	pass_gate(new_gate());
	return NULL;
}

/* The thread that ends the process is not the one that holds the lock, which lies in a file. */
TEST_IN_CHILD(shared_locks, robust_mutex_outlives_another_threads_signal)
{
	struct shared *shared = init_shared(map_shared(PAGE, paged_file(1)), PTHREAD_MUTEX_ROBUST,
					    PTHREAD_PRIO_NONE);
	struct timespec deadline = timespec_of(clock_ns(CLOCK_REALTIME) + PATIENCE);

	FORK(owner)
	{
		spawn(hold_while_reading, shared);
		EVENTUALLY(shared->held);
		sleep_for(20 * MS);
		raise(SIGTERM);
	}
	EVENTUALLY(shared->held);
	EQ(pthread_mutex_timedlock(&shared->mutex, &deadline), EOWNERDEAD);
	DIES_OF(owner, SIGTERM);
}

static int die_by_signal(void *word)
{
	syscall(SYS_set_tid_address, word);
	return kill(syscall(SYS_getpid), SIGTERM);
}

TEST_IN_CHILD(shared_locks, fatal_signal_clears_the_exit_word)
{
	char *stack = map_anonymous(64 * KIB, PROT_READ | PROT_WRITE);
	static volatile int word = 1;
	pid_t child = OK(clone(die_by_signal, stack + 64 * KIB, CLONE_VM | SIGCHLD, (void *)&word));

	DIES_OF(child, SIGTERM);
	EQ(word, 0);
}

static sem_t *open_semaphore(const char *name)
{
	sem_t *semaphore = sem_open(name, O_CREAT, 0600, 0);

	CHECK(semaphore != SEM_FAILED);
	return semaphore;
}

static void take(sem_t *semaphore)
{
	struct timespec deadline = timespec_of(clock_ns(CLOCK_REALTIME) + PATIENCE);

	OK(sem_timedwait(semaphore, &deadline));
}

#define PING "/syscalls-ping"
#define PONG "/syscalls-pong"

ROLE(answer_pings)
{
	sem_t *pong = open_semaphore(PONG), *ping = open_semaphore(PING);

	for (int i = 0; i < ROUNDS; i++) {
		take(ping);
		OK(sem_post(pong));
	}
}

/* After exec the two sides have the semaphores at different addresses. */
TEST_IN_CHILD(shared_locks, named_semaphores)
{
	sem_t *ping = open_semaphore(PING), *pong = open_semaphore(PONG);

	FORK(child) BECOME(answer_pings);
	for (int i = 0; i < ROUNDS; i++) {
		OK(sem_post(ping));
		take(pong);
	}
	EXITS(child, 0);
	FAILS(sem_trywait(pong), EAGAIN);
	OK(sem_unlink(PING));
	OK(sem_unlink(PONG));
}
