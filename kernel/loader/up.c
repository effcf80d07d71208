// SPDX-License-Identifier: GPL-2.0
/*
 * Reading the ring from the co-kernel.
 *
 * The doorbell handler deals with messages itself, so a delegated call costs one interrupt and one
 * wake-up. At the first message that needs to sleep it hands the ring to a work item, which keeps
 * it until it is empty: there is one reader at a time, and the order holds.
 *
 * Nothing here waits for room in the other ring, since the co-kernel may be waiting for room in
 * this one. A message that breaks the protocol crashes the enclave.
 */

#include <linux/file.h>
#include <linux/mman.h>
#include <linux/sched/signal.h>

#include "process.h"

/* The most messages that one interrupt handles. */
#define INTERRUPT_BUDGET 64
#define KNOWN_FLAGS (SKERRY_MESSAGE_QUIET | SKERRY_MESSAGE_STOP_ON_READ | SKERRY_MESSAGE_STOP_ON_WRITE)

static bool is_frames(struct skerry_enclave *enclave, u64 address, u64 count)
{
	return PAGE_ALIGNED(address) && count <= enclave->grant.block_count * BLOCK_PAGES &&
	       skerry_grant_contains(&enclave->grant, address, count << PAGE_SHIFT);
}

static bool is_valid(struct skerry_enclave *enclave, const struct skerry_message *message)
{
	const u64 *args = message->args;

	if (message->core >= enclave->grant.core_count || message->flags & ~KNOWN_FLAGS)
		return false;

	switch (message->kind) {
	case SKERRY_UP_CORE_READY:
		return message->core == enclave->cores_ready;
	case SKERRY_UP_GUEST_ENDED:
		return skerry_hosts_guest(enclave);
	case SKERRY_UP_EXIT:
		return args[1] <= _NSIG;
	case SKERRY_UP_STOP:
	case SKERRY_UP_SIGNAL_ACTION:
		return args[0] <= _NSIG;
	case SKERRY_UP_FORK:
	case SKERRY_UP_EXEC:
		return args[0];
	case SKERRY_UP_COUNT_PINNED:
		return args[1] <= PTRS_PER_PTE && is_frames(enclave, args[0], args[1]);
	case SKERRY_UP_BORROW:
		return PAGE_ALIGNED(args[0]) && args[0] < TASK_SIZE_MAX;
	case SKERRY_UP_IMPORT:
		return PAGE_ALIGNED(args[0]) && args[0] < SKERRY_USER_END && is_frames(enclave, args[2], 1);
	case SKERRY_UP_PUBLISH:
		return args[2] && is_frames(enclave, args[1], args[2]) &&
		       skerry_is_user_range(args[0], args[0] + PFN_PHYS(args[2]));
	case SKERRY_UP_UNMAP:
		return PAGE_ALIGNED(args[0] | args[1]) && args[0] < args[1];
	case SKERRY_UP_READ_FILE:
		return args[2] <= SKERRY_BLOCK_SIZE &&
		       skerry_grant_contains(&enclave->grant, args[3], args[2]);
	case SKERRY_UP_LEND:
		return !args[2] || (args[2] <= BLOCK_PAGES && is_frames(enclave, args[1], args[2]) &&
				    skerry_is_user_range(args[0], args[0] + (args[2] << PAGE_SHIFT)));
	case SKERRY_UP_REVOKE:
	case SKERRY_UP_PROTECT:
		return skerry_is_user_range(args[0], args[1]);
	case SKERRY_UP_RECALL:
		return is_frames(enclave, args[0], args[1]);
	case SKERRY_UP_DESCRIBE:
		return args[1] <= args[2] && args[2] <= args[3] && args[3] <= SKERRY_USER_END;
	case SKERRY_UP_CALL:
	case SKERRY_UP_INTERRUPT:
	case SKERRY_UP_NEW_TWIN:
	case SKERRY_UP_END_TWIN:
	case SKERRY_UP_OUT_OF_MEMORY:
	case SKERRY_UP_OPEN_EXECUTABLE:
	case SKERRY_UP_OPEN_MAPPED:
	case SKERRY_UP_CLOSE_FILE:
	case SKERRY_UP_NAME_FILE:
	case SKERRY_UP_MAY_INSPECT:
	case SKERRY_UP_SETTLE:
	case SKERRY_UP_SIGNAL_READER:
	case SKERRY_UP_PENDING:
		return true;
	default:
		return false;
	}
}

static void check_panic(struct skerry_enclave *enclave)
{
	/* Pairs with the co-kernel's release, which follows the reason. */
	if (smp_load_acquire(&enclave->control->panicked))
		skerry_crash_locked(enclave, "the co-kernel panicked: %.*s",
				    (int)SKERRY_REASON_SIZE, enclave->control->reason);
}

