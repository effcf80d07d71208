// SPDX-License-Identifier: GPL-2.0
/*
 * Entering and stopping an enclave, through the monitor of kernel/abi/src/monitor.rs if there is one.
 * A partition's id is then its VMID. Without one, its cores stop only if the co-kernel obeys.
 */

#include <linux/io.h>
#include <linux/iopoll.h>
#include <linux/moduleparam.h>
#include <uapi/linux/psci.h>

#include <asm/esr.h>

#include "arm64.h"

/* How long cores have to turn themselves off in good order, before they are recalled. */
#define GRACE_MICROSECONDS (50 * USEC_PER_MSEC)
#define POLL_MICROSECONDS 200

module_param_named(monitor, skerry_machine.has_monitor, bool, 0444);
MODULE_PARM_DESC(monitor, "Shows, once the pool is reserved, whether the node runs under the monitor");

module_param_named(protects, skerry_machine.protects_guests, bool, 0444);
MODULE_PARM_DESC(protects, "Shows, likewise, whether guests can be secure");

static int show_denials(char *text, const struct kernel_param *parameter)
{
	return sysfs_emit(text, "%lu\n", !skerry_machine.has_monitor ? 0 :
			  skerry_monitor_call(SKERRY_MONITOR_PROBE, 0, 0, 0, 0).a3);
}

static int refuse_to_set(const char *text, const struct kernel_param *parameter)
{
	return -EPERM;
}

module_param_call(denials, refuse_to_set, show_denials, NULL, 0444);
MODULE_PARM_DESC(denials, "Counts the node's accesses to the memory of secure guests");

struct arm_smccc_res skerry_monitor_call(u32 function, u64 x1, u64 x2, u64 x3, u64 x4)
{
	struct arm_smccc_res result;

	arm_smccc_smc(function, x1, x2, x3, x4, 0, 0, 0, &result);
	return result;
}

int skerry_monitor_probe(char *error)
{
	struct arm_smccc_res answer = {};

	/* Where PSCI is not called with smc, that instruction may be undefined. */
	if (!skerry_machine.psci_by_hvc)
		answer = skerry_monitor_call(SKERRY_MONITOR_PROBE, 0, 0, 0, 0);
	skerry_machine.has_monitor = answer.a0 == SKERRY_MONITOR_MAGIC;
	if (skerry_machine.has_monitor && answer.a1 != SKERRY_MODULE_ABI)
		return skerry_explain(error, -EPROTO,
				      "the monitor has ABI version %lu and the module %u: boot the monitor that came with this skerry.ko",
				      answer.a1, (u32)SKERRY_MODULE_ABI);
	skerry_machine.protects_guests = skerry_machine.has_monitor && answer.a2 == 1;
	pr_info("enclaves run %s the monitor\n", skerry_machine.has_monitor ? "under" : "without");
	return 0;
}

int skerry_arch_check_protection(char *error)
{
	if (!skerry_machine.has_monitor)
		return skerry_explain(error, -EOPNOTSUPP,
				      "the hafnium class needs the monitor: boot monitor.img in the kernel's place");
	if (!skerry_machine.protects_guests)
		return skerry_explain(error, -EOPNOTSUPP,
				      "the monitor cannot protect a hafnium guest here: it needs a direct boot, an SMMUv3 and a platform key, and the boot console says what it lacked");
	return 0;
}

static int refused(char *error, const char *what, long failure)
{
	if (failure == -SKERRY_MONITOR_NO_ROOM)
		return skerry_explain(error, -EBUSY,
				      "the monitor has no room for %s: wait for another enclave to end",
				      what);
	return skerry_explain(error, -EIO,
			      "the monitor refused %s with error %ld, so it and Linux disagree about the machine: reboot the node",
			      what, failure);
}

static int confine(struct skerry_partition *partition, char *error)
{
	const struct skerry_grant *grant = partition->grant;
	long result;
	u32 i;

	result = skerry_monitor_call(SKERRY_MONITOR_CREATE, partition->control->doorbell,
				     skerry_machine.distributor_address, 0, 0).a0;
	if (result < 0)
		return refused(error, "the enclave", result);
	WRITE_ONCE(partition->id, result);
	for (i = 0; i < grant->block_count; i++) {
		result = skerry_monitor_call(SKERRY_MONITOR_GRANT, partition->id,
					     grant->blocks[i]->info.address, 0, 0).a0;
		if (result < 0)
			return refused(error, "the enclave's memory", result);
	}
	return 0;
}

static phys_addr_t entry_point(const struct skerry_partition *partition)
{
	return partition->grant->blocks[0]->info.address + SKERRY_IMAGE_OFFSET;
}

