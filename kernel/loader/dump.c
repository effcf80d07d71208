// SPDX-License-Identifier: GPL-2.0
/*
 * Death by a signal, and core files.
 *
 * Linux dumps the proxy as it would any process, so core_pattern, RLIMIT_CORE, the dumpable flag
 * and the parent's wait status need no code of ours. Only the format is replaced: the co-kernel
 * has laid out the program's own ELF file, as a list of parts in the mirror.
 */

#include <linux/binfmts.h>
#include <linux/coredump.h>
#include <linux/module.h>
#include <linux/sched/signal.h>

#include "process.h"

#ifdef CONFIG_COREDUMP
/* The snapshot holds each mapping's file, and so the process. */
static struct skerry_process *dumped_process(const struct coredump_params *dump)
{
	struct skerry_process *process;
	struct file *file;
	int i;

	for (i = 0; i < dump->vma_count; i++) {
		file = dump->vma_meta[i].file;
		process = file && skerry_is_process_file(file) ? file->private_data : NULL;
		if (process && process->mm == current->mm)
			return process;
	}
	return NULL;
}

static bool write_part(struct coredump_params *dump, struct skerry_core_part part, void *page)
{
	u64 done, step;

	if (part.offset < dump->pos || part.offset > MAX_LFS_FILESIZE / 2 || part.size > SKERRY_USER_END)
		return false;
	dump_skip_to(dump, part.offset);
	for (done = 0; done < part.size; done += step) {
		step = min(part.size - done, PAGE_SIZE);
		if (fatal_signal_pending(current))
			return false;
		if (copy_from_user(page, u64_to_user_ptr(part.address + done), step))
			dump_skip(dump, step);
		else if (!dump_emit(dump, page, step))
			return false;
		cond_resched();
	}
	return true;
}

/* Returns whether Linux should report a dump. As for its own, a file that was cut short counts. */
static int write_core(struct coredump_params *dump)
{
	struct skerry_process *process = dumped_process(dump);
	void *page __free(kfree) = kmalloc(PAGE_SIZE, GFP_KERNEL);
	struct skerry_core_part part;
	u64 i;

	if (!process || !page)
		return false;
	for (i = 0; i < process->core.count; i++)
		if (copy_from_user(&part, process->core.parts + i, sizeof(part)) ||
		    !write_part(dump, part, page))
			break;
	return i > 0;
}
#endif

static struct linux_binfmt program_format = {
	.module = THIS_MODULE,
#ifdef CONFIG_COREDUMP
	.core_dump = write_core,
	.min_coredump = PAGE_SIZE,
#endif
};

/* Serves an UP_EXIT that names a signal, which the caller takes on its way back to the proxy. */
void skerry_die(struct skerry_process *process, const struct skerry_message *request)
{
	sigset_t all;

	process->core.parts = u64_to_user_ptr(request->args[2]);
	process->core.count = request->args[3];
	set_binfmt(&program_format);
	/* A forced signal that was blocked has its default action, and ends even PID 1. */
	siginitsetinv(&all, sigmask(SIGKILL) | sigmask(SIGSTOP));
	sigprocmask(SIG_SETMASK, &all, NULL);
	force_sig(request->args[1]);
}
