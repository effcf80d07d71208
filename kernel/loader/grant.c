// SPDX-License-Identifier: GPL-2.0
/* Granting cores and blocks of the pool to an enclave, and taking them back. */

#include "pool.h"

#define ANY_STATE (BIT(SKERRY_RESOURCE_FREE) | BIT(SKERRY_RESOURCE_USED) | \
		   BIT(SKERRY_RESOURCE_RETURNING))
#define ONLY_FREE BIT(SKERRY_RESOURCE_FREE)

static bool on_node(u32 node, u32 wanted)
{
	return wanted == SKERRY_ANY || node == wanted;
}

static u32 count_cores(u32 node, unsigned long states)
{
	struct skerry_core *core;
	u32 count = 0;

	for_each_pool_core(core)
		count += on_node(core->info.node, node) && (BIT(core->info.state) & states);
	return count;
}

static u32 count_blocks(u32 node, unsigned long states)
{
	struct skerry_block *block;
	unsigned long index;
	u32 count = 0;

	xa_for_each(&skerry_pool.blocks, index, block)
		count += on_node(block->info.node, node) && (BIT(block->info.state) & states);
	return count;
}

static u32 count_equal(const u32 *values, u32 length, u32 value)
{
	u32 count = 0;

	while (length--)
		count += values[length] == value;
	return count;
}

static struct skerry_core *core_of(u32 cpu)
{
	struct skerry_core *core;

	for_each_pool_core(core)
		if (core->info.cpu == cpu)
			return core;
	return NULL;
}

/* Checks that the cores and blocks that are in one of @states can meet the request. */
static int check(const struct skerry_grant *grant, const u32 *cpus, const u32 *nodes,
		 unsigned long states, char *error)
{
	const char *fix = states == ONLY_FREE ? "ask for less, or wait for another enclave to end" :
						"ask for less, or reserve a larger pool";
	const char *have = states == ONLY_FREE ? "free" : "in the pool";
	int code = states == ONLY_FREE ? -EBUSY : -ENOSPC;
	u32 i, node, asked, found, placed;
	struct skerry_core *core;

	found = count_cores(SKERRY_ANY, states);
	if (grant->core_count > found)
		return skerry_explain(error, code, "asked for %u cores, found %u %s: %s",
				      grant->core_count, found, have, fix);
	found = count_blocks(SKERRY_ANY, states);
	if (grant->block_count > found)
		return skerry_explain(error, code, "asked for %llu MiB of memory, found %llu MiB %s: %s",
				      BLOCKS_TO_MIB(grant->block_count), BLOCKS_TO_MIB(found), have,
				      fix);

	for (i = 0; i < grant->core_count; i++) {
		if (cpus[i] == SKERRY_ANY)
			continue;
		core = core_of(cpus[i]);
		if (!core || count_equal(cpus, i, cpus[i]))
			return skerry_explain(error, -EINVAL,
					      "CPU %u is named twice, or is not a core of the pool: see `skerry status`",
					      cpus[i]);
		if (core->info.state == SKERRY_RESOURCE_LOST)
			return skerry_explain(error, -EIO, "CPU %u is lost: %s", cpus[i],
					      core->info.reason);
		if (!(BIT(core->info.state) & states))
			return skerry_explain(error, code,
					      "CPU %u is held by enclave %llu: wait for it to end",
					      cpus[i], core->info.enclave);
	}

	placed = count_equal(nodes, grant->block_count, SKERRY_ANY);
	for_each_node(node) {
		asked = count_equal(nodes, grant->block_count, node);
		found = asked ? count_blocks(node, states) : 0;
		if (asked > found)
			return skerry_explain(error, code,
					      "asked for %llu MiB of memory on NUMA node %u, found %llu MiB %s: %s",
					      BLOCKS_TO_MIB(asked), node, BLOCKS_TO_MIB(found), have,
					      fix);
		placed += asked;
	}
	if (placed < grant->block_count)
		return skerry_explain(error, -EINVAL,
				      "asked for memory on a NUMA node that does not exist: see `skerry status`");
	return 0;
}

static u32 node_with_most_free_cores(void)
{
	u32 node, count, best = SKERRY_ANY, most = 0;

	for_each_online_node(node) {
		count = count_cores(node, ONLY_FREE);
		if (count > most) {
			most = count;
			best = node;
		}
	}
	return best;
}

static struct skerry_core *free_core(u32 node)
{
	struct skerry_core *core;

	for_each_pool_core(core)
		if (core->info.state == SKERRY_RESOURCE_FREE && on_node(core->info.node, node))
			return core;
	return NULL;
}

static void claim_core(struct skerry_grant *grant, u32 index, struct skerry_core *core)
{
	core->info.state = SKERRY_RESOURCE_USED;
	core->info.enclave = grant->enclave;
	grant->cores[index] = core;
}

