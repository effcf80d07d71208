// SPDX-License-Identifier: GPL-2.0
/*
 * The life of an enclave, and its descriptor.
 *
 * A crash stops the cores and kills the proxies, but the grant stays with the descriptor. Closing
 * that does the same and returns the grant. Both happen in work items, so neither blocks its caller.
 */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/random.h>

#include "arch.h"
#include "process.h"

#define TICK (HZ / 4)

static void free_enclave(struct kref *references)
{
	struct skerry_enclave *enclave = container_of(references, typeof(*enclave), references);

	if (!enclave->core_lost)
		skerry_arch_aperture_destroy(&enclave->partition);
	xa_destroy(&enclave->processes);
	kvfree(enclave->grant.cores);
	kvfree(enclave->grant.blocks);
	kvfree(enclave->filter);
	kvfree(enclave->log);
	kfree(enclave);
}

void skerry_enclave_put(struct skerry_enclave *enclave)
{
	kref_put(&enclave->references, free_enclave);
}

/* Queues @work with a reference to @enclave, which it must drop. The caller holds another. */
void skerry_enclave_queue(struct skerry_enclave *enclave, struct workqueue_struct *queue,
			  struct work_struct *work)
{
	kref_get(&enclave->references);
	if (!queue_work(queue, work))
		skerry_enclave_put(enclave);
}

/* Declares the co-kernel failed. The first reason is the one that is kept. */
void skerry_crash_locked(struct skerry_enclave *enclave, const char *format, ...)
{
	va_list arguments;

	if (enclave->stopped)
		return;
	va_start(arguments, format);
	vsnprintf(enclave->info.reason, sizeof(enclave->info.reason), format, arguments);
	va_end(arguments);
	enclave->stopped = true;
	enclave->info.state = SKERRY_ENCLAVE_CRASHED;
	skerry_log_locked(enclave, "crashed: %s", enclave->info.reason);
	wake_up_all(&enclave->wait);
	skerry_enclave_queue(enclave, skerry_urgent_queue, &enclave->crash_work);
}

static void stop_cores(struct skerry_enclave *enclave)
{
	struct skerry_core *core;

	scoped_guard(spinlock_irq, &enclave->lock)
		enclave->stopped = true;
	if (enclave->cores_started)
		skerry_arch_partition_stop(&enclave->partition, enclave->cores_started);
	while (enclave->cores_started) {
		core = enclave->grant.cores[--enclave->cores_started];
		if (!skerry_arch_cpu_park(core->info.cpu))
			continue;
		skerry_core_lose(core, skerry_arch_park_failure());
		enclave->core_lost = true;
		scoped_guard(spinlock_irq, &enclave->lock)
			skerry_log_locked(enclave, "CPU %u could not be stopped", core->info.cpu);
	}
}

/* After this, nothing in the module touches the control area or takes a frame of the grant. */
static void disconnect(struct skerry_enclave *enclave)
{
	struct skerry_process *process;
	unsigned long id;

	if (enclave->disconnected)
		return;
	enclave->disconnected = true;
	skerry_arch_partition_destroy(&enclave->partition);
	if (enclave->doorbell > 0)
		skerry_arch_doorbell_free(enclave->doorbell, enclave);
	cancel_delayed_work_sync(&enclave->tick_work);

	scoped_guard(spinlock_irq, &enclave->lock) {
		skerry_record_update_locked(enclave);
		enclave->control = NULL;
		xa_for_each(&enclave->processes, id, process)
			skerry_process_kill_locked(process);
	}
	cancel_work_sync(&enclave->up_work);
	skerry_recall_exit(enclave);
	skerry_down_exit(enclave);
	skerry_files_exit(enclave);
	skerry_guest_exit(enclave);
}

/* Stops the cores at once, unless they have stopped already. */
void skerry_enclave_halt(struct skerry_enclave *enclave, const char *reason)
{
	scoped_guard(spinlock_irq, &enclave->lock)
		skerry_crash_locked(enclave, "%s", reason);
	scoped_guard(mutex, &enclave->lifecycle)
		stop_cores(enclave);
}

/* For an enclave that has stopped. Returns whether none of its cores can still be running. */
bool skerry_enclave_wait_for_cores(struct skerry_enclave *enclave)
{
	guard(mutex)(&enclave->lifecycle);
	stop_cores(enclave);
	return !enclave->core_lost;
}

static void crash_work(struct work_struct *work)
{
	struct skerry_enclave *enclave = container_of(work, typeof(*enclave), crash_work);

	pr_warn("enclave %llu crashed: %s\n", enclave->info.id, enclave->info.reason);
	scoped_guard(mutex, &enclave->lifecycle) {
		stop_cores(enclave);
		disconnect(enclave);
	}
	skerry_enclave_put(enclave);
}

