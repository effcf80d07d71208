// SPDX-License-Identifier: GPL-2.0
/*
 * The nested tables of a guest's aperture. They are in Linux's memory, below one entry of the VMM's root.
 *
 * SVM and VMX differ only in the flags of a page. Neither remembers an entry that was not present.
 */

#include <linux/io.h>

#include "arch.h"

#define TABLE 0x07
#define WRITABLE 0x02
#define LARGE 0x80
/* Readable, and the user's, accessed and dirty. */
#define SVM_PAGE 0x65
/* Readable and executable, and write-back whatever the guest says. */
#define EPT_PAGE 0x75

unsigned int skerry_arch_address_bits(void)
{
	return min(boot_cpu_data.x86_phys_bits, 48);
}

static u64 *table_below(u64 *entry)
{
	return phys_to_virt(*entry & PAGE_MASK);
}

/* Withdrawals wait for the caller, so this must not reclaim. */
static u64 *provide_table(u64 *entry)
{
	void *table;

	if (*entry)
		return table_below(entry);
	table = (void *)get_zeroed_page(GFP_NOWAIT | __GFP_HIGH | __GFP_ACCOUNT | __GFP_NOWARN);
	/* A walker must not see the table before it sees the table's zeros. */
	if (table)
		smp_store_release(entry, virt_to_phys(table) | TABLE);
	return table;
}

int skerry_arch_guest_show(struct skerry_partition *partition, u64 address, phys_addr_t frames, bool large,
			   bool writable)
{
	u64 flags = (boot_cpu_has(X86_FEATURE_SVM) ? SVM_PAGE : EPT_PAGE) | (writable ? WRITABLE : 0);
	u64 *table = provide_table(&partition->aperture_table[pud_index(address)]);

	if (table && !large)
		table = provide_table(&table[pmd_index(address)]);
	if (!table)
		return -EAGAIN;
	WRITE_ONCE(table[large ? pmd_index(address) : pte_index(address)], frames | flags | (large ? LARGE : 0));
	return 0;
}

void skerry_arch_guest_hide(struct skerry_partition *partition, u64 address, bool large,
			    struct list_head *tables)
{
	u64 *middle = &table_below(&partition->aperture_table[pud_index(address)])[pmd_index(address)];
	u64 *pages = table_below(middle);

	if (!large) {
		WRITE_ONCE(pages[pte_index(address)], 0);
		/* Pages go in order, so the next entry usually settles it. */
		if (pages[pte_index(address + PAGE_SIZE)] || memchr_inv(pages, 0, PAGE_SIZE))
			return;
		list_add(&virt_to_page(pages)->lru, tables);
	}
	WRITE_ONCE(*middle, 0);
}

int skerry_arch_aperture_create(struct skerry_partition *partition)
{
	partition->aperture_table = (u64 *)get_zeroed_page(GFP_KERNEL);
	if (!partition->aperture_table)
		return -ENOMEM;
	partition->control->guest.aperture_table = virt_to_phys(partition->aperture_table);
	return 0;
}

void skerry_arch_aperture_destroy(struct skerry_partition *partition)
{
	u64 *table = partition->aperture_table;
	int index;

	for (index = 0; table && index < PTRS_PER_PUD; index++)
		if (table[index])
			free_page((unsigned long)table_below(&table[index]));
	free_page((unsigned long)table);
}
