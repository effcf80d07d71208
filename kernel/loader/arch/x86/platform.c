// SPDX-License-Identifier: GPL-2.0
/* What a co-kernel and a parked CPU need to know about the machine. */

#include <linux/delay.h>
#include <linux/elf-em.h>
#include <linux/math64.h>

#include <asm/apic.h>
#include <asm/msr.h>
#include <asm/tsc.h>

#include "arch.h"
#include "trampoline.h"

#define CALIBRATION_MILLISECONDS 10
#define CALIBRATION_DIVIDER 16
#define SAMPLE_TRIES 8
#define LVT_MODE (APIC_LVT_TIMER_PERIODIC | APIC_LVT_TIMER_TSCDEADLINE)

const u32 skerry_arch_machine = EM_X86_64;

static u64 timer_hz;

u64 skerry_arch_counter(void)
{
	return rdtsc_ordered();
}

void skerry_arch_wipe_page(void *page)
{
	void *line;

	for (line = page; line < page + PAGE_SIZE; line += 64)
		asm volatile(".irp offset, 0, 8, 16, 24, 32, 40, 48, 56\n"
			     "movnti %1, \\offset(%0)\n"
			     ".endr" : : "r"(line), "r"(0UL) : "memory");
	/* Stores that bypass the cache are ordered by nothing less. */
	wmb();
}

/* Returns the timer's count, and in @counter the moment of that reading. */
static u32 sample_timer(u64 *counter)
{
	u64 before, width, narrowest = U64_MAX;
	u32 count, best = 0;
	int try;

	for (try = 0; try < SAMPLE_TRIES; try++) {
		before = rdtsc_ordered();
		count = apic->read(APIC_TMCCT);
		width = rdtsc_ordered() - before;
		if (width < narrowest) {
			narrowest = width;
			*counter = before + width / 2;
			best = count;
		}
	}
	return best;
}

/*
 * Linux does not export the local timer's frequency, so this borrows the timer for a moment. It
 * is handed back about to expire, and Linux's handler then sets it for whatever is due next.
 */
void skerry_arch_calibrate(void)
{
	u32 entry, divider, initial, ticks;
	u64 start, end;

	guard(irqsave)();
	entry = apic->read(APIC_LVTT);
	divider = apic->read(APIC_TDCR);
	initial = apic->read(APIC_TMICT);

	apic->write(APIC_LVTT, (entry & ~LVT_MODE) | APIC_LVT_MASKED);
	apic->write(APIC_TDCR, APIC_TDR_DIV_16);
	apic->write(APIC_TMICT, U32_MAX);
	ticks = sample_timer(&start);
	mdelay(CALIBRATION_MILLISECONDS);
	ticks -= sample_timer(&end);
	timer_hz = mul_u64_u64_div_u64((u64)ticks * CALIBRATION_DIVIDER, tsc_khz * 1000ULL,
				       end - start);

	apic->write(APIC_TMICT, 0);
	apic->write(APIC_TDCR, divider);
	apic->write(APIC_LVTT, entry);
	if (entry & APIC_LVT_TIMER_TSCDEADLINE) {
		/* The deadline is ignored unless the change of mode has reached the APIC first. */
		mb();
		weak_wrmsr_fence();
		wrmsrl(MSR_IA32_TSC_DEADLINE, rdtsc());
	} else {
		apic->write(APIC_TMICT, entry & APIC_LVT_TIMER_PERIODIC ? initial : 1);
	}
}

void skerry_arch_describe(struct skerry_control *control)
{
	u64 base;

	rdmsrl(MSR_IA32_APICBASE, base);
	control->counter_hz = tsc_khz * 1000ULL;
	control->timer_hz = timer_hz;
	control->platform_flags = base & X2APIC_ENABLE ? SKERRY_PLATFORM_X2APIC : 0;
	if (boot_cpu_has(X86_FEATURE_SPLIT_LOCK_DETECT))
		control->platform_flags |= SKERRY_PLATFORM_SPLIT_LOCK;
	control->interrupt_controller = base & PHYSICAL_PAGE_MASK;
}

/* A register that cannot be read counts as zero. */
static u64 read_msr(unsigned int cpu, u32 msr)
{
	u64 value;

	return rdmsrl_safe_on_cpu(cpu, msr, &value) ? 0 : value;
}

u32 skerry_x86_performance_request(unsigned int cpu, u64 *value)
{
	u64 level;

	/* In the first two cases the other fields, at zero, ask for performance over energy. */
	if (boot_cpu_has(X86_FEATURE_HWP) && read_msr(cpu, MSR_PM_ENABLE) & 1) {
		level = HWP_HIGHEST_PERF(read_msr(cpu, MSR_HWP_CAPABILITIES));
		*value = HWP_MIN_PERF(level) | HWP_MAX_PERF(level);
		return MSR_HWP_REQUEST;
	}
	if (boot_cpu_has(X86_FEATURE_CPPC) && read_msr(cpu, MSR_AMD_CPPC_ENABLE) & 1) {
		level = AMD_CPPC_HIGHEST_PERF(read_msr(cpu, MSR_AMD_CPPC_CAP1));
		*value = AMD_CPPC_MIN_PERF(level) | AMD_CPPC_MAX_PERF(level);
		return MSR_AMD_CPPC_REQ;
	}
	if (boot_cpu_has(X86_FEATURE_HW_PSTATE)) {
		*value = 0;
		return MSR_AMD_PERF_CTL;
	}
	if (boot_cpu_has(X86_FEATURE_EST)) {
		level = max(read_msr(cpu, MSR_TURBO_RATIO_LIMIT) & 0xff,
			    read_msr(cpu, MSR_PLATFORM_INFO) >> 8 & 0xff);
		*value = level << 8;
		return level ? MSR_IA32_PERF_CTL : 0;
	}
	return 0;
}
