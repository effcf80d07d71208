// SPDX-License-Identifier: GPL-2.0
/*
 * What the operator can learn about an enclave, while it runs and for a while after.
 *
 * The co-kernel's log lies in memory that is wiped at the end, and has one writer. So the module
 * keeps a copy, and writes its own events between the lines that it copies.
 */

#include "enclave.h"

#define ENDED_RECORDS 64

static DEFINE_MUTEX(records_lock);
/* Holds a reference to each enclave. Those that have ended are in the order of their ends. */
static LIST_HEAD(records);
static unsigned int ended_count;
static bool shutting_down;

static void append(struct skerry_enclave *enclave, char byte)
{
	enclave->log[enclave->log_length++ % RECORD_LOG_SIZE] = byte;
}

static void copy_log(struct skerry_enclave *enclave)
{
	/* Pairs with the co-kernel's release, which follows the bytes. */
	u64 length = smp_load_acquire(&enclave->control->log_length);
	u64 next = length - min(length - enclave->log_copied, SKERRY_LOG_SIZE);

	for (; next != length; next++)
		append(enclave, READ_ONCE(enclave->control->log[next % SKERRY_LOG_SIZE]));
	enclave->log_copied = length;
}

void skerry_log_locked(struct skerry_enclave *enclave, const char *format, ...)
{
	struct va_format event = { .fmt = format };
	char line[SKERRY_REASON_SIZE + 32];
	va_list arguments;
	int i, length;

	va_start(arguments, format);
	event.va = &arguments;
	length = scnprintf(line, sizeof(line), "skerry.ko: %pV", &event);
	va_end(arguments);

	if (enclave->control)
		copy_log(enclave);
	if (enclave->log_length && enclave->log[(enclave->log_length - 1) % RECORD_LOG_SIZE] != '\n')
		append(enclave, '\n');
	for (i = 0; i < length; i++)
		append(enclave, line[i]);
	append(enclave, '\n');
}

static void count_exits(struct skerry_enclave *enclave)
{
	u32 core, reason;

	memset(enclave->info.exits, 0, sizeof(enclave->info.exits));
	for (core = 0; core < enclave->grant.core_count; core++)
		for (reason = 0; reason < SKERRY_EXIT_REASONS; reason++)
			enclave->info.exits[reason] +=
				READ_ONCE(enclave->control->guest.vcpus[core].exits[reason]);
}

/* Brings the record up to date with what the co-kernel publishes. */
void skerry_record_update_locked(struct skerry_enclave *enclave)
{
	struct skerry_control *control = enclave->control;
	u64 word, busy = 0, now = ktime_get_ns();
	u32 core;

	if (!control)
		return;
	copy_log(enclave);
	if (skerry_hosts_guest(enclave))
		count_exits(enclave);
	for (core = 0; core < enclave->grant.core_count; core++) {
		word = READ_ONCE(control->busy[core]);
		busy += word & 1 ? now - min(word >> 1, now) : word >> 1;
	}
	/* Our clock and the enclave's differ slightly, and a counter must never fall. */
	enclave->info.busy_nanoseconds = max(enclave->info.busy_nanoseconds, busy);
	enclave->info.kernel_bytes = READ_ONCE(control->kernel_bytes);
	enclave->info.free_bytes = READ_ONCE(control->free_bytes);
}

void skerry_record_info(struct skerry_enclave *enclave, struct skerry_enclave_info *info)
{
	guard(spinlock_irq)(&enclave->lock);
	skerry_record_update_locked(enclave);
	*info = enclave->info;
}

int skerry_record_add(struct skerry_enclave *enclave, char *error)
{
	guard(mutex)(&records_lock);
	kref_get(&enclave->references);
	list_add_tail(&enclave->record_link, &records);
	if (shutting_down)
		return skerry_explain(error, -ESHUTDOWN, "the node is shutting down: use another");
	return 0;
}

/* With a reference, or NULL. */
struct skerry_enclave *skerry_record_find(u64 id)
{
	struct skerry_enclave *enclave;

	guard(mutex)(&records_lock);
	list_for_each_entry(enclave, &records, record_link) {
		if (enclave->info.id == id) {
			kref_get(&enclave->references);
			return enclave;
		}
	}
	return NULL;
}

static void forget(struct skerry_enclave *enclave)
{
	list_del(&enclave->record_link);
	skerry_enclave_put(enclave);
}

void skerry_record_end(struct skerry_enclave *enclave)
{
	struct skerry_enclave *oldest;

	guard(mutex)(&records_lock);
	scoped_guard(spinlock_irq, &enclave->lock) {
		enclave->info.state = SKERRY_ENCLAVE_ENDED;
		skerry_log_locked(enclave, "ended");
	}
	list_move_tail(&enclave->record_link, &records);
	if (++ended_count <= ENDED_RECORDS)
		return;
	list_for_each_entry(oldest, &records, record_link) {
		if (READ_ONCE(oldest->info.state) == SKERRY_ENCLAVE_ENDED) {
			forget(oldest);
			ended_count--;
			return;
		}
	}
}

int skerry_records_list(struct skerry_list *list, void *unused)
{
	struct skerry_enclave_info info;
	struct skerry_enclave *enclave;

	guard(mutex)(&records_lock);
	list_for_each_entry(enclave, &records, record_link) {
		skerry_record_info(enclave, &info);
		if (skerry_list_add(list, &info, 1, sizeof(info)))
			return -EFAULT;
	}
	return 0;
}

static struct skerry_enclave *find(u64 id)
{
	struct skerry_enclave *enclave;

	list_for_each_entry(enclave, &records, record_link)
		if (enclave->info.id == id)
			return enclave;
	return NULL;
}

int skerry_records_list_log(struct skerry_list *list, void *unused)
{
	char *copy __free(kvfree) = kvmalloc(RECORD_LOG_SIZE, GFP_KERNEL);
	struct skerry_enclave *enclave;
	size_t length, start;

	if (!copy)
		return -ENOMEM;
	guard(mutex)(&records_lock);
	enclave = find(list->id);
	if (!enclave)
		return -ENOENT;

	spin_lock_irq(&enclave->lock);
	skerry_record_update_locked(enclave);
	length = min(enclave->log_length, RECORD_LOG_SIZE);
	start = (enclave->log_length - length) % RECORD_LOG_SIZE;
	memcpy(copy, enclave->log + start, length - start);
	memcpy(copy + length - start, enclave->log, start);
	spin_unlock_irq(&enclave->lock);
	return skerry_list_add(list, copy, length, 1);
}

int skerry_records_list_calls(struct skerry_list *list, void *unused)
{
	struct skerry_enclave *enclave;
	unsigned int number;
	u64 count;

	guard(mutex)(&records_lock);
	enclave = find(list->id);
	if (!enclave)
		return -ENOENT;
	for (number = 0; number < SKERRY_COUNTED_CALLS; number++) {
		count = READ_ONCE(enclave->calls[number]);
		if (skerry_list_add(list, &count, 1, sizeof(count)))
			return -EFAULT;
	}
	return 0;
}

void skerry_records_halt_all(void)
{
	struct skerry_enclave *enclave;

	guard(mutex)(&records_lock);
	shutting_down = true;
	list_for_each_entry(enclave, &records, record_link)
		skerry_enclave_halt(enclave, "the node is shutting down");
}

void skerry_records_exit(void)
{
	struct skerry_enclave *enclave, *next;

	list_for_each_entry_safe(enclave, next, &records, record_link)
		forget(enclave);
}
