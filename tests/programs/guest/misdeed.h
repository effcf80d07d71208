/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#include <linux/errno.h>
#include <linux/types.h>

#include "skerry_abi.h"

/* A guest address between the devices and the high memory. */
#define NOWHERE 0xf0000000UL

/* Returns 0 if the guest has been treated as it should be. A list ends with an empty entry. */
struct deed {
	const char *name;
	int (*commit)(void);
};

extern const struct deed arch_deeds[], ring_deeds[], bridge_deeds[];
