/* Descriptors that report events: epoll, eventfd, timerfd, inotify and pidfds. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>

#include "scratch.h"

TEST_IN_SCRATCH(events, epoll_reports_a_semaphore_once)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.u64 = 77}, seen = {0};
	int poller = OK(epoll_create1(0)),
	    counter = CALL(eventfd2, 2, EFD_SEMAPHORE | EFD_NONBLOCK);
	const struct timespec at_once = {0};
	eventfd_t value;

	OK(epoll_ctl(poller, EPOLL_CTL_ADD, counter, &event));
	EQ(RAW(epoll_pwait2, poller, &seen, 1, &at_once, NULL, 0L), 1);
	EQ(seen.data.u64, 77);
	EQ(RAW(epoll_pwait2, poller, &seen, 1, &at_once, NULL, 0L), 0);
	OK(eventfd_read(counter, &value));
	EQ(value, 1);
	OK(epoll_ctl(poller, EPOLL_CTL_MOD, counter, &event));
	EQ(RAW(epoll_pwait, poller, &seen, 1, 0, NULL, 0L), 1);
	OK(eventfd_read(counter, &value));
	FAILS(eventfd_read(counter, &value), EAGAIN);
}

TEST_IN_SCRATCH(events, pselect_marks_what_is_ready)
{
	int ready = OK(eventfd(1, 0)), idle = OK(eventfd(0, 0));
	fd_set set;

	FD_ZERO(&set);
	FD_SET(ready, &set);
	FD_SET(idle, &set);
	EQ(RAW(pselect6, idle + 1, &set, NULL, NULL, &(struct timespec){0}, NULL), 1);
	CHECK(FD_ISSET(ready, &set) && !FD_ISSET(idle, &set));
}

TEST_IN_SCRATCH(events, timerfd_counts_down_and_expires)
{
	struct itimerspec setting = {.it_interval = {7, 0}, .it_value = {1000, 0}};
	int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
	uint64_t expiries;

	OK(timerfd_settime(timer, 0, &setting, NULL));
	OK(timerfd_gettime(timer, memset(&setting, 0, sizeof(setting))));
	EQ(setting.it_interval.tv_sec, 7);
	CHECK(setting.it_value.tv_sec > 900 && setting.it_value.tv_sec <= 1000);
	CHECK(!has_input(timer));
	OK(timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL));
	EQ(read(timer, &expiries, sizeof(expiries)), sizeof(expiries));
	EQ(expiries, 1);
}

TEST_IN_SCRATCH(events, inotify_names_a_new_file_until_the_watch_goes)
{
	int notifier = CALL(inotify_init1, IN_NONBLOCK);
	int watch = OK(inotify_add_watch(notifier, ".", IN_CREATE));
	struct inotify_event events[8];

	file_with("first", "");
	OK(read(notifier, events, sizeof(events)));
	EQ(events->wd, watch);
	EQ(events->mask, IN_CREATE);
	SAME_TEXT((char *)(events + 1), "first");
	OK(inotify_rm_watch(notifier, watch));
	file_with("second", "");
	EQ(read(notifier, events, sizeof(events)), sizeof(*events));
	EQ(events->mask, IN_IGNORED);
}

TEST_IN_SCRATCH(events, pidfd_lends_a_descriptor_and_sends_a_signal)
{
	const int number = 100;
	struct gate opened = new_gate();
	int process;

	FORK(child)
	{
		OK(dup2(file_with("file", "the child's"), number));
		open_gate(opened);
		pass_gate(new_gate());
	}
	pass_gate(opened);
	process = CALL(pidfd_open, child, 0);
	SAME_TEXT(text_of(CALL(pidfd_getfd, process, number, 0)), "the child's");
	CHECK(!has_input(process));
	CALL(pidfd_send_signal, process, SIGTERM, NULL, 0);
	DIES_OF(child, SIGTERM);
	CHECK(has_input(process));
}