static void end_work(struct work_struct *work)
{
	struct skerry_enclave *enclave = container_of(work, typeof(*enclave), end_work);

	/* A panic whose doorbell has not been heard yet still belongs in the record. */
	scoped_guard(spinlock_irq, &enclave->lock)
		skerry_up_drain_locked(enclave);
	scoped_guard(mutex, &enclave->lifecycle) {
		stop_cores(enclave);
		skerry_grant_return_cores(&enclave->grant);
		disconnect(enclave);
		skerry_grant_return_blocks(&enclave->grant);
	}
	skerry_record_end(enclave);
	skerry_enclave_put(enclave);
}

/* Runs on Linux's cores alone. It also catches a doorbell that was lost while its IRQ moved. */
static void tick_work(struct work_struct *work)
{
	struct skerry_enclave *enclave = container_of(work, typeof(*enclave), tick_work.work);

	guard(spinlock_irq)(&enclave->lock);
	if (enclave->stopped)
		return;
	skerry_clock_steer(&enclave->clock, enclave->control);
	skerry_record_update_locked(enclave);
	skerry_up_drain_locked(enclave);
	skerry_check_violation_locked(enclave);
	queue_delayed_work(skerry_urgent_queue, &enclave->tick_work, TICK);
}

/* Takes over the caller's reference. */
static void end(struct skerry_enclave *enclave)
{
	skerry_grant_mark_returning(&enclave->grant);
	queue_work(skerry_urgent_queue, &enclave->end_work);
}

static int enclave_release(struct inode *inode, struct file *file)
{
	end(file->private_data);
	return 0;
}

static __poll_t enclave_poll(struct file *file, poll_table *table)
{
	struct skerry_enclave *enclave = file->private_data;

	poll_wait(file, &enclave->wait, table);
	guard(spinlock_irq)(&enclave->lock);
	return enclave->stopped ? EPOLLIN | EPOLLRDNORM : 0;
}

static long enclave_ioctl(struct file *file, unsigned int command, unsigned long value)
{
	struct skerry_enclave *enclave = file->private_data;
	void __user *argument = (void __user *)value;
	struct skerry_enclave_info info;

	switch (command) {
	case SKERRY_IOCTL_VERSION:
		return skerry_put_version(argument);
	case SKERRY_IOCTL_ENCLAVE_INFO:
		skerry_record_info(enclave, &info);
		return copy_to_user(argument, &info, sizeof(info)) ? -EFAULT : 0;
	case SKERRY_IOCTL_NEW_PROCESS:
		return skerry_hosts_guest(enclave) ? -EINVAL : skerry_process_create(enclave);
	case SKERRY_IOCTL_OPEN_GUEST:
		return skerry_hosts_guest(enclave) ? skerry_guest_open(enclave) : -EINVAL;
	default:
		return -ENOTTY;
	}
}

static const struct file_operations enclave_operations = {
	.owner = THIS_MODULE,
	.release = enclave_release,
	.poll = enclave_poll,
	.unlocked_ioctl = enclave_ioctl,
};

static struct skerry_enclave *new_enclave(const struct skerry_create *create)
{
	struct skerry_enclave *enclave = kzalloc(sizeof(*enclave), GFP_KERNEL);

	if (!enclave)
		return NULL;
	kref_init(&enclave->references);
	mutex_init(&enclave->lifecycle);
	spin_lock_init(&enclave->partition.sharing_lock);
	xa_init(&enclave->partition.shared_pages);
	xa_init(&enclave->partition.shared_large_pages);
	spin_lock_init(&enclave->lock);
	init_waitqueue_head(&enclave->wait);
	INIT_WORK(&enclave->crash_work, crash_work);
	INIT_WORK(&enclave->end_work, end_work);
	INIT_DELAYED_WORK(&enclave->tick_work, tick_work);
	INIT_LIST_HEAD(&enclave->record_link);
	INIT_LIST_HEAD(&enclave->faults);
	init_waitqueue_head(&enclave->signal_wait);
	xa_init(&enclave->processes);
	skerry_up_init(enclave);
	skerry_down_init(enclave);
	skerry_recall_init(enclave);
	skerry_files_init(enclave);
	skerry_published_init(enclave);
	skerry_guest_init(enclave);
	skerry_lane_init(&enclave->reads, enclave, skerry_read_serve);
	skerry_lane_init(&enclave->borrows, enclave, skerry_borrow_serve);

	memcpy(enclave->info.name, create->name, strnlen(create->name, SKERRY_NAME_SIZE - 1));
	enclave->info.flags = create->flags;
	enclave->info.core_count = create->core_count;
	enclave->info.block_count = create->block_count;
	enclave->info.started = ktime_get_real_ns();
	enclave->grant.core_count = create->core_count;
	enclave->grant.block_count = create->block_count;
	return enclave;
}

