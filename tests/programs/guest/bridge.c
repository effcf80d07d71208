// SPDX-License-Identifier: GPL-2.0
/*
 * Plays a guest's end of the bridge, badly, in a guest that has not loaded skerry.ko.
 * The test has a segment with the id THEIRS on the node, and looks for one with the id OURS.
 */

#include <linux/delay.h>
#include <linux/gfp.h>
#include <linux/iopoll.h>
#include <linux/prandom.h>
#include <linux/virtio_mmio.h>

#include "misdeed.h"

#define THEIRS 1
#define OURS 2
#define WINDOW 7
#define POLL_MICROSECONDS 200
#define PATIENCE_MICROSECONDS (20 * USEC_PER_SEC)
#define NOISY_ROUNDS 3000

static void __iomem *registers;
static struct skerry_mailbox *mailbox;

static int give_mailbox(u64 address)
{
	registers = ioremap(SKERRY_GUEST_DEVICES + SKERRY_BRIDGE_SLOT * SKERRY_GUEST_DEVICE_SIZE,
			    PAGE_SIZE);
	if (!registers)
		return -ENOMEM;
	writeq(address, registers + SKERRY_BRIDGE_MAILBOX);
	return 0;
}

static int connect(void)
{
	mailbox = alloc_pages_exact(sizeof(*mailbox), GFP_KERNEL | __GFP_ZERO);
	return mailbox ? give_mailbox(virt_to_phys(mailbox)) : -ENOMEM;
}

static void post(struct skerry_bridge_box *box, u32 kind, u32 size)
{
	box->kind = kind;
	box->size = size;
	smp_store_release(&box->asked, box->asked + 1);
	writel(0, registers + VIRTIO_MMIO_QUEUE_NOTIFY);
}

static bool is_answered(struct skerry_bridge_box *box)
{
	return smp_load_acquire(&box->answered) == smp_load_acquire(&box->asked);
}

/* The body of every orderly call. */
static void *body(void)
{
	return mailbox->from_guest->body;
}

static long call(u32 kind)
{
	bool done;

	post(mailbox->from_guest, kind, SKERRY_BRIDGE_BODY_SIZE);
	return read_poll_timeout(is_answered, done, done, POLL_MICROSECONDS, PATIENCE_MICROSECONDS,
				 false, mailbox->from_guest)
		       ?: (long)mailbox->from_guest->result;
}

static long request(u32 command, u64 key, void *argument, size_t size)
{
	struct skerry_bridge_request *request = memset(body(), 0, sizeof(*request));
	long result;

	request->command = command;
	request->window = key;
	memcpy(request->argument, argument, size);
	result = call(SKERRY_BRIDGE_IOCTL);
	memcpy(argument, request->argument, size);
	return min(result, 0);
}

/* Attaches the first page of a segment, and returns the start of the window. */
static long attach(u64 segment, u32 kind, u64 key)
{
	struct skerry_xpmem_get get = {segment, kind, SKERRY_XPMEM_PERMIT_MODE};
	long error = request(SKERRY_XPMEM_IOCTL_GET, 0, &get, sizeof(get));
	struct skerry_xpmem_attach attach = {.access = get.access, .size = PAGE_SIZE};

	return error
		       ?: request(SKERRY_XPMEM_IOCTL_ATTACH, key, &attach, sizeof(attach))
			  ?: (long)attach.address;
}

/* Returns the first word of THEIRS, once it has been read. */
static u64 __iomem *borrow(u32 kind)
{
	long start = connect() ?: attach(THEIRS, kind, WINDOW);
	struct skerry_bridge_finding *find;
	u64 __iomem *word;

	if (start < 0)
		return NULL;
	find = body();
	find->range = (struct skerry_bridge_range){WINDOW, start, start + PAGE_SIZE};
	find->address = start;
	if (call(SKERRY_BRIDGE_FIND) != 1)
		return NULL;
	word = ioremap_cache(find->runs->frames, PAGE_SIZE);
	if (word)
		pr_err("misdeed: borrowed %#llx\n", readq(word));
	return word;
}

static int export(void)
{
	struct skerry_xemem_make make = {
		.stock = {0, SZ_1M, SKERRY_XPMEM_PERMIT_MODE, .mode = 0666, .segment = OURS},
		.flags = SKERRY_XEMEM_MEMORY | SKERRY_XEMEM_REQUEST,
	};

	return request(SKERRY_XEMEM_IOCTL_MAKE, OURS, &make, sizeof(make));
}

static int give_a_bad_mailbox(void)
{
	return give_mailbox(NOWHERE) ?: -EPROTO;
}

static int write_read_only(void)
{
	u64 __iomem *word = borrow(SKERRY_XPMEM_READ_ONLY);

	if (word)
		writeq(0, word);
	return -EPROTO;
}

static int write_after_closing(void)
{
	u64 __iomem *word = borrow(SKERRY_XPMEM_READ_WRITE);

	if (!word)
		return -ENOENT;
	*(u64 *)body() = WINDOW;
	if (!call(SKERRY_BRIDGE_CLOSE))
		writeq(0, word);
	return -EPROTO;
}

