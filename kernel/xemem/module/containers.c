// SPDX-License-Identifier: GPL-2.0
/*
 * Containers and their groups.
 *
 * A container is known by the id of its cgroup, which it cannot leave and which is never used twice.
 */

#include <linux/cgroup.h>

#include "xemem.h"

LIST_HEAD(xemem_groups);
LIST_HEAD(xemem_containers);

static struct xemem_group *join(const char *name)
{
	struct xemem_group *group;

	list_for_each_entry(group, &xemem_groups, link) {
		if (!strcmp(group->name, name)) {
			group->containers++;
			return group;
		}
	}
	group = kzalloc(sizeof(*group), GFP_KERNEL);
	if (!group)
		return NULL;
	group->containers = 1;
	INIT_LIST_HEAD(&group->segments);
	init_waitqueue_head(&group->news.wait);
	strscpy(group->name, name);
	list_add_tail(&group->link, &xemem_groups);
	return group;
}

static void forget(struct xemem_container *container)
{
	struct xemem_group *group = container->group;

	if (group && !--group->containers) {
		list_del(&group->link);
		kfree(group);
	}
	if (container->account)
		skerry_account_put(container->account);
	list_del(&container->link);
	kfree(container);
}

static struct xemem_container *add(u64 cgroup, const char *name, const char *group)
{
	struct xemem_container *container = kzalloc(sizeof(*container), GFP_KERNEL);

	if (!container)
		return NULL;
	list_add(&container->link, &xemem_containers);
	container->cgroup = cgroup;
	strscpy(container->name, name);
	container->group = join(group);
	container->account = skerry_account_new(&xemem_pinned_mib);
	if (container->group && container->account)
		return container;
	forget(container);
	return NULL;
}

static struct xemem_container *find(u64 cgroup, bool admitted)
{
	struct xemem_container *container;

	list_for_each_entry(container, &xemem_containers, link)
		if (container->cgroup == cgroup && container->admitted == admitted)
			return container;
	return NULL;
}

static void dismiss(struct xemem_container *container)
{
	container->cgroup = 0;
	container->admitted = false;
	if (!container->users)
		forget(container);
}

/* Nobody reports the end of a container, so each admission looks for those that have gone. */
static void dismiss_ended(void)
{
	struct xemem_container *container, *next;
	struct cgroup *cgroup;

	/* Another namespace hides cgroups that exist. */
	if (cgroup_parent(current->nsproxy->cgroup_ns->root_cset->dfl_cgrp))
		return;
	list_for_each_entry_safe(container, next, &xemem_containers, link) {
		if (!container->admitted)
			continue;
		cgroup = cgroup_get_from_id(container->cgroup);
		if (IS_ERR(cgroup))
			dismiss(container);
		else
			cgroup_put(cgroup);
	}
}

static s64 cgroup_of(u64 pid)
{
	struct task_struct *task;
	struct cgroup *cgroup;

	guard(rcu)();
	task = pid <= PID_MAX_LIMIT ? pid_task(find_vpid(pid), PIDTYPE_PID) : NULL;
	if (!task)
		return -ESRCH;
	cgroup = task_dfl_cgroup(task);
	return cgroup_parent(cgroup) ? cgroup_id(cgroup) : -EOPNOTSUPP;
}

int xemem_admit(struct skerry_xemem_admit *admit)
{
	struct xemem_container *container, *earlier;
	s64 cgroup;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (!xemem_is_text(admit->container, sizeof(admit->container)) ||
	    !xemem_is_text(admit->group, sizeof(admit->group)) || !admit->group[0])
		return -EINVAL;
	cgroup = cgroup_of(admit->pid);
	if (cgroup < 0)
		return cgroup;

	guard(xemem)();
	dismiss_ended();
	earlier = find(cgroup, true);
	container = add(cgroup, admit->container, admit->group);
	if (!container)
		return -ENOMEM;
	container->admitted = true;
	if (earlier)
		dismiss(earlier);
	return 0;
}

/* The container of @task, with one more user. The caller holds the module's lock. */
struct xemem_container *xemem_container_enter(struct task_struct *task)
{
	struct xemem_container *container = NULL;
	struct cgroup *cgroup;
	char name[32];
	u64 own;

	scoped_guard(rcu) {
		cgroup = task_dfl_cgroup(task);
		own = cgroup_id(cgroup);
		for (; cgroup && !container; cgroup = cgroup_parent(cgroup))
			container = find(cgroup_id(cgroup), true);
	}
	snprintf(name, sizeof(name), "cgroup:%llu", own);
	container = container ?: find(own, false) ?: add(own, name, name);
	if (container)
		container->users++;
	return container;
}

void xemem_container_leave(struct xemem_container *container)
{
	if (!--container->users && !container->admitted)
		forget(container);
}

void xemem_containers_exit(void)
{
	while (!list_empty(&xemem_containers))
		forget(list_first_entry(&xemem_containers, struct xemem_container, link));
}
