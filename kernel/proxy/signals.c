/*
 * Signals from Linux.
 *
 * Every thread blocks them all, so none is lost to a default action or to PID 1's rules: the
 * co-kernel decides. One thread waits for those sent to the process, and the module collects those
 * that a call raises on its twin. The exception is the kick, with which the module interrupts a call.
 */

#include "proxy.h"

#include <linux/futex.h>
#include <linux/prctl.h>

/* What rt_sigaction takes. Linux's headers describe an older layout. */
struct signal_action {
	void *handler;
	unsigned long flags;
	void (*restorer)(void);
	__u64 blocked;
};

static int signal_thread_confined;

/* Returns the set that was blocked before. */
__u64 set_blocked_signals(__u64 signals)
{
	__u64 before = 0;

	SYSCALL(rt_sigprocmask, SIG_SETMASK, &signals, &before, sizeof(signals));
	return before;
}

__u64 ignored_signals(void)
{
	struct signal_action action = { 0 };
	__u64 ignored = 0;

	for (int signal = 1; signal <= SIGNAL_COUNT; signal++)
		if (!SYSCALL(rt_sigaction, signal, NULL, &action, sizeof(action.blocked)) &&
		    action.handler == SIG_IGN)
			ignored |= SIGNAL_BIT(signal);
	return ignored;
}

static struct skerry_message signal_message(const siginfo_t *info, __u32 thread)
{
	struct skerry_message message = { .thread = thread };

	__builtin_memcpy(message.args, info, sizeof(message.args));
	return message;
}

static void on_kick(int signal, siginfo_t *info, void *context)
{
	struct skerry_message message;

	(void)signal;
	if (info->si_code == SI_KERNEL) {
		cancel_own_call(context);
		return;
	}
	message = signal_message(info, info->si_code == SI_TKILL ? SYSCALL(gettid) : 0);
	module_call(SKERRY_IOCTL_SIGNAL, &message);
}

static _Noreturn void pass_signals_in(void)
{
	/* This thread has a descriptor table of its own, in which the number never changes. */
	const int fd = own_descriptor();

	confine_signal_thread();
	SYSCALL(close_range, 0, fd - 1);
	SYSCALL(close_range, fd + 1, ~0U);
	__atomic_store_n(&signal_thread_confined, 1, __ATOMIC_RELEASE);
	SYSCALL(futex, &signal_thread_confined, FUTEX_WAKE_PRIVATE, 1);

	for (;;)
		SYSCALL(ioctl, fd, SKERRY_IOCTL_PASS_SIGNALS);
}

/* All signals are blocked, and stay so in the thread that this starts. */
void start_signal_handling(void)
{
	/* Without SA_RESTART, a call that the kick interrupts returns EINTR. */
	const struct signal_action kick = {
		.handler = on_kick,
		.flags = SA_SIGINFO | SA_RESTORER,
		.restorer = arch_signal_return,
	};

	require(SYSCALL(rt_sigaction, SKERRY_KICK_SIGNAL, &kick, NULL, sizeof(kick.blocked)),
		"handle signals");
	signal_thread_confined = 0;
	require(start_thread(THREAD_FLAGS, pass_signals_in), "start the signal thread");
	while (!__atomic_load_n(&signal_thread_confined, __ATOMIC_ACQUIRE))
		SYSCALL(futex, &signal_thread_confined, FUTEX_WAIT_PRIVATE, 0);
}

/* Lets Linux take the signal's default action, so that the parent sees the right status. */
void raise_by_default(int signal)
{
	const struct signal_action standard = { .handler = SIG_DFL };
	const long thread = SYSCALL(gettid);
	const __u64 before = set_blocked_signals(~SIGNAL_BIT(signal));

	SYSCALL(rt_sigaction, signal, &standard, NULL, sizeof(standard.blocked));
	SYSCALL(tgkill, process_id, thread, signal);
	set_blocked_signals(before);
}

void die_by_signal(int signal)
{
	/* A core file would show the proxy and not the program. */
	SYSCALL(prctl, PR_SET_DUMPABLE, 0);
	raise_by_default(signal);
	/* PID 1 survives its own signals. */
	exit_process(128 + signal);
}
