/* SPDX-License-Identifier: GPL-2.0 */
/* A process of an enclave, as Linux sees it: a proxy, its twins and its mirror. */
#ifndef SKERRY_PROCESS_H
#define SKERRY_PROCESS_H

#include <linux/interval_tree.h>
#include <linux/mmu_notifier.h>

#include "enclave.h"

struct skerry_extent;
struct skerry_search;

/* Frames that an enclave may use, though they are not its own. */
struct skerry_loan {
	/* Their addresses in the proxy. */
	struct interval_tree_node node;
	phys_addr_t frames;
	bool writable;
	/* What holds the frames of a window. Without it they are one page of a file, with a reference. */
	struct skerry_extent *extent;
};

/* One thread of a proxy. Guarded by enclave->lock. */
struct skerry_twin {
	struct task_struct *task;
	struct list_head queue;
	struct skerry_request *serving;
	wait_queue_head_t wait;
	/* The signals that are pending for its thread, and the set of a reader that its call met. */
	u64 pending_signals;
	u64 reader_set;
};

/* Lives as long as its file, which the enclave holds from the launch until the process ends. */
struct skerry_process {
	struct skerry_enclave *enclave;
	struct file *file;
	u32 id;
	/* The only address space that may use the descriptor. Set once. */
	struct mm_struct *mm;

	/* Serialises launching, which sets this group. */
	struct mutex mutex;
	struct pid *pid;
	struct mmu_notifier notifier;
	struct skerry_request *farewell;
	/* What an exec runs, whatever has become of its path. */
	struct file *proxy_executable;
	/* For a process that a fork or an exec makes, until it is launched. It holds the token. */
	struct skerry_request *stillbirth;

	/* The copy of the command line and the environment. Guarded by mm->arg_lock. */
	unsigned long description;
	unsigned long description_size;

	/* What a core file consists of. Only the twin that dies uses this. */
	struct {
		const struct skerry_core_part __user *parts;
		u64 count;
	} core;

	/* Guarded by enclave->lock. */
	bool launched;
	bool ended;
	u64 pending_signals;
	struct work_struct end_work;
	/* By thread id. Entries are added and erased without the lock. */
	struct xarray twins;
	/* Woken by the launch, a new twin, applied protections and the end. */
	wait_queue_head_t wait;

	/* Held from taking a signal from Linux until it is in the ring, which keeps their order. */
	struct mutex signal_mutex;

	struct {
		/* Guards this group. */
		struct mutex mutex;
		struct rb_root_cached loans;
		/* The core that borrowed last, which can best afford an interrupt. */
		u32 core;
		/* The invalidations that have begun, and those of them that have not ended. */
		u64 invalidations;
		u32 in_progress;
	} borrowed;

	/* Guarded by enclave->published.mutex. */
	struct rb_root_cached published;
	/* It has published something. Only the ring's reader uses this. */
	bool exports;

	/* Held to put pages into the mirror, and to take them out. */
	struct mutex mirror_mutex;

	struct {
		/* Keeps changes in order while they are applied. */
		struct mutex mutex;
		struct delayed_work work;
		/* Guarded by enclave->lock. The count includes a change that is being applied. */
		struct list_head changes;
		u32 count;
		bool failed;
	} protect;
};

/* process.c */
bool skerry_is_process_file(const struct file *file);
struct file *skerry_process_new(struct skerry_enclave *enclave);
int skerry_process_create(struct skerry_enclave *enclave);
bool skerry_process_bind(struct skerry_process *process, struct mm_struct *mm);
struct skerry_process *skerry_process_find_locked(struct skerry_enclave *enclave, u32 id);
void skerry_process_kill_locked(struct skerry_process *process);

/* twin.c */
int skerry_twin_add(struct skerry_process *process, u64 thread);
struct skerry_twin *skerry_twin_of_current_locked(struct skerry_process *process);
void skerry_twin_submit_locked(struct skerry_enclave *enclave, struct skerry_request *request);
void skerry_twin_interrupt_locked(struct skerry_enclave *enclave,
				  const struct skerry_message *message);
void skerry_twins_dismiss_locked(struct skerry_process *process);
void skerry_twins_free(struct skerry_process *process);
int skerry_serve(struct skerry_process *process, struct skerry_exchange __user *exchange);

/* signal.c */
int skerry_signal_pass(struct skerry_process *process, const struct skerry_message __user *from);
int skerry_signals_forward(struct skerry_process *process);
void skerry_signals_collect(struct skerry_process *process, u32 core);
void skerry_signals_admit_stops(u16 flags);
void skerry_signals_announce_hold(struct skerry_process *process, u32 thread);

/* inspect.c */
int skerry_may_inspect(struct skerry_enclave *enclave, u32 id, bool by_real_ids);

/* dump.c */
void skerry_die(struct skerry_process *process, const struct skerry_message *request);

/* signalfd.c */
int skerry_signalfd(struct skerry_enclave *enclave, int fd, u64 set, u64 flags);
void skerry_signalfd_pending_locked(struct skerry_enclave *enclave,
				    const struct skerry_message *message);

/* successor.c */
int skerry_successor_prepare(struct skerry_process *process, struct skerry_message *request);

/* borrow.c */
void skerry_borrow_init(struct skerry_process *process);
void skerry_borrow_locked(struct skerry_enclave *enclave, struct skerry_request *request);
int skerry_borrow_invalidate_start(struct mmu_notifier *notifier,
				   const struct mmu_notifier_range *range);
void skerry_borrow_invalidate_end(struct mmu_notifier *notifier,
				  const struct mmu_notifier_range *range);
void skerry_borrow_serve(struct skerry_enclave *enclave, struct skerry_request *request);
void skerry_borrow_end(struct skerry_process *process);
void skerry_borrow_exit(struct skerry_process *process);
int skerry_loan_keep(struct skerry_process *process, struct skerry_loan *loan, u64 invalidations);
void skerry_loan_free(struct skerry_loan *loan);

/* import.c */
int skerry_import(struct skerry_process *process, struct skerry_request *request, u64 invalidations);

/* published.c */
void skerry_published_init(struct skerry_enclave *enclave);
void skerry_publish(struct skerry_process *process, const u64 *args);
void skerry_published_forget(struct skerry_process *process, u64 start, u64 end);
int skerry_published_find(struct skerry_process *process, const struct skerry_search *search,
			  struct skerry_extent *extent);

/* mirror.c */
int skerry_mirror_solicit(struct skerry_process *process, u64 address);
int skerry_mirror_mmap(struct file *file, struct vm_area_struct *vma);
void skerry_mirror_lend_locked(struct skerry_enclave *enclave, const struct skerry_message *lend);
void skerry_mirror_revoke(struct skerry_process *process, u64 start, u64 end);
void skerry_mirror_fail_faults_locked(struct skerry_process *process);

/* protect.c */
/* In place of a protection: only take the pages out. */
#define PROT_REVOKE (-1)
void skerry_protect_init(struct skerry_process *process);
void skerry_protect_exit(struct skerry_process *process);
void skerry_protect(struct skerry_process *process, u64 start, u64 end, int protection);
void skerry_protect_apply(struct skerry_process *process);
void skerry_protect_wait(struct skerry_process *process, u32 backlog);

/* describe.c */
int skerry_describe(struct skerry_process *process, struct file *executable, const u64 *bounds);
long skerry_name_file(struct file *file, u64 address);

static inline bool skerry_is_user_range(u64 start, u64 end)
{
	return PAGE_ALIGNED(start | end) && start <= end && end <= SKERRY_USER_END;
}

#endif
