/* How a parent learns of a child's end, and what the child cost. */
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/times.h>

#include "children.h"

TEST_IN_CHILD(wait, reports_exit_codes_and_signals)
{
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
	FORK(exiting) _exit(0x1ff);
	FORK(faulting) write_byte(map_anonymous(PAGE, PROT_NONE));
	FORK(aborting) abort();
	FORK(sleeping) sleep_for(PATIENCE);
	EQ(waitpid(sleeping, NULL, WNOHANG), 0);
	OK(kill(sleeping, SIGTERM));
	DIES_OF(sleeping, SIGTERM);
	DIES_OF(aborting, SIGABRT);
	DIES_OF(faulting, SIGSEGV);
	EXITS(exiting, 0xff);
	FAILS(wait(NULL), ECHILD);
}

TEST(wait, can_leave_the_zombie)
{
	siginfo_t info;

	FORK(child) _exit(6);
	OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	EQ(info.si_code, CLD_EXITED);
	OK(kill(child, 0));
	EXITS(child, 6);
	FAILS(kill(child, 0), ESRCH);
}

TEST_IN_CHILD(wait, sigchld_is_handled_before_wait_returns)
{
	record(SIGCHLD, SA_RESTART);
	for (int i = 1; i <= 8; i++) {
		FORK(child) _exit(i);
		EXITS(child, i);
		EQ(signals_seen, i);
		EQ(last_signal.si_code, CLD_EXITED);
		EQ(last_signal.si_pid, child);
		EQ(last_signal.si_status, i);
	}
	FORK(killed) raise(SIGTERM);
	DIES_OF(killed, SIGTERM);
	EQ(last_signal.si_code, CLD_KILLED);
	EQ(last_signal.si_status, SIGTERM);
}

TEST_IN_CHILD(wait, ignoring_sigchld_reaps)
{
	signal(SIGCHLD, SIG_IGN);
	FORK(child) sleep_for(5 * MS);
	FAILS(wait(NULL), ECHILD);
	EVENTUALLY(kill(child, 0) == -1);
}

static long processor_time(const struct rusage *usage)
{
	return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * SECOND +
	       (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

TEST_IN_CHILD(wait, accounts_for_children)
{
	struct rusage one, all;
	struct tms ticks;

	OK(getrusage(RUSAGE_CHILDREN, &all));
	EQ(processor_time(&all), 0);
	FORK(child)
	{
		map_filled(8 * MIB, 1);
		while (clock_ns(CLOCK_PROCESS_CPUTIME_ID) < 80 * MS)
			for (volatile int i = 0; i < 100000; i++)
				continue;
	}
	EQ(wait4(child, NULL, 0, &one), child);
	GE(processor_time(&one), 60 * MS);
	GE(one.ru_maxrss * KIB, 4 * MIB);
	OK(getrusage(RUSAGE_CHILDREN, &all));
	GE(processor_time(&all), 60 * MS);
	times(&ticks);
	GE((ticks.tms_cutime + ticks.tms_cstime) * SECOND / sysconf(_SC_CLK_TCK), 40 * MS);
}

static void adopt_an_orphan(void)
{
	pid_t adopter = getpid(), *orphan = map_shared(PAGE, -1);

	FORK(parent)
	{
		EQ(getppid(), adopter);
		FORK(child)
		{
			EVENTUALLY(getppid() == adopter);
			_exit(8);
		}
		*orphan = child;
	}
	EXITS(parent, 0);
	EXITS(*orphan, 8);
	OK(munmap(orphan, PAGE));
}

TEST_ALONE(wait, init_adopts_orphans, 0)
{
	EQ(getpid(), 1);
	adopt_an_orphan();
}

TEST_IN_CHILD(wait, a_subreaper_adopts_orphans)
{
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0));
	adopt_an_orphan();
}
