/* Vector and floating-point state across thread switches and signal handlers. */
#include <fenv.h>
#include <sys/time.h>

#include "arch/arch.h"
#include "test.h"

static atomic_int holding, release;

static void *hold_vectors(void *seed)
{
	CHECK(arch_hold_vectors((long)seed, &holding, &release));
	return NULL;
}

TEST(vectors, survive_preemption)
{
	int count = 2 * core_count() + 1;
	pthread_t threads[count];

	holding = release = 0;
	for (long i = 0; i < count; i++)
		threads[i] = spawn(hold_vectors, (void *)i);
	EVENTUALLY(holding == count);
	sleep_for(100 * MS);
	release = 1;
	for (int i = 0; i < count; i++)
		join(threads[i]);
}

static void clobber(int number, siginfo_t *info, void *context)
{
	arch_clobber_vectors();
	if (holding && ++signals_seen == 5)
		release = 1;
}

TEST(vectors, survive_handlers)
{
	holding = release = 0;
	handle(SIGALRM, clobber, 0);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
	hold_vectors((void *)9);
}

static void *keep_rounding_mode(void *index)
{
	int mode = (long)index % 2 ? FE_UPWARD : FE_DOWNWARD;
	volatile double one = 1, tiny = 1e-30;

	EQ(fegetround(), FE_TOWARDZERO);
	fesetround(mode);
	for (int i = 0; i < 10; i++) {
		sleep_for(MS);
		EQ(fegetround(), mode);
		EQ(one + tiny > one, mode == FE_UPWARD);
	}
	return NULL;
}

TEST(vectors, rounding_mode_is_inherited_then_private)
{
	int after;

	fesetround(FE_TOWARDZERO);
	run_threads(core_count() + 2, keep_rounding_mode);
	after = fegetround();
	fesetround(FE_TONEAREST);
	EQ(after, FE_TOWARDZERO);
}

static void round_upward(int number, siginfo_t *info, void *context)
{
	fesetround(FE_UPWARD);
}

TEST(vectors, return_from_handler_restores_rounding_mode)
{
	handle(SIGUSR1, round_upward, 0);
	raise(SIGUSR1);
	EQ(fegetround(), FE_TONEAREST);
}
