/* Memory that Linux holds on to: direct I/O, io_uring buffers and spliced pages. */
#include <linux/io_uring.h>
#include <sys/uio.h>

#include "test.h"

/* Linux 6.5: the program supplies the rings, and names them in the last field of each offset block.
 */
#define SETUP_NO_MMAP (1U << 14)
#define SET_RING_ADDRESS(offsets, address) \
	memcpy((char *)(&(offsets) + 1) - sizeof(address), &(address), sizeof(address))

#define BUFFER (64 * KIB)

/* Takes and dirties free memory of both page sizes, so that a frame freed too early is overwritten.
 */
static void dirty_free_memory(void)
{
	char *small[64], *large = map_large(16 * MIB, 0xee);

	for (int i = 0; i < COUNT(small); i++) {
		small[i] = map_filled(BUFFER + PAGE, 0xee);
		OK(mprotect(small[i], PAGE, PROT_NONE));
	}
	for (int i = 0; i < COUNT(small); i++)
		OK(munmap(small[i], BUFFER + PAGE));
	OK(munmap(large, 16 * MIB));
}

TEST(pins, direct_io)
{
	char *out = map_large(LARGE_PAGE, 0x5a),
	     *in = map_anonymous(LARGE_PAGE, PROT_READ | PROT_WRITE);
	int file = temp_file(O_DIRECT);

	EQ(pwrite(file, out, LARGE_PAGE, 0), LARGE_PAGE);
	EQ(pread(file, in, LARGE_PAGE, 0), LARGE_PAGE);
	CHECK(all_bytes(in, LARGE_PAGE, 0x5a));
	OK(mprotect(in, LARGE_PAGE, PROT_READ));
	FAILS(pread(file, in, PAGE, 0), EFAULT);
	OK(munmap(out, LARGE_PAGE));
	OK(munmap(in, LARGE_PAGE));
	close(file);
}

struct ring {
	int descriptor;
	struct io_uring_params layout;
	char *queues;
	struct io_uring_sqe *entry;
};

static struct ring open_ring(void *buffer)
{
	struct ring ring = {.layout.flags = SETUP_NO_MMAP,
			    .queues = map_filled(PAGE, 0),
			    .entry = (void *)map_filled(PAGE, 0)};

	SET_RING_ADDRESS(ring.layout.sq_off, ring.entry);
	SET_RING_ADDRESS(ring.layout.cq_off, ring.queues);
	ring.descriptor = OK(syscall(SYS_io_uring_setup, 1, &ring.layout));
	OK(syscall(SYS_io_uring_register, ring.descriptor, IORING_REGISTER_BUFFERS,
		   &(struct iovec){buffer, BUFFER}, 1));
	return ring;
}

static void close_ring(struct ring *ring)
{
	close(ring->descriptor);
	OK(munmap(ring->queues, PAGE));
	OK(munmap(ring->entry, PAGE));
}

static int transfer(struct ring *ring, int operation, int file, void *buffer)
{
	struct io_uring_cqe *completions = (void *)(ring->queues + ring->layout.cq_off.cqes);
	atomic_uint *submitted = (void *)(ring->queues + ring->layout.sq_off.tail);
	atomic_uint *reaped = (void *)(ring->queues + ring->layout.cq_off.head);
	int result;

	*ring->entry = (struct io_uring_sqe){
		.opcode = operation, .fd = file, .addr = (uintptr_t)buffer, .len = BUFFER};
	++*submitted;
	EQ(syscall(SYS_io_uring_enter, ring->descriptor, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	result = completions[*reaped % ring->layout.cq_entries].res;
	++*reaped;
	return result;
}

TEST(pins, registered_buffer_is_the_programs_memory)
{
	char *buffer = map_anonymous(BUFFER, PROT_READ | PROT_WRITE);
	struct ring ring = open_ring(buffer);
	int file = paged_file(BUFFER / PAGE);

	EQ(transfer(&ring, IORING_OP_READ_FIXED, file, buffer), BUFFER);
	for (size_t i = 0; i < BUFFER / PAGE; i++)
		CHECK(all_bytes(buffer + i * PAGE, PAGE, i + 1));
	close_ring(&ring);
	OK(munmap(buffer, BUFFER));
	close(file);
}

TEST(pins, registered_buffer_outlives_its_mapping)
{
	char *buffer = map_filled(BUFFER, 0x42), written[BUFFER];
	struct ring ring = open_ring(buffer);
	int file = temp_file(0);

	OK(munmap(buffer, BUFFER));
	dirty_free_memory();
	EQ(transfer(&ring, IORING_OP_WRITE_FIXED, file, buffer), BUFFER);
	EQ(pread(file, written, BUFFER, 0), BUFFER);
	CHECK(all_bytes(written, BUFFER, 0x42));
	close_ring(&ring);
	close(file);
}

static void splice_then_unmap(char *area, size_t size)
{
	char received[BUFFER];
	int ends[2];

	OK(pipe(ends));
	EQ(vmsplice(ends[1], &(struct iovec){area, BUFFER}, 1, 0), BUFFER);
	OK(munmap(area, size));
	dirty_free_memory();
	EQ(read(ends[0], received, BUFFER), BUFFER);
	CHECK(all_bytes(received, BUFFER, 0x42));
	close(ends[0]);
	close(ends[1]);
}

TEST(pins, spliced_pages_are_not_reused)
{
	splice_then_unmap(map_filled(BUFFER, 0x42), BUFFER);
	splice_then_unmap(map_large(LARGE_PAGE, 0x42), LARGE_PAGE);
}
