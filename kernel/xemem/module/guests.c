// SPDX-License-Identifier: GPL-2.0
/*
 * The node's service to a guest. A process there has a stand-in here, which makes its calls as any
 * other process would. forward.c is the other end, and is not trusted.
 */

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/pid.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>

#include "xemem.h"

#define MAX_PROCESSES 4096

struct xemem_guest {
	struct skerry_bridge_user user;
	/* Known from the first request on. */
	struct skerry_bridge *bridge;
	struct wait_queue_entry listener;
	bool wants_news;
	u64 enclave;
	pid_t pid;
	/* NULL once the guest has stopped. */
	struct xemem_container *container;
	/* By their keys. Each has one open for being here, and one for each call in progress. */
	struct xarray processes;
	u32 process_count;
};

static struct xemem_guest *guest_of(struct skerry_bridge_user *user)
{
	return container_of(user, struct xemem_guest, user);
}

static int tell_news(struct wait_queue_entry *listener, unsigned int mode, int flags, void *key)
{
	struct xemem_guest *guest = container_of(listener, typeof(*guest), listener);

	if (guest->wants_news)
		skerry_bridge_tell_news(guest->bridge);
	guest->wants_news = false;
	return 0;
}

static struct xemem_process *add_process(struct xemem_guest *guest, u64 key)
{
	struct xemem_process *process;

	if (!guest->container || guest->process_count == MAX_PROCESSES)
		return ERR_PTR(-ENOSPC);
	process = xemem_process_new();
	if (!process || xa_insert(&guest->processes, key, process, GFP_KERNEL_ACCOUNT)) {
		kfree(process);
		return ERR_PTR(-ENOMEM);
	}
	guest->process_count++;
	guest->container->users++;
	process->container = guest->container;
	process->opens = 1;
	process->pid = guest->pid;
	process->enclave = guest->enclave;
	process->bridge = guest->bridge;
	return process;
}

static struct xemem_process *enter(struct xemem_guest *guest, struct skerry_bridge *bridge, u64 key)
{
	struct xemem_process *process;

	guard(xemem)();
	guest->bridge = bridge;
	process = xa_load(&guest->processes, key) ?: add_process(guest, key);
	if (!IS_ERR(process))
		process->opens++;
	return process;
}

static void leave(struct xemem_process *process)
{
	if (xemem_process_drop(process))
		kfree(process);
}

static void remove_process(struct xemem_guest *guest, u64 key)
{
	struct xemem_process *process = xa_erase(&guest->processes, key);

	if (process) {
		guest->process_count--;
		leave(process);
	}
}

/* The ids of the guest's process, and no capability. */
static struct cred *new_credentials(const struct skerry_bridge_request *request)
{
	u32 i, count = min_t(u32, request->group_count, ARRAY_SIZE(request->more));
	struct group_info *groups = groups_alloc(count);
	struct cred *credentials = groups ? prepare_creds() : NULL;

	if (credentials) {
		credentials->euid = KUIDT_INIT(request->user);
		credentials->egid = KGIDT_INIT(request->group);
		cap_clear(credentials->cap_effective);
		for (i = 0; i < count; i++)
			groups->gid[i] = KGIDT_INIT(request->more[i]);
		groups_sort(groups);
		set_groups(credentials, groups);
	}
	if (groups)
		put_group_info(groups);
	return credentials;
}

static int lend(struct xemem_process *process, struct skerry_xpmem_attach *attach, u64 key)
{
	struct skerry_window *window = xemem_attachment_open(process, attach);
	int result;

	if (IS_ERR(window))
		return PTR_ERR(window);
	attach->address = window->start;
	result = skerry_window_lend(window, process->bridge, key) ?: xemem_access_kind(window);
	fput(window->file);
	return result;
}

static int look_up(struct xemem_guest *guest, struct xemem_process *process, struct skerry_xemem_lookup *lookup)
{
	scoped_guard(xemem)
		guest->wants_news |= !!lookup->milliseconds;
	lookup->milliseconds = 0;
	return xemem_lookup(process, lookup);
}

static int make_call(struct xemem_guest *guest, struct xemem_process *process,
		     struct skerry_bridge_request *request)
{
	union xemem_argument *argument = (void *)request->argument;

