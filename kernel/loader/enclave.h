/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An enclave: a co-kernel on its grant, and Linux's end of the rings to it.
 *
 * One spinlock per enclave guards everything that the doorbell handler touches. Functions whose
 * names end in _locked need it held, with interrupts off. The lock order is
 *
 *   the list of records, then enclave->lifecycle, then skerry_pool.lock or enclave->lock
 *   protect.mutex, then mmap_lock, then mirror_mutex, then borrowed.mutex, then enclave->lock,
 *   then siglock
 *   published.mutex, then enclave->lock
 *   mmap_lock, then guest.memory_lock
 */
#ifndef SKERRY_ENCLAVE_H
#define SKERRY_ENCLAVE_H

#include <linux/hashtable.h>
#include <linux/interrupt.h>
#include <linux/kref.h>

#include "arch.h"
#include "pool.h"

#define RECORD_LOG_SIZE (2 * SKERRY_LOG_SIZE)
#define LANE_WORKERS 4
/* The most requests that an enclave can have unanswered. Twins may hold half of them. */
#define MAX_REQUESTS (1 << 17)

struct skerry_bridge;
struct skerry_process;

/* A file that the co-kernel holds by its handle. */
struct skerry_file {
	struct kref references;
	struct file *file;
	/* Who pays for the page cache that reading fills. */
	struct mem_cgroup *memcg;
	u32 handle;
	u64 size;
	struct timespec64 ctime;
	/* Guarded by files.mutex. */
	u64 opens;
	struct hlist_node shareable;
};

/* A request from the co-kernel. It becomes its own reply, so answering never allocates. */
struct skerry_request {
	struct list_head link;
	struct skerry_message message;
	/* When it left the ring, in jiffies. */
	unsigned long arrival;
	/* The file that the request names, held from the moment it left the ring. */
	struct skerry_file *file;
	/* Likewise the process that it borrows from. */
	struct skerry_process *process;
};

/* The arguments of a reply. Only an open has more than a result. */
struct skerry_outcome {
	s64 result;
	u64 size;
	u64 flags;
};

struct skerry_clock {
	struct skerry_clock_line line;
	u64 generation;
	u64 nominal_scale;
	/* The last reading of the counter, and of Linux's monotonic clock. */
	u64 counter;
	u64 monotonic;
};

/* Requests of one kind, and the few work items that serve them. Guarded by enclave->lock. */
struct skerry_lane {
	struct skerry_enclave *enclave;
	/* May sleep, and must answer the request. */
	void (*serve)(struct skerry_enclave *enclave, struct skerry_request *request);
	struct list_head requests;
	struct skerry_worker {
		struct work_struct work;
		struct skerry_lane *lane;
		bool busy;
	} workers[LANE_WORKERS];
};

struct skerry_enclave {
	struct kref references;
	struct list_head record_link;
	struct skerry_filter_instruction *filter;
	u32 filter_length;

	/* Serialises booting and stopping, and guards this group. */
	struct mutex lifecycle;
	struct skerry_grant grant;
	struct skerry_partition partition;
	u32 cores_started;
	int doorbell;
	bool core_lost;
	bool disconnected;
	struct work_struct crash_work;
	struct work_struct end_work;

	struct delayed_work tick_work;
	struct skerry_clock clock;

	/* Guards everything below that names no other lock. */
	spinlock_t lock;
	/* No message passes once this is set. */
	bool stopped;
	/* NULL once the first block may belong to someone else. */
	struct skerry_control *control;
	u32 cores_ready;
	/* Woken when a core reports, and when the enclave stops. */
	wait_queue_head_t wait;

	u64 up_read;
	/* While this is set, up_work and not the doorbell handler reads the ring. */
	bool up_deferred;
	struct work_struct up_work;
	u32 request_count;

	u64 down_written;
	u64 last_command;
	/* Requests whose messages wait for room in the ring. */
	struct list_head backlog;
	struct delayed_work backlog_work;

	/* Entries are added and erased without the lock, and used only under it. */
	struct xarray processes;
	u32 last_process;
	struct list_head faults;
	u64 last_fault;
	/* Woken when the pending signals of a process change. */
	wait_queue_head_t signal_wait;

	/* Apart, since a borrow needs mmap_lock, whose holder may be waiting for a read. */
	struct skerry_lane reads;
	struct skerry_lane borrows;

	struct {
		struct mutex mutex;
		struct xarray handles;
		u32 next_handle;
		u32 count;
		DECLARE_HASHTABLE(shareable, 8);
	} files;

	struct {
		struct mutex mutex;
		struct delayed_work work;
		unsigned long delay;
	} recall;

	struct {
		struct mutex mutex;
		struct list_head by_age;
		u64 count;
	} published;

	struct {
		/* Read by faults, and written to revoke. It guards the next two. */
		struct rw_semaphore memory_lock;
		struct inode *inode;
		bool revoked;
		bool started;
		/* The slots that have a back end, and those whose back end owes an answer. */
		unsigned long present;
		unsigned long answering;
		struct skerry_bridge *bridge;
		wait_queue_head_t events[SKERRY_MAX_GUEST_DEVICES];
	} guest;

	struct skerry_enclave_info info;
	u64 calls[SKERRY_COUNTED_CALLS];
	/* How much of the co-kernel's log has been copied into ours. */
	u64 log_copied;
	u64 log_length;
	char *log;
};

static inline bool skerry_is_secure(const struct skerry_enclave *enclave)
{
	return enclave->info.flags & SKERRY_ENCLAVE_SECURE;
}

