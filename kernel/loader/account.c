// SPDX-License-Identifier: GPL-2.0
/*
 * The limit on the pages of Linux's that windows keep pinned.
 *
 * A window can always pin a page again, so at the limit others give theirs up and nothing fails.
 */

#include <linux/sched/signal.h>

#include "window.h"

/* One instruction can touch four large pages, and pinning ahead may use half of the limit. */
#define LEAST_LIMIT_MIB 16U

struct skerry_account *skerry_account_new(const unsigned int *limit_mib)
{
	struct skerry_account *account = kzalloc(sizeof(*account), GFP_KERNEL_ACCOUNT);

	if (!account)
		return NULL;
	kref_init(&account->references);
	account->limit_mib = limit_mib;
	mutex_init(&account->mutex);
	INIT_LIST_HEAD(&account->windows);
	return account;
}
EXPORT_SYMBOL_GPL(skerry_account_new);

static void free_account(struct kref *references)
{
	kfree(container_of(references, struct skerry_account, references));
}

void skerry_account_put(struct skerry_account *account)
{
	kref_put(&account->references, free_account);
}
EXPORT_SYMBOL_GPL(skerry_account_put);

/* In bytes. */
u64 skerry_account_limit(const struct skerry_account *account)
{
	return (u64)max(READ_ONCE(*account->limit_mib), LEAST_LIMIT_MIB) << 20;
}
EXPORT_SYMBOL_GPL(skerry_account_limit);

void skerry_account_join(struct skerry_window *window)
{
	kref_get(&window->account->references);
	guard(mutex)(&window->account->mutex);
	list_add_tail(&window->source_link, &window->account->windows);
}

void skerry_account_leave(struct skerry_window *window)
{
	scoped_guard(mutex, &window->account->mutex)
		list_del(&window->source_link);
	skerry_account_put(window->account);
}

/* Returns false if no window has anything to give up. */
static bool make_room(struct skerry_account *account)
{
	struct skerry_window *window;

	guard(mutex)(&account->mutex);
	list_for_each_entry(window, &account->windows, source_link) {
		if (!READ_ONCE(window->has_pins))
			continue;
		list_move_tail(&window->source_link, &account->windows);
		skerry_window_withdraw(window, 0, U64_MAX);
		return true;
	}
	return false;
}

int skerry_account_charge(struct skerry_account *account, unsigned long pages, bool ahead)
{
	while (!fatal_signal_pending(current)) {
		long limit = PHYS_PFN(skerry_account_limit(account)) / (ahead ? 2 : 1);

		if (atomic_long_add_return(pages, &account->pages) <= limit)
			return 0;
		atomic_long_sub(pages, &account->pages);
		if (ahead)
			return -ENOSPC;
		if (make_room(account))
			continue;
		/* The pins are on their way in or out, or a lost core keeps them. */
		schedule_timeout_killable(1);
		return -EAGAIN;
	}
	return -EINTR;
}
