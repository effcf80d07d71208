/* The ways to make a process, and the state that it inherits. */
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "children.h"

static void *fork_here(void *unused)
{
	static _Thread_local volatile int mine;
	pid_t parent = getpid();

	mine = 5;
	FORK(child)
	{
		EQ(mine, 5);
		EQ(thread_id(), getpid());
		EQ(getppid(), parent);
		FAILS(syscall(SYS_tgkill, getpid(), parent, 0), ESRCH);
	}
	return (void *)(long)child;
}

TEST(fork, from_a_thread_that_then_ends)
{
	pid_t child = (long)join(spawn(fork_here, NULL));

	EXITS(child, 0);
}

TEST_IN_CHILD(fork, copies_descriptors_and_shares_offsets)
{
	int hole = temp_file(0), file = paged_file(1), marked = temp_file(O_CLOEXEC);

	close(hole);
	FORK(child)
	{
		EQ(dup(file), hole);
		EQ(fcntl(marked, F_GETFD), FD_CLOEXEC);
		EQ(lseek(file, 9, SEEK_SET), 9);
		OK(close(file));
	}
	EXITS(child, 0);
	EQ(lseek(file, 0, SEEK_CUR), 9);
	EQ(dup(file), hole);
}

TEST_IN_CHILD(fork, keeps_mask_and_handlers_but_nothing_pending)
{
	record(SIGUSR1, 0);
	block(SIGUSR1);
	raise(SIGUSR1);
	alarm(100);
	FORK(child)
	{
		CHECK(is_blocked(SIGUSR1));
		unblock(SIGUSR1);
		EQ(signals_seen, 0);
		raise(SIGUSR1);
		EQ(signals_seen, 1);
		EQ(alarm(0), 0);
	}
	EXITS(child, 0);
	unblock(SIGUSR1);
	EQ(signals_seen, 1);
}

TEST_IN_CHILD(fork, keeps_vector_state)
{
	volatile double one = 1, tiny = 1e-30;

	fesetround(FE_UPWARD);
	CHECK(one + tiny > one);
	FORK(child)
	{
		CHECK(fetestexcept(FE_INEXACT));
		EQ(fegetround(), FE_UPWARD);
		CHECK(one + tiny > one);
	}
	EXITS(child, 0);
}

ROLE(confined)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	EQ(limit.rlim_cur, 200);
	EQ(limit.rlim_max, 300);
	FAILS(dup2(STDOUT_FILENO, 200), EBADF);
	FAILS(syscall(SYS_sched_yield), EXDEV);
	FAILS(syscall(SYS_getcwd, NULL, 0), EXDEV);
	EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
}

TEST_IN_CHILD(fork, and_exec_keep_limits_and_filters)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getcwd, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EXDEV),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {COUNT(code), code};

	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 300}));
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
	FORK(child)
	{
		role_confined(0, NULL);
		BECOME(confined);
	}
	EXITS(child, 0);
}

static void await_exit_through(int pidfd, pid_t child, int code)
{
	siginfo_t info;

	EQ(fcntl(pidfd, F_GETFD), FD_CLOEXEC);
	EQ(poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, PATIENCE / MS), 1);
	OK(waitid(P_PIDFD, pidfd, &info, WEXITED));
	EQ(info.si_pid, child);
	EQ(info.si_status, code);
	close(pidfd);
}

TEST(fork, clone_gives_a_pidfd)
{
	int pidfd = -1;
	pid_t child = OK(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0));

	if (!child)
		_exit(3);
	await_exit_through(pidfd, child, 3);
}

TEST(fork, clone3)
{
	int pidfd = -1;
	pid_t in_child = 0, in_parent = 0, child;
	struct {
		uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls;
	} request = {.flags = CLONE_PIDFD | CLONE_CHILD_SETTID | CLONE_PARENT_SETTID,
		     .pidfd = (uintptr_t)&pidfd,
		     .child_tid = (uintptr_t)&in_child,
		     .parent_tid = (uintptr_t)&in_parent,
		     .exit_signal = SIGCHLD};

	FAILS(syscall(SYS_clone3, &request, 8), EINVAL);
	child = OK(syscall(SYS_clone3, &request, sizeof(request)));
	if (!child)
		_exit(in_child == getpid() ? 4 : CHILD_FAILED);
	await_exit_through(pidfd, child, 4);
	EQ(in_parent, child);
	EQ(in_child, 0);
}

static int write_pid_late(void *place)
{
	sleep_for(10 * MS);
	*(pid_t *)place = getpid();
	return 5;
}

/* Through clone, because musl's vfork is a plain fork on some architectures. */
TEST(fork, vfork_lends_memory_and_holds_the_parent)
{
	static _Alignas(16) char stack[65536];
	static pid_t written;
	pid_t child = OK(clone(write_pid_late, stack + sizeof(stack),
			       CLONE_VM | CLONE_VFORK | SIGCHLD, &written));

	EQ(written, child);
	EXITS(child, 5);
	if (!(child = vfork()))
		_exit(6);
	EXITS(child, 6);
}

ROLE(released)
{
	pass_gate((struct gate){{STDIN_FILENO}});
	EQ(getpgrp(), getpid());
	CHECK(is_blocked(SIGUSR2));
}

TEST_IN_CHILD(fork, posix_spawn)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	struct gate spawned = new_gate();
	sigset_t mask = set_of(SIGUSR2);
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, spawned.ends[0], STDIN_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
	EQ(posix_spawn(&child, SELF, &actions, &attributes, ARGUMENTS("x"), AS(released)), 0);
	open_gate(spawned);
	EXITS(child, 0);
	EQ(posix_spawn(&child, "/tmp/absent/x", NULL, NULL, ARGUMENTS("x"), AS(released)), ENOENT);
	FAILS(wait(NULL), ECHILD);
}
