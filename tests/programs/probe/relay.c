/* A probe that needs a timer and two CPUs that wake each other, and no file. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <time.h>

#include "probe.h"

#define NAP_MICROSECONDS 10000

static sem_t there, back;
static volatile sig_atomic_t stopped;

static long milliseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void bind_to(int cpu)
{
	cpu_set_t chosen;

	CPU_ZERO(&chosen);
	CPU_SET(cpu, &chosen);
	require(!sched_setaffinity(0, sizeof(chosen), &chosen), "sched_setaffinity");
}

static void take(sem_t *baton)
{
	while (sem_wait(baton))
		require(errno == EINTR, "sem_wait");
}

static void *answer(void *unused)
{
	for (bind_to(1);; sem_post(&back))
		take(&there);
	return NULL;
}

static void stop(int number)
{
	stopped = 1;
}

int probe_relay(char **arguments)
{
	long rounds = 0, longest = 0;
	pthread_t partner;

	signal(SIGTERM, stop);
	require(!sem_init(&there, 0, 0) && !sem_init(&back, 0, 0), "sem_init");
	require(!pthread_create(&partner, NULL, answer, NULL), "pthread_create");
	bind_to(0);
	/* A page of the program that is missing would have to come from its file. */
	require(!mlockall(MCL_CURRENT), "mlockall");
	puts("ready");
	for (; !stopped && rounds < atol(arguments[0]); rounds++) {
		long start = milliseconds(), took;

		usleep(NAP_MICROSECONDS);
		sem_post(&there);
		take(&back);
		took = milliseconds() - start;
		longest = took > longest ? took : longest;
	}
	printf("{\"rounds\": %ld, \"longestMilliseconds\": %ld}\n", rounds, longest);
	return 0;
}
