/* Priorities for the CPU and for I/O, under the normal policy. */
#include <linux/ioprio.h>
#include <sched.h>
#include <sys/resource.h>

#include "scratch.h"

TEST(priorities, normal_policy_has_only_priority_zero)
{
	struct timespec slice = {-1, -1};
	int priority = -1;

	CALL(sched_setscheduler, 0, SCHED_OTHER, &(int){0});
	CALL(sched_setparam, 0, &(int){0});
	FAILS(RAW(sched_setscheduler, 0, SCHED_OTHER, &(int){1}), EINVAL);
	FAILS(RAW(sched_setparam, 0, &(int){1}), EINVAL);
	EQ(RAW(sched_getscheduler, 0), SCHED_OTHER);
	CALL(sched_getparam, 0, &priority);
	EQ(priority, 0);
	CALL(sched_rr_get_interval, 0, &slice);
	CHECK(slice.tv_sec == 0 && slice.tv_nsec >= 0);
}

TEST(priorities, each_policy_has_its_range)
{
	EQ(sched_get_priority_min(SCHED_FIFO), 1);
	EQ(sched_get_priority_max(SCHED_FIFO), 99);
	EQ(sched_get_priority_max(SCHED_OTHER), 0);
	FAILS(sched_get_priority_min(77), EINVAL);
}

#define LOWEST_IO_PRIORITY IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 7)

static void *expect_lowest(void *unused)
{
	EQ(getpriority(PRIO_PROCESS, 0), 19);
	EQ(RAW(ioprio_get, IOPRIO_WHO_PROCESS, 0), LOWEST_IO_PRIORITY);
	return NULL;
}

static void *lower_own(void *unused)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t rest[7];
	} attributes = {.size = sizeof(attributes), .policy = SCHED_OTHER, .nice = 19};

	CALL(sched_setattr, 0, &attributes, 0);
	CALL(ioprio_set, IOPRIO_WHO_PROCESS, 0, LOWEST_IO_PRIORITY);
	expect_lowest(NULL);
	run_threads(1, expect_lowest);
	return NULL;
}

TEST(priorities, belong_to_a_thread_and_its_offspring)
{
	long niceness = getpriority(PRIO_PROCESS, 0), io = CALL(ioprio_get, IOPRIO_WHO_PROCESS, 0);

	run_threads(1, lower_own);
	EQ(getpriority(PRIO_PROCESS, 0), niceness);
	EQ(RAW(ioprio_get, IOPRIO_WHO_PROCESS, 0), io);
}
