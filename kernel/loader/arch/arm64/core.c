// SPDX-License-Identifier: GPL-2.0
/*
 * Starting, stopping and interrupting offline CPUs.
 *
 * A parked CPU is simply off. Nothing lets Linux reset another CPU, so parking only waits for what
 * partition.c has set going, and believes no one but the firmware that it has happened.
 */

#include <linux/io.h>
#include <linux/iopoll.h>
#include <uapi/linux/psci.h>

#include <asm/arch_timer.h>
#include <asm/cputype.h>

#include "arm64.h"

/* A CPU changes state within a millisecond on hardware. A busy emulator can be far slower. */
#define OFF_MICROSECONDS (5 * USEC_PER_SEC)
#define ON_MICROSECONDS USEC_PER_SEC
#define POLL_MICROSECONDS 200

struct pool_cpu {
	u64 affinity;
	void __iomem *redistributor;
};

struct skerry_machine skerry_machine;

static DEFINE_PER_CPU(struct pool_cpu, pool_cpus);

int skerry_arch_cores_init(char *error)
{
	int status = skerry_firmware_read(error) ?: skerry_monitor_probe(error);

	if (status)
		return status;
	if (!arch_timer_get_cntfrq())
		return skerry_explain(error, -EOPNOTSUPP,
				      "the firmware has not set the counter's frequency in CNTFRQ_EL0: update it");
	skerry_caches_measure();
	if (!skerry_machine.distributor)
		skerry_machine.distributor = ioremap(skerry_machine.distributor_address, SZ_4K);
	return skerry_machine.distributor ? 0 : -ENOMEM;
}

static void unmap(void __iomem **registers)
{
	if (*registers)
		iounmap(*registers);
	*registers = NULL;
}

void skerry_arch_cores_exit(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		unmap(&per_cpu(pool_cpus, cpu).redistributor);
	unmap(&skerry_machine.distributor);
}

/* Linux does not export its table of these. */
static void read_affinity(void *affinity)
{
	*(u64 *)affinity = read_cpuid_mpidr() & MPIDR_HWID_BITMASK;
}

void skerry_arch_cpu_prepare(unsigned int cpu)
{
	struct pool_cpu *own = per_cpu_ptr(&pool_cpus, cpu);
	phys_addr_t address;

	if (own->redistributor || smp_call_function_single(cpu, read_affinity, &own->affinity, true))
		return;
	address = skerry_firmware_redistributor(own->affinity);
	if (address)
		own->redistributor = skerry_redistributor_map(address);
	else
		pr_err("the firmware names no redistributor for CPU %u\n", cpu);
}

static long power_state(unsigned int cpu)
{
	return skerry_psci(PSCI_0_2_FN64_AFFINITY_INFO, per_cpu(pool_cpus, cpu).affinity, 0, 0);
}

bool skerry_cpu_is_off(unsigned int cpu)
{
	return power_state(cpu) == PSCI_0_2_AFFINITY_LEVEL_OFF;
}

static int await_power_state(unsigned int cpu, long wanted, u64 microseconds)
{
	long state;

	return read_poll_timeout(power_state, state, state == wanted, POLL_MICROSECONDS,
				 microseconds, false, cpu);
}

void skerry_arch_cpu_interrupt(unsigned int cpu)
{
	skerry_gic_send(per_cpu(pool_cpus, cpu).affinity);
}

int skerry_arch_cpu_park(unsigned int cpu)
{
	void __iomem *redistributor = per_cpu(pool_cpus, cpu).redistributor;

	if (!redistributor)
		return -ENODEV;
	return await_power_state(cpu, PSCI_0_2_AFFINITY_LEVEL_OFF, OFF_MICROSECONDS) ?:
	       skerry_redistributor_silence(redistributor);
}

const char *skerry_arch_park_failure(void)
{
	if (skerry_machine.has_monitor)
		return "it did not turn off when the monitor recalled it: reboot the node to get it back";
	return "it hung, and the node has no monitor to recall it: reboot the node to get it back, through the monitor to prevent this";
}

int skerry_arch_cpu_start(unsigned int cpu, const struct skerry_partition *partition, u32 index)
{
	struct pool_cpu *own = per_cpu_ptr(&pool_cpus, cpu);
	int status;

	status = skerry_redistributor_silence(own->redistributor) ?:
		 skerry_redistributor_enable(own->redistributor) ?:
		 skerry_partition_enter(partition, own->affinity, index);
	if (status)
		return status;
	/*
	 * Firmware may reset the redistributor as it powers the CPU up. What comes meanwhile stays
	 * pending. A CPU that is never seen on has failed already, and the caller learns why.
	 */
	if (await_power_state(cpu, PSCI_0_2_AFFINITY_LEVEL_ON, ON_MICROSECONDS))
		return 0;
	return skerry_redistributor_enable(own->redistributor);
}
