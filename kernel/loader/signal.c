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
		message.core = skerry_idle_core_locked(enclave);
	return skerry_send(enclave, process, &message);
}

/* Takes a signal that was sent to this thread. Those for the process are the proxy's business. */
static int dequeue_own(kernel_siginfo_t *info)
{
	enum pid_type type;
	sigset_t others;

	guard(spinlock_irq)(&current->sighand->siglock);
	others = current->pending.signal;
	signotset(&others);
	sigaddsetmask(&others, sigmask(SIGKILL) | sigmask(SIGSTOP));
	return dequeue_signal(&others, info, &type);
}

/*
 * Sends down what a call has raised on the calling twin, such as SIGPIPE, and discards a kick
 * that came too late. The reply follows at once, and goes to the same @core.
 */
void skerry_signals_collect(struct skerry_process *process, u32 core)
{
	struct skerry_message message;
	kernel_siginfo_t info;

	while (!sigisemptyset(&current->pending.signal) && dequeue_own(&info)) {
		if (info.si_signo == SKERRY_KICK_SIGNAL && info.si_code == SI_KERNEL)
			continue;
		message = (struct skerry_message) {
			.kind = SKERRY_DOWN_SIGNAL,
			.core = core,
			.process = process->id,
			.thread = task_pid_vnr(current),
		};
		memcpy(message.args, &info, sizeof(info));
		if (skerry_send(process->enclave, process, &message))
			return;
	}
}