/* Copies out the next message, if there is a valid one. It stays in the ring until consumed. */
static bool peek(struct skerry_enclave *enclave, struct skerry_message *message)
{
	struct skerry_ring *ring;
	u64 waiting;

	if (enclave->stopped)
		return false;
	ring = &enclave->control->up;
	/* Pairs with the co-kernel's release, which follows the slot. */
	waiting = smp_load_acquire(&ring->written) - enclave->up_read;
	if (!waiting)
		return false;
	if (waiting > SKERRY_RING_SLOTS) {
		skerry_crash_locked(enclave, "the co-kernel corrupted its ring to Linux");
		return false;
	}
	memcpy(message, &ring->slots[enclave->up_read % SKERRY_RING_SLOTS], sizeof(*message));
	/* What is checked must be our copy, and never the slot again. */
	barrier();
	if (is_valid(enclave, message))
		return true;
	skerry_crash_locked(enclave,
			    "the co-kernel sent a bad message: kind %u, flags %#x, core %u, arguments %#llx %#llx %#llx %#llx",
			    message->kind, message->flags, message->core, message->args[0],
			    message->args[1], message->args[2], message->args[3]);
	return false;
}

static void consume(struct skerry_enclave *enclave)
{
	/* The slot has been copied before the co-kernel may fill it again. */
	smp_store_release(&enclave->control->up.read, ++enclave->up_read);
}

static void out_of_memory(struct skerry_enclave *enclave, u32 id)
{
	struct skerry_process *victim = skerry_process_find_locked(enclave, id);

	enclave->info.oom_kills++;
	skerry_log_locked(enclave, "out of memory: the grant of %llu MiB is used up, killing process %u",
			  BLOCKS_TO_MIB(enclave->grant.block_count), id);
	if (victim)
		skerry_process_kill_locked(victim);
}

static bool accept_request(struct skerry_enclave *enclave, const struct skerry_message *message)
{
	struct skerry_request *request = skerry_request_new_locked(enclave);

	if (!request)
		return false;
	request->message = *message;
	request->arrival = jiffies;

	if (message->kind == SKERRY_UP_CALL) {
		enclave->info.delegated_calls++;
		if (message->number < SKERRY_COUNTED_CALLS)
			enclave->calls[message->number]++;
	}
	if (message->kind == SKERRY_UP_READ_FILE || message->kind == SKERRY_UP_DESCRIBE ||
	    message->kind == SKERRY_UP_NAME_FILE) {
		request->file = skerry_file_get(enclave, message->args[0]);
		if (!request->file) {
			skerry_reply_locked(enclave, request, -EBADF, 0, 0);
			return true;
		}
	}
	if (message->kind == SKERRY_UP_READ_FILE)
		skerry_read_locked(enclave, request);
	else if (message->kind == SKERRY_UP_BORROW || message->kind == SKERRY_UP_IMPORT ||
		 (message->kind == SKERRY_UP_COUNT_PINNED && message->process))
		skerry_borrow_locked(enclave, request);
	else if (message->kind == SKERRY_UP_COUNT_PINNED)
		skerry_reply_locked(enclave, request,
				    skerry_count_pinned(message->args[0], message->args[1]), 0, 0);
	else
		skerry_twin_submit_locked(enclave, request);
	return true;
}

static bool needs_to_sleep(const struct skerry_message *message)
{
	return message->kind == SKERRY_UP_REVOKE || message->kind == SKERRY_UP_PROTECT ||
	       message->kind == SKERRY_UP_RECALL || message->kind == SKERRY_UP_CLOSE_FILE ||
	       message->kind == SKERRY_UP_UNMAP || message->kind == SKERRY_UP_PUBLISH;
}

/* Handles and consumes a message that needs no sleep. Returns false if memory is short. */
static bool handle_locked(struct skerry_enclave *enclave, const struct skerry_message *message)
{
	switch (message->kind) {
	case SKERRY_UP_CORE_READY:
		WRITE_ONCE(enclave->cores_ready, enclave->cores_ready + 1);
		wake_up_all(&enclave->wait);
		break;
	case SKERRY_UP_GUEST_ENDED:
		skerry_crash_locked(enclave, "%.*s", (int)SKERRY_REASON_SIZE, enclave->control->reason);
		break;
	case SKERRY_UP_INTERRUPT:
		skerry_twin_interrupt_locked(enclave, message);
		break;
	case SKERRY_UP_OUT_OF_MEMORY:
		out_of_memory(enclave, message->process);
		break;
	case SKERRY_UP_LEND:
		skerry_mirror_lend_locked(enclave, message);
		break;
	case SKERRY_UP_PENDING:
		skerry_signalfd_pending_locked(enclave, message);
		break;
	default:
		if (!accept_request(enclave, message))
			return false;
	}
	consume(enclave);
	return true;
}

