// SPDX-License-Identifier: GPL-2.0
/* Access ids, and what their holders can do with them: attach and signal. */

#include <linux/cred.h>
#include <linux/eventfd.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "xemem.h"

static DEFINE_HASHTABLE(by_id, 12);

static struct xemem_access *find(const struct xemem_process *asker, s64 id)
{
	struct xemem_access *access;

	if (id <= 0)
		return ERR_PTR(-EINVAL);
	hash_for_each_possible(by_id, access, by_id, id)
		if (access->id == id)
			return access->holder == asker ? access : ERR_PTR(-EACCES);
	return ERR_PTR(-ENOENT);
}

static struct xemem_access *find_usable(const struct xemem_process *asker, s64 id)
{
	struct xemem_access *access = find(asker, id);

	return IS_ERR(access) || access->segment ? access : ERR_PTR(-ENOENT);
}

static bool is_permitted(const struct xemem_segment *segment, bool writes)
{
	umode_t wanted = writes ? 06 : 04, mode = segment->mode;

	if (uid_eq(current_euid(), segment->user))
		mode >>= 6;
	else if (in_egroup_p(segment->group))
		mode >>= 3;
	return (mode & wanted) == wanted || capable(CAP_IPC_OWNER);
}

int xemem_get(struct xemem_process *process, struct skerry_xpmem_get *get)
{
	struct xemem_access *access __free(kfree) = kzalloc(sizeof(*access), GFP_KERNEL_ACCOUNT);

	if ((s64)get->segment <= 0 || get->permit_type != SKERRY_XPMEM_PERMIT_MODE ||
	    (get->flags != SKERRY_XPMEM_READ_ONLY && get->flags != SKERRY_XPMEM_READ_WRITE))
		return -EINVAL;
	if (!access)
		return -ENOMEM;
	access->holder = process;
	access->writable = get->flags == SKERRY_XPMEM_READ_WRITE;
	INIT_LIST_HEAD(&access->attachments);

	guard(xemem)();
	access->segment = xemem_segment_find(process, get->segment);
	if (!access->segment)
		return -ENOENT;
	if (!is_permitted(access->segment, access->writable))
		return -EACCES;
	if (process->access_count == MAX_ACCESSES)
		return -ENOSPC;
	do
		access->id = xemem_random_id();
	while (find(process, access->id) != ERR_PTR(-ENOENT));
	process->access_count++;
	hash_add(by_id, &access->by_id, access->id);
	list_add_tail(&access->of_holder, &process->accesses);
	list_add_tail(&access->of_segment, &access->segment->accesses);
	get->access = no_free_ptr(access)->id;
	return 0;
}

/* Parts it from its segment. */
void xemem_access_cut(struct xemem_access *access)
{
	list_del_init(&access->of_segment);
	access->segment = NULL;
}

void xemem_access_end(struct xemem_access *access)
{
	xemem_access_cut(access);
	xemem_close_later(&access->attachments);
	hash_del(&access->by_id);
	list_del(&access->of_holder);
	access->holder->access_count--;
	kfree(access);
}

/* Takes one attachment away, with a reference to its file. After the last it ends the access. */
static struct skerry_window *take_attachment(struct xemem_process *process, s64 id)
{
	struct xemem_access *access;
	struct xemem_tie *tie;

	guard(xemem)();
	access = find(process, id);
	if (IS_ERR(access))
		return ERR_CAST(access);
	while ((tie = list_first_entry_or_null(&access->attachments, typeof(*tie), link))) {
		list_del_init(&tie->link);
		if (get_file_active(&tie->window->file))
			return tie->window;
	}
	xemem_access_end(access);
	return NULL;
}

int xemem_release(struct xemem_process *process, s64 id)
{
	struct skerry_window *window;

	while (!IS_ERR_OR_NULL(window = take_attachment(process, id))) {
		skerry_window_close(window);
		/* It shows nothing any more, so if this fails it only takes up addresses. */
		skerry_window_unmap(window);
		fput(window->file);
	}
	return PTR_ERR_OR_ZERO(window);
}

static void free_attachment(struct skerry_window *window)
{
	struct xemem_attachment *attachment = container_of(window, typeof(*attachment), window);

	scoped_guard(xemem) {
		list_del(&attachment->to_access.link);
		list_del(&attachment->to_segment.link);
	}
	kfree(attachment);
}

/* Fills in @window, and returns the exporter's address space, or NULL for a guest's. unframe() must follow. */
static struct mm_struct *frame(struct xemem_process *process, const struct skerry_xpmem_attach *attach,
			       struct skerry_window *window)
{
	u64 size = PAGE_ALIGN(attach->size);
	struct xemem_segment *segment;
	struct xemem_access *access;

