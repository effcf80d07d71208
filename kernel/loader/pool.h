/* SPDX-License-Identifier: GPL-2.0 */
/* The cores and the memory that Linux has given up, and who holds them. */
#ifndef SKERRY_POOL_H
#define SKERRY_POOL_H

#include <linux/cpumask.h>
#include <linux/poll.h>
#include <linux/xarray.h>

#include "skerry.h"

struct skerry_core {
	struct skerry_core_info info;
	struct cpumask threads;
};

struct skerry_block {
	struct skerry_block_info info;
	/* Waits for Linux's references to go, and then wipes the block. */
	struct delayed_work return_work;
	unsigned long return_delay;
	/* For each large page, how often it is held as a whole. */
	atomic_t large_holds[SKERRY_BLOCK_SIZE / PMD_SIZE];
	/* The holder's recalled frames: see recall.c. */
	unsigned long *quarantine;
	unsigned int quarantined;
};

/* What one enclave holds. */
struct skerry_grant {
	u64 enclave;
	u32 core_count;
	u32 block_count;
	struct skerry_core **cores;
	struct skerry_block **blocks;
};

struct skerry_pool {
	/* Guards the state, the holder and the reason of every core and block. */
	struct mutex lock;
	/* Once this is set, which cores and blocks exist is fixed until the module goes. */
	bool reserved;
	u32 core_count;
	u32 block_count;
	struct skerry_core *cores;
	/* Indexed by address / SKERRY_BLOCK_SIZE. */
	struct xarray blocks;
	u64 generation;
	wait_queue_head_t changed;
};

extern struct skerry_pool skerry_pool;

#define for_each_pool_core(core) \
	for (core = skerry_pool.cores; core < skerry_pool.cores + skerry_pool.core_count; core++)

/* pool.c */
int skerry_pool_reserve(const u32 *cpus, u32 core_count, u32 block_count, char *error);
void skerry_pool_exit(void);
void skerry_pool_changed(void);
int skerry_pool_list_cores(struct skerry_list *list, void *seen_generation);
int skerry_pool_list_blocks(struct skerry_list *list, void *unused);

/* grant.c */
int skerry_grant_claim(struct skerry_grant *grant, const u32 *cpus, const u32 *nodes, char *error);
void skerry_grant_mark_returning(struct skerry_grant *grant);
void skerry_grant_return_cores(struct skerry_grant *grant);
void skerry_grant_return_blocks(struct skerry_grant *grant);
struct skerry_block *skerry_grant_block(const struct skerry_grant *grant, u64 address);
bool skerry_grant_contains(const struct skerry_grant *grant, u64 address, u64 size);

/* cores.c */
int skerry_cores_choose(const u32 *cpus, u32 count, char *error);
int skerry_cores_take(char *error);
void skerry_cores_give_back(void);
void skerry_core_lose(struct skerry_core *core, const char *reason);
int skerry_guards_init(void);
void skerry_guards_exit(void);

/* blocks.c */
int skerry_blocks_take(u32 count, char *error);
void skerry_blocks_give_back(void);
void skerry_block_return(struct skerry_block *block);
void skerry_frames_hold(phys_addr_t address, u64 size);
void skerry_frames_release(phys_addr_t address, u64 size);

static inline struct skerry_block *skerry_block_at(phys_addr_t address)
{
	return xa_load(&skerry_pool.blocks, address / SKERRY_BLOCK_SIZE);
}

/* The pool holds one reference to each of its frames. Any other is Linux's. */
static inline bool skerry_frame_is_unused(const struct skerry_block *block, unsigned long pfn)
{
	return page_ref_count(pfn_to_page(pfn)) == 1 &&
	       !atomic_read(&block->large_holds[pfn % BLOCK_PAGES / PTRS_PER_PTE]);
}

#endif
