/*
 * Threads and their stacks.
 *
 * One reservation is cut into aligned slots. The lower half of a slot stays inaccessible, as a
 * guard. The upper half is a stack, with the thread's exchange on top, so that a signal handler
 * finds the exchange from its own stack pointer.
 */

#include "proxy.h"

#include <linux/mman.h>

#define SLOT_COUNT (1 << 17)
/* Holds a signal frame with the largest vector state, and is a whole page on every machine. */
#define STACK_SIZE (64UL << 10)
#define SLOT_SIZE (2 * STACK_SIZE)

struct slot {
	char guard[SLOT_SIZE - STACK_SIZE];
	char stack[STACK_SIZE - 128];
	_Alignas(128) struct skerry_exchange exchange;
};

_Static_assert(sizeof(struct slot) == SLOT_SIZE, "slots are found by rounding");

static struct slot *slots;
/* Set by whoever claims a slot, and cleared by Linux when its thread has ended. */
static int running[SLOT_COUNT];
/* Belongs to whoever has claimed the slot. */
static bool mapped[SLOT_COUNT];

void reserve_stacks(void)
{
	unsigned long start = require(SYSCALL(mmap, NULL, (SLOT_COUNT + 1) * SLOT_SIZE, PROT_NONE,
					      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1),
				      "reserve addresses for stacks");

	slots = (struct slot *)((start + SLOT_SIZE - 1) & -SLOT_SIZE);
}

/* In a forked child, the caller is the only thread. Slots are claimed in order, so the mapped ones come first. */
void forget_other_threads(void)
{
	for (long index = 0; index < SLOT_COUNT && mapped[index]; index++)
		running[index] = &slots[index].exchange == own_exchange();
}

static bool try_claim(int *flag)
{
	return !__atomic_load_n(flag, __ATOMIC_RELAXED) &&
	       !__atomic_exchange_n(flag, 1, __ATOMIC_ACQUIRE);
}

static void release(long index)
{
	__atomic_store_n(&running[index], 0, __ATOMIC_RELEASE);
}

/* Returns the index of a slot with a stack, or a negated error number. */
static long claim_slot(void)
{
	long index = 0;

	while (!try_claim(&running[index]))
		if (++index == SLOT_COUNT)
			return -EAGAIN;
	if (!mapped[index] && SYSCALL(mmap, slots[index].stack, STACK_SIZE, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) < 0) {
		release(index);
		return -ENOMEM;
	}
	mapped[index] = true;
	return index;
}

/* Returns the thread's id, or a negated error number. */
long start_thread(unsigned long flags, void (*function)(void))
{
	long thread, index = claim_slot();

	if (index < 0)
		return index;
	thread = arch_start_thread(flags, &slots[index].exchange, function, &running[index]);
	if (thread < 0)
		release(index);
	return thread;
}

void move_to_new_stack(void (*function)(void))
{
	arch_run_on_stack(&slots[require(claim_slot(), "make a stack")].exchange, function);
}

struct skerry_exchange *own_exchange(void)
{
	return &((struct slot *)((unsigned long)__builtin_frame_address(0) & -SLOT_SIZE))->exchange;
}
