/*
 * Signals from Linux.
 *
 * Every thread blocks them all, so none is lost to a default action or to PID 1's rules: the
 * co-kernel decides. The module takes them from Linux: in a thread that only waits for that, and in
 * each twin before it replies. The exception is the kick, with which the module interrupts a call.
 */

#include "proxy.h"

#include <linux/futex.h>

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

static void on_signal(int signal, siginfo_t *info, void *context)
{
	struct skerry_message message = { 0 };

	if (signal == SKERRY_KICK_SIGNAL && info->si_code == SI_KERNEL) {
		cancel_own_call(context);
		return;
	}
	message.thread = info->si_code == SI_TKILL ? SYSCALL(gettid) : 0;
	__builtin_memcpy(message.args, info, sizeof(message.args));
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

static long catch_signal(int signal)
{
	/* Without SA_RESTART, a call that the signal interrupts returns EINTR. */
	const struct signal_action action = {
		.handler = on_signal,
		.flags = SA_SIGINFO | SA_RESTORER,
		.restorer = arch_signal_return,
	};

	return SYSCALL(rt_sigaction, signal, &action, NULL, sizeof(action.blocked));
}

/* Serves UP_SIGNAL_ACTION. */
long set_action(int signal, __u64 handler, __u64 flags)
{
	const struct signal_action action = { .handler = (void *)handler, .flags = flags };

	if (handler == SKERRY_HANDLER_FORWARDS)
		return catch_signal(signal);
	return SYSCALL(rt_sigaction, signal, &action, NULL, sizeof(action.blocked));
}

/* All signals are blocked, and stay so in the thread that this starts. It fails at the pids limit. */
long start_signal_handling(void)
{
	long result = catch_signal(SKERRY_KICK_SIGNAL);

	signal_thread_confined = 0;
	if (result >= 0)
		result = start_thread(THREAD_FLAGS, pass_signals_in);
	while (result >= 0 && !__atomic_load_n(&signal_thread_confined, __ATOMIC_ACQUIRE))
		SYSCALL(futex, &signal_thread_confined, FUTEX_WAIT_PRIVATE, 0);
	return result;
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
