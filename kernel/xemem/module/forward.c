// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/xpmem in a guest. The node decides every call, and this keeps only the windows at our end.
 *
 * The node's own calls take no lock of this module but the xarray's, so we can wait for it under any other.
 */

#include <linux/cred.h>
#include <linux/eventfd.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "xemem.h"

struct skerry_bridge *xemem_node;
static struct xemem_news news = { .wait = __WAIT_QUEUE_HEAD_INITIALIZER(news.wait) };
/* The event descriptors of our segments, by their keys. */
static DEFINE_XARRAY(listeners);

u64 xemem_new_key(void)
{
	static atomic64_t last;

	return atomic64_inc_return(&last);
}

static struct skerry_bridge_request *new_request(struct xemem_process *process, unsigned int command)
{
	struct skerry_bridge_request *request = kzalloc(sizeof(*request), GFP_KERNEL);
	const struct cred *credentials = current_cred();
	u32 i;

	if (!request)
		return NULL;
	request->process = process->key;
	request->command = command;
	request->user = __kuid_val(credentials->euid);
	request->group = __kgid_val(credentials->egid);
	request->group_count = min_t(u32, credentials->group_info->ngroups, ARRAY_SIZE(request->more));
	for (i = 0; i < request->group_count; i++)
		request->more[i] = __kgid_val(credentials->group_info->gid[i]);
	return request;
}

static int ask(struct xemem_process *process, unsigned int command, void *argument, size_t size, u64 window)
{
	struct skerry_bridge_request *request __free(kfree) = new_request(process, command);
	int result;

	if (!request)
		return -ENOMEM;
	request->window = window;
	memcpy(request->argument, argument, size);
	result = skerry_bridge_call(xemem_node, SKERRY_BRIDGE_IOCTL, request,
				    offsetof(typeof(*request), more[request->group_count]));
	memcpy(argument, request->argument, size);
	return result;
}

static void free_export(struct skerry_window *window)
{
	kfree(window);
}

/* One window shows the whole segment, to all who attach it. */
static int lend(struct xemem_process *process, const struct xemem_segment *segment)
{
	struct skerry_window *window = kmalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);
	int status;

	if (!window)
		return -ENOMEM;
	*window = (struct skerry_window) {
		.start = segment->start,
		.size = segment->size,
		.horizon = TASK_SIZE_MAX,
		.writable = true,
		.account = process->container->account,
		.owner = THIS_MODULE,
		.release = free_export,
	};
	status = skerry_window_open(window, current->mm);
	if (status) {
		kfree(window);
		return status;
	}
	status = skerry_window_lend(window, xemem_node, segment->key);
	fput(window->file);
	return status;
}

static void forget(struct xemem_segment *segment)
{
	list_del(&segment->of_owner);
	skerry_lending_end(xemem_node, segment->key);
	xa_erase(&listeners, segment->key);
	xemem_segment_free(segment);
}

/* Others can use the segment as soon as the node has it, so all else comes first. */
static int make(struct xemem_process *process, struct skerry_xemem_make *request)
{
	struct xemem_segment *segment = xemem_segment_new(process, request);
	int status;

	if (IS_ERR(segment))
		return PTR_ERR(segment);
	segment->key = xemem_new_key();
	status = segment->size ? lend(process, segment) : 0;
	status = status ?: xa_err(xa_store(&listeners, segment->key, segment->events, GFP_KERNEL));

	guard(xemem)();
	list_add(&segment->of_owner, &process->segments);
	status = status ?: ask(process, SKERRY_XEMEM_IOCTL_MAKE, request, sizeof(*request), segment->key);
	segment->id = request->stock.segment;
	if (status)
		forget(segment);
	return status;
}

static int remove(struct xemem_process *process, s64 id)
{
	struct xemem_segment *segment;
	int status;

	guard(xemem)();
	status = ask(process, SKERRY_XPMEM_IOCTL_REMOVE, &id, sizeof(id), 0);
	list_for_each_entry(segment, &process->segments, of_owner) {
		if (!status && segment->id == id) {
			forget(segment);
			break;
		}
	}
	return status;
}

struct import {
	struct skerry_window window;
	struct list_head of_holder;
	u64 key;
	u64 access;
};

static void free_import(struct skerry_window *window)
{
	struct import *import = container_of(window, typeof(*import), window);

	scoped_guard(xemem)
		list_del(&import->of_holder);
	skerry_bridge_call(xemem_node, SKERRY_BRIDGE_CLOSE, &import->key, sizeof(import->key));
	kfree(import);
}

static int borrow(struct skerry_window *window, u64 key)
{
	int status;

	window->remote = skerry_remote_new(xemem_node, key);
	if (IS_ERR(window->remote))
		return PTR_ERR(window->remote);
	status = skerry_window_open(window, NULL);
	skerry_remote_put(window->remote);
	return status;
}

