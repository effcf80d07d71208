// SPDX-License-Identifier: GPL-2.0
/*
 * Starting, stopping and interrupting offline CPUs.
 *
 * INIT resets a CPU whatever it is doing, with interrupts off too. The start-up IPI then sends it
 * through the trampoline, into a co-kernel or into the park loop. Both go to that CPU alone.
 */

#include <linux/delay.h>
#include <linux/io.h>
#include <linux/iopoll.h>
#include <linux/mem_encrypt.h>

#include <asm/apic.h>
#include <asm/e820/api.h>

#include "arch.h"
#include "trampoline.h"

/* A CPU arrives within a millisecond on hardware. A busy emulator can be far slower. */
#define ARRIVAL_SECONDS 5
#define TABLE_FLAGS (_PAGE_PRESENT | _PAGE_RW | _PAGE_ACCESSED)

struct parking {
	u32 msr;
	u64 msr_value;
};

static DEFINE_PER_CPU(struct parking, parking);

/* Guards the trampoline's orders and the identity map. */
static DEFINE_MUTEX(trampoline_lock);
/* Maps the trampoline and each block that has been a first block. Nothing is ever unmapped. */
static u64 *identity_map;
static LIST_HEAD(tables);

static u64 *new_table(gfp_t zone)
{
	struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO | zone);

	if (!page)
		return NULL;
	list_add(&page->lru, &tables);
	return page_address(page);
}

static u64 *lower_table(u64 *table, phys_addr_t address, unsigned int shift)
{
	u64 *entry = &table[(address >> shift) % PTRS_PER_PTE];
	u64 *lower;

	if (*entry)
		return phys_to_virt(*entry & PTE_PFN_MASK);
	lower = new_table(0);
	if (lower)
		WRITE_ONCE(*entry, virt_to_phys(lower) | TABLE_FLAGS);
	return lower;
}

/* The range is made of large pages, and lies within one gibibyte. */
static int map_identically(phys_addr_t start, u64 size)
{
	u64 *table = lower_table(identity_map, start, PUD_SHIFT + 9);
	phys_addr_t address;

	if (table)
		table = lower_table(table, start, PUD_SHIFT);
	if (!table)
		return -ENOMEM;
	for (address = start; address < start + size; address += PMD_SIZE)
		WRITE_ONCE(table[pmd_index(address)], address | TABLE_FLAGS | _PAGE_DIRTY | _PAGE_PSE);
	return 0;
}

int skerry_arch_cores_init(char *error)
{
	const u64 start = TRAMPOLINE_ADDRESS, end = start + PAGE_SIZE;

	if (e820__mapped_any(start, end, E820_TYPE_RAM) ||
	    !e820__mapped_any(start, end, E820_TYPE_RESERVED))
		return skerry_explain(error, -EADDRNOTAVAIL,
				      "the page at %#llx, through which cores start, is not reserved: boot Linux with memmap=4K$%#llx",
				      start, start);
	if (!e820__mapped_raw_any(start, end, E820_TYPE_RAM))
		return skerry_explain(error, -EADDRNOTAVAIL,
				      "the firmware uses the page at %#llx, through which cores start: use another machine or firmware",
				      start);
	if (sme_get_me_mask() || apic->wakeup_secondary_cpu || apic->wakeup_secondary_cpu_64)
		return skerry_explain(error, -EOPNOTSUPP,
				      "this machine encrypts memory or does not start CPUs by INIT: boot with mem_encrypt=off, outside a confidential VM");

	guard(mutex)(&trampoline_lock);
	/* CR3 is loaded in 32-bit mode. */
	if (!identity_map)
		identity_map = new_table(GFP_DMA32);
	if (!identity_map || map_identically(0, PMD_SIZE))
		return -ENOMEM;
	memcpy(phys_to_virt(start), skerry_trampoline, skerry_trampoline_end - skerry_trampoline);
	return 0;
}

void skerry_arch_cores_exit(void)
{
	struct page *page, *next;

	guard(mutex)(&trampoline_lock);
	list_for_each_entry_safe(page, next, &tables, lru) {
		list_del(&page->lru);
		__free_page(page);
	}
	identity_map = NULL;
}

