/*
 * Usage: solver [STEPS]
 * Solves the wave equation in two dimensions: a plane wave passes two slits, and interferes with
 * itself. Each step is computed straight into a frame of the stream "wave", so publishing copies
 * nothing. It runs until SIGTERM, unless it is given a number of steps.
 */
#include <err.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xemem_frames.h>

/* Lengths are in cells, and times in steps. */
enum { WIDTH = 256, HEIGHT = 160, SOURCE_X = 20, WALL_X = 56, WALL_THICKNESS = 3 };
enum { SLIT_WIDTH = 8, SLIT_DISTANCE = 44, SPONGE_DEPTH = 18, PERIOD = 24 };
enum { READERS = 2, LINGER_MILLISECONDS = 8000, REPORT_SECONDS = 2 };
/* The scheme is stable up to 1 / sqrt(2). */
#define WAVE_SPEED 0.6f

typedef float row[WIDTH];

static row velocity[HEIGHT];
/* How much of its velocity a cell keeps in a step. */
static row keep[HEIGHT];
static volatile sig_atomic_t stopping;

static bool is_wall(int x, int y)
{
	float from_slit = fabsf(fabsf(y - (HEIGHT - 1) / 2.0f) - SLIT_DISTANCE / 2.0f);

	return x >= WALL_X && x < WALL_X + WALL_THICKNESS && from_slit > SLIT_WIDTH / 2.0f;
}

/* Edges absorb, so that waves leave as if into open water. The wall never moves. */
static void build_tank(void)
{
	for (int y = 0; y < HEIGHT; y++) {
		for (int x = 0; x < WIDTH; x++) {
			float to_edge = fminf(fminf(x, WIDTH - 1 - x), fminf(y, HEIGHT - 1 - y));
			float depth = fmaxf(0, 1 - to_edge / SPONGE_DEPTH);

			keep[y][x] = is_wall(x, y) ? 0 : 1 - 0.3f * depth * depth;
		}
	}
}

/* One leapfrog step. The outermost cells are 0 in every frame. */
static void advance(row *restrict next, const row *restrict now, long step)
{
	float push = 0.3f * sinf(2 * (float)M_PI * (step % PERIOD) / PERIOD);

	for (int y = 1; y < HEIGHT - 1; y++) {
		velocity[y][SOURCE_X] += push;
		for (int x = 1; x < WIDTH - 1; x++) {
			float around =
				now[y][x - 1] + now[y][x + 1] + now[y - 1][x] + now[y + 1][x];
			float pull = WAVE_SPEED * WAVE_SPEED * (around - 4 * now[y][x]);

			velocity[y][x] = keep[y][x] * (velocity[y][x] + pull);
			next[y][x] = now[y][x] + velocity[y][x];
		}
	}
}

/* The sum of the cells' bit patterns, by which a reader can tell that its frame is whole. */
static uint64_t checksum(const row *field)
{
	uint64_t sum = 0;

	for (int y = 0; y < HEIGHT; y++) {
		for (int x = 0; x < WIDTH; x++) {
			uint32_t bits;

			memcpy(&bits, &field[y][x], sizeof(bits));
			sum += bits;
		}
	}
	return sum;
}

static void report(long step)
{
	static time_t due;
	time_t now = time(NULL);

	if (now < due)
		return;
	due = now + REPORT_SECONDS;
	printf("step %ld\n", step);
	fflush(stdout);
}

static void stop(int signal)
{
	(void)signal;
	stopping = true;
}

static long parse_steps(int count, char **arguments)
{
	char *end;
	long steps;

	if (count == 1)
		return LONG_MAX;
	steps = strtol(arguments[1], &end, 10);
	if (count > 2 || *end || steps < 1)
		errx(2, "give a positive number of steps, or nothing to run until SIGTERM");
	return steps;
}

int main(int count, char **arguments)
{
	static const struct xemem_frames_layout layout = {
		.format = "f4",
		.readers = READERS,
		.dimensions = 2,
		.shape = {HEIGHT, WIDTH},
	};
	static row calm[HEIGHT];
	long steps = parse_steps(count, arguments), step = 0;
	struct xemem_frames_writer *stream = xemem_frames_create("wave", &layout);
	row *now = calm;

	if (!stream)
		err(1, "cannot publish 'wave', which needs skerry.io/xemem and no other solver in "
		       "the group");
	signal(SIGTERM, stop);
	signal(SIGINT, stop);
	build_tank();

	while (step < steps && !stopping) {
		row *next = xemem_frames_begin(stream);

		advance(next, now, ++step);
		xemem_frames_publish(stream, checksum(next));
		now = next;
		report(step);
	}

	printf("finished after step %ld\n", step);
	if (xemem_frames_finish(stream, LINGER_MILLISECONDS))
		warn("a reader did not leave");
	return 0;
}
