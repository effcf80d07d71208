/* Crashes in one thread while another waits, and leaves values for a debugger to find. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *message;
static pthread_barrier_t both_running;

static __attribute__((noinline)) void stumble(volatile int *nowhere, double ratio)
{
	*nowhere = ratio;
}

static void *wait_forever(void *unused)
{
	pthread_barrier_wait(&both_running);
	for (;;)
		pause();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t bystander;

	message = strdup(argv[argc - 1]);
	pthread_barrier_init(&both_running, NULL, 2);
	pthread_create(&bystander, NULL, wait_forever, NULL);
	pthread_barrier_wait(&both_running);
	stumble((int *)(16L * argc), argc * 1.25);
	return message[0];
}