	switch (request->command) {
	case SKERRY_XEMEM_IOCTL_MAKE:
		return xemem_make(process, &argument->make, request->window);
	case SKERRY_XPMEM_IOCTL_REMOVE:
		return xemem_remove(process, argument->id);
	case SKERRY_XPMEM_IOCTL_GET:
		return xemem_get(process, &argument->get);
	case SKERRY_XPMEM_IOCTL_RELEASE:
		return xemem_release(process, argument->id);
	case SKERRY_XPMEM_IOCTL_ATTACH:
		return lend(process, &argument->attach, request->window);
	case SKERRY_XEMEM_IOCTL_LOOKUP:
		return look_up(guest, process, &argument->lookup);
	case SKERRY_XEMEM_IOCTL_SIGNAL:
		return xemem_signal(process, argument->id);
	case SKERRY_XEMEM_IOCTL_LIST:
		return xemem_list_part(process, &argument->list, request->more, sizeof(request->more));
	default:
		return -ENOTTY;
	}
}

static int serve_request(struct xemem_guest *guest, struct skerry_bridge *bridge,
			 struct skerry_bridge_request *request)
{
	struct xemem_process *process = enter(guest, bridge, request->process);
	struct cred *credentials;
	const struct cred *own;
	int result = -ENOMEM;

	if (IS_ERR(process))
		return PTR_ERR(process);
	credentials = new_credentials(request);
	if (credentials) {
		own = override_creds(credentials);
		result = make_call(guest, process, request);
		revert_creds(own);
		put_cred(credentials);
	}
	scoped_guard(xemem)
		leave(process);
	return result;
}

static long serve(struct skerry_bridge *bridge, struct skerry_bridge_user *user, u32 kind, void *body)
{
	switch (kind) {
	case SKERRY_BRIDGE_IOCTL:
		return serve_request(guest_of(user), bridge, body);
	case SKERRY_BRIDGE_CLOSE:
		skerry_lending_end(bridge, *(u64 *)body);
		return 0;
	case SKERRY_BRIDGE_LEAVE:
		scoped_guard(xemem)
			remove_process(guest_of(user), *(u64 *)body);
		return 0;
	default:
		return -ENOSYS;
	}
}

static void end(struct skerry_bridge_user *user)
{
	struct xemem_guest *guest = guest_of(user);
	struct xemem_process *process;
	unsigned long key;

	guard(xemem)();
	xa_for_each(&guest->processes, key, process)
		remove_process(guest, key);
	remove_wait_queue(&guest->container->group->news.wait, &guest->listener);
	xemem_container_leave(guest->container);
	guest->container = NULL;
}

static void release(struct skerry_bridge_user *user)
{
	kfree(guest_of(user));
}

static int join(struct task_struct *task, struct mm_struct *payer, u64 enclave)
{
	struct xemem_guest *guest = kzalloc(sizeof(*guest), GFP_KERNEL);

	if (!guest)
		return -ENOMEM;
	guest->user = (struct skerry_bridge_user) { THIS_MODULE, serve, .end = end, .release = release };
	guest->enclave = enclave;
	guest->pid = task_tgid_nr(task);
	xa_init_flags(&guest->processes, XA_FLAGS_ACCOUNT);
	init_waitqueue_func_entry(&guest->listener, tell_news);
	scoped_guard(xemem)
		guest->container = xemem_container_enter(task);
	if (!guest->container) {
		kfree(guest);
		return -ENOMEM;
	}
	add_wait_queue(&guest->container->group->news.wait, &guest->listener);
	return skerry_bridge_join(enclave, payer, &guest->user);
}

int xemem_join(const struct skerry_xemem_join *request)
{
	struct task_struct *task;
	struct mm_struct *payer;
	int status = -ESRCH;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	scoped_guard(rcu)
		task = request->pid <= PID_MAX_LIMIT ? get_pid_task(find_vpid(request->pid), PIDTYPE_PID) : NULL;
	if (!task)
		return status;
	payer = get_task_mm(task);
	if (payer) {
		status = join(task, payer, request->enclave);
		mmput(payer);
	}
	put_task_struct(task);
	return status == -EEXIST ? 0 : status;
}