/* Linux's own IPI functions refuse offline CPUs, and may address them by logical id. */
static void send_ipi(u32 apic_id, u32 command)
{
	guard(irqsave)();
	/* In x2APIC mode the write below does not wait for earlier stores by itself. */
	weak_wrmsr_fence();
	if (apic->wait_icr_idle)
		apic->wait_icr_idle();
	apic->icr_write(command | APIC_DEST_PHYSICAL, apic_id);
}

void skerry_arch_cpu_interrupt(unsigned int cpu)
{
	send_ipi(cpu_physical_id(cpu), APIC_DM_FIXED | SKERRY_X86_DOORBELL_VECTOR);
}

/* Sends an NMI to each core that is in VMX operation, and returns how many that is. */
static u32 call_out_of_vmx(const struct skerry_partition *partition, u32 cores)
{
	u32 i, left = 0;

	for (i = 0; i < min(cores, SKERRY_MAX_GUEST_CORES); i++) {
		if (!READ_ONCE(partition->control->guest.in_vmx[i]))
			continue;
		send_ipi(cpu_physical_id(partition->grant->cores[i]->info.cpu), APIC_DM_NMI);
		left++;
	}
	return left;
}

/* VMX operation blocks INIT. A core that stays in it cannot be parked, and is lost. */
void skerry_arch_partition_stop(const struct skerry_partition *partition, u32 cores)
{
	u32 left;

	/* A core sets its flag and then reads this, so one of us sees the other. */
	smp_store_mb(partition->control->stopping, 1);
	read_poll_timeout(call_out_of_vmx, left, !left, USEC_PER_MSEC, ARRIVAL_SECONDS * USEC_PER_SEC,
			  false, partition, cores);
}

static int reset_with_orders(unsigned int cpu, struct orders orders)
{
	struct orders *shared = phys_to_virt(TRAMPOLINE_ADDRESS + ORDERS);
	unsigned long deadline = jiffies + ARRIVAL_SECONDS * HZ;
	u32 apic_id = cpu_physical_id(cpu);
	unsigned int pause = 20;

	lockdep_assert_held(&trampoline_lock);
	orders.page_table = virt_to_phys(identity_map);
	orders.apic_id = BAD_APICID;
	*shared = orders;

	send_ipi(apic_id, APIC_INT_LEVELTRIG | APIC_INT_ASSERT | APIC_DM_INIT);
	send_ipi(apic_id, APIC_INT_LEVELTRIG | APIC_DM_INIT);
	WRITE_ONCE(shared->apic_id, apic_id);
	/* A CPU that is not yet waiting for a start-up IPI, or no longer, ignores it. */
	do {
		udelay(10);
		send_ipi(apic_id, APIC_DM_STARTUP | (TRAMPOLINE_ADDRESS >> PAGE_SHIFT));
		usleep_range(pause, 2 * pause);
		pause = min(2 * pause, 1000);
	} while (!READ_ONCE(shared->taken) && time_before(jiffies, deadline));

	WRITE_ONCE(shared->apic_id, BAD_APICID);
	return READ_ONCE(shared->taken) ? 0 : -ETIMEDOUT;
}

void skerry_arch_cpu_prepare(unsigned int cpu)
{
	struct parking *own = per_cpu_ptr(&parking, cpu);

	own->msr = skerry_x86_performance_request(cpu, &own->msr_value);
}

/* Linux slows a CPU down as it goes offline. The request made here lasts through later INITs. */
int skerry_arch_cpu_park(unsigned int cpu)
{
	struct parking *own = per_cpu_ptr(&parking, cpu);

	guard(mutex)(&trampoline_lock);
	return reset_with_orders(cpu, (struct orders) {
		.msr = own->msr,
		.msr_value = own->msr_value,
	});
}

const char *skerry_arch_park_failure(void)
{
	return "it did not answer a reset: reboot the node to get it back";
}

int skerry_arch_cpu_start(unsigned int cpu, const struct skerry_partition *partition, u32 index)
{
	phys_addr_t block = partition->grant->blocks[0]->info.address;

	guard(mutex)(&trampoline_lock);
	return map_identically(block, SKERRY_BLOCK_SIZE) ?: reset_with_orders(cpu, (struct orders) {
		.entry = block + SKERRY_IMAGE_OFFSET,
		.block = block,
		.index = index,
	});
}