static int attach(struct xemem_process *process, struct skerry_xpmem_attach *request)
{
	struct import *import = kzalloc(sizeof(*import), GFP_KERNEL_ACCOUNT);
	struct skerry_xpmem_attach answer = *request;
	long result;

	if (!import)
		return -ENOMEM;
	INIT_LIST_HEAD(&import->of_holder);
	import->key = xemem_new_key();
	import->access = request->access;
	result = ask(process, SKERRY_XPMEM_IOCTL_ATTACH, &answer, sizeof(answer), import->key);
	import->window = (struct skerry_window) {
		.start = answer.address,
		.size = PAGE_ALIGN(request->size),
		.horizon = U64_MAX,
		.writable = result == SKERRY_XPMEM_READ_WRITE,
		.owner = THIS_MODULE,
		.release = free_import,
	};
	result = result < 0 ? result : borrow(&import->window, import->key);
	if (result) {
		free_import(&import->window);
		return result;
	}

	/* The window's file owns the import from here on. */
	scoped_guard(xemem)
		list_add_tail(&import->of_holder, &process->imports);
	result = skerry_window_map(&import->window, request->address, 0);
	fput(import->window.file);
	if (IS_ERR_VALUE(result))
		return result;
	request->address = result;
	return 0;
}

/* Takes away one window of an access id, with a reference to its file. */
static struct skerry_window *take_import(struct xemem_process *process, u64 access)
{
	struct import *import;

	guard(xemem)();
	list_for_each_entry(import, &process->imports, of_holder) {
		if (import->access == access && get_file_active(&import->window.file)) {
			list_del_init(&import->of_holder);
			return &import->window;
		}
	}
	return NULL;
}

static int release(struct xemem_process *process, s64 id)
{
	int status = ask(process, SKERRY_XPMEM_IOCTL_RELEASE, &id, sizeof(id), 0);
	struct skerry_window *window;

	while (!status && (window = take_import(process, id))) {
		skerry_window_unmap(window);
		fput(window->file);
	}
	return status;
}

static int look(struct xemem_process *process, struct skerry_xemem_lookup *lookup)
{
	u64 milliseconds = lookup->milliseconds;
	int status = ask(process, SKERRY_XEMEM_IOCTL_LOOKUP, lookup, sizeof(*lookup), 0);

	lookup->milliseconds = milliseconds;
	return status;
}

static int list(struct xemem_process *process, struct skerry_list *list)
{
	struct skerry_bridge_request *request __free(kfree) = new_request(process, SKERRY_XEMEM_IOCTL_LIST);
	struct skerry_xemem_segment __user *entries = u64_to_user_ptr(list->entries);
	struct skerry_list *part;
	u32 done = 0;
	int count, i;

	if (!request)
		return -ENOMEM;
	part = (void *)request->argument;
	do {
		*part = (struct skerry_list) { .entries = done, .capacity = list->capacity - done };
		count = skerry_bridge_call(xemem_node, SKERRY_BRIDGE_IOCTL, request, sizeof(*request));
		for (i = 0; i < count; i++, done++)
			if (clear_user(&entries[done], sizeof(*entries)) ||
			    copy_to_user(&entries[done], (u8 *)request->more + i * OWNERLESS_SIZE, OWNERLESS_SIZE))
				return -EFAULT;
	} while (count > 0 && done < min(part->count, list->capacity));
	/* Segments may have gone between the parts. */
	list->count = done < list->capacity ? done : max(part->count, done);
	return min(count, 0);
}

int xemem_forward(struct xemem_process *process, unsigned int command, union xemem_argument *argument)
{
	switch (command) {
	case SKERRY_XEMEM_IOCTL_MAKE:
		return make(process, &argument->make);
	case SKERRY_XPMEM_IOCTL_REMOVE:
		return remove(process, argument->id);
	case SKERRY_XPMEM_IOCTL_RELEASE:
		return release(process, argument->id);
	case SKERRY_XPMEM_IOCTL_ATTACH:
		return attach(process, &argument->attach);
	case SKERRY_XEMEM_IOCTL_LOOKUP:
		return xemem_await_name(&news, look, process, &argument->lookup);
	case SKERRY_XEMEM_IOCTL_LIST:
		return list(process, &argument->list);
	case SKERRY_XPMEM_IOCTL_GET:
	case SKERRY_XEMEM_IOCTL_SIGNAL:
		return ask(process, command, &argument->get, sizeof(argument->get), 0);
	case SKERRY_XEMEM_IOCTL_ATTACH_WITHIN:
		return -ENOTTY;
	default:
		/* Nobody in a guest is the node's operator. */
		return -EPERM;
	}
}

/* The caller holds the module's lock. */
void xemem_forward_leave(struct xemem_process *process)
{
	skerry_bridge_call(xemem_node, SKERRY_BRIDGE_LEAVE, &process->key, sizeof(process->key));
	while (!list_empty(&process->segments))
		forget(list_first_entry(&process->segments, struct xemem_segment, of_owner));
	while (!list_empty(&process->imports))
		list_del_init(process->imports.next);
}

/* The node asks for nothing but a signal. */
static long serve(struct skerry_bridge *bridge, struct skerry_bridge_user *user, u32 kind, void *body)
{
	struct eventfd_ctx *events;

	xa_lock(&listeners);
	events = xa_load(&listeners, *(u64 *)body);
	if (events)
		eventfd_signal(events);
	xa_unlock(&listeners);
	return events ? 0 : -ENOENT;
}

static void hear_news(struct skerry_bridge_user *user)
{
	xemem_tell_news(&news);
}

int xemem_forward_init(void)
{
	static struct skerry_bridge_user user = { THIS_MODULE, serve, hear_news };

	xemem_node = skerry_bridge_to_node(&user);
	return PTR_ERR_OR_ZERO(xemem_node);
}
