/* io_uring with rings that the kernel allocates and the program maps. */
#include <linux/io_uring.h>
#include <sys/uio.h>

#include "children.h"

struct mapped_ring {
	int descriptor;
	struct io_uring_params layout;
	char *submissions, *completions;
	struct io_uring_sqe *entry;
};

static void *map_part(int ring, off_t part)
{
	return OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, ring, part));
}

static struct mapped_ring map_ring(void)
{
	struct mapped_ring ring = {0};

	ring.descriptor = OK(syscall(SYS_io_uring_setup, 1, &ring.layout));
	ring.submissions = map_part(ring.descriptor, IORING_OFF_SQ_RING);
	ring.completions = map_part(ring.descriptor, IORING_OFF_CQ_RING);
	ring.entry = map_part(ring.descriptor, IORING_OFF_SQES);
	return ring;
}

static void read_page(struct mapped_ring *ring, int operation, int file, int index, char *buffer)
{
	const struct io_cqring_offsets *at = &ring->layout.cq_off;
	struct io_uring_cqe *results = (void *)(ring->completions + at->cqes);
	unsigned done;

	*ring->entry = (struct io_uring_sqe){.opcode = operation,
					     .fd = file,
					     .off = index * PAGE,
					     .addr = (uintptr_t)buffer,
					     .len = PAGE};
	++*(atomic_uint *)(ring->submissions + ring->layout.sq_off.tail);
	EQ(syscall(SYS_io_uring_enter, ring->descriptor, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	done = (*(atomic_uint *)(ring->completions + at->head))++;
	EQ(*(atomic_uint *)(ring->completions + at->tail), done + 1);
	EQ(results[done % ring->layout.cq_entries].res, PAGE);
	CHECK(all_bytes(buffer, PAGE, index + 1));
}

TEST_IN_CHILD(rings, carry_reads)
{
	struct mapped_ring ring = map_ring();
	char *buffer = map_anonymous(PAGE, PROT_READ | PROT_WRITE);
	int file = paged_file(5);

	for (int i = 0; i < 5; i++)
		read_page(&ring, IORING_OP_READ, file, i, buffer);
}

TEST_IN_CHILD(rings, a_registered_buffer_stays_the_parents_after_fork)
{
	struct mapped_ring ring = map_ring();
	struct gate transferred = new_gate();
	char *buffer = map_filled(PAGE, 9);
	int file = paged_file(2);

	OK(syscall(SYS_io_uring_register, ring.descriptor, IORING_REGISTER_BUFFERS,
		   &(struct iovec){buffer, PAGE}, 1));
	FORK(child)
	{
		pass_gate(transferred);
		CHECK(all_bytes(buffer, PAGE, 9));
	}
	/* Were the page copy-on-write, this would part the parent from the pinned frame. */
	write_byte(buffer);
	read_page(&ring, IORING_OP_READ_FIXED, file, 0, buffer);
	open_gate(transferred);
	EXITS(child, 0);
	read_page(&ring, IORING_OP_READ_FIXED, file, 1, buffer);
}
