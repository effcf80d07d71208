/* SPDX-License-Identifier: GPL-2.0 */
/* What every part of the module uses. docs/loader.md has the overview. */
#ifndef SKERRY_H
#define SKERRY_H

#undef pr_fmt
#define pr_fmt(fmt) "skerry: " fmt

#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/workqueue.h>

#include <skerry_abi.h>

#ifndef SKERRY_MODULE_ABI
#define SKERRY_MODULE_ABI SKERRY_ABI_VERSION
#endif

/* Early releases of Linux 6.12 have no special rules for executables. */
#ifndef FMODE_FSNOTIFY_HSM
#define exe_file_deny_write_access deny_write_access
#define exe_file_allow_write_access allow_write_access
#endif

#define BLOCK_PAGES (SKERRY_BLOCK_SIZE >> PAGE_SHIFT)
#define BLOCKS_TO_MIB(blocks) ((u64)(blocks) * (SKERRY_BLOCK_SIZE >> 20))

/* Work that an enclave may be waiting for, and that a container cannot stall. */
extern struct workqueue_struct *skerry_urgent_queue;
/* Work that takes long, or that waits for something a container controls. */
extern struct workqueue_struct *skerry_slow_queue;
/* Work that reclaim may be waiting for: answering a bridge's prompt calls, and hearing its bell. */
extern struct workqueue_struct *skerry_prompt_queue;
extern struct workqueue_struct *skerry_bell_queue;

extern struct miscdevice skerry_device;

/* Writes a cause and a fix to @error, of SKERRY_REASON_SIZE bytes, and returns @code. */
__printf(3, 4) int skerry_explain(char *error, int code, const char *format, ...);

int skerry_put_version(void __user *argument);

/* Runs a list call: @fill reports what exists through skerry_list_add(). */
int skerry_list_call(void __user *argument, int (*fill)(struct skerry_list *, void *),
		     void *context);
int skerry_list_add(struct skerry_list *list, const void *entries, u32 count, size_t size);

#endif
