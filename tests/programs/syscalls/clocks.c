/* Clocks, the vDSO and sleeping. */
#include <elf.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "test.h"

static const clockid_t fine_clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,
					CLOCK_BOOTTIME};

TEST(clocks, vdso_is_mapped)
{
	const char *vdso = (char *)getauxval(AT_SYSINFO_EHDR);

	CHECK(vdso && !memcmp(vdso, ELFMAG, SELFMAG));
	CHECK(!writable((void *)vdso));
}

TEST(clocks, vdso_agrees_with_the_call)
{
	for (int i = 0; i < COUNT(fine_clocks); i++) {
		long before = clock_ns(fine_clocks[i]);
		struct timespec time;

		OK(syscall(SYS_clock_gettime, fine_clocks[i], &time));
		GE(time.tv_sec * SECOND + time.tv_nsec, before);
		GE(clock_ns(fine_clocks[i]), time.tv_sec * SECOND + time.tv_nsec);
		OK(clock_getres(fine_clocks[i], &time));
		CHECK(time.tv_sec == 0 && time.tv_nsec > 0);
	}
	LT(labs(clock_ns(CLOCK_MONOTONIC_COARSE) - now()), SECOND);
	LT(labs(clock_ns(CLOCK_REALTIME_COARSE) - clock_ns(CLOCK_REALTIME)), SECOND);
}

TEST(clocks, wall_clocks_agree_with_file_times)
{
	int file = paged_file(1);
	struct timeval day;
	struct stat status;

	OK(fstat(file, &status));
	close(file);
	OK(gettimeofday(&day, NULL));
	LT(labs(day.tv_sec - status.st_mtime), 3);
	LT(labs(time(NULL) - status.st_mtime), 3);
	LT(labs(clock_ns(CLOCK_REALTIME) / SECOND - status.st_mtime), 3);
}

static atomic_long latest;

static void *watch_for_steps_back(void *index)
{
	pin_to_nth_core((long)index);
	for (int i = 0; i < 20000; i++) {
		long earlier = latest, time = now();

		GE(time, earlier);
		latest = time;
	}
	return NULL;
}

TEST(clocks, monotonic_across_cores)
{
	run_threads(core_count(), watch_for_steps_back);
}

TEST(clocks, bad_arguments)
{
	struct timespec time;

	FAILS(clock_gettime(1234, &time), EINVAL);
	FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, NULL), EFAULT);
	FAILS(nanosleep(&(struct timespec){0, SECOND}, NULL), EINVAL);
	FAILS(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
}

TEST(clocks, thread_time_stops_during_sleep)
{
	long before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	sleep_for(200 * MS);
	LT(clock_ns(CLOCK_THREAD_CPUTIME_ID) - before, 100 * MS);
	EVENTUALLY(clock_ns(CLOCK_THREAD_CPUTIME_ID) > before);
}

static void *sleep_own_time(void *index)
{
	long start = now(), length = (8 - (long)index) * 7 * MS;

	sleep_for(length);
	GE(now() - start, length);
	LT(now() - start, length + 2 * SECOND);
	return NULL;
}

TEST(clocks, sleepers_wake_on_time)
{
	run_threads(8, sleep_own_time);
}

TEST(clocks, absolute_sleep)
{
	for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
		long end = clock_ns(clock) + 20 * MS;
		struct timespec deadline = timespec_of(end);

		EQ(clock_nanosleep(clock, TIMER_ABSTIME, &deadline, NULL), 0);
		GE(clock_ns(clock), end);
		EQ(clock_nanosleep(clock, TIMER_ABSTIME, &deadline, NULL), 0);
	}
}

TEST(clocks, interrupted_sleep_reports_the_rest)
{
	struct timespec left;

	record(SIGALRM, SA_RESTART);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL));
	FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
	CHECK(left.tv_sec > 90 && left.tv_sec <= 100);
	FAILS(nanosleep(&(struct timespec){INT64_MAX, 0}, NULL), EINTR);
}
