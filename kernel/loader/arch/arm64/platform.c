// SPDX-License-Identifier: GPL-2.0
/* What a co-kernel needs to know about the machine, and the upkeep of caches. */

#include <linux/elf-em.h>

#include <asm/arch_timer.h>
#include <asm/cpufeature.h>

#include "arm64.h"

static_assert(PAGE_SIZE == SZ_4K, "the mirror maps 4 KiB frames: set CONFIG_ARM64_4K_PAGES");
static_assert(BIT_ULL(VA_BITS_MIN) > SKERRY_USER_END,
	      "the proxy lies above the program's addresses: set CONFIG_ARM64_VA_BITS_48");

const u32 skerry_arch_machine = EM_AARCH64;

/* The counter that programs read. Its offset is the same for Linux and for an enclave. */
u64 skerry_arch_counter(void)
{
	return __arch_counter_get_cntvct();
}

/* Cores can differ. Linux's view of the register holds for all of them. */
void skerry_caches_measure(void)
{
	skerry_machine.cache_line =
		4 << SYS_FIELD_GET(CTR_EL0, DminLine, read_sanitised_ftr_reg(SYS_CTR_EL0));
}

/* Cleans and invalidates to the point of coherency. Linux's function for that is not exported. */
void skerry_clean_to_memory(void *start, size_t size)
{
	unsigned int step = skerry_machine.cache_line;
	void *line;

	/* The Arm ARM orders each of these after earlier stores to its line, with no barrier. */
	for (line = PTR_ALIGN_DOWN(start, step); line < start + size; line += step)
		asm volatile("dc civac, %0" : : "r"(line) : "memory");
	/* They are complete, for observers that bypass the caches too, only after this. */
	dsb(sy);
}

/*
 * Zeros that stayed in a cache would only hide the old contents. The next co-kernel could read
 * those through an uncached mapping, or by discarding the lines ("Mismatched memory attributes").
 */
void skerry_arch_wipe_page(void *page)
{
	clear_page(page);
	skerry_clean_to_memory(page, PAGE_SIZE);
}

/* The timer runs on the counter, whose frequency the firmware states. */
void skerry_arch_calibrate(void)
{
}

void skerry_arch_describe(struct skerry_control *control)
{
	unsigned int bit;

	control->counter_hz = arch_timer_get_cntfrq();
	control->timer_hz = control->counter_hz;
	control->platform_flags = (skerry_machine.has_monitor ? SKERRY_PLATFORM_MONITOR : 0) |
				  (skerry_machine.psci_by_hvc ? SKERRY_PLATFORM_PSCI_HVC : 0);
	control->interrupt_controller = skerry_machine.distributor_address;
	/* Linux numbers its features by their bits in AT_HWCAP and then AT_HWCAP2. */
	for (bit = 0; bit < BITS_PER_TYPE(control->capabilities); bit++)
		control->capabilities[bit / 64] |= (u64)cpu_have_feature(bit) << bit % 64;
}
