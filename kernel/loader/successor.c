// SPDX-License-Identifier: GPL-2.0
/*
 * The process that a fork or an exec makes.
 *
 * Its descriptor exists before it does, and travels with the proxy's other descriptors. If that is
 * closed without a launch, whatever went wrong, the co-kernel is told to drop what it had prepared.
 */

#include <linux/file.h>

#include "process.h"

#define EXECUTABLE_ARGUMENT 4
#define PROCESS_ARGUMENT 5

static struct file *new_successor(struct skerry_process *process, const struct skerry_message *request)
{
	struct file *file = skerry_process_new(process->enclave);
	struct skerry_process *successor;

	if (IS_ERR(file))
		return file;
	successor = file->private_data;
	if (process->proxy_executable)
		successor->proxy_executable = get_file(process->proxy_executable);
	scoped_guard(spinlock_irq, &process->enclave->lock)
		successor->stillbirth = skerry_request_new_locked(process->enclave);
	if (!successor->stillbirth) {
		fput(file);
		return ERR_PTR(-ENOMEM);
	}
	successor->stillbirth->message = (struct skerry_message) {
		.kind = SKERRY_DOWN_STILLBORN,
		.core = request->core,
		.token = request->args[0],
	};
	return file;
}

/* Gives the calling twin the descriptors that UP_FORK or UP_EXEC needs, and names them in @request. */
int skerry_successor_prepare(struct skerry_process *process, struct skerry_message *request)
{
	bool executes = request->kind == SKERRY_UP_EXEC;
	int descriptor, executable = -1, status;
	struct file *file;

	if (executes && !process->proxy_executable)
		return -ENOEXEC;
	descriptor = get_unused_fd_flags(executes ? 0 : O_CLOEXEC);
	if (descriptor < 0)
		return descriptor;
	if (executes) {
		status = executable = get_unused_fd_flags(O_CLOEXEC);
		if (status < 0)
			goto put_descriptor;
	}
	file = new_successor(process, request);
	status = PTR_ERR_OR_ZERO(file);
	if (status)
		goto put_executable;

	fd_install(descriptor, file);
	if (executes)
		fd_install(executable, get_file(process->proxy_executable));
	request->args[PROCESS_ARGUMENT] = descriptor;
	request->args[EXECUTABLE_ARGUMENT] = executable;
	return 0;

put_executable:
	if (executes)
		put_unused_fd(executable);
put_descriptor:
	put_unused_fd(descriptor);
	return status;
}
