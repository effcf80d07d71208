// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps an enclave's clock page in step with Linux, by writing to memory alone.
 *
 * Each new line starts where the old one has got to. Its slope is the rate at which Linux's clock
 * has just run, bent so that the remaining error is gone after as long again.
 */

#include <linux/math64.h>
#include <linux/timekeeping.h>

#include "arch.h"
#include "enclave.h"

#define SCALE_SHIFT 32
#define SAMPLE_TRIES 4
/* A clock that is further behind than this jumps forward. One that is ahead can only slow down. */
#define STEP_NANOSECONDS NSEC_PER_MSEC
/* The slope stays within an eighth of its nominal value. NTP can bend Linux's by a tenth. */
#define SLOPE_RANGE_SHIFT 3
/* Lines begin a little in the past, so that a core whose counter lags is never before the start. */
#define BACKDATE_CYCLES 65536

/* Reads both clocks at the same moment, as nearly as a few tries allow. */
static void sample(struct skerry_clock *clock)
{
	u64 before, monotonic, width, narrowest = U64_MAX;
	int try;

	for (try = 0; try < SAMPLE_TRIES; try++) {
		before = skerry_arch_counter();
		monotonic = ktime_get_ns();
		width = skerry_arch_counter() - before;
		if (width < narrowest) {
			narrowest = width;
			clock->counter = before + width / 2;
			clock->monotonic = monotonic;
		}
	}
}

static u64 time_at(const struct skerry_clock_line *line, u64 counter)
{
	return line->monotonic + mul_u64_u64_shr(counter - line->counter, line->scale, SCALE_SHIFT);
}

static void publish(struct skerry_clock *clock, struct skerry_clock_page *page, u64 counter,
		    u64 monotonic, u64 scale)
{
	clock->line = (struct skerry_clock_line) {
		.counter = counter - BACKDATE_CYCLES,
		.monotonic = monotonic - (BACKDATE_CYCLES * scale >> SCALE_SHIFT),
		.scale = scale,
		.realtime_offset = ktime_mono_to_any(0, TK_OFFS_REAL),
		.boottime_offset = ktime_mono_to_any(0, TK_OFFS_BOOT),
		.tai_offset = ktime_mono_to_any(0, TK_OFFS_TAI),
	};
	clock->generation++;
	/* A slow reader of this slot must see the previous generation before it sees the slot change. */
	smp_wmb();
	page->lines[clock->generation % 2] = clock->line;
	/* The line must be whole before a reader is sent to it. */
	smp_store_release(&page->generation, clock->generation);
}

void skerry_clock_start(struct skerry_clock *clock, struct skerry_control *control)
{
	clock->nominal_scale = div64_u64((u64)NSEC_PER_SEC << SCALE_SHIFT, control->counter_hz);
	sample(clock);
	publish(clock, &control->clock, clock->counter, clock->monotonic, clock->nominal_scale);
}

/* Interrupts are off, so the old line is not in use for long after the new one has left it. */
void skerry_clock_steer(struct skerry_clock *clock, struct skerry_control *control)
{
	u64 last_counter = clock->counter, last_monotonic = clock->monotonic;
	u64 range = clock->nominal_scale >> SLOPE_RANGE_SHIFT;
	u64 scale, now, step = 0;
	s64 behind, elapsed;

	sample(clock);
	if (clock->counter <= last_counter)
		return;
	elapsed = clock->monotonic - last_monotonic;
	behind = clock->monotonic - time_at(&clock->line, clock->counter);
	if (behind > STEP_NANOSECONDS) {
		step = behind;
		behind = 0;
	}
	scale = mul_u64_u64_div_u64(max(elapsed + behind, 0), BIT_ULL(SCALE_SHIFT),
				    clock->counter - last_counter);
	scale = clamp(scale, clock->nominal_scale - range, clock->nominal_scale + range);

	/* One nanosecond more covers the rounding of both lines. */
	now = skerry_arch_counter();
	publish(clock, &control->clock, now, time_at(&clock->line, now) + step + 1, scale);
}
