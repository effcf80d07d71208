// SPDX-License-Identifier: GPL-2.0
/*
 * Twins: the proxy threads that serve the requests of enclave threads.
 *
 * A twin exists from the reply that names it to the co-kernel until it is handed UP_END_TWIN. The
 * co-kernel asks for both, so a proxy cannot make the module keep more of them than it has asked for.
 */

#include <linux/file.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "process.h"

static void free_twin(struct skerry_twin *twin)
{
	put_task_struct(twin->task);
	kfree(twin);
}

/* The proxy says which thread it has started, so that must be a new thread of the caller's. */
int skerry_twin_add(struct skerry_process *process, u64 thread)
{
	struct skerry_twin *twin = kzalloc(sizeof(*twin), GFP_KERNEL_ACCOUNT);
	int status = -EAGAIN;

	if (!twin)
		return -ENOMEM;
	INIT_LIST_HEAD(&twin->queue);
	init_waitqueue_head(&twin->wait);
	if (thread <= PID_MAX_LIMIT) {
		guard(rcu)();
		twin->task = get_pid_task(find_vpid(thread), PIDTYPE_PID);
	}
	if (!twin->task) {
		kfree(twin);
		return status;
	}
	if (same_thread_group(twin->task, current) &&
	    !xa_insert(&process->twins, thread, twin, GFP_KERNEL_ACCOUNT)) {
		wake_up_all(&process->wait);
		return 0;
	}
	free_twin(twin);
	return status;
}

/* The result stays valid after the lock is dropped, since only its own thread removes a twin. */
struct skerry_twin *skerry_twin_of_current_locked(struct skerry_process *process)
{
	struct skerry_twin *twin = xa_load(&process->twins, task_pid_vnr(current));

	return twin && twin->task == current ? twin : NULL;
}

static struct skerry_twin *addressee(struct skerry_enclave *enclave,
				     const struct skerry_message *message)
{
	struct skerry_process *process = skerry_process_find_locked(enclave, message->process);

	return process ? xa_load(&process->twins, message->thread) : NULL;
}

/* Sent under the lock, so the kick is pending before the twin can let go of its request. */
static void kick(struct skerry_twin *twin)
{
	if (twin->serving && twin->serving->message.kind == SKERRY_UP_CALL)
		send_sig_info(SKERRY_KICK_SIGNAL, SEND_SIG_PRIV, twin->task);
}

void skerry_twin_submit_locked(struct skerry_enclave *enclave, struct skerry_request *request)
{
	struct skerry_twin *twin = addressee(enclave, &request->message);

	if (!twin) {
		skerry_reply_locked(enclave, request, -ESRCH, SKERRY_NEVER_BEGUN, 0);
		return;
	}
	if (enclave->request_count > MAX_REQUESTS / 2) {
		skerry_log_locked(enclave, "killing process %u, whose proxy does not answer",
				  request->message.process);
		skerry_process_kill_locked(xa_load(&enclave->processes, request->message.process));
		skerry_reply_locked(enclave, request, -ESRCH, SKERRY_NEVER_BEGUN, 0);
		return;
	}
	/* An exit must not wait for a call that may never return. */
	if (request->message.kind == SKERRY_UP_EXIT || request->message.kind == SKERRY_UP_END_TWIN)
		kick(twin);
	list_add_tail(&request->link, &twin->queue);
	wake_up(&twin->wait);
}

void skerry_twin_interrupt_locked(struct skerry_enclave *enclave,
				  const struct skerry_message *message)
{
	struct skerry_twin *twin = addressee(enclave, message);
	struct skerry_request *request;

	if (!twin)
		return;
	if (twin->serving && twin->serving->message.token == message->token) {
		kick(twin);
		return;
	}
	list_for_each_entry(request, &twin->queue, link) {
		if (request->message.kind == SKERRY_UP_CALL &&
		    request->message.token == message->token) {
			list_del(&request->link);
			skerry_reply_locked(enclave, request, -SKERRY_CALL_NOT_STARTED, 0, 0);
			return;
		}
	}
}

static void dismiss(struct skerry_enclave *enclave, struct skerry_twin *twin)
{
	struct skerry_request *request, *next;

	if (twin->serving)
		skerry_reply_locked(enclave, twin->serving, -ESRCH, 0, 0);
	twin->serving = NULL;
	list_for_each_entry_safe(request, next, &twin->queue, link)
		skerry_reply_locked(enclave, request, -ESRCH, SKERRY_NEVER_BEGUN, 0);
	INIT_LIST_HEAD(&twin->queue);
	wake_up(&twin->wait);
}

void skerry_twins_dismiss_locked(struct skerry_process *process)
{
	struct skerry_twin *twin;
	unsigned long thread;

	xa_for_each(&process->twins, thread, twin)
		dismiss(process->enclave, twin);
}

void skerry_twins_free(struct skerry_process *process)
{
	struct skerry_twin *twin;
	unsigned long thread;

	xa_for_each(&process->twins, thread, twin)
		free_twin(twin);
	xa_destroy(&process->twins);
}

static void retire(struct skerry_process *process, struct skerry_twin *twin)
{
	xa_erase(&process->twins, task_pid_vnr(current));
	scoped_guard(spinlock_irq, &process->enclave->lock)
		dismiss(process->enclave, twin);
	free_twin(twin);
}

