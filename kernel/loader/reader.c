// SPDX-License-Identifier: GPL-2.0
/*
 * Reading files into enclave memory.
 *
 * No twin takes part: a twin may be waiting in a mirror fault for the very page that is being
 * read.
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

void skerry_read_serve(struct skerry_enclave *enclave, struct skerry_request *request)
{
	s64 result = READ_ONCE(enclave->stopped) ? -ESRCH : read_for(request);

	skerry_frames_release(request->message.args[3], request->message.args[2]);
	guard(spinlock_irq)(&enclave->lock);
	skerry_reply_locked(enclave, request, result, 0, 0);
}

/* The destination is known to lie in the grant. It is held, since a read can outlast the enclave. */
void skerry_read_locked(struct skerry_enclave *enclave, struct skerry_request *request)
{
	if (!request->message.args[2]) {
		skerry_reply_locked(enclave, request, 0, 0, 0);
		return;
	}
	skerry_frames_hold(request->message.args[3], request->message.args[2]);
	skerry_lane_add_locked(&enclave->reads, request);
}