static int never_answer(void)
{
	if (borrow(SKERRY_XPMEM_READ_WRITE))
		ssleep(600);
	return -EPROTO;
}

static void answer_all(void (*answer)(struct skerry_bridge_box *box))
{
	for (int index = 0; index < SKERRY_BRIDGE_BOXES; index++) {
		struct skerry_bridge_box *box = &mailbox->from_node[index];

		if (is_answered(box))
			continue;
		answer(box);
		smp_store_release(&box->answered, box->asked);
		writel(0, registers + VIRTIO_MMIO_QUEUE_NOTIFY);
	}
}

/* Only the first page gets the truth, which is the mailbox. Each other gets a lie of its own. */
static void lie(struct skerry_bridge_box *box)
{
	struct skerry_bridge_finding *find = (void *)box->body;
	u64 address = find->address, own = virt_to_phys(mailbox);
	const struct skerry_bridge_run runs[] = {
		{address, own, PAGE_SIZE},
		{address, NOWHERE, PAGE_SIZE},
		{address, SKERRY_APERTURE_SIZE, PAGE_SIZE},
		{address, -PAGE_SIZE, PAGE_SIZE},
		{address, own + 8, PAGE_SIZE},
		{address, own, -PAGE_SIZE},
		{address, own, 0},
		{address + PAGE_SIZE, own, PAGE_SIZE},
	};
	u64 index = address / PAGE_SIZE;

	find->runs[0] = runs[index < ARRAY_SIZE(runs) ? index : 0];
	box->result = index < ARRAY_SIZE(runs) ? 1 : U32_MAX;
}

static int lend_lies(void)
{
	int error = connect() ?: export();

	pr_err("misdeed: exported with error %d\n", -error);
	for (; !error; msleep(1))
		answer_all(lie);
	return error;
}

static struct rnd_state noise;

#define ONE_OF(...)                                                       \
	({                                                                \
		const u64 choices[] = {__VA_ARGS__};                      \
		choices[prandom_u32_state(&noise) % ARRAY_SIZE(choices)]; \
	})

static void scramble(struct skerry_bridge_box *box)
{
	u64 *words = (u64 *)box->body;

	/* What stays from the last answer has real ids. */
	for (int index = 0; index < 12; index++)
		if (ONE_OF(0, 1))
			words[index] = ONE_OF(0, 0, 1, 1, 2, 3, WINDOW, 0666, PAGE_SIZE, SZ_1G,
					      BIT_ULL(32) | 2, BIT_ULL(62), -PAGE_SIZE, U64_MAX);
	box->result = ONE_OF(0, 1, 2, -EFAULT, U32_MAX, BIT_ULL(63));
}

static void make_noise(struct skerry_bridge_box *box)
{
	struct skerry_bridge_request *request = (void *)box->body;
	u32 kind = ONE_OF(0, SKERRY_BRIDGE_WITHDRAW, SKERRY_BRIDGE_SIGNAL, SKERRY_BRIDGE_FIND,
			  SKERRY_BRIDGE_CLOSE, SKERRY_BRIDGE_LEAVE, SKERRY_BRIDGE_IOCTL,
			  SKERRY_BRIDGE_IOCTL, SKERRY_BRIDGE_IOCTL, U32_MAX);

	scramble(box);
	if (kind == SKERRY_BRIDGE_IOCTL)
		request->command = ONE_OF(SKERRY_XEMEM_IOCTL_MAKE, SKERRY_XPMEM_IOCTL_REMOVE,
					  SKERRY_XPMEM_IOCTL_GET, SKERRY_XPMEM_IOCTL_RELEASE,
					  SKERRY_XPMEM_IOCTL_ATTACH, SKERRY_XEMEM_IOCTL_LOOKUP,
					  SKERRY_XEMEM_IOCTL_SIGNAL, SKERRY_XEMEM_IOCTL_LIST,
					  SKERRY_XEMEM_IOCTL_ADMIT, 0);
	post(box, kind, ONE_OF(0, 9, SKERRY_BRIDGE_BODY_SIZE, SKERRY_BRIDGE_BODY_SIZE, U32_MAX));
}

/* The orderly calls give the noise something to hit, and fail when it has. */
static int call_at_random(void)
{
	int error = connect();

	prandom_seed_state(&noise, 1);
	for (int round = 0; round < NOISY_ROUNDS && !error; round++) {
		if (round % 50 == 0) {
			export();
			attach(ONE_OF(THEIRS, OURS), SKERRY_XPMEM_READ_ONLY,
			       ONE_OF(0, 1, 2, WINDOW));
		}
		for (int index = 1; index < SKERRY_BRIDGE_BOXES; index++)
			if (ONE_OF(0, 0, 1))
				make_noise(&mailbox->from_guest[index]);
		answer_all(scramble);
	}
	return error;
}

const struct deed bridge_deeds[] = {
	{"bad-mailbox", give_a_bad_mailbox},
	{"write-read-only", write_read_only},
	{"write-after-closing", write_after_closing},
	{"never-answer", never_answer},
	{"lend-lies", lend_lies},
	{"call-at-random", call_at_random},
	{},
};
