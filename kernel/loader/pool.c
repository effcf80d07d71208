// SPDX-License-Identifier: GPL-2.0
/* Reserving the pool, listing it and giving it back. */

#include "arch.h"
#include "pool.h"

struct skerry_pool skerry_pool = {
	.lock = __MUTEX_INITIALIZER(skerry_pool.lock),
	.blocks = XARRAY_INIT(skerry_pool.blocks, 0),
	.changed = __WAIT_QUEUE_HEAD_INITIALIZER(skerry_pool.changed),
};

void skerry_pool_changed(void)
{
	lockdep_assert_held(&skerry_pool.lock);
	WRITE_ONCE(skerry_pool.generation, skerry_pool.generation + 1);
	wake_up_all(&skerry_pool.changed);
}

static int take_everything(const u32 *cpus, u32 core_count, u32 block_count, char *error)
{
	int status = skerry_arch_cores_init(error);

	if (status)
		return status;
	status = skerry_cores_choose(cpus, core_count, error) ?:
		 skerry_blocks_take(block_count, error) ?: skerry_cores_take(error);
	if (status) {
		skerry_blocks_give_back();
		skerry_cores_give_back();
	}
	return status;
}

int skerry_pool_reserve(const u32 *cpus, u32 core_count, u32 block_count, char *error)
{
	struct skerry_block *block;
	unsigned long index;
	int status;

	scoped_guard(mutex, &skerry_pool.lock) {
		if (skerry_pool.reserved)
			return skerry_explain(error, -EEXIST,
					      "the pool already holds %u cores and %llu MiB: unload skerry.ko and load it again to change that",
					      skerry_pool.core_count,
					      BLOCKS_TO_MIB(skerry_pool.block_count));
		status = take_everything(cpus, core_count, block_count, error);
		if (status)
			return status;
		skerry_arch_calibrate();
		xa_for_each(&skerry_pool.blocks, index, block)
			skerry_block_return(block);
		WRITE_ONCE(skerry_pool.reserved, true);
		skerry_pool_changed();
	}

	/* The blocks are wiped in parallel. */
	xa_for_each(&skerry_pool.blocks, index, block)
		flush_delayed_work(&block->return_work);
	pr_info("reserved %u cores and %llu MiB\n", core_count, BLOCKS_TO_MIB(block_count));
	return 0;
}

void skerry_pool_exit(void)
{
	if (!skerry_pool.reserved)
		return;
	skerry_blocks_give_back();
	skerry_cores_give_back();
}

int skerry_pool_list_cores(struct skerry_list *list, void *seen_generation)
{
	struct skerry_core *core;

	guard(mutex)(&skerry_pool.lock);
	WRITE_ONCE(*(u64 *)seen_generation, skerry_pool.generation);
	for_each_pool_core(core)
		if (skerry_list_add(list, &core->info, 1, sizeof(core->info)))
			return -EFAULT;
	return 0;
}

int skerry_pool_list_blocks(struct skerry_list *list, void *unused)
{
	struct skerry_block *block;
	unsigned long index;

	guard(mutex)(&skerry_pool.lock);
	xa_for_each(&skerry_pool.blocks, index, block)
		if (skerry_list_add(list, &block->info, 1, sizeof(block->info)))
			return -EFAULT;
	return 0;
}
