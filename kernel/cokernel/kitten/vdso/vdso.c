/* Clocks without a system call. kernel/abi describes the clock page. */
#include <asm/unistd.h>
#include <linux/time.h>

#include "skerry_abi.h"

#define NANOSECONDS 1000000000ULL

#include "arch.h"

extern const volatile struct skerry_clock_page clock_page __attribute__((visibility("hidden")));

static inline int is_on_clock_page(int clock)
{
	return (clock >= CLOCK_REALTIME && clock <= CLOCK_BOOTTIME && clock != CLOCK_PROCESS_CPUTIME_ID &&
		clock != CLOCK_THREAD_CPUTIME_ID) || clock == CLOCK_TAI;
}

static inline __u64 read_clock(int clock)
{
	__u64 generation, now;

	do {
		generation = __atomic_load_n(&clock_page.generation, __ATOMIC_ACQUIRE);
		const volatile struct skerry_clock_line *line = &clock_page.lines[generation % 2];
		__s64 cycles = read_counter() - line->counter;

		now = line->monotonic + (cycles > 0 ? (__u64)((unsigned __int128)cycles * line->scale >> 32) : 0);
		if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
			now += line->realtime_offset;
		else if (clock == CLOCK_BOOTTIME)
			now += line->boottime_offset;
		else if (clock == CLOCK_TAI)
			now += line->tai_offset;
		/* Orders the reads of the line before the check that it was not being rewritten. */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (clock_page.generation != generation);
	return now;
}

long EXPORTED(clock_gettime)(int clock, struct __kernel_timespec *time)
{
	if (!is_on_clock_page(clock))
		return call_kernel(__NR_clock_gettime, clock, time);

	__u64 now = read_clock(clock);

	time->tv_sec = now / NANOSECONDS;
	time->tv_nsec = now % NANOSECONDS;
	return 0;
}

long EXPORTED(clock_getres)(int clock, struct __kernel_timespec *resolution)
{
	return call_kernel(__NR_clock_getres, clock, resolution);
}

long EXPORTED(gettimeofday)(struct __kernel_old_timeval *time, struct timezone *zone)
{
	if (zone || !time)
		return call_kernel(__NR_gettimeofday, (long)time, zone);

	__u64 now = read_clock(CLOCK_REALTIME);

	time->tv_sec = now / NANOSECONDS;
	time->tv_usec = now % NANOSECONDS / 1000;
	return 0;
}
