// SPDX-License-Identifier: GPL-2.0
/* Takes a virtio device from under its driver, and gives all its queues a bad ring. */

#include <linux/gfp.h>
#include <linux/iopoll.h>
#include <linux/moduleparam.h>
#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

#include "misdeed.h"

#define MOST_QUEUES 8
#define ENTRIES 8
#define POLL_MICROSECONDS (20 * USEC_PER_MSEC)
#define PATIENCE_MICROSECONDS (10 * USEC_PER_SEC)

static unsigned int device = VIRTIO_ID_NET;
module_param(device, uint, 0);
MODULE_PARM_DESC(device, "the virtio id of the device that gets a bad ring");

/* Which of a queue's parts the device is told to look for outside the guest's memory. */
enum astray { NO_PART, DESCRIPTORS, USED_RING };

/* A queue with one request: a buffer for the device to read, and one for it to write. */
struct queue {
	struct vring_desc descriptors[ENTRIES];
	struct {
		u16 flags, index, heads[ENTRIES], event;
	} available;
	u32 used[2 + 2 * ENTRIES];
	u8 buffer[1024];
	enum astray astray;
};

/* The slots are filled from the first on, and the guest would not survive a look at an empty one.
 */
static void __iomem *find_device(void)
{
	for (int slot = 0; slot < SKERRY_MAX_GUEST_DEVICES; slot++) {
		void __iomem *registers =
			ioremap(SKERRY_GUEST_DEVICES + slot * SKERRY_GUEST_DEVICE_SIZE, PAGE_SIZE);

		if (!registers || readl(registers + VIRTIO_MMIO_DEVICE_ID) == device)
			return registers;
		iounmap(registers);
	}
	return NULL;
}

static void write_address(void __iomem *low, u64 address)
{
	writel(lower_32_bits(address), low);
	writel(upper_32_bits(address), low + 4);
}

static void add_status(void __iomem *registers, u32 bits)
{
	writel(readl(registers + VIRTIO_MMIO_STATUS) | bits, registers + VIRTIO_MMIO_STATUS);
}

static void start_device(void __iomem *registers, struct queue *queue)
{
	writel(0, registers + VIRTIO_MMIO_STATUS);
	add_status(registers, VIRTIO_CONFIG_S_ACKNOWLEDGE);
	add_status(registers, VIRTIO_CONFIG_S_DRIVER);
	writel(1, registers + VIRTIO_MMIO_DRIVER_FEATURES_SEL);
	writel(BIT(VIRTIO_F_VERSION_1 - 32), registers + VIRTIO_MMIO_DRIVER_FEATURES);
	add_status(registers, VIRTIO_CONFIG_S_FEATURES_OK);
	for (int number = 0; number < MOST_QUEUES; number++) {
		writel(number, registers + VIRTIO_MMIO_QUEUE_SEL);
		if (!readl(registers + VIRTIO_MMIO_QUEUE_NUM_MAX))
			break;
		writel(ENTRIES, registers + VIRTIO_MMIO_QUEUE_NUM);
		write_address(registers + VIRTIO_MMIO_QUEUE_DESC_LOW,
			      queue->astray == DESCRIPTORS ? NOWHERE
							   : virt_to_phys(queue->descriptors));
		write_address(registers + VIRTIO_MMIO_QUEUE_AVAIL_LOW,
			      virt_to_phys(&queue->available));
		write_address(registers + VIRTIO_MMIO_QUEUE_USED_LOW,
			      queue->astray == USED_RING ? NOWHERE : virt_to_phys(queue->used));
		writel(1, registers + VIRTIO_MMIO_QUEUE_READY);
	}
	add_status(registers, VIRTIO_CONFIG_S_DRIVER_OK);
}

/* Both architectures are little-endian, as virtio is. */
static void fill(struct queue *queue)
{
	u64 buffer = virt_to_phys(queue->buffer);

	queue->descriptors[0] = (struct vring_desc){buffer, 64, VRING_DESC_F_NEXT, 1};
	queue->descriptors[1] = (struct vring_desc){buffer + 64, 513, VRING_DESC_F_WRITE};
	queue->available.index = 1;
}

/* The device must ask for a reset. The page is never freed, in case it is still in use. */
static int offer(void (*spoil)(struct queue *queue))
{
	struct queue *queue = (struct queue *)get_zeroed_page(GFP_KERNEL);
	void __iomem *registers = find_device();
	u32 status;
	int error;

	if (!queue || !registers)
		return -ENODEV;
	fill(queue);
	spoil(queue);
	start_device(registers, queue);
	for (int number = 0; number < MOST_QUEUES; number++)
		writel(number, registers + VIRTIO_MMIO_QUEUE_NOTIFY);
	error = readl_poll_timeout(registers + VIRTIO_MMIO_STATUS, status,
				   status & VIRTIO_CONFIG_S_NEEDS_RESET, POLL_MICROSECONDS,
				   PATIENCE_MICROSECONDS);
	writel(0, registers + VIRTIO_MMIO_STATUS);
	iounmap(registers);
	return error;
}

static void chain_in_a_loop(struct queue *queue)
{
	queue->descriptors[0].next = 0;
}

static void point_outside(struct queue *queue)
{
	queue->descriptors[0].addr = NOWHERE;
	queue->descriptors[1].addr = U64_MAX - 8;
}

static void make_huge(struct queue *queue)
{
	queue->descriptors[0].len = U32_MAX;
}

static void name_a_huge_head(struct queue *queue)
{
	queue->available.heads[0] = U16_MAX;
}

static void jump_the_index(struct queue *queue)
{
	queue->available.index = S16_MAX;
}

static void lose_the_descriptors(struct queue *queue)
{
	queue->astray = DESCRIPTORS;
}

static void lose_the_used_ring(struct queue *queue)
{
	queue->astray = USED_RING;
}

/* One deed does them all, because the guest may be unable to load the module a second time. */
static int offer_bad_rings(void)
{
	static void (*const spoilers[])(struct queue * queue) = {
		chain_in_a_loop, point_outside,        make_huge,          name_a_huge_head,
		jump_the_index,  lose_the_descriptors, lose_the_used_ring,
	};
	int error = 0;

	for (size_t i = 0; i < ARRAY_SIZE(spoilers) && !error; i++) {
		pr_err("misdeed: %ps\n", spoilers[i]);
		error = offer(spoilers[i]);
	}
	pr_err("misdeed: the rings have ended with error %d\n", -error);
	return error;
}

const struct deed ring_deeds[] = {
	{"rings", offer_bad_rings},
	{},
};