/* Reads what the caller wants for each core or block. No array means no wishes. */
static u32 *read_wishes(u64 address, u32 count)
{
	u32 *wishes;

	if (address)
		return vmemdup_array_user(u64_to_user_ptr(address), count, sizeof(*wishes));
	wishes = kvmalloc_array(count, sizeof(*wishes), GFP_KERNEL);
	return wishes ? memset32(wishes, SKERRY_ANY, count) : ERR_PTR(-ENOMEM);
}

static int provide(struct skerry_enclave *enclave, struct skerry_create *create)
{
	u32 *cpus __free(kvfree) = read_wishes(create->cpus, create->core_count);
	u32 *nodes __free(kvfree) = read_wishes(create->nodes, create->block_count);
	struct skerry_grant *grant = &enclave->grant;
	void *filter;

	if (IS_ERR(cpus) || IS_ERR(nodes))
		return PTR_ERR_OR_ZERO(cpus) ?: PTR_ERR(nodes);
	filter = vmemdup_array_user(u64_to_user_ptr(create->filter), create->filter_length,
				    sizeof(*enclave->filter));
	if (IS_ERR(filter))
		return PTR_ERR(filter);
	enclave->filter = filter;
	enclave->filter_length = create->filter_length;

	enclave->log = kvmalloc(RECORD_LOG_SIZE, GFP_KERNEL);
	grant->cores = kvcalloc(grant->core_count, sizeof(*grant->cores), GFP_KERNEL);
	grant->blocks = kvcalloc(grant->block_count, sizeof(*grant->blocks), GFP_KERNEL);
	if (!enclave->log || !grant->cores || !grant->blocks)
		return -ENOMEM;
	return skerry_grant_claim(grant, cpus, nodes, create->error);
}

static int check_request(struct skerry_create *create)
{
	guard(mutex)(&skerry_pool.lock);
	if (!skerry_pool.reserved)
		return skerry_explain(create->error, -ENODEV,
				      "the node has no pool: run `skerry pool reserve` on it");
	if (!create->core_count || create->core_count > SKERRY_MAX_ENCLAVE_CORES ||
	    !create->block_count)
		return skerry_explain(create->error, -EINVAL,
				      "asked for %u cores and %llu MiB: ask for 1 to %lu cores and at least %llu MiB",
				      create->core_count, BLOCKS_TO_MIB(create->block_count),
				      SKERRY_MAX_ENCLAVE_CORES, BLOCKS_TO_MIB(1));
	if (create->block_count > skerry_pool.block_count)
		return skerry_explain(create->error, -ENOSPC,
				      "asked for %llu MiB of memory, found %llu MiB in the pool: ask for less, or reserve a larger pool",
				      BLOCKS_TO_MIB(create->block_count),
				      BLOCKS_TO_MIB(skerry_pool.block_count));
	if (create->filter_length > SKERRY_MAX_FILTER_LENGTH)
		return skerry_explain(create->error, -EINVAL,
				      "the seccomp filter has %u instructions: shorten it to %lu",
				      create->filter_length, SKERRY_MAX_FILTER_LENGTH);
	if (create->flags & SKERRY_ENCLAVE_HOSTS_GUEST && create->core_count > SKERRY_MAX_GUEST_CORES)
		return skerry_explain(create->error, -EINVAL,
				      "asked for a guest with %u cores: ask for at most %lu",
				      create->core_count, SKERRY_MAX_GUEST_CORES);
	if (create->flags & ~(SKERRY_ENCLAVE_FROM_KUBELET | SKERRY_ENCLAVE_HOSTS_GUEST | SKERRY_ENCLAVE_SECURE) ||
	    (create->flags & SKERRY_ENCLAVE_SECURE && !(create->flags & SKERRY_ENCLAVE_HOSTS_GUEST)))
		return skerry_explain(create->error, -EINVAL,
				      "unknown flags %#x: use a runtime of the module's release",
				      create->flags);
	return create->flags & SKERRY_ENCLAVE_SECURE ? skerry_arch_check_protection(create->error) : 0;
}

/* Returns the descriptor of a running enclave. */
int skerry_enclave_create(struct skerry_create *create)
{
	struct skerry_image_header header;
	struct skerry_enclave *enclave;
	int status;

	status = check_request(create) ?: skerry_image_check(create, &header) ?:
		 wait_for_random_bytes();
	if (status)
		return status;
	enclave = new_enclave(create);
	if (!enclave)
		return -ENOMEM;
	status = provide(enclave, create);
	if (status) {
		skerry_enclave_put(enclave);
		return status;
	}

	enclave->info.id = enclave->grant.enclave;
	status = skerry_record_add(enclave, create->error);
	scoped_guard(mutex, &enclave->lifecycle) {
		status = status ?: skerry_boot(enclave, create, &header);
		if (!status)
			queue_delayed_work(skerry_urgent_queue, &enclave->tick_work, TICK);
	}
	if (!status)
		status = anon_inode_getfd("[skerry-enclave]", &enclave_operations, enclave,
					  O_RDWR | O_CLOEXEC);
	if (status < 0)
		end(enclave);
	return status;
}
