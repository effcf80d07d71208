/*
 * The proxy's seccomp filters.
 *
 * The co-kernel applies the container's filter to the program's calls. The same filter is
 * installed here, because a program can take its proxy over and make calls from there. A prefix
 * lets through what the proxy itself needs, none of which reaches outside the container.
 */

#include "proxy.h"

#include <linux/fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#define MAX_PREFIX_LENGTH 160
#define NUMBER offsetof(struct seccomp_data, nr)
/* The low half of an argument. Linux ignores the high half of all those that are tested here. */
#define ARGUMENT(index) (offsetof(struct seccomp_data, args) + 8 * (index))

/* Allows call @number if the field at @offset has @value. */
struct permission {
	__u32 number;
	__u32 offset;
	__u32 value;
};

#define ALWAYS(name) { __NR_##name, NUMBER, __NR_##name }
#define ONLY_WITH(name, index, value) { __NR_##name, ARGUMENT(index), value }

static struct sock_filter *emit(struct sock_filter *next, __u16 code, __u32 operand, __u8 if_false)
{
	*next = (struct sock_filter){ .code = code, .jf = if_false, .k = operand };
	return next + 1;
}

/* Writes instructions that allow what @permissions list, and go on to the next for all else. */
static struct sock_filter *emit_prefix(struct sock_filter *next,
				       const struct permission *permissions, size_t count)
{
	const __u16 load = BPF_LD | BPF_W | BPF_ABS, expect = BPF_JMP | BPF_JEQ | BPF_K;

	next = emit(next, load, offsetof(struct seccomp_data, arch), 0);
	next = emit(next, expect, arch_audit_id, 5 * count);
	for (size_t i = 0; i < count; i++) {
		next = emit(next, load, NUMBER, 0);
		next = emit(next, expect, permissions[i].number, 3);
		next = emit(next, load, permissions[i].offset, 0);
		next = emit(next, expect, permissions[i].value, 1);
		next = emit(next, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
	}
	return next;
}

/* Applies to the calling thread, and to those that it starts. */
static void install(struct sock_filter *start, const struct sock_filter *end)
{
	struct sock_fprog program = { .len = end - start, .filter = start };

	if (end - start > BPF_MAXINSNS)
		FAIL(EXIT_RUNTIME_FAILED,
		     "the seccomp filter leaves no room for the proxy's own rules: shorten it");
	require(SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1), "set no_new_privs");
	require(SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), "install a seccomp filter");
}

void confine_twins(void)
{
	static struct sock_filter program[MAX_PREFIX_LENGTH + SKERRY_MAX_FILTER_LENGTH];
	const struct permission own[] = {
		ONLY_WITH(ioctl, 1, SKERRY_IOCTL_SERVE),
		ONLY_WITH(ioctl, 1, SKERRY_IOCTL_SIGNAL),
		ONLY_WITH(ioctl, 1, SKERRY_IOCTL_LAUNCH),
		ONLY_WITH(clone, 0, TWIN_FLAGS),
		ONLY_WITH(mmap, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED),
		ONLY_WITH(fcntl, 1, F_DUPFD_CLOEXEC),
		ONLY_WITH(tgkill, 0, process_id),
		/* What a forked or executed proxy needs to start. */
		ONLY_WITH(ioctl, 1, SKERRY_IOCTL_PASS_SIGNALS),
		ONLY_WITH(clone, 0, THREAD_FLAGS),
		ONLY_WITH(prctl, 0, PR_SET_NO_NEW_PRIVS),
		ONLY_WITH(seccomp, 0, SECCOMP_SET_MODE_FILTER),
		ONLY_WITH(prlimit64, 0, 0),
		ONLY_WITH(futex, 1, FUTEX_WAIT_PRIVATE),
		ONLY_WITH(futex, 1, FUTEX_WAKE_PRIVATE),
		ALWAYS(close_range),
		ALWAYS(getpid),
		ALWAYS(close),
		ALWAYS(gettid),
		ALWAYS(rt_sigaction),
		ALWAYS(rt_sigprocmask),
		ALWAYS(rt_sigreturn),
		ALWAYS(restart_syscall),
		ALWAYS(exit),
		ALWAYS(exit_group),
	};
	_Static_assert(3 + 5 * LENGTH(own) <= MAX_PREFIX_LENGTH, "the prefix fits");
	/* A filter may count on starting with 0 in its accumulator. */
	struct sock_filter *rest = emit(emit_prefix(program, own, LENGTH(own)), BPF_LD | BPF_IMM, 0, 0);
	struct skerry_list list = { .entries = (__u64)rest, .capacity = SKERRY_MAX_FILTER_LENGTH };

	require(module_call(SKERRY_IOCTL_LIST_FILTER, &list), "read the seccomp filter");
	if (list.count)
		install(program, rest + list.count);
}

/* This thread keeps its credentials when the program drops them, so it may use them for nothing. */
void confine_signal_thread(void)
{
	static const struct permission own[] = {
		ONLY_WITH(ioctl, 1, SKERRY_IOCTL_PASS_SIGNALS),
		ALWAYS(close_range),
		ONLY_WITH(futex, 1, FUTEX_WAKE_PRIVATE),
	};
	struct sock_filter program[MAX_PREFIX_LENGTH];

	install(program, emit(emit_prefix(program, own, LENGTH(own)), BPF_RET | BPF_K,
			      SECCOMP_RET_KILL_PROCESS, 0));
}