int skerry_arch_partition_create(struct skerry_partition *partition, u64 image_size, char *error)
{
	/*
	 * With its MMU off a core reads and writes past the caches. So the image must be in memory,
	 * and no dirty line may later fall on the tables that the core builds. Its instruction cache
	 * needs nothing from us: PSCI starts a core with that invalid.
	 */
	skerry_clean_to_memory(phys_to_virt(entry_point(partition)), image_size);
	return skerry_machine.has_monitor ? confine(partition, error) : 0;
}

int skerry_partition_enter(const struct skerry_partition *partition, u64 affinity, u32 index)
{
	phys_addr_t entry = entry_point(partition);
	long result;

	/* A call is not ordered with stores, and the new core must find the control area filled. */
	dsb(ishst);
	if (partition->id)
		result = skerry_monitor_call(SKERRY_MONITOR_START, partition->id, affinity, entry, index).a0;
	else
		result = skerry_psci(PSCI_0_2_FN64_CPU_ON, affinity, entry, index);
	if (result)
		pr_err("%s refused to start core %#llx with error %ld\n",
		       partition->id ? "the monitor" : "the firmware", affinity, result);
	return result ? -EIO : 0;
}

bool skerry_arch_partition_violated(const struct skerry_partition *partition, char *reason)
{
	u64 id = READ_ONCE(partition->id);
	struct arm_smccc_res report;
	char deed[64];

	if (!id)
		return false;
	report = skerry_monitor_call(SKERRY_MONITOR_VIOLATION, id, 0, 0, 0);
	if (report.a0 != 1)
		return false;

	switch (ESR_ELx_EC(report.a1)) {
	case ESR_ELx_EC_DABT_LOW:
		snprintf(deed, sizeof(deed), "%s %#lx, outside its grant",
			 report.a1 & ESR_ELx_WNR ? "wrote to" : "read", report.a2);
		break;
	case ESR_ELx_EC_IABT_LOW:
		snprintf(deed, sizeof(deed), "jumped to %#lx, outside its grant", report.a2);
		break;
	case ESR_ELx_EC_HVC64:
	case ESR_ELx_EC_SMC64:
		strscpy(deed, "made a forbidden call to the firmware");
		break;
	default:
		strscpy(deed, "ran a forbidden instruction");
	}
	snprintf(reason, SKERRY_REASON_SIZE,
		 "the monitor stopped the co-kernel, which %s (at %#lx, syndrome %#lx)", deed,
		 report.a3, report.a1);
	return true;
}

/* Interrupts those of the first @cores cores that are on, and returns how many that is. */
static u32 wake_cores(const struct skerry_partition *partition, u32 cores)
{
	unsigned int cpu;
	u32 i, on = 0;

	for (i = 0; i < cores; i++) {
		cpu = partition->grant->cores[i]->info.cpu;
		if (skerry_cpu_is_off(cpu))
			continue;
		scoped_guard(irqsave)
			skerry_arch_cpu_interrupt(cpu);
		on++;
	}
	return on;
}

void skerry_arch_partition_stop(const struct skerry_partition *partition, u32 cores)
{
	u32 on;

	WRITE_ONCE(partition->control->stopping, 1);
	if (!read_poll_timeout(wake_cores, on, !on, POLL_MICROSECONDS, GRACE_MICROSECONDS, false,
			       partition, cores) || !partition->id)
		return;
	skerry_monitor_call(SKERRY_MONITOR_RECALL, partition->id, 0, 0, 0);
	/* A core that sleeps fetches no instruction, so it would not fault. */
	wake_cores(partition, cores);
}

/* Has the monitor wipe what a secure guest has had, and give it back. */
static void reclaim(u64 id)
{
	ktime_t start = ktime_get();
	unsigned long size = 0;

	while (skerry_monitor_call(SKERRY_MONITOR_RECLAIM, id, 0, 0, 0).a0 == 1) {
		size += SZ_2M;
		cond_resched();
	}
	if (size)
		pr_info("the monitor has wiped %lu MiB in %lld us\n", size / SZ_1M,
			ktime_us_delta(ktime_get(), start));
}

/* The monitor refuses while a lost core is inside, and so keeps that core from all memory. */
void skerry_arch_partition_destroy(struct skerry_partition *partition)
{
	u64 id = partition->id;

	scoped_guard(spinlock, &partition->sharing_lock)
		WRITE_ONCE(partition->id, 0);
	if (id)
		reclaim(id);
	if (id && skerry_monitor_call(SKERRY_MONITOR_DESTROY, id, 0, 0, 0).a0)
		pr_err("the monitor keeps VMID %llu, which still has a core\n", id);
	skerry_sharing_end(partition);
}