static void revoke(struct skerry_process *process, u64 start, u64 end)
{
	if (!process->exports) {
		skerry_mirror_revoke(process, start, end);
		return;
	}
	/* Unmapping waits for the co-kernels that import, which may be waiting for this ring. */
	skerry_published_forget(process, start, end);
	skerry_protect(process, start, end, PROT_REVOKE);
}

static void change_mirror(struct skerry_enclave *enclave, const struct skerry_message *message)
{
	struct skerry_process *process;

	scoped_guard(spinlock_irq, &enclave->lock) {
		/* A process that is ending counts too: its mirror may not be empty yet. */
		process = xa_load(&enclave->processes, message->process);
		if (!process)
			return;
		get_file(process->file);
	}
	if (message->kind == SKERRY_UP_PUBLISH)
		skerry_publish(process, message->args);
	else if (message->kind == SKERRY_UP_REVOKE)
		revoke(process, message->args[0], message->args[1]);
	else if (message->kind == SKERRY_UP_UNMAP)
		skerry_protect(process, message->args[0], message->args[1], PROT_NONE);
	else
		skerry_protect(process, message->args[0], message->args[1],
			       PROT_READ | (message->args[2] == 1 ? PROT_WRITE : 0));
	fput(process->file);
}

static void handle_sleeping(struct skerry_enclave *enclave, const struct skerry_message *message)
{
	switch (message->kind) {
	case SKERRY_UP_RECALL:
		skerry_recall(enclave, message->args[0], message->args[1]);
		break;
	case SKERRY_UP_CLOSE_FILE:
		if (!skerry_file_close(enclave, message->args[0]))
			break;
		scoped_guard(spinlock_irq, &enclave->lock)
			skerry_crash_locked(enclave, "the co-kernel closed file %llu, which is not open",
					    message->args[0]);
		break;
	default:
		change_mirror(enclave, message);
	}
}

static void up_work(struct work_struct *work)
{
	struct skerry_enclave *enclave = container_of(work, typeof(*enclave), up_work);
	struct skerry_message message;
	bool handled;
	int budget;

	for (budget = SKERRY_RING_SLOTS; budget; budget--) {
		spin_lock_irq(&enclave->lock);
		if (!peek(enclave, &message)) {
			enclave->up_deferred = false;
			spin_unlock_irq(&enclave->lock);
			return;
		}
		if (needs_to_sleep(&message)) {
			consume(enclave);
			spin_unlock_irq(&enclave->lock);
			handle_sleeping(enclave, &message);
		} else {
			handled = handle_locked(enclave, &message);
			spin_unlock_irq(&enclave->lock);
			if (!handled)
				schedule_timeout_idle(1);
		}
		cond_resched();
	}
	queue_work(skerry_urgent_queue, work);
}

void skerry_check_violation_locked(struct skerry_enclave *enclave)
{
	char reason[SKERRY_REASON_SIZE];

	if (skerry_arch_partition_violated(&enclave->partition, reason))
		skerry_crash_locked(enclave, "%s", reason);
}

void skerry_up_drain_locked(struct skerry_enclave *enclave)
{
	u64 read_before = enclave->up_read;
	struct skerry_message message;
	int budget = INTERRUPT_BUDGET;

	if (enclave->stopped || !enclave->control)
		return;
	check_panic(enclave);
	while (!enclave->up_deferred && peek(enclave, &message)) {
		if (!budget-- || needs_to_sleep(&message) || !handle_locked(enclave, &message)) {
			enclave->up_deferred = true;
			queue_work(skerry_urgent_queue, &enclave->up_work);
		}
	}
	/* Asking is too slow for every call. The tick asks too. */
	if (!skerry_guest_devices_wake_locked(enclave) && enclave->up_read == read_before &&
	    !enclave->up_deferred)
		skerry_check_violation_locked(enclave);
}

/* Waits until the messages that are in the ring now have been handled. */
void skerry_up_catch_up(struct skerry_enclave *enclave)
{
	scoped_guard(spinlock_irq, &enclave->lock)
		skerry_up_drain_locked(enclave);
	flush_work(&enclave->up_work);
}

irqreturn_t skerry_doorbell(int irq, void *context)
{
	struct skerry_enclave *enclave = context;

	guard(spinlock_irqsave)(&enclave->lock);
	skerry_up_drain_locked(enclave);
	return IRQ_HANDLED;
}

void skerry_up_init(struct skerry_enclave *enclave)
{
	INIT_WORK(&enclave->up_work, up_work);
}
