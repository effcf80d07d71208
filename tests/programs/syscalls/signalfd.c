/* Signals read from a descriptor. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "children.h"

static int descriptor_for(int number, int flags)
{
	sigset_t set = set_of(number);

	block(number);
	return OK(signalfd(-1, &set, flags));
}

static struct signalfd_siginfo next_signal(int descriptor)
{
	struct signalfd_siginfo info;

	EQ(read(descriptor, &info, sizeof(info)), sizeof(info));
	return info;
}

TEST_IN_CHILD(signalfd, poll_follows_what_is_pending)
{
	struct pollfd ready = {.fd = descriptor_for(SIGUSR1, SFD_NONBLOCK), .events = POLLIN};
	struct signalfd_siginfo info;

	block(SIGUSR2);
	raise(SIGUSR2);
	EQ(poll(&ready, 1, 0), 0);
	raise(SIGUSR1);
	EQ(poll(&ready, 1, 0), 1);
	EQ(next_signal(ready.fd).ssi_signo, SIGUSR1);
	EQ(poll(&ready, 1, 0), 0);
	FAILS(read(ready.fd, &info, sizeof(info)), EAGAIN);
	/* This would be fatal if the read had left it pending. */
	unblock(SIGUSR1);
}

TEST_IN_CHILD(signalfd, epoll_wakes_for_a_childs_exit)
{
	int signals = descriptor_for(SIGCHLD, 0), poller = OK(epoll_create1(0));
	struct epoll_event event = {.events = EPOLLIN};
	struct signalfd_siginfo info;

	OK(epoll_ctl(poller, EPOLL_CTL_ADD, signals, &event));
	FORK(child)
	{
		sleep_for(10 * MS);
		_exit(3);
	}
	EQ(epoll_wait(poller, &event, 1, PATIENCE / MS), 1);
	info = next_signal(signals);
	EQ(info.ssi_pid, child);
	EQ(info.ssi_status, 3);
	EQ(epoll_wait(poller, &event, 1, 0), 0);
	EXITS(child, 3);
}

TEST_IN_CHILD(signalfd, read_waits_for_queued_values)
{
	int signals = descriptor_for(SIGRTMIN, 0);

	FORK(child)
	{
		sleep_for(10 * MS);
		for (int i = 1; i <= 3; i++)
			OK(sigqueue(getppid(), SIGRTMIN, (union sigval){.sival_int = i}));
	}
	for (int i = 1; i <= 3; i++)
		EQ(next_signal(signals).ssi_int, i);
	EXITS(child, 0);
}