static inline bool skerry_hosts_guest(const struct skerry_enclave *enclave)
{
	return enclave->info.flags & SKERRY_ENCLAVE_HOSTS_GUEST;
}

/* enclave.c */
int skerry_enclave_create(struct skerry_create *create);
void skerry_enclave_put(struct skerry_enclave *enclave);
void skerry_enclave_queue(struct skerry_enclave *enclave, struct workqueue_struct *queue,
			  struct work_struct *work);
void skerry_enclave_halt(struct skerry_enclave *enclave, const char *reason);
bool skerry_enclave_wait_for_cores(struct skerry_enclave *enclave);
__printf(2, 3) void skerry_crash_locked(struct skerry_enclave *enclave, const char *format, ...);

/* boot.c */
int skerry_image_check(struct skerry_create *create, struct skerry_image_header *header);
int skerry_boot(struct skerry_enclave *enclave, struct skerry_create *create,
		const struct skerry_image_header *header);

/* record.c */
int skerry_record_add(struct skerry_enclave *enclave, char *error);
struct skerry_enclave *skerry_record_find(u64 id);
void skerry_record_update_locked(struct skerry_enclave *enclave);
void skerry_record_end(struct skerry_enclave *enclave);
void skerry_record_info(struct skerry_enclave *enclave, struct skerry_enclave_info *info);
__printf(2, 3) void skerry_log_locked(struct skerry_enclave *enclave, const char *format, ...);
int skerry_records_list(struct skerry_list *list, void *unused);
int skerry_records_list_log(struct skerry_list *list, void *unused);
int skerry_records_list_calls(struct skerry_list *list, void *unused);
void skerry_records_halt_all(void);
void skerry_records_exit(void);

/* clock.c */
void skerry_clock_start(struct skerry_clock *clock, struct skerry_control *control);
void skerry_clock_steer(struct skerry_clock *clock, struct skerry_control *control);

/* up.c */
void skerry_up_init(struct skerry_enclave *enclave);
irqreturn_t skerry_doorbell(int irq, void *context);
void skerry_check_violation_locked(struct skerry_enclave *enclave);
void skerry_up_drain_locked(struct skerry_enclave *enclave);
void skerry_up_catch_up(struct skerry_enclave *enclave);

/* down.c */
void skerry_down_init(struct skerry_enclave *enclave);
void skerry_down_exit(struct skerry_enclave *enclave);
u32 skerry_idle_core_locked(struct skerry_enclave *enclave, u32 preferred);
bool skerry_try_send_locked(struct skerry_enclave *enclave, const struct skerry_message *message);
int skerry_send(struct skerry_enclave *enclave, struct skerry_process *process,
		const struct skerry_message *message);
bool skerry_command(struct skerry_enclave *enclave, struct skerry_message message);
struct skerry_request *skerry_request_new_locked(struct skerry_enclave *enclave);
void skerry_post_locked(struct skerry_enclave *enclave, struct skerry_request *request);
void skerry_reply_locked(struct skerry_enclave *enclave, struct skerry_request *request,
			 s64 result, u64 second, u64 third);

/* recall.c */
void skerry_recall_init(struct skerry_enclave *enclave);
void skerry_recall_exit(struct skerry_enclave *enclave);
void skerry_recall(struct skerry_enclave *enclave, phys_addr_t address, u64 frames);
u64 skerry_count_pinned(phys_addr_t address, u64 frames);

/* files.c */
void skerry_files_init(struct skerry_enclave *enclave);
void skerry_files_exit(struct skerry_enclave *enclave);
struct skerry_outcome skerry_open_executable(struct skerry_enclave *enclave, u64 path);
struct skerry_outcome skerry_open_mapped(struct skerry_enclave *enclave, unsigned int fd);
int skerry_file_close(struct skerry_enclave *enclave, u64 handle);
struct skerry_file *skerry_file_get(struct skerry_enclave *enclave, u64 handle);
void skerry_file_put(struct skerry_file *file);

/* guest.c */
void skerry_guest_init(struct skerry_enclave *enclave);
void skerry_guest_exit(struct skerry_enclave *enclave);
int skerry_guest_prepare(struct skerry_enclave *enclave);
u64 skerry_guest_aperture(const struct skerry_enclave *enclave);
phys_addr_t skerry_guest_frames(const struct skerry_enclave *enclave, u64 address, u64 *size);
int skerry_guest_open(struct skerry_enclave *enclave);

/* guest_device.c */
int skerry_guest_device_open(struct skerry_enclave *enclave, u64 slot);
bool skerry_guest_devices_wake_locked(struct skerry_enclave *enclave);
void skerry_slot_take_locked(struct skerry_enclave *enclave, u32 slot, struct skerry_device_event *event);
int skerry_slot_answer_locked(struct skerry_enclave *enclave, u32 slot, u64 value);
void skerry_slot_raise_locked(struct skerry_enclave *enclave, u32 slot, u32 causes);

/* bridge_node.c */
void skerry_bridge_wake_locked(struct skerry_bridge *bridge);
void skerry_bridge_end(struct skerry_enclave *enclave);

/* bridge_guest.c */
void skerry_bridge_detect(void);
void skerry_bridge_forget(void);

/* lane.c */
void skerry_lane_init(struct skerry_lane *lane, struct skerry_enclave *enclave,
		      void (*serve)(struct skerry_enclave *, struct skerry_request *));
void skerry_lane_add_locked(struct skerry_lane *lane, struct skerry_request *request);

/* reader.c */
void skerry_read_serve(struct skerry_enclave *enclave, struct skerry_request *request);
void skerry_read_locked(struct skerry_enclave *enclave, struct skerry_request *request);

#endif
