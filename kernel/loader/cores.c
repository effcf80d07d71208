// SPDX-License-Identifier: GPL-2.0
/* Taking whole cores from Linux, and keeping Linux away from them. */

#include <linux/cpu.h>
#include <linux/module.h>
#include <linux/sort.h>
#include <linux/suspend.h>
#include <linux/topology.h>

#include "arch.h"
#include "pool.h"

#define BOOT_CPU 0

/* The CPUs that the pool has taken offline. */
static struct cpumask held;
static int hotplug_state;

static bool is_chosen(unsigned int cpu)
{
	struct skerry_core *core;

	for_each_pool_core(core)
		if (cpumask_test_cpu(cpu, &core->threads))
			return true;
	return false;
}

static bool is_on_boot_core(unsigned int cpu)
{
	return cpumask_test_cpu(BOOT_CPU, topology_sibling_cpumask(cpu));
}

static void choose(unsigned int cpu)
{
	struct skerry_core *core = &skerry_pool.cores[skerry_pool.core_count++];

	cpumask_copy(&core->threads, topology_sibling_cpumask(cpu));
	core->info.cpu = cpumask_first(&core->threads);
	core->info.node = cpu_to_node(cpu);
	core->info.threads = cpumask_weight(&core->threads);
}

static int choose_named(unsigned int cpu, char *error)
{
	if (cpu >= nr_cpu_ids || !cpu_online(cpu))
		return skerry_explain(error, -EINVAL, "CPU %u is not online: choose among %*pbl",
				      cpu, cpumask_pr_args(cpu_online_mask));
	if (is_on_boot_core(cpu))
		return skerry_explain(error, -EINVAL,
				      "CPU %u is on the boot core, which Linux keeps: choose another",
				      cpu);
	if (is_chosen(cpu))
		return skerry_explain(error, -EINVAL,
				      "the core of CPU %u is named twice: name one of its CPUs %*pbl",
				      cpu, cpumask_pr_args(topology_sibling_cpumask(cpu)));
	choose(cpu);
	return 0;
}

/* Chooses the core with the highest number that @node can still give. */
static bool choose_on_node(int node)
{
	int cpu;

	for (cpu = nr_cpu_ids - 1; cpu >= 0; cpu--) {
		if (cpu_online(cpu) && cpu_to_node(cpu) == node && cpu_is_hotpluggable(cpu) &&
		    !is_on_boot_core(cpu) && !is_chosen(cpu)) {
			choose(cpu);
			return true;
		}
	}
	return false;
}

/* Goes round the nodes, from the last, since Linux keeps the boot core on the first. */
static int choose_evenly(u32 count, char *error)
{
	u32 before;
	int node;

	do {
		before = skerry_pool.core_count;
		for (node = nr_node_ids - 1; node >= 0; node--)
			if (choose_on_node(node) && skerry_pool.core_count == count)
				return 0;
	} while (skerry_pool.core_count > before);

	return skerry_explain(error, -ENOSPC,
			      "asked for %u cores, found %u besides the boot core, which Linux keeps: ask for fewer",
			      count, skerry_pool.core_count);
}

static int compare_cores(const void *a, const void *b)
{
	const struct skerry_core *left = a, *right = b;

	return (int)left->info.cpu - (int)right->info.cpu;
}

/* Decides which cores form the pool: those of @cpus, or any if that is NULL. */
int skerry_cores_choose(const u32 *cpus, u32 count, char *error)
{
	int status = 0;
	u32 i;

	skerry_pool.cores = kvcalloc(min(count, nr_cpu_ids), sizeof(struct skerry_core), GFP_KERNEL);
	if (!skerry_pool.cores)
		return -ENOMEM;

	cpus_read_lock();
	if (!cpus)
		status = choose_evenly(count, error);
	for (i = 0; cpus && i < count && !status; i++)
		status = choose_named(cpus[i], error);
	cpus_read_unlock();

	sort(skerry_pool.cores, skerry_pool.core_count, sizeof(struct skerry_core), compare_cores,
	     NULL);
	return status;
}

