/* Signals that arrive while a thread waits, in its own kernel or in a delegated call. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>

#include "test.h"

static int ends[2];

static void signal_every(long microseconds)
{
	OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL));
}

static void close_pipe(void)
{
	signal_every(0);
	close(ends[0]);
	close(ends[1]);
}

TEST(interruption, read_fails_without_restart)
{
	char byte;

	OK(pipe(ends));
	record(SIGALRM, 0);
	signal_every(20000);
	FAILS(read(ends[0], &byte, 1), EINTR);
	GE(signals_seen, 1);
	close_pipe();
}

static void feed_pipe_at_third(int number, siginfo_t *info, void *context)
{
	if (++signals_seen == 3)
		EQ(write(ends[1], "x", 1), 1);
}

TEST(interruption, read_restarts)
{
	char byte;

	OK(pipe(ends));
	handle(SIGALRM, feed_pipe_at_third, SA_RESTART);
	signal_every(20000);
	EQ(read(ends[0], &byte, 1), 1);
	close_pipe();
}

TEST(interruption, poll_never_restarts)
{
	record(SIGALRM, SA_RESTART);
	signal_every(20000);
	FAILS(poll(NULL, 0, 20000), EINTR);
}

TEST(interruption, partial_write_returns_its_count)
{
	static char data[MIB];

	OK(pipe(ends));
	record(SIGALRM, SA_RESTART);
	signal_every(200000);
	EQ(write(ends[1], data, sizeof(data)), fcntl(ends[1], F_GETPIPE_SZ));
	close_pipe();
}

TEST(interruption, blocked_or_ignored_signals_do_not_wake)
{
	signal(SIGALRM, SIG_IGN);
	signal_every(10000);
	EQ(poll(NULL, 0, 50), 0);
	block(SIGALRM);
	record(SIGALRM, 0);
	EQ(poll(NULL, 0, 50), 0);
}

#define MESSAGES 500

static void *read_in_order(void *unused)
{
	for (int i = 0, message; i < MESSAGES; i++) {
		EQ(read(ends[0], &message, sizeof(message)), sizeof(message));
		EQ(message, i);
	}
	return NULL;
}

/* A signal that races with a finishing call must neither lose its result nor repeat it. */
TEST(interruption, storm_loses_no_data)
{
	pthread_t reader;

	OK(pipe(ends));
	record(SIGUSR1, SA_RESTART);
	reader = spawn(read_in_order, NULL);
	for (int i = 0; i < MESSAGES; i++) {
		EQ(pthread_kill(reader, SIGUSR1), 0);
		EQ(write(ends[1], &i, sizeof(i)), sizeof(i));
	}
	join(reader);
	close_pipe();
}

/* `wait` must let SIGALRM in, whether it is already pending or comes later, and then block it
 * again. */
static void check_temporary_mask(int (*wait)(const sigset_t *))
{
	sigset_t none;

	sigemptyset(&none);
	record(SIGALRM, SA_RESTART);
	block(SIGALRM);
	raise(SIGALRM);
	FAILS(wait(&none), EINTR);
	EQ(signals_seen, 1);
	CHECK(is_blocked(SIGALRM));

	OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 30000}}, NULL));
	FAILS(wait(&none), EINTR);
	EQ(signals_seen, 2);
	CHECK(is_blocked(SIGALRM));
}

static int wait_in_ppoll(const sigset_t *mask)
{
	return ppoll(NULL, 0, &(struct timespec){20, 0}, mask);
}

static int wait_in_pselect(const sigset_t *mask)
{
	return pselect(0, NULL, NULL, NULL, &(struct timespec){20, 0}, mask);
}

static int poller;

static int wait_in_epoll(const sigset_t *mask)
{
	struct epoll_event event;

	return epoll_pwait(poller, &event, 1, 20000, mask);
}

TEST(interruption, sigsuspend_mask)
{
	check_temporary_mask(sigsuspend);
}

TEST(interruption, ppoll_mask)
{
	check_temporary_mask(wait_in_ppoll);
}

TEST(interruption, pselect_mask)
{
	check_temporary_mask(wait_in_pselect);
}

TEST(interruption, epoll_pwait_mask)
{
	poller = OK(epoll_create1(0));
	check_temporary_mask(wait_in_epoll);
	close(poller);
}

TEST(interruption, temporary_mask_holds_a_signal_back)
{
	sigset_t mask = set_of(SIGALRM);

	record(SIGALRM, 0);
	signal_every(10000);
	EQ(ppoll(NULL, 0, &(struct timespec){0, 50 * MS}, &mask), 0);
	GE(signals_seen, 1);
	CHECK(!is_blocked(SIGALRM));
}

TEST(interruption, sigtimedwait_takes_a_later_signal)
{
	sigset_t set = set_of(SIGALRM);

	block(SIGALRM);
	signal_every(20000);
	EQ(sigtimedwait(&set, NULL, &(struct timespec){20, 0}), SIGALRM);
}