	if (!size || !PAGE_ALIGNED(attach->offset | attach->address))
		return ERR_PTR(-EINVAL);
	guard(xemem)();
	access = find_usable(process, attach->access);
	if (IS_ERR(access))
		return ERR_CAST(access);
	segment = access->segment;
	if (attach->offset > segment->size || size > segment->size - attach->offset)
		return ERR_PTR(-EINVAL);
	*window = (struct skerry_window) {
		.start = segment->start + attach->offset,
		.size = size,
		.horizon = U64_MAX,
		.writable = access->writable,
		.remote = segment->remote,
		.owner = THIS_MODULE,
		.release = free_attachment,
	};
	if (window->remote) {
		kref_get(&window->remote->references);
		return NULL;
	}
	if (!mmget_not_zero(segment->owner->notifier.mm))
		return ERR_PTR(-ENOENT);
	/* A proxy's own memory is not the program's. */
	window->horizon = segment->owner->enclave ? SKERRY_USER_END : TASK_SIZE_MAX;
	window->account = segment->owner->container->account;
	kref_get(&window->account->references);
	return segment->owner->notifier.mm;
}

static void unframe(struct skerry_window *window, struct mm_struct *exporter)
{
	if (!exporter) {
		skerry_remote_put(window->remote);
		return;
	}
	skerry_account_put(window->account);
	mmput(exporter);
}

/* The segment may have been removed since the first look. */
static int enrol(struct xemem_process *process, s64 id, struct xemem_attachment *attachment)
{
	struct xemem_access *access;

	guard(xemem)();
	access = find_usable(process, id);
	if (IS_ERR(access))
		return PTR_ERR(access);
	list_add_tail(&attachment->to_access.link, &access->attachments);
	list_add_tail(&attachment->to_segment.link, &access->segment->attachments);
	return 0;
}

/* Returns a window that nobody sees yet, with the only reference to its file. */
struct skerry_window *xemem_attachment_open(struct xemem_process *process,
					    const struct skerry_xpmem_attach *attach)
{
	struct xemem_attachment *attachment __free(kfree) = kmalloc(sizeof(*attachment), GFP_KERNEL_ACCOUNT);
	struct skerry_window *window;
	struct mm_struct *exporter;
	int status;

	if (!attachment)
		return ERR_PTR(-ENOMEM);
	window = &attachment->window;
	attachment->to_access = (struct xemem_tie) { LIST_HEAD_INIT(attachment->to_access.link), window };
	attachment->to_segment = (struct xemem_tie) { LIST_HEAD_INIT(attachment->to_segment.link), window };
	exporter = frame(process, attach, window);
	if (IS_ERR(exporter))
		return ERR_CAST(exporter);
	status = skerry_window_open(window, exporter);
	unframe(window, exporter);
	if (status)
		return ERR_PTR(status);

	/* The window's file owns the attachment from here on. */
	status = enrol(process, attach->access, no_free_ptr(attachment));
	if (!status)
		return window;
	fput(window->file);
	return ERR_PTR(status);
}

static int check_attachment(struct xemem_process *process, const struct skerry_xpmem_attach *attach)
{
	struct skerry_window window;
	struct mm_struct *exporter = frame(process, attach, &window);

	if (IS_ERR(exporter))
		return PTR_ERR(exporter);
	unframe(&window, exporter);
	return xemem_access_kind(&window);
}

int xemem_attach(struct xemem_process *process, struct skerry_xpmem_attach *attach, bool within)
{
	u64 slack = within && attach->flags == 1 ? SKERRY_XEMEM_SLACK : 0;
	struct skerry_window *window;
	long address;
	int kind;

	if (within && !attach->address)
		return check_attachment(process, attach);
	window = xemem_attachment_open(process, attach);
	if (IS_ERR(window))
		return PTR_ERR(window);
	kind = xemem_access_kind(window);
	address = skerry_window_map(window, attach->address, slack);
	fput(window->file);
	if (IS_ERR_VALUE(address))
		return address;
	attach->address = address;
	return within ? kind : 0;
}

/* Returns NULL once the signal is given, or else the remote of a guest's segment, with a reference. */
static struct skerry_remote *signal_here(struct xemem_process *process, s64 id)
{
	struct xemem_segment *segment;
	struct xemem_access *access;

	guard(xemem)();
	access = find_usable(process, id);
	if (IS_ERR(access))
		return ERR_CAST(access);
	segment = access->segment;
	if (!(segment->flags & SKERRY_XEMEM_SIGNAL))
		return ERR_PTR(-EINVAL);
	if (segment->remote)
		kref_get(&segment->remote->references);
	else
		eventfd_signal(segment->events);
	return segment->remote;
}

int xemem_signal(struct xemem_process *process, s64 id)
{
	struct skerry_remote *remote = signal_here(process, id);
	long result;
	u64 key;

	if (IS_ERR_OR_NULL(remote))
		return PTR_ERR_OR_ZERO(remote);
	key = remote->key;
	result = skerry_bridge_call(remote->bridge, SKERRY_BRIDGE_SIGNAL, &key, sizeof(key));
	skerry_remote_put(remote);
	return result ? -ENOENT : 0;
}
