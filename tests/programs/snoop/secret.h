/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
#pragma once

/* The word that "probe hold" fills memory with. Only its seed travels through the node. */
#define SECRET(seed) ((seed)*0x9e3779b97f4a7c15UL)
