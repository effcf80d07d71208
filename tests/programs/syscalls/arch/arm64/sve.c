/* SVE's vector lengths. On a CPU without SVE, these cases see it refused. */
#include <sys/prctl.h>
#include <sys/time.h>

#include "arch/arch.h"
#include "arm64.h"
#include "test.h"

INSTRUCTION(store_length, "rdvl x1, 1\nstr x1, [x0]")

static long running_length(void)
{
	long length;

	store_length(&length);
	return length;
}

/* Asks for a length in bytes, and returns what the thread got, which is 0 without SVE. */
static long choose_length(long wanted)
{
	long length;

	if (!has_sve()) {
		FAILS(prctl(PR_SVE_SET_VL, wanted), EINVAL);
		FAILS(prctl(PR_SVE_GET_VL), EINVAL);
		return 0;
	}
	length = OK(prctl(PR_SVE_SET_VL, wanted));
	CHECK(length >= 16 && length <= wanted);
	EQ(prctl(PR_SVE_GET_VL), length);
	EQ(running_length(), length);
	return length;
}

TEST(sve, executes_only_if_advertised)
{
	long length;

	EQ(fault_of(store_length, &length).si_signo, has_sve() ? 0 : SIGILL);
	FAILS(prctl(PR_SVE_SET_VL, 17L), EINVAL);
}

static atomic_int holding, release;

static void *hold_own_length(void *index)
{
	long length = choose_length(16L << (long)index % 5);

	CHECK(arch_hold_vectors((long)index, &holding, &release));
	CHECK(!length || running_length() == length);
	return NULL;
}

static void clobber(int number, siginfo_t *info, void *context)
{
	arch_clobber_vectors();
	signals_seen++;
}

TEST(sve, threads_of_different_lengths_survive_switches_and_handlers)
{
	int count = core_count() + 4;
	pthread_t threads[count];

	holding = release = 0;
	handle(SIGUSR1, clobber, 0);
	for (long i = 0; i < count; i++)
		threads[i] = spawn(hold_own_length, (void *)i);
	EVENTUALLY(holding == count);
	for (int i = 0; i < count; i++)
		EQ(pthread_kill(threads[i], SIGUSR1), 0);
	EVENTUALLY(signals_seen == count);
	release = 1;
	for (int i = 0; i < count; i++)
		join(threads[i]);
}

static volatile long length_in_frame;

static void note_length(int number, siginfo_t *info, void *context)
{
	struct sve_context *saved = frame_record(context, SVE_MAGIC);

	length_in_frame = saved ? saved->vl : 0;
}

static void *expect_length_in_frame(void *length)
{
	length_in_frame = -1;
	raise(SIGUSR1);
	EQ(length_in_frame, length);
	return NULL;
}

static void *pass_length_on(void *unused)
{
	return join(spawn(expect_length_in_frame, (void *)choose_length(32)));
}

TEST(sve, new_thread_inherits_the_length_and_its_frames_say_so)
{
	handle(SIGUSR1, note_length, 0);
	run_threads(1, pass_length_on);
}
