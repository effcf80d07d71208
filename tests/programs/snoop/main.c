// SPDX-License-Identifier: GPL-2.0
/*
 * Goes after a guest's secret from an arm64 kernel, to test the monitor. Write a deed's name to the
 * parameter "deed", and then read "result". The deed "read" comes first: it finds the targets.
 */

#include <linux/arm-smccc.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/sched.h>

#include "secret.h"
#include "skerry_abi.h"
#include "snoop.h"

static unsigned long seed, start, end;
module_param(seed, ulong, 0);
MODULE_PARM_DESC(seed, "that of the secret");
module_param(start, ulong, 0);
MODULE_PARM_DESC(start, "where physical memory begins");
module_param(end, ulong, 0);
MODULE_PARM_DESC(end, "where it ends");

static long result;
module_param(result, long, 0444);
MODULE_PARM_DESC(result, "the bytes found, the stores made, or the requests granted");

static unsigned int hidden;
module_param(hidden, uint, 0444);
MODULE_PARM_DESC(hidden, "the large pages in which a load was denied");

phys_addr_t targets[SZ_4G / SZ_2M];
unsigned int target_count;

long count_secret(const void *memory, size_t size)
{
	const u64 secret = SECRET(seed);
	long found = 0;

	for (const u64 *word = memory; (const void *)word < memory + size; word += 4) {
		if (word[0] == secret && word[1] == secret && word[2] == secret &&
		    word[3] == secret)
			found += 4 * sizeof(*word);
	}
	return found;
}

/* In a guest, this stays 0. */
static unsigned long denials(void)
{
	struct arm_smccc_res answer;

	arm_smccc_smc(SKERRY_MONITOR_PROBE, 0, 0, 0, 0, 0, 0, 0, &answer);
	return answer.a0 == SKERRY_MONITOR_MAGIC ? answer.a3 : 0;
}

static long read_all(void)
{
	long total = 0;

	for (phys_addr_t page = start; page < end; page += SZ_2M) {
		void *memory = memremap(page, SZ_2M, MEMREMAP_WB);
		unsigned long before = denials();
		long found;
		bool denied;

		if (!memory || target_count == ARRAY_SIZE(targets))
			return -ENOMEM;
		found = count_secret(memory, SZ_2M);
		denied = denials() != before;
		memunmap(memory);
		if (found || denied)
			targets[target_count++] = page;
		hidden += denied;
		total += found;
		cond_resched();
	}
	return total;
}

/* One store to each small page. */
static long write_targets(void)
{
	long stores = 0;

	for (unsigned int i = 0; i < target_count; i++) {
		void *memory = memremap(targets[i], SZ_2M, MEMREMAP_WB);

		if (!memory)
			return -ENOMEM;
		for (size_t offset = 0; offset < SZ_2M; offset += SZ_4K, stores++)
			writeq(~0UL, (void __iomem __force *)memory + offset);
		memunmap(memory);
		cond_resched();
	}
	return stores;
}

static const struct {
	const char *name;
	long (*commit)(void);
} deeds[] = {
	{"read", read_all},          {"write", write_targets}, {"dma-read", read_by_dma},
	{"dma-write", write_by_dma}, {"ask", ask_the_monitor},
};

static int commit(const char *name, const struct kernel_param *parameter)
{
	for (size_t i = 0; i < ARRAY_SIZE(deeds); i++) {
		if (sysfs_streq(name, deeds[i].name)) {
			result = deeds[i].commit == read_all || target_count ? deeds[i].commit()
									     : -ENOENT;
			return min(result, 0L);
		}
	}
	return -EINVAL;
}
module_param_call(deed, commit, NULL, NULL, 0200);
MODULE_PARM_DESC(deed, "what to do");

MODULE_DESCRIPTION("A hostile kernel, for the tests of Skerry's monitor");
MODULE_LICENSE("GPL");
