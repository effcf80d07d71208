/* Interval timers, POSIX timers and timer descriptors. */
#include <sys/time.h>
#include <sys/timerfd.h>

#include "test.h"

TEST(timers, alarm_reports_the_rest)
{
	EQ(alarm(100), 0);
	GE(alarm(0), 95);
	EQ(alarm(0), 0);
}

TEST(timers, interval_timer_interrupts_computing)
{
	struct itimerval setting = {{0, 10000}, {0, 10000}};
	long start = now();

	record(SIGALRM, 0);
	OK(setitimer(ITIMER_REAL, &setting, NULL));
	while (signals_seen < 5)
		LT(now() - start, PATIENCE);
	GE(now() - start, 50 * MS);
	OK(getitimer(ITIMER_REAL, &setting));
	EQ(setting.it_interval.tv_usec, 10000);
}

static void compute_until_timer(int which, int number)
{
	long start = now();

	signals_seen = 0;
	record(number, 0);
	OK(setitimer(which, &(struct itimerval){.it_value = {0, 20000}}, NULL));
	while (!signals_seen)
		LT(now() - start, PATIENCE);
	EQ(last_signal.si_signo, number);
}

TEST(timers, profiling_timers_count_computing)
{
	compute_until_timer(ITIMER_PROF, SIGPROF);
	compute_until_timer(ITIMER_VIRTUAL, SIGVTALRM);
}

static timer_t start_timer(struct sigevent event, long first, long interval)
{
	struct itimerspec setting = {timespec_of(interval), timespec_of(first)};
	timer_t timer;

	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	OK(timer_settime(timer, 0, &setting, NULL));
	return timer;
}

TEST(timers, posix_timer_carries_its_value)
{
	struct sigevent event = {.sigev_signo = SIGUSR1, .sigev_value.sival_int = 77};
	long start = now();
	timer_t timer;

	record(SIGUSR1, 0);
	timer = start_timer(event, 20 * MS, 0);
	EVENTUALLY(signals_seen == 1);
	GE(now() - start, 20 * MS);
	EQ(last_signal.si_code, SI_TIMER);
	EQ(last_signal.si_value.sival_int, 77);
	OK(timer_delete(timer));
}

TEST(timers, posix_timer_counts_overruns)
{
	sigset_t set = set_of(SIGRTMIN);
	siginfo_t info;
	timer_t timer;

	block(SIGRTMIN);
	timer = start_timer((struct sigevent){.sigev_signo = SIGRTMIN}, 5 * MS, 5 * MS);
	sleep_for(100 * MS);
	EQ(sigwaitinfo(&set, &info), SIGRTMIN);
	GE(info.si_overrun, 10);
	GE(timer_getoverrun(timer), 10);
	OK(timer_delete(timer));
}

TEST(timers, ignored_expiries_leave_the_count_of_overruns)
{
	sigset_t set = set_of(SIGURG);
	timer_t timer;

	block(SIGURG);
	timer = start_timer((struct sigevent){.sigev_signo = SIGURG}, MS, MS);
	sleep_for(300 * MS);
	OK(sigprocmask(SIG_UNBLOCK, &set, NULL));
	sleep_for(20 * MS);
	GE(timer_getoverrun(timer), 200);
	OK(timer_delete(timer));
}

TEST(timers, deleted_posix_timer_is_silent)
{
	struct itimerspec left;
	timer_t timer;

	record(SIGUSR1, 0);
	timer = start_timer((struct sigevent){.sigev_signo = SIGUSR1}, 100 * SECOND, 0);
	OK(timer_gettime(timer, &left));
	CHECK(left.it_value.tv_sec > 90 && left.it_value.tv_sec <= 100);
	OK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 300 * MS}}, NULL));
	OK(timer_delete(timer));
	sleep_for(350 * MS);
	EQ(signals_seen, 0);
	FAILS(syscall(SYS_timer_delete, 12345), EINVAL);
}

static atomic_int notified;

static void notify(union sigval value)
{
	notified = value.sival_int;
}

/* Both C libraries build this on a timer that is aimed at one thread. */
TEST(timers, posix_timer_notifies_a_thread)
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD,
				 .sigev_notify_function = notify,
				 .sigev_value.sival_int = 5};
	timer_t timer = start_timer(event, 10 * MS, 0);

	EVENTUALLY(notified == 5);
	OK(timer_delete(timer));
}

TEST(timers, descriptor_shares_the_monotonic_clock)
{
	int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
	long end = now() + 50 * MS;
	uint64_t expiries;

	OK(timerfd_settime(timer, TFD_TIMER_ABSTIME,
			   &(struct itimerspec){.it_value = timespec_of(end)}, NULL));
	EQ(read(timer, &expiries, sizeof(expiries)), sizeof(expiries));
	EQ(expiries, 1);
	/* Two kernels may read one counter with slightly different scales. */
	GE(now(), end - 5 * MS);
	LT(now(), end + 2 * SECOND);
	close(timer);
}
