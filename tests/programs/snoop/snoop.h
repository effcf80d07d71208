/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#include <linux/sizes.h>
#include <linux/types.h>

/* Large pages in which the search has found the secret, or has been denied. */
extern phys_addr_t targets[];
extern unsigned int target_count;

/* Counts the bytes of the secret, in runs of 32. */
long count_secret(const void *memory, size_t size);

long read_by_dma(void);
long write_by_dma(void);
long ask_the_monitor(void);
