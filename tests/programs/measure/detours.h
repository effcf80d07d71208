/* Selfish detour: a gap between two readings of the clock is time in which something else ran. */
#pragma once

/* Times are in nanoseconds. */
struct detours {
	long previous, count, lost, longest;
};

static inline void note_reading(struct detours *detours, long time)
{
	const long threshold = 10000, gap = time - detours->previous;

	detours->previous = time;
	if (gap < threshold)
		return;
	detours->count++;
	detours->lost += gap;
	if (gap > detours->longest)
		detours->longest = gap;
}
