/*
 * An ordinary OpenMP program that knows nothing of Skerry. It says where it
 * runs, then integrates 4 / (1 + x^2) from 0 to 1, which gives pi.
 */
#define _GNU_SOURCE
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/utsname.h>

#define STEPS 20000000L

static double integrate(void)
{
	double sum = 0;

#pragma omp parallel for reduction(+ : sum)
	for (long step = 0; step < STEPS; step++) {
		double x = (step + 0.5) / STEPS;

		sum += 4 / (1 + x * x);
	}
	return sum / STEPS;
}

int main(void)
{
	struct utsname host;
	cpu_set_t cores;
	double start, pi;

	if (uname(&host) || sched_getaffinity(0, sizeof(cores), &cores)) {
		perror("pi");
		return 1;
	}
	printf("kernel: %s %s %s\n", host.sysname, host.release, host.version);
	printf("cores:  %d\n", CPU_COUNT(&cores));

	start = omp_get_wtime();
	pi = integrate();
	printf("pi:     %.10f, from %d threads in %.2f s\n", pi, omp_get_max_threads(),
	       omp_get_wtime() - start);
	return 0;
}
