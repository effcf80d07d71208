/* Calls that C libraries answer from the vDSO, replace with others, or keep to themselves. */
#include <linux/futex.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/timex.h>

#include "scratch.h"

TEST(direct, time_of_day_agrees_with_the_clock)
{
	long before = clock_ns(CLOCK_REALTIME) / 1000;
	struct timeval time;

	CALL(gettimeofday, &time, NULL);
	GE(time.tv_sec * 1000000 + time.tv_usec, before);
	GE(clock_ns(CLOCK_REALTIME) / 1000, time.tv_sec * 1000000 + time.tv_usec);
}

/* With no mode set, these calls only read. */
TEST(direct, clock_discipline_can_be_read)
{
	struct timex first = {0}, second = {0};

	CALL(adjtimex, &first);
	CALL(clock_adjtime, CLOCK_REALTIME, &second);
	CHECK(first.tick >= 9000 && first.tick <= 11000);
	LT(labs(first.time.tv_sec - time(NULL)), PATIENCE / SECOND);
	LT(labs(second.time.tv_sec - time(NULL)), PATIENCE / SECOND);
}

static void *compare_core(void *index)
{
	unsigned core = -1, node = -1;

	pin_to_nth_core((long)index);
	CALL(getcpu, &core, &node, NULL);
	EQ(core, sched_getcpu());
	LT(node, 1024);
	return NULL;
}

TEST(direct, getcpu_follows_affinity)
{
	run_threads(2, compare_core);
}

TEST(direct, getrlimit_and_setrlimit)
{
	struct rlimit old, seen;

	CALL(getrlimit, RLIMIT_STACK, &old);
	CALL(setrlimit, RLIMIT_STACK, (&(struct rlimit){3 * MIB, old.rlim_max}));
	CALL(getrlimit, RLIMIT_STACK, &seen);
	EQ(seen.rlim_cur, 3 * MIB);
	CALL(prlimit64, 0, RLIMIT_STACK, &old, &seen);
	EQ(seen.rlim_cur, 3 * MIB);
}

TEST(direct, signal_reaches_a_thread_with_its_value)
{
	siginfo_t info = {.si_code = SI_QUEUE};

	info.si_value.sival_int = 42;
	record(SIGUSR1, 0);
	CALL(rt_tgsigqueueinfo, getpid(), thread_id(), SIGUSR1, &info);
	EQ(signals_seen, 1);
	EQ(last_signal.si_value.sival_int, 42);
	CALL(tkill, thread_id(), SIGUSR1);
	EQ(signals_seen, 2);
	EQ(last_signal.si_code, SI_TKILL);
}

static void *leave_past_the_library(void *word)
{
	struct robust_list_head own = {.list.next = &own.list}, *head;
	size_t size;

	CALL(set_robust_list, &own, sizeof(own));
	CALL(get_robust_list, 0, &head, &size);
	EQ(head, &own);
	EQ(size, sizeof(own));
	EQ(RAW(set_tid_address, word), thread_id());
	return (void *)RAW(exit, 0);
}

TEST_IN_CHILD(direct, exit_clears_the_chosen_word)
{
	static atomic_int word = 1;

	spawn(leave_past_the_library, &word);
	EVENTUALLY(!word);
}

static bool is_resident(void *page)
{
	unsigned char state;

	OK(mincore(page, PAGE, &state));
	return state & 1;
}

TEST_IN_CHILD(direct, locking_on_fault_leaves_pages_absent)
{
	const int on_fault = 1;
	char *page = map_anonymous(PAGE, PROT_READ | PROT_WRITE);

	CALL(mlock2, page, PAGE, on_fault);
	CHECK(!is_resident(page));
	CALL(mlock2, page, PAGE, 0);
	CHECK(is_resident(page));
}