/* Named cores go first. The others stay on one NUMA node for as long as it has any. */
static void claim_cores(struct skerry_grant *grant, const u32 *cpus)
{
	u32 i, node = node_with_most_free_cores();

	for (i = 0; i < grant->core_count; i++) {
		if (cpus[i] != SKERRY_ANY) {
			claim_core(grant, i, core_of(cpus[i]));
			node = grant->cores[i]->info.node;
		}
	}
	for (i = 0; i < grant->core_count; i++) {
		if (cpus[i] != SKERRY_ANY)
			continue;
		if (!free_core(node))
			node = node_with_most_free_cores();
		claim_core(grant, i, free_core(node));
	}
}

/* Fills the empty places of @grant that @wanted assigns to @node, while it has free blocks. */
static void claim_blocks_on(struct skerry_grant *grant, u32 node,
			    u32 (*wanted)(const struct skerry_grant *, const u32 *, u32),
			    const u32 *nodes)
{
	struct skerry_block *block;
	unsigned long index;
	u32 i = 0;

	xa_for_each(&skerry_pool.blocks, index, block) {
		if (block->info.state != SKERRY_RESOURCE_FREE || !on_node(block->info.node, node))
			continue;
		while (i < grant->block_count && (grant->blocks[i] || wanted(grant, nodes, i) != node))
			i++;
		if (i == grant->block_count)
			return;
		block->info.state = SKERRY_RESOURCE_USED;
		WRITE_ONCE(block->info.enclave, grant->enclave);
		grant->blocks[i] = block;
	}
}

static u32 as_named(const struct skerry_grant *grant, const u32 *nodes, u32 index)
{
	return nodes[index];
}

static u32 beside_cores(const struct skerry_grant *grant, const u32 *nodes, u32 index)
{
	return grant->cores[index % grant->core_count]->info.node;
}

static void claim_blocks(struct skerry_grant *grant, const u32 *nodes)
{
	u32 node;

	for_each_node(node)
		claim_blocks_on(grant, node, as_named, nodes);
	for_each_node(node)
		claim_blocks_on(grant, node, beside_cores, nodes);
	claim_blocks_on(grant, SKERRY_ANY, as_named, nodes);
}

/* Gives @grant an id, and fills its zeroed arrays with all that is asked for or with nothing. */
int skerry_grant_claim(struct skerry_grant *grant, const u32 *cpus, const u32 *nodes, char *error)
{
	static u64 last_enclave;
	int status;

	guard(mutex)(&skerry_pool.lock);
	status = check(grant, cpus, nodes, ANY_STATE, error) ?:
		 check(grant, cpus, nodes, ONLY_FREE, error);
	if (status)
		return status;
	grant->enclave = ++last_enclave;
	claim_cores(grant, cpus);
	claim_blocks(grant, nodes);
	skerry_pool_changed();
	return 0;
}

/* Shows at once that the grant is on its way back, which the two functions below then do. */
void skerry_grant_mark_returning(struct skerry_grant *grant)
{
	u32 i;

	guard(mutex)(&skerry_pool.lock);
	for (i = 0; i < grant->core_count; i++)
		if (grant->cores[i]->info.state != SKERRY_RESOURCE_LOST)
			grant->cores[i]->info.state = SKERRY_RESOURCE_RETURNING;
	for (i = 0; i < grant->block_count; i++)
		grant->blocks[i]->info.state = SKERRY_RESOURCE_RETURNING;
	skerry_pool_changed();
}

/* The cores must be parked or lost. */
void skerry_grant_return_cores(struct skerry_grant *grant)
{
	struct skerry_core_info *info;
	u32 i;

	guard(mutex)(&skerry_pool.lock);
	for (i = 0; i < grant->core_count; i++) {
		info = &grant->cores[i]->info;
		if (info->state != SKERRY_RESOURCE_LOST) {
			info->state = SKERRY_RESOURCE_FREE;
			info->enclave = 0;
		}
	}
	skerry_pool_changed();
}

void skerry_grant_return_blocks(struct skerry_grant *grant)
{
	struct skerry_core_info *info;
	bool runaway = false;
	u32 i;

	guard(mutex)(&skerry_pool.lock);
	for (i = 0; i < grant->core_count; i++) {
		info = &grant->cores[i]->info;
		runaway |= info->state == SKERRY_RESOURCE_LOST && info->enclave == grant->enclave;
	}
	/* A core that did not stop may still write to any of them. */
	for (i = 0; i < grant->block_count; i++) {
		if (runaway)
			grant->blocks[i]->info.state = SKERRY_RESOURCE_LOST;
		else
			skerry_block_return(grant->blocks[i]);
	}
	skerry_pool_changed();
}

/* The block of a running enclave that holds @address, or NULL. Takes no lock. */
struct skerry_block *skerry_grant_block(const struct skerry_grant *grant, u64 address)
{
	struct skerry_block *block = skerry_block_at(address);

	return block && READ_ONCE(block->info.enclave) == grant->enclave ? block : NULL;
}

bool skerry_grant_contains(const struct skerry_grant *grant, u64 address, u64 size)
{
	u64 end;

	if (check_add_overflow(address, size, &end))
		return false;
	for (; address < end; address = round_down(address, SKERRY_BLOCK_SIZE) + SKERRY_BLOCK_SIZE)
		if (!skerry_grant_block(grant, address))
			return false;
	return true;
}
