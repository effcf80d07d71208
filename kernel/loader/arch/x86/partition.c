// SPDX-License-Identifier: GPL-2.0
/* Only its own page tables confine a co-kernel here and caches are coherent. core.c stops it. */

#include "arch.h"

int skerry_arch_partition_create(struct skerry_partition *partition, u64 image_size, char *error)
{
	return 0;
}

bool skerry_arch_partition_violated(const struct skerry_partition *partition, char *reason)
{
	return false;
}

int skerry_arch_share(struct skerry_partition *partition, phys_addr_t start, u64 size)
{
	return 0;
}

void skerry_arch_unshare(struct skerry_partition *partition, phys_addr_t start, u64 size)
{
}

void skerry_arch_partition_destroy(struct skerry_partition *partition)
{
}

int skerry_arch_check_protection(char *error)
{
	return skerry_explain(error, -EOPNOTSUPP,
			      "the hafnium class does not run on x86-64: use an arm64 node, or the palacios class");
}