static int take_cpu(unsigned int cpu)
{
	int status;

	skerry_arch_cpu_prepare(cpu);
	status = remove_cpu(cpu);
	/* A positive result means that someone else took it offline, and it is not ours to use. */
	if (status)
		return status < 0 ? status : -EBUSY;

	/* The veto cannot start earlier: it would break the rollback of a failed remove_cpu(). */
	cpus_read_lock();
	if (cpu_online(cpu))
		status = -EBUSY;
	else
		cpumask_set_cpu(cpu, &held);
	cpus_read_unlock();
	return status ?: skerry_arch_cpu_park(cpu);
}

int skerry_cores_take(char *error)
{
	struct skerry_core *core;
	unsigned int cpu;
	int status;

	for_each_pool_core(core) {
		for_each_cpu(cpu, &core->threads) {
			status = take_cpu(cpu);
			if (status)
				return skerry_explain(error, status,
						      "asked for %u cores, got %td: CPU %u could not be taken offline and parked (error %d): see dmesg, or name other cores",
						      skerry_pool.core_count,
						      core - skerry_pool.cores, cpu, status);
		}
	}
	return 0;
}

void skerry_cores_give_back(void)
{
	struct skerry_core *core;
	bool all_back = true;
	unsigned int cpu;

	for_each_pool_core(core) {
		for_each_cpu(cpu, &core->threads) {
			if (!cpumask_test_and_clear_cpu(cpu, &held))
				continue;
			if (core->info.state == SKERRY_RESOURCE_LOST || add_cpu(cpu) < 0) {
				pr_err("CPU %u stays offline\n", cpu);
				all_back = false;
			}
		}
	}
	/* A CPU that is still parked needs the memory that it is parked in. */
	if (all_back)
		skerry_arch_cores_exit();
	kvfree(skerry_pool.cores);
	skerry_pool.cores = NULL;
	skerry_pool.core_count = 0;
}

/* Gives up on a core in an unknown state. Only a reboot brings it back. */
void skerry_core_lose(struct skerry_core *core, const char *reason)
{
	guard(mutex)(&skerry_pool.lock);
	pr_err("CPU %u is lost: %s\n", core->info.cpu, reason);
	core->info.state = SKERRY_RESOURCE_LOST;
	strscpy(core->info.reason, reason);
	/* Unloading would lift the veto. This fails only if unloading has already begun. */
	try_module_get(THIS_MODULE);
	skerry_pool_changed();
}

static int veto_online(unsigned int cpu)
{
	if (!cpumask_test_cpu(cpu, &held))
		return 0;
	pr_warn("CPU %u belongs to the pool: unload skerry.ko to bring it online\n", cpu);
	return -EBUSY;
}

static int veto_sleep(struct notifier_block *block, unsigned long action, void *unused)
{
	if (cpumask_empty(&held) || (action != PM_SUSPEND_PREPARE &&
	    action != PM_HIBERNATION_PREPARE && action != PM_RESTORE_PREPARE))
		return NOTIFY_DONE;
	pr_warn("the node cannot sleep while the pool holds cores: unload skerry.ko first\n");
	return notifier_from_errno(-EBUSY);
}

static struct notifier_block sleep_notifier = { .notifier_call = veto_sleep };

int skerry_guards_init(void)
{
	int status;

	hotplug_state = cpuhp_setup_state_nocalls(CPUHP_BP_PREPARE_DYN, "skerry:prepare",
						  veto_online, NULL);
	if (hotplug_state < 0)
		return hotplug_state;
	status = register_pm_notifier(&sleep_notifier);
	if (status)
		cpuhp_remove_state_nocalls(hotplug_state);
	return status;
}

void skerry_guards_exit(void)
{
	unregister_pm_notifier(&sleep_notifier);
	cpuhp_remove_state_nocalls(hotplug_state);
}
