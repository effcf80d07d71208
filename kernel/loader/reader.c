// SPDX-License-Identifier: GPL-2.0
/*
 * Reading files into enclave memory.
 *
 * No twin takes part: a twin may be waiting in a mirror fault for the very page that is being
 * read. Each enclave has a few work items of its own, so a stuck file system holds up no other.
 */

#include <linux/cred.h>
#include <linux/io.h>
#include <linux/sched/mm.h>

#include "enclave.h"

static s64 read_fully(struct file *file, loff_t offset, void *buffer, size_t size)
{
	size_t done = 0;
	ssize_t step;

	while (done < size) {
		step = kernel_read(file, buffer + done, size - done, &offset);
		if (step < 0)
			return step;
		if (!step)
			break;
		done += step;
	}
	return done;
}

/* Reads as the file's opener, and at the cost of its cgroup. */
static s64 read_for(const struct skerry_request *request)
{
	const u64 *args = request->message.args;
	struct mem_cgroup *memcg = set_active_memcg(request->file->memcg);
	const struct cred *credentials = override_creds(request->file->file->f_cred);
	s64 result = read_fully(request->file->file, args[1], phys_to_virt(args[3]), args[2]);

	revert_creds(credentials);
	set_active_memcg(memcg);
	return result;
}

static void reader_work(struct work_struct *work)
{
	struct skerry_enclave *enclave = container_of(work, struct skerry_reader, work)->enclave;
	struct skerry_request *request;
	s64 result;

	spin_lock_irq(&enclave->lock);
	while ((request = list_first_entry_or_null(&enclave->reads, typeof(*request), link))) {
		list_del(&request->link);
		spin_unlock_irq(&enclave->lock);
		cond_resched();
		result = READ_ONCE(enclave->stopped) ? -ESRCH : read_for(request);
		skerry_extent_release(request->message.args[3], request->message.args[2]);
		spin_lock_irq(&enclave->lock);
		skerry_reply_locked(enclave, request, result, 0, 0);
	}
	container_of(work, struct skerry_reader, work)->busy = false;
	spin_unlock_irq(&enclave->lock);
	skerry_enclave_put(enclave);
}

/* The destination is known to lie in the grant. It is held, since a read can outlast the enclave. */
void skerry_read_locked(struct skerry_enclave *enclave, struct skerry_request *request)
{
	struct skerry_reader *reader;

	if (!request->message.args[2]) {
		skerry_reply_locked(enclave, request, 0, 0, 0);
		return;
	}
	skerry_extent_hold(request->message.args[3], request->message.args[2]);
	list_add_tail(&request->link, &enclave->reads);
	for (reader = enclave->readers; reader < enclave->readers + READERS; reader++) {
		if (!reader->busy) {
			reader->busy = true;
			skerry_enclave_queue(enclave, skerry_slow_queue, &reader->work);
			return;
		}
	}
}

void skerry_readers_init(struct skerry_enclave *enclave)
{
	struct skerry_reader *reader;

	INIT_LIST_HEAD(&enclave->reads);
	for (reader = enclave->readers; reader < enclave->readers + READERS; reader++) {
		reader->enclave = enclave;
		INIT_WORK(&reader->work, reader_work);
	}
}
