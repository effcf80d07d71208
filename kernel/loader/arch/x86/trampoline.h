/* SPDX-License-Identifier: GPL-2.0 */
/* The page through which a CPU gets from a start-up IPI to long mode, and in which it parks. */
#ifndef SKERRY_TRAMPOLINE_H
#define SKERRY_TRAMPOLINE_H

/* The boot argument memmap=4K$0x8000 keeps Linux out of this page. */
#define TRAMPOLINE_ADDRESS 0x8000

/* Where the fields of struct orders lie in the page. */
#define ORDERS 0x800
#define ORDERS_PAGE_TABLE (ORDERS + 0)
#define ORDERS_APIC_ID (ORDERS + 4)
#define ORDERS_ENTRY (ORDERS + 8)
#define ORDERS_BLOCK (ORDERS + 16)
#define ORDERS_INDEX (ORDERS + 24)
#define ORDERS_MSR (ORDERS + 28)
#define ORDERS_MSR_VALUE (ORDERS + 32)
#define ORDERS_TAKEN (ORDERS + 40)

#ifndef __ASSEMBLY__

struct orders {
	u32 page_table;
	/* Who the orders are for. A CPU that arrives late for earlier ones just parks. */
	u32 apic_id;
	/* Where to jump, with the next two as arguments. 0 means park. */
	u64 entry;
	u64 block;
	u32 index;
	/* A register to write before parking, unless it is 0. */
	u32 msr;
	u64 msr_value;
	/* Set by the CPU when it has read the rest. */
	u32 taken;
};

static_assert(ORDERS + offsetof(struct orders, taken) == ORDERS_TAKEN);

extern const char skerry_trampoline[], skerry_trampoline_end[];

/* platform.c: the register and the value that hold the online @cpu at its top speed. */
u32 skerry_x86_performance_request(unsigned int cpu, u64 *value);

#endif
#endif
