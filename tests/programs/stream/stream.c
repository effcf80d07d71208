/*
 * The four kernels of the STREAM bandwidth benchmark, with OpenMP. An independent implementation.
 * Results go to stdout and are the same on every run; rates in MB/s go to stderr.
 */
#include <err.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum kernel { COPY, SCALE, ADD, TRIAD, KERNELS };

static const char *const names[KERNELS] = {"copy", "scale", "add", "triad"};
static const int arrays_used[KERNELS] = {2, 2, 3, 3};

/* Keeps every value exact in a double for as many rounds as main allows. */
static const double factor = 3;

#define FOR_ALL(statement) \
	_Pragma("omp parallel for schedule(static)") for (long i = 0; i < length; i++) statement

static void run(enum kernel kernel, double *a, double *b, double *c, long length, double scalar)
{
	if (kernel == COPY) {
		FOR_ALL(c[i] = a[i]);
	} else if (kernel == SCALE) {
		FOR_ALL(b[i] = scalar * c[i]);
	} else if (kernel == ADD) {
		FOR_ALL(c[i] = a[i] + b[i]);
	} else {
		FOR_ALL(a[i] = b[i] + scalar * c[i]);
	}
}

int main(int argc, char **argv)
{
	long length = argc == 3 ? atol(argv[1]) : 0, rounds = argc == 3 ? atol(argv[2]) : 0,
	     wrong = 0;
	double *a = malloc(3 * length * sizeof(*a)), *b = a + length, *c = b + length, growth = 1;

	if (length < 1 || rounds < 1 || rounds > 12 || !a)
		errx(2, "usage: stream ELEMENTS ROUNDS, with 1 to 12 rounds and arrays that fit in "
			"memory");
	FOR_ALL((a[i] = i % 7, b[i] = c[i] = 0));
	for (int round = 0; round < rounds; round++) {
		for (enum kernel kernel = COPY; kernel < KERNELS; kernel++) {
			double start = omp_get_wtime();

			run(kernel, a, b, c, length, factor);
			fprintf(stderr, "stream-%s %.1f\n", names[kernel],
				arrays_used[kernel] * length * sizeof(*a) / 1e6 /
					(omp_get_wtime() - start));
		}
		growth *= factor * (factor + 2);
	}
	for (long i = 0; i < length; i++)
		wrong += a[i] != i % 7 * growth;
	printf("%d threads, %ld elements, %ld wrong\n", omp_get_max_threads(), length, wrong);
	return wrong != 0;
}
