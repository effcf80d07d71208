/* Thread creation, scheduling and thread-local storage. */
#include <linux/membarrier.h>
#include <sched.h>

#include "test.h"

static void *increment(void *value)
{
	return (char *)value + 1;
}

TEST(threads, join_returns_the_result)
{
	for (long i = 0; i < 100; i++)
		EQ(join(spawn(increment, (void *)i)), i + 1);
}

#define CROWD 64
static pthread_barrier_t everyone;
static pid_t ids[CROWD];

static void *note_id(void *index)
{
	ids[(long)index] = thread_id();
	pthread_barrier_wait(&everyone);
	return NULL;
}

TEST(threads, many_at_once_have_distinct_ids)
{
	pthread_barrier_init(&everyone, NULL, CROWD);
	run_threads(CROWD, note_id);
	EQ(thread_id(), getpid());
	for (int i = 0; i < CROWD; i++) {
		CHECK(ids[i] > 0 && ids[i] != getpid());
		for (int j = 0; j < i; j++)
			CHECK(ids[i] != ids[j]);
	}
}

static atomic_int turn;
static int spinners;

static void *take_turns(void *index)
{
	for (int round = 0; round < 2; round++) {
		while (turn != round * spinners + (long)index)
			;
		turn++;
	}
	return NULL;
}

/* No spinner makes a call, so only preemption lets the next one have its turn. */
TEST(threads, spinners_are_preempted)
{
	spinners = 2 * core_count() + 1;
	run_threads(spinners, take_turns);
	EQ(turn, 2 * spinners);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long total, baton;

static void *add_under_lock(void *unused)
{
	for (int i = 0; i < 2000; i++) {
		pthread_mutex_lock(&lock);
		long seen = total;
		if (i % 100 == 0)
			sched_yield();
		total = seen + 1;
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

TEST(threads, mutex_excludes)
{
	run_threads(8, add_under_lock);
	EQ(total, 8 * 2000);
}

static void *pass_baton(void *index)
{
	pthread_mutex_lock(&lock);
	for (int i = 0; i < 50; i++) {
		while (baton % 5 != (long)index)
			pthread_cond_wait(&changed, &lock);
		baton++;
		pthread_cond_broadcast(&changed);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

TEST(threads, condition_variable_hands_over)
{
	run_threads(5, pass_baton);
	EQ(baton, 5 * 50);
}

static _Thread_local volatile long initialised = 7, zeroed;

static void *use_own_storage(void *index)
{
	EQ(initialised, 7);
	EQ(zeroed, 0);
	for (long i = 0; i < 20; i++) {
		initialised = zeroed = (long)index * 100 + i;
		sleep_for(MS);
		EQ(initialised + zeroed, 2 * ((long)index * 100 + i));
	}
	return NULL;
}

TEST(threads, local_storage_is_private)
{
	run_threads(core_count() + 4, use_own_storage);
	EQ(initialised, 7);
}

static void *expect_one_core(void *unused)
{
	EQ(core_count(), 1);
	return NULL;
}

static void *visit_every_core(void *unused)
{
	cpu_set_t none;

	for (int n = core_count() - 1; n >= 0; n--)
		pin_to_nth_core(n);
	run_threads(1, expect_one_core);
	CPU_ZERO(&none);
	FAILS(sched_setaffinity(0, sizeof(none), &none), EINVAL);
	return NULL;
}

TEST(threads, a_negative_id_has_no_affinity)
{
	cpu_set_t cores;

	OK(sched_getaffinity(0, sizeof(cores), &cores));
	FAILS(sched_setaffinity(-1, sizeof(cores), &cores), ESRCH);
	FAILS(sched_getaffinity(-1, sizeof(cores), &cores), ESRCH);
}

TEST(threads, affinity_moves_and_is_inherited)
{
	int before = core_count();

	run_threads(1, visit_every_core);
	EQ(core_count(), before);
}

static void *create_more(void *depth)
{
	return depth ? increment(join(spawn(create_more, (char *)depth - 1))) : NULL;
}

TEST(threads, create_threads)
{
	EQ(join(spawn(create_more, (void *)10)), 10);
}

static int channel[2];

static void *read_channel(void *unused)
{
	char byte = 0;

	EQ(read(channel[0], &byte, 1), 1);
	return (void *)(long)byte;
}

TEST(threads, blocked_calls_leave_the_cores_free)
{
	int count = core_count() + 3;
	pthread_t readers[count];

	OK(pipe(channel));
	for (int i = 0; i < count; i++)
		readers[i] = spawn(read_channel, NULL);
	sleep_for(30 * MS);
	for (int i = 0; i < count; i++)
		EQ(write(channel[1], "x", 1), 1);
	for (int i = 0; i < count; i++)
		EQ(join(readers[i]), 'x');
	close(channel[0]);
	close(channel[1]);
}

TEST(threads, membarrier)
{
	FAILS(syscall(SYS_membarrier, 1 << 20, 0, 0), EINVAL);
	CHECK(OK(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0)) &
	      MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	OK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
	OK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
}

static pthread_barrier_t dropped;

static void *expect_nobody(void *unused)
{
	pthread_barrier_wait(&dropped);
	EQ(syscall(SYS_geteuid), 65534);
	FAILS(open("/tmp/root-only", O_RDONLY), EACCES);
	return NULL;
}

TEST_ALONE(threads, old_and_new_ones_follow_setuid, 0)
{
	pthread_t earlier;

	EQ(getpid(), 1);
	close(OK(open("/tmp/root-only", O_CREAT | O_WRONLY, 0600)));
	pthread_barrier_init(&dropped, NULL, 2);
	earlier = spawn(expect_nobody, NULL);
	OK(setuid(65534));
	expect_nobody(NULL);
	join(earlier);
	for (int i = 0; i < 8; i++)
		run_threads(2, expect_nobody);
	FAILS(setuid(0), EPERM);
}
