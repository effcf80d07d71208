#include "patience.h"

#include <time.h>

#include "system.h"

#define MILLISECOND 1000000L
#define FIRST_PAUSE (MILLISECOND / 8)
#define LONGEST_PAUSE (8 * MILLISECOND)

static long now_ns(void)
{
	struct timespec now = {0};

	system_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)&now);
	return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

int patience_pause(struct patience *patience)
{
	long now = now_ns();
	struct timespec pause = {0};

	if (!patience->pause_ns) {
		patience->start_ns = now;
		patience->pause_ns = FIRST_PAUSE;
	} else if (patience->pause_ns < LONGEST_PAUSE) {
		patience->pause_ns *= 2;
	}
	if (patience->milliseconds >= 0 &&
	    (now - patience->start_ns) / MILLISECOND >= patience->milliseconds)
		return -ETIMEDOUT;
	pause.tv_nsec = patience->pause_ns;
	return system_call(SYS_nanosleep, (long)&pause);
}
