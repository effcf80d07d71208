/* Commands that measure. Times are in nanoseconds. */
#include "../measure/detours.h"
#include "mark.h"
#include "peer.h"

#include <string.h>
#include <time.h>
#include <unistd.h>
#include <xpmem.h>

long nanoseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* The arguments are ACCESS-ID SIZE STRIDE. */
static char *attach_and_touch(const union argument *a)
{
	long size = a[1].number, stride = a[2].number;
	char *area = xpmem_attach((struct xpmem_addr){.apid = a[0].number}, size, NULL);

	if (area == (char *)-1)
		return NULL;
	for (long offset = 0; offset < size; offset += stride)
		(void)*(volatile char *)(area + offset);
	return area;
}

/* time-attach ACCESS-ID SIZE STRIDE ROUNDS returns the time of all rounds, less their detaching. */
static long time_attach(const union argument *a)
{
	long total = 0;

	for (long round = 0; round < a[3].number; round++) {
		long start = nanoseconds();
		char *area = attach_and_touch(a);

		total += nanoseconds() - start;
		if (!area || xpmem_detach(area))
			return -1;
	}
	return total;
}

/* mark-attach ACCESS-ID SIZE STRIDE attaches and touches between two marks. */
static long mark_attach(const union argument *a)
{
	char *area;

	/* Lets the programs that carried this command go back to sleep. */
	usleep(50000);
	MARK();
	area = attach_and_touch(a);
	MARK();
	return area ? xpmem_detach(area) : -1;
}

/* time-copy TO FROM SIZE */
static long time_copy(const union argument *a)
{
	long start = nanoseconds();

	memcpy(a[0].address, a[1].address, a[2].number);
	return nanoseconds() - start;
}

/* detours ADDRESS reads the clock until the word there is not zero.
 * It returns the time that passed, then the number, the sum and the longest of the gaps. */
static long detours(const union argument *a)
{
	long start = nanoseconds();
	struct detours seen = {.previous = start};

	while (!a[0].words[0])
		note_reading(&seen, nanoseconds());
	say(" %ld %ld %ld", seen.count, seen.lost, seen.longest);
	return seen.previous - start;
}

const struct command timing_commands[] = {
	{"time-attach", time_attach},
	{"mark-attach", mark_attach},
	{"time-copy", time_copy},
	{"detours", detours},
	{0},
};
