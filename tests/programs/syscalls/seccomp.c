/* Filters that the program adds. A filter dies with its thread, so each case uses a thread of its
 * own. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "arch/arch.h"
#include "test.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

#define TEST_IN_THREAD(name)             \
	static void *name(void *unused); \
	TEST(seccomp, name)              \
	{                                \
		run_threads(1, name);    \
	}                                \
	static void *name(void *unused)

static long install(struct sock_filter *code, int length, int flags)
{
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		       &(struct sock_fprog){length, code});
}

static void filter_with_flags(int call, uint32_t action, int flags)
{
	struct sock_filter code[] = {
		LOAD(arch),     UNLESS_EQUAL_SKIP(arch_audit_id, 3),
		LOAD(nr),       UNLESS_EQUAL_SKIP(call, 1),
		RETURN(action), RETURN(SECCOMP_RET_ALLOW),
	};

	EQ(install(code, COUNT(code), flags), 0);
}

static void filter(int call, uint32_t action)
{
	filter_with_flags(call, action, 0);
}

TEST_IN_THREAD(denies_local_and_delegated_calls)
{
	static const int calls[] = {SYS_getpid, SYS_sched_yield, SYS_mlock,
				    SYS_uname,  SYS_dup,         SYS_getcwd};

	for (int i = 0; i < COUNT(calls); i++) {
		filter(calls[i], SECCOMP_RET_ERRNO | EXDEV);
		FAILS(syscall(calls[i], 0, 0, 0), EXDEV);
	}
	EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
	EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
	return NULL;
}

TEST_IN_THREAD(sees_arguments)
{
	struct sock_filter code[] = {
		LOAD(nr),
		UNLESS_EQUAL_SKIP(SYS_mprotect, 4),
		LOAD(args[2]),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, PROT_EXEC),
		UNLESS_EQUAL_SKIP(PROT_EXEC, 1),
		RETURN(SECCOMP_RET_ERRNO | EPERM),
		RETURN(SECCOMP_RET_ALLOW),
	};
	char *page = map_filled(PAGE, 0);

	OK(install(code, COUNT(code), 0));
	OK(mprotect(page, PAGE, PROT_READ));
	FAILS(mprotect(page, PAGE, PROT_READ | PROT_EXEC), EPERM);
	OK(munmap(page, PAGE));
	return NULL;
}

TEST_IN_THREAD(strictest_then_newest_filter_wins)
{
	filter(SYS_getpid, SECCOMP_RET_ERRNO | EXDEV);
	filter(SYS_getpid, SECCOMP_RET_ERRNO | ENOTTY);
	filter(SYS_getpid, SECCOMP_RET_ALLOW);
	FAILS(syscall(SYS_getpid), ENOTTY);
	return NULL;
}

static void *expect_getpid_denied(void *unused)
{
	FAILS(syscall(SYS_getpid), EXDEV);
	return NULL;
}

static void *deny_getpid_and_spawn(void *unused)
{
	filter(SYS_getpid, SECCOMP_RET_ERRNO | EXDEV);
	run_threads(1, expect_getpid_denied);
	return NULL;
}

TEST(seccomp, binds_new_threads_but_not_the_creator)
{
	run_threads(1, deny_getpid_and_spawn);
	OK(syscall(SYS_getpid));
}

static void emulate_call(int number, siginfo_t *info, void *context)
{
	last_signal = *info;
	arch_set_call_result(context, 4321);
}

TEST_IN_THREAD(trap_lets_a_handler_answer)
{
	handle(SIGSYS, emulate_call, 0);
	filter(SYS_getpid, SECCOMP_RET_TRAP | 99);
	EQ(syscall(SYS_getpid), 4321);
	EQ(last_signal.si_syscall, SYS_getpid);
	EQ(last_signal.si_arch, arch_audit_id);
	EQ(last_signal.si_errno, 99);
	return NULL;
}

TEST_IN_THREAD(clocks_need_no_call)
{
	filter(SYS_clock_gettime, SECCOMP_RET_ERRNO | EXDEV);
	filter(SYS_gettimeofday, SECCOMP_RET_ERRNO | EXDEV);
	GE(clock_ns(CLOCK_MONOTONIC), 1);
	GE(clock_ns(CLOCK_REALTIME), 1);
	return NULL;
}

TEST_IN_THREAD(spares_the_runtimes_own_calls)
{
	filter(SYS_ioctl, SECCOMP_RET_KILL_PROCESS);
	filter(SYS_pread64, SECCOMP_RET_KILL_PROCESS);
	int file = paged_file(1);
	char *view = OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0));

	EQ(view[0], 1);
	OK(munmap(view, PAGE));
	close(file);
	return NULL;
}

TEST_IN_THREAD(rejects_bad_programs)
{
	struct sock_filter no_return[] = {LOAD(nr)};
	struct sock_filter jumps_out[] = {UNLESS_EQUAL_SKIP(0, 9), RETURN(SECCOMP_RET_ALLOW)};
	struct sock_filter reads_out[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64),
					  RETURN(SECCOMP_RET_ALLOW)};

	FAILS(install(no_return, 0, 0), EINVAL);
	FAILS(install(no_return, 1, 0), EINVAL);
	FAILS(install(jumps_out, 2, 0), EINVAL);
	FAILS(install(reads_out, 2, 0), EINVAL);
	FAILS(install((void *)64, 1, 0), EFAULT);
	return NULL;
}

static atomic_int progress;

static void *await_filter(void *unused)
{
	EVENTUALLY(progress);
	return expect_getpid_denied(NULL);
}

TEST_ALONE(seccomp, tsync_binds_running_threads, 0)
{
	pthread_t other = spawn(await_filter, NULL);

	filter_with_flags(SYS_getpid, SECCOMP_RET_ERRNO | EXDEV, SECCOMP_FILTER_FLAG_TSYNC);
	progress = 1;
	join(other);
}

static void *yield_under(void *action)
{
	filter(SYS_sched_yield, (uintptr_t)action);
	progress = thread_id();
	sched_yield();
	_exit(1);
}

TEST_ALONE(seccomp, kill_thread_spares_the_rest, 45)
{
	spawn(yield_under, (void *)SECCOMP_RET_KILL_THREAD);
	EVENTUALLY(progress && syscall(SYS_tgkill, getpid(), (int)progress, 0) == -1);
	_exit(45);
}

TEST_ALONE(seccomp, kill_process_ignores_handlers, 128 + SIGSYS)
{
	record(SIGSYS, 0);
	join(spawn(yield_under, (void *)SECCOMP_RET_KILL_PROCESS));
}
