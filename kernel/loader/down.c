// SPDX-License-Identifier: GPL-2.0
/*
 * Writing the ring to the co-kernel.
 *
 * A message interrupts the core that its `core` field names, unless it is quiet. If the ring is
 * full, a reply waits in a backlog, which the number of requests bounds. A message that a proxy can
 * cause at will makes its sender wait instead, and so costs no memory.
 */

#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "arch.h"
#include "process.h"

#define COMMAND_SECONDS 5

/* A core that has nothing to compute: @preferred if it is one, and also if there is none. */
u32 skerry_idle_core_locked(struct skerry_enclave *enclave, u32 preferred)
{
	u32 i, core;

	for (i = 0; !enclave->stopped && i < enclave->cores_ready; i++) {
		core = (preferred + i) % enclave->cores_ready;
		if (!(READ_ONCE(enclave->control->busy[core]) & 1))
			return core;
	}
	return preferred;
}

static void interrupt(struct skerry_enclave *enclave, u32 core)
{
	skerry_arch_cpu_interrupt(enclave->grant.cores[core]->info.cpu);
}

static bool write_ring(struct skerry_enclave *enclave, const struct skerry_message *message)
{
	struct skerry_ring *ring = &enclave->control->down;
	/* Pairs with the co-kernel's release, which follows its copy of the slot. */
	u64 used = enclave->down_written - smp_load_acquire(&ring->read);
	bool quiet = message->flags & SKERRY_MESSAGE_QUIET;

	if (used > SKERRY_RING_SLOTS) {
		skerry_crash_locked(enclave, "the co-kernel corrupted its ring from Linux");
		return false;
	}
	if (used == SKERRY_RING_SLOTS) {
		/* Quiet messages alone can fill the ring, and then no core knows of them. */
		interrupt(enclave, quiet ? skerry_idle_core_locked(enclave, 0) : message->core);
		return false;
	}
	memcpy(&ring->slots[enclave->down_written % SKERRY_RING_SLOTS], message, sizeof(*message));
	/* The slot must be whole before the co-kernel is sent to it. */
	smp_store_release(&ring->written, ++enclave->down_written);
	if (!quiet)
		interrupt(enclave, message->core);
	return true;
}

static void free_request(struct skerry_enclave *enclave, struct skerry_request *request)
{
	enclave->request_count--;
	kfree(request);
}

/* Returns true if the backlog is empty. That of a stopped enclave is thrown away. */
static bool flush_backlog(struct skerry_enclave *enclave)
{
	struct skerry_request *request, *next;

	list_for_each_entry_safe(request, next, &enclave->backlog, link) {
		if (!enclave->stopped && !write_ring(enclave, &request->message)) {
			/* The co-kernel does not say when it has made room. */
			queue_delayed_work(skerry_urgent_queue, &enclave->backlog_work, 1);
			return false;
		}
		list_del(&request->link);
		free_request(enclave, request);
	}
	return true;
}

static void backlog_work(struct work_struct *work)
{
	struct skerry_enclave *enclave = container_of(work, typeof(*enclave), backlog_work.work);

	guard(spinlock_irq)(&enclave->lock);
	flush_backlog(enclave);
}

bool skerry_try_send_locked(struct skerry_enclave *enclave, const struct skerry_message *message)
{
	return flush_backlog(enclave) && !enclave->stopped && write_ring(enclave, message);
}

/* Waits for room. Nothing about @process, which may be NULL, is sent once it has ended. */
int skerry_send(struct skerry_enclave *enclave, struct skerry_process *process,
		const struct skerry_message *message)
{
	while (!fatal_signal_pending(current)) {
		scoped_guard(spinlock_irq, &enclave->lock) {
			if (enclave->stopped || (process && process->ended))
				return -ESRCH;
			if (skerry_try_send_locked(enclave, message))
				return 0;
		}
		schedule_timeout_killable(1);
	}
	return -EINTR;
}

/* Sends a message and waits until the co-kernel has obeyed. Returns false if the enclave has stopped. */
bool skerry_command(struct skerry_enclave *enclave, struct skerry_message message)
{
	unsigned long deadline = jiffies + COMMAND_SECONDS * HZ;
	bool sent = false;

	for (;; usleep_range(20, 100)) {
		guard(spinlock_irq)(&enclave->lock);
		if (enclave->stopped)
			return false;
		/* Pairs with the co-kernel's release, which follows its shootdown. */
		if (sent && smp_load_acquire(&enclave->control->acknowledged) >= message.token)
			return true;
		if (time_after(jiffies, deadline))
			skerry_crash_locked(enclave, "the co-kernel did not answer Linux within %d s",
					    COMMAND_SECONDS);
		if (!sent) {
			message.token = enclave->last_command + 1;
			message.core = skerry_idle_core_locked(enclave, message.core);
			sent = skerry_try_send_locked(enclave, &message);
			enclave->last_command += sent;
		}
	}
}

/* Every request that this returns must end in skerry_post_locked() or skerry_reply_locked(). */
struct skerry_request *skerry_request_new_locked(struct skerry_enclave *enclave)
{
	struct skerry_request *request;

	if (enclave->request_count >= MAX_REQUESTS) {
		skerry_crash_locked(enclave, "%d requests to Linux are unanswered", MAX_REQUESTS);
		return NULL;
	}
	request = kzalloc(sizeof(*request), GFP_ATOMIC | __GFP_NOWARN);
	if (request)
		enclave->request_count++;
	return request;
}

/* Sends the message of @request as soon as there is room, and frees it. */
void skerry_post_locked(struct skerry_enclave *enclave, struct skerry_request *request)
{
	list_add_tail(&request->link, &enclave->backlog);
	flush_backlog(enclave);
}

void skerry_reply_locked(struct skerry_enclave *enclave, struct skerry_request *request,
			 s64 result, u64 second, u64 third)
{
	struct skerry_message *message = &request->message;

	if (request->file)
		skerry_file_put(request->file);
	if (!message->token) {
		free_request(enclave, request);
		return;
	}
	message->kind = SKERRY_DOWN_REPLY;
	/* Another thread may have settled on the core from which a long wait began. */
	if (time_after(jiffies, request->arrival + 1))
		message->core = skerry_idle_core_locked(enclave, message->core);
	memset(message->args, 0, sizeof(message->args));
	message->args[0] = result;
	message->args[1] = second;
	message->args[2] = third;
	skerry_post_locked(enclave, request);
}

void skerry_down_init(struct skerry_enclave *enclave)
{
	INIT_LIST_HEAD(&enclave->backlog);
	INIT_DELAYED_WORK(&enclave->backlog_work, backlog_work);
}

/* The enclave has stopped. */
void skerry_down_exit(struct skerry_enclave *enclave)
{
	cancel_delayed_work_sync(&enclave->backlog_work);
	backlog_work(&enclave->backlog_work.work);
}