/* Answers the request that the twin is serving, if it has one. */
static void answer(struct skerry_process *process, struct skerry_twin *twin,
		   struct skerry_outcome outcome)
{
	struct skerry_enclave *enclave = process->enclave;
	struct skerry_request *request;

	scoped_guard(spinlock_irq, &enclave->lock) {
		request = twin->serving;
		twin->serving = NULL;
	}
	if (!request)
		return;
	/* No kick can be sent any more, so one that this discards cannot hit a later call. */
	skerry_signals_collect(process, request->message.core);
	if (request->message.kind == SKERRY_UP_NEW_TWIN && !IS_ERR_VALUE(outcome.result))
		outcome.result = skerry_twin_add(process, outcome.result) ?: outcome.result;

	guard(spinlock_irq)(&enclave->lock);
	if (outcome.result == -SKERRY_CALL_READ_SIGNALS)
		outcome.size = twin->reader_set;
	skerry_reply_locked(enclave, request, outcome.result, outcome.size, outcome.flags);
}

/* Waits for the next request and makes it the one being served. @file gets a reference. */
static int take(struct skerry_process *process, struct skerry_twin *twin,
		struct skerry_message *message, struct file **file)
{
	struct skerry_request *request;

	guard(spinlock_irq)(&process->enclave->lock);
	if (wait_event_interruptible_lock_irq(twin->wait, !list_empty(&twin->queue) || process->ended,
					      process->enclave->lock))
		return -ERESTARTSYS;
	if (process->ended)
		return -ESRCH;
	request = list_first_entry(&twin->queue, struct skerry_request, link);
	list_del(&request->link);
	twin->serving = request;
	*message = request->message;
	*file = request->file ? get_file(request->file->file) : NULL;
	return 0;
}

static struct skerry_twin *own_twin(struct skerry_process *process)
{
	guard(spinlock_irq)(&process->enclave->lock);
	return skerry_twin_of_current_locked(process);
}

static int hand_over(struct skerry_exchange __user *exchange, struct skerry_message *request)
{
	/* The proxy marks a kicked request in this field. */
	request->flags = 0;
	return copy_to_user(&exchange->request, request, sizeof(*request)) ? -EFAULT : 0;
}

/*
 * Answers the caller's last request and returns with the next one that needs the proxy. The
 * others are served here, with the twin's credentials and descriptors, and with no lock held:
 * they fault in the mirror. After a signal the call can be repeated, and answers nothing twice.
 */
int skerry_serve(struct skerry_process *process, struct skerry_exchange __user *exchange)
{
	struct skerry_outcome outcome = {};
	struct skerry_message message;
	struct skerry_twin *twin;
	struct file *file;
	int status;

	if (get_user(outcome.result, &exchange->result))
		return -EFAULT;
	/* A new thread can get here before its creator has named it. */
	status = wait_event_interruptible(process->wait,
					  (twin = own_twin(process)) || READ_ONCE(process->ended));
	if (!twin)
		return status ?: -ESRCH;

	for (;;) {
		answer(process, twin, outcome);
		status = take(process, twin, &message, &file);
		if (status == -ERESTARTSYS)
			skerry_signals_announce_hold(process, task_pid_vnr(current));
		if (status)
			return status;
		skerry_protect_apply(process);

		switch (message.kind) {
		case SKERRY_UP_OPEN_EXECUTABLE:
			outcome = skerry_open_executable(process->enclave, message.args[0]);
			break;
		case SKERRY_UP_OPEN_MAPPED:
			outcome = skerry_open_mapped(process->enclave, message.args[0]);
			break;
		case SKERRY_UP_DESCRIBE:
			outcome = (struct skerry_outcome) {
				.result = skerry_describe(process, file, &message.args[1]),
			};
			fput(file);
			break;
		case SKERRY_UP_NAME_FILE:
			outcome = (struct skerry_outcome) { skerry_name_file(file, message.args[1]) };
			fput(file);
			break;
		case SKERRY_UP_SETTLE:
			outcome = (struct skerry_outcome) {};
			break;
		case SKERRY_UP_MAY_INSPECT:
			outcome = (struct skerry_outcome) {
				skerry_may_inspect(process->enclave, message.args[0], message.args[1]),
			};
			break;
		case SKERRY_UP_SIGNAL_READER:
			outcome = (struct skerry_outcome) {
				skerry_signalfd(process->enclave, message.args[0], message.args[1],
						message.args[2]),
			};
			break;
		case SKERRY_UP_FORK:
		case SKERRY_UP_EXEC:
			outcome = (struct skerry_outcome) { skerry_successor_prepare(process, &message) };
			if (outcome.result)
				break;
			return hand_over(exchange, &message);
		case SKERRY_UP_CALL:
			skerry_signals_admit_stops(message.flags);
			return hand_over(exchange, &message);
		case SKERRY_UP_EXIT:
			if (message.args[1])
				skerry_die(process, &message);
			return hand_over(exchange, &message);
		case SKERRY_UP_END_TWIN:
			answer(process, twin, (struct skerry_outcome) {});
			retire(process, twin);
			fallthrough;
		default:
			return hand_over(exchange, &message);
		}
	}
}
