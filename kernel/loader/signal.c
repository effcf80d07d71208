// SPDX-License-Identifier: GPL-2.0
/* Passing the signals that Linux sends to a proxy on to its program. */

#include <linux/sched/signal.h>

#include "process.h"

static_assert(sizeof(kernel_siginfo_t) == sizeof_field(struct skerry_message, args));

/* IOCTL_SIGNAL */
int skerry_signal_pass(struct skerry_process *process, const struct skerry_message __user *from)
{
	struct skerry_message message = { .kind = SKERRY_DOWN_SIGNAL, .process = process->id };
	struct skerry_enclave *enclave = process->enclave;
	int signal;

	if (get_user(message.thread, &from->thread) ||
	    copy_from_user(message.args, from->args, sizeof(message.args)))
		return -EFAULT;
	memcpy(&signal, message.args, sizeof(signal));
	if (signal < 1 || signal > _NSIG)
		return -EINVAL;
	/* A signal that comes while the proxy starts is kept for the program. */
	if (wait_event_interruptible(process->wait, READ_ONCE(process->launched)))
		return -ERESTARTSYS;
	if (message.thread && !xa_load(&process->twins, message.thread))
		return -ESRCH;

	scoped_guard(spinlock_irq, &enclave->lock)
		message.core = skerry_idle_core_locked(enclave, 0);
	return skerry_send(enclave, process, &message);
}

/* Takes one of the signals in @pending, which belongs to the caller or to its process. */
static int dequeue(struct sigpending *pending, kernel_siginfo_t *info, enum pid_type *type)
{
	sigset_t others;

	guard(spinlock_irq)(&current->sighand->siglock);
	others = pending->signal;
	signotset(&others);
	sigaddsetmask(&others, sigmask(SIGKILL) | sigmask(SIGSTOP));
	return dequeue_signal(&others, info, type);
}

/* Sends down all that is in @pending, and discards a kick that came too late. */
static void pass_pending(struct skerry_process *process, struct sigpending *pending, u32 core)
{
	struct skerry_message message;
	kernel_siginfo_t info;
	enum pid_type type;

	while (!sigisemptyset(&pending->signal) && dequeue(pending, &info, &type)) {
		if (info.si_signo == SKERRY_KICK_SIGNAL && info.si_code == SI_KERNEL)
			continue;
		message = (struct skerry_message) {
			.kind = SKERRY_DOWN_SIGNAL,
			.core = core,
			.process = process->id,
			.thread = type == PIDTYPE_PID ? task_pid_vnr(current) : 0,
		};
		memcpy(message.args, &info, sizeof(info));
		if (skerry_send(process->enclave, process, &message))
			return;
	}
}

/*
 * The caller's wait was interrupted. It blocks nearly every signal, so that is a stop or the freezer,
 * and @thread, or all if that is 0, must have stopped computing before Linux reports that.
 */
void skerry_signals_announce_hold(struct skerry_process *process, u32 thread)
{
	struct skerry_message hold = { .kind = SKERRY_DOWN_HOLD, .process = process->id, .thread = thread };

	if (task_sigpending(current) && !fatal_signal_pending(current))
		skerry_command(process->enclave, hold);
}

static bool process_has_signals(void)
{
	return !sigisemptyset(&current->signal->shared_pending.signal);
}

/* IOCTL_PASS_SIGNALS. It returns only for the caller to stop, freeze or die. */
int skerry_signals_forward(struct skerry_process *process)
{
	u32 core;

	/* A signal that comes while the proxy starts is kept for the program. */
	if (wait_event_interruptible(process->wait, READ_ONCE(process->launched)))
		return -ERESTARTSYS;
	while (!wait_event_interruptible(current->sighand->signalfd_wqh, process_has_signals())) {
		scoped_guard(spinlock_irq, &process->enclave->lock)
			core = skerry_idle_core_locked(process->enclave, 0);
		scoped_guard(mutex, &process->signal_mutex)
			pass_pending(process, &current->signal->shared_pending, core);
		/* What is left is SIGSTOP or SIGKILL, for whichever thread Linux has chosen. */
		if (process_has_signals() && schedule_timeout_interruptible(1))
			break;
	}
	/* A twin that is making a spare stops in user space, and so cannot speak for its thread. */
	skerry_signals_announce_hold(process, 0);
	return -ERESTARTSYS;
}

/*
 * Sends down what a call has raised, such as SIGPIPE, or has seen the cause of, such as SIGCHLD.
 * The reply follows at once, and goes to the same @core.
 */
void skerry_signals_collect(struct skerry_process *process, u32 core)
{
	pass_pending(process, &current->pending, core);
	/* The signal thread may have taken one that is not yet in the ring. */
	guard(mutex)(&process->signal_mutex);
	pass_pending(process, &current->signal->shared_pending, core);
}

/* A terminal stops a background process only if the caller neither blocks nor ignores its signal. */
void skerry_signals_admit_stops(u16 flags)
{
	sigset_t blocked = current->blocked;

	sigaddsetmask(&blocked, sigmask(SIGTTIN) | sigmask(SIGTTOU));
	if (flags & SKERRY_MESSAGE_STOP_ON_READ)
		sigdelset(&blocked, SIGTTIN);
	if (flags & SKERRY_MESSAGE_STOP_ON_WRITE)
		sigdelset(&blocked, SIGTTOU);
	if (!sigequalsets(&blocked, &current->blocked))
		sigprocmask(SIG_SETMASK, &blocked, NULL);
}
