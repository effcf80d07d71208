// SPDX-License-Identifier: GPL-2.0
/* The module's lock. Closing a window waits for its importer, who must not keep other groups waiting. */

#include <linux/file.h>
#include <linux/fs.h>

#include "xemem.h"

static DEFINE_MUTEX(mutex);
/* Each has a reference to its file. */
static LIST_HEAD(closing);

void xemem_lock(void)
{
	mutex_lock(&mutex);
}

/* Empties a list of ties. A window whose file is going is mapped nowhere, and closes itself. */
void xemem_close_later(struct list_head *ties)
{
	struct xemem_tie *tie, *next;

	list_for_each_entry_safe(tie, next, ties, link) {
		list_del_init(&tie->link);
		if (get_file_active(&tie->window->file))
			list_add_tail(&tie->link, &closing);
	}
}

void xemem_unlock(void)
{
	struct xemem_tie *tie, *next;
	LIST_HEAD(ours);

	list_splice_init(&closing, &ours);
	mutex_unlock(&mutex);
	list_for_each_entry_safe(tie, next, &ours, link) {
		list_del_init(&tie->link);
		skerry_window_close(tie->window);
		fput(tie->window->file);
	}
}
