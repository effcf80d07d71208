/* Process groups, stopping and continuing, and the terminal's part in them. */
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <termios.h>

#include "children.h"

TEST_IN_CHILD(jobs, signals_reach_one_whole_group)
{
	struct gate finished = new_gate();

	EQ(setsid(), getpid());
	FORK(member) sleep_for(PATIENCE);
	FORK(outsider) pass_gate(finished);
	FORK(follower) sleep_for(PATIENCE);
	OK(setpgid(outsider, outsider));
	OK(setpgid(follower, outsider));
	EQ(getpgid(member), getpid());
	EQ(getsid(outsider), getpid());
	record(SIGUSR1, 0);
	OK(kill(0, SIGUSR1));
	EQ(signals_seen, 1);
	DIES_OF(member, SIGUSR1);
	FAILS(waitpid(0, NULL, WNOHANG), ECHILD);
	OK(kill(-outsider, SIGTERM));
	DIES_OF(outsider, SIGTERM);
	DIES_OF(follower, SIGTERM);
}

static void *count_for_ever(void *counter)
{
	for (;;)
		++*(atomic_long *)counter;
	return NULL;
}

/* Two threads that make no calls and end with their parent. */
static pid_t start_counting(atomic_long *counters)
{
	FORK(child)
	{
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0));
		/* An orphaned group would ignore SIGTSTP. */
		OK(setpgid(0, 0));
		spawn(count_for_ever, &counters[1]);
		count_for_ever(&counters[0]);
	}
	EVENTUALLY(counters[0] && counters[1]);
	return child;
}

static void stop_and_continue(int number)
{
	atomic_long *counters = map_shared(PAGE, -1);
	pid_t child = start_counting(counters);

	OK(kill(child, number));
	STOPS_WITH(child, number);
	counters[0] = counters[1] = 0;
	sleep_for(50 * MS);
	EQ(counters[0] + counters[1], 0);
	OK(kill(child, SIGCONT));
	CHECK(WIFCONTINUED(status_of(child, WCONTINUED)));
	EVENTUALLY(counters[0] && counters[1]);
	OK(kill(child, number));
	STOPS_WITH(child, number);
	OK(kill(child, SIGKILL));
	DIES_OF(child, SIGKILL);
}

TEST_IN_CHILD(jobs, sigstop_halts_computing)
{
	stop_and_continue(SIGSTOP);
}

TEST_IN_CHILD(jobs, sigtstp_halts_computing)
{
	stop_and_continue(SIGTSTP);
}

TEST_IN_CHILD(jobs, sigkill_ends_computing)
{
	atomic_long *counters = map_shared(PAGE, -1);
	pid_t child = start_counting(counters);

	OK(kill(child, SIGKILL));
	DIES_OF(child, SIGKILL);
	counters[0] = counters[1] = 0;
	sleep_for(20 * MS);
	EQ(counters[0] + counters[1], 0);
}

TEST_IN_CHILD(jobs, sigcont_runs_its_handler)
{
	FORK(child)
	{
		record(SIGCONT, 0);
		raise(SIGSTOP);
		EQ(signals_seen, 1);
	}
	STOPS_WITH(child, SIGSTOP);
	OK(kill(child, SIGCONT));
	EXITS(child, 0);
}

TEST_IN_CHILD(jobs, a_background_read_stops_until_foreground)
{
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY)), terminal;
	char line[8];

	OK(setsid());
	OK(unlockpt(master));
	terminal = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
	OK(ioctl(terminal, TIOCSCTTY, 0));
	FORK(job)
	{
		OK(setpgid(0, 0));
		EQ(read(terminal, line, sizeof(line)), 3);
	}
	STOPS_WITH(job, SIGTTIN);
	OK(tcsetpgrp(terminal, job));
	EQ(write(master, "go\n", 3), 3);
	OK(kill(-job, SIGCONT));
	EXITS(job, 0);
	/* Exit closes the master, which hangs up on the session's leader. */
	signal(SIGHUP, SIG_IGN);
}

TEST_IN_CHILD(jobs, a_background_read_runs_a_handler)
{
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY)), terminal;
	char line[8];

	OK(setsid());
	OK(unlockpt(master));
	terminal = OK(open(ptsname(master), O_RDWR));
	FORK(job)
	{
		OK(setpgid(0, 0));
		record(SIGTTIN, 0);
		FAILS(read(terminal, line, sizeof(line)), EINTR);
		GE(signals_seen, 1);
		signal(SIGTTIN, SIG_IGN);
		FAILS(read(terminal, line, sizeof(line)), EIO);
	}
	EXITS(job, 0);
	signal(SIGHUP, SIG_IGN);
}

TEST_IN_CHILD(jobs, a_stop_does_not_start_a_sleep_again)
{
	long began = now();

	FORK(child)
	{
		OK(setpgid(0, 0));
		/* The sleep would never end if it began anew after each stop. */
		OK(nanosleep(&(struct timespec){.tv_nsec = 300 * MS}, NULL));
	}
	for (int status = 1; status;) {
		LT(now() - began, PATIENCE);
		sleep_for(50 * MS);
		OK(kill(child, SIGTSTP));
		status = status_of(child, WUNTRACED);
		kill(child, SIGCONT);
	}
}
