/* Calls that x86-64 keeps, and that newer architectures have only in a more general form. */
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <utime.h>

#include "scratch.h"

TEST_IN_SCRATCH(x86, old_calls_make_names)
{
	struct stat status;

	EQ(write(CALL(creat, "file", 0600), "text", 4), 4);
	CALL(chmod, "file", 0640);
	CALL(access, "file", R_OK);
	FAILS(RAW(access, "file", X_OK), EACCES);
	CALL(link, "file", "hard");
	CALL(symlink, "hard", "soft");
	CALL(stat, "soft", &status);
	EQ(status.st_mode, S_IFREG | 0640);
	EQ(status.st_nlink, 2);
	SAME_TEXT(text_of(CALL(open, "soft", O_RDONLY)), "text");
	CALL(lstat, "soft", &status);
	CHECK(S_ISLNK(status.st_mode));
	CALL(mknod, "fifo", S_IFIFO | 0600, 0);
	EQ(status_at("fifo").st_mode, S_IFIFO | 0600);
	CALL(mkdir, "directory", 0700);
	EQ(status_at("directory").st_mode, S_IFDIR | 0700);
}

TEST_IN_SCRATCH(x86, old_getdents_lists_a_directory)
{
	struct entry {
		unsigned long inode, offset;
		unsigned short size;
		char name[6];
	} entries[16];
	int directory = OK(open(".", O_RDONLY)), found = 0;

	file_with("file", "");
	for (long at = 0, end = CALL(getdents, directory, entries, sizeof(entries)); at < end;) {
		const struct entry *entry = (void *)((char *)entries + at);

		found += !strcmp(entry->name, "file");
		at += entry->size;
	}
	EQ(found, 1);
}

TEST_IN_SCRATCH(x86, old_calls_set_times)
{
	file_with("file", "");
	CALL(utime, "file", (&(struct utimbuf){.actime = 1, .modtime = 1000}));
	EQ(status_at("file").st_mtim.tv_sec, 1000);
	CALL(utimes, "file", ((struct timeval[]){{1, 0}, {1, 2}}));
	EQ(status_at("file").st_mtim.tv_nsec, 2000);
	CALL(futimesat, AT_FDCWD, "file", ((struct timeval[]){{1, 0}, {1, 3}}));
	EQ(status_at("file").st_mtim.tv_nsec, 3000);
}

TEST_IN_SCRATCH(x86, old_calls_wait_for_events)
{
	int poller = CALL(epoll_create, 1), notifier = CALL(inotify_init),
	    counter = CALL(eventfd, 1);
	struct epoll_event event = {.events = EPOLLIN, .data.u64 = 77}, seen = {0};
	fd_set set;

	OK(inotify_add_watch(notifier, ".", IN_CREATE));
	OK(epoll_ctl(poller, EPOLL_CTL_ADD, notifier, &event));
	FD_ZERO(&set);
	FD_SET(notifier, &set);
	FD_SET(counter, &set);
	EQ(RAW(select, counter + 1, &set, NULL, NULL, &(struct timeval){0}), 1);
	CHECK(FD_ISSET(counter, &set) && !FD_ISSET(notifier, &set));
	file_with("file", "");
	EQ(RAW(epoll_wait, poller, &seen, 1, 0), 1);
	EQ(seen.data.u64, 77);
}

TEST(x86, old_signalfd_yields_a_signal)
{
	sigset_t set = set_of(SIGUSR1);
	int signals = CALL(signalfd, -1, &set, 8L);
	struct signalfd_siginfo info;

	block(SIGUSR1);
	raise(SIGUSR1);
	EQ(read(signals, &info, sizeof(info)), sizeof(info));
	EQ(info.ssi_signo, SIGUSR1);
	close(signals);
}

TEST(x86, alarm_is_the_real_timer_and_pause_waits_for_it)
{
	/* It repeats, because the first signal may come before the pause. */
	const struct itimerval often = {{0, 2000}, {0, 2000}};
	struct itimerval before;

	record(SIGALRM, SA_RESTART);
	EQ(RAW(alarm, 1000), 0);
	GE(RAW(alarm, 500), 900);
	OK(setitimer(ITIMER_REAL, &often, &before));
	CHECK(before.it_value.tv_sec > 400 && before.it_value.tv_sec <= 500);
	FAILS(RAW(pause), EINTR);
	GE(signals_seen, 1);
}

TEST(x86, old_calls_tell_the_time_and_the_group)
{
	time_t stored = 0, seconds = CALL(time, &stored);

	EQ(stored, seconds);
	LT(labs(clock_ns(CLOCK_REALTIME) / SECOND - seconds), PATIENCE / SECOND);
	EQ(RAW(getpgrp), getpgid(0));
}

TEST(x86, old_calls_describe_file_systems)
{
	struct {
		int free_blocks;
		unsigned long free_inodes;
		char names[12];
	} usage = {-1, -1, ""};
	enum { INDEX_OF_NAME = 1, NAME_OF_INDEX };
	struct statfs system;
	char name[32];
	long index;

	index = CALL(sysfs, INDEX_OF_NAME, "proc");
	CALL(sysfs, NAME_OF_INDEX, index, name);
	SAME_TEXT(name, "proc");
	OK(statfs("/proc", &system));
	CALL(ustat, status_at("/proc").st_dev, &usage);
	EQ(usage.free_blocks, system.f_bfree);
	EQ(usage.free_inodes, system.f_ffree);
}

TEST_PRIVILEGED(old_calls_change_owners)
{
	file_with("file", "");
	OK(symlink("file", "link"));
	CALL(chown, "link", 1, 2);
	CALL(lchown, "link", 3, 4);
	CHECK(status_at("file").st_uid == 1 && status_at("file").st_gid == 2);
	CHECK(status_at("link").st_uid == 3 && status_at("link").st_gid == 4);
}
