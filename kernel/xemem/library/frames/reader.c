/*
 * A stream's reader. The writer's memory gives SIGBUS once the writer is gone, so every call asks
 * the kernel for the stream's name before it touches that memory.
 */
#include <linux/mman.h>

#include "patience.h"
#include "stream.h"
#include "system.h"

struct attachment {
	xpmem_apid_t access;
	char *start;
};

struct xemem_frames_reader {
	struct slot_reader slots;
	/* Checked copies, so that no later change of the header matters. */
	struct xemem_frames_layout layout;
	struct stream_sizes sizes;
	char name[XEMEM_NAME_SIZE];
	xpmem_segid_t segment_id;
	struct attachment segment;
	struct attachment seats;
	bool seated;
	/* Private memory has taken the place of the segment. */
	bool copied;
};

static int attach(struct attachment *attachment, xpmem_segid_t id, size_t size, int flags)
{
	void *start;

	attachment->access = xpmem_get(id, flags, XPMEM_PERMIT_MODE, NULL);
	if (attachment->access < 0)
		return -1;
	start = xpmem_attach((struct xpmem_addr){.apid = attachment->access}, size, NULL);
	if (start == (void *)-1)
		return -1;
	attachment->start = start;
	return 0;
}

static void detach(const struct attachment *attachment)
{
	if (attachment->access > 0)
		xpmem_release(attachment->access);
}

/* Returns 0 or a negated error number. Ids are random, so a new writer of the name has another. */
static int check_writer(const struct xemem_frames_reader *reader)
{
	xpmem_segid_t id = xemem_lookup_segid(reader->name);

	if (id < 0 && errno != ENOENT)
		return -errno;
	return id == reader->segment_id ? 0 : -EOWNERDEAD;
}

static int join(struct xemem_frames_reader *reader, const char *name, int seat, long milliseconds)
{
	const struct stream_header *header;
	size_t size;

	reader->segment_id = xemem_wait_segid(name, milliseconds, &size);
	if (reader->segment_id < 0)
		return -1;
	/* The lookup has checked the length. */
	for (int i = 0; name[i]; i++)
		reader->name[i] = name[i];
	if (size < STREAM_PAGE)
		return with_errno(-EPROTO);
	if (attach(&reader->segment, reader->segment_id, size, XPMEM_RDONLY))
		return -1;

	header = (const void *)reader->segment.start;
	reader->layout = header->layout;
	if (header->magic != STREAM_MAGIC || header->version != STREAM_VERSION ||
	    !stream_measure(&reader->layout, &reader->sizes) || reader->sizes.segment != size)
		return with_errno(-EPROTO);
	if (seat < 0 || seat >= (int)reader->layout.readers)
		return with_errno(-ERANGE);
	if (attach(&reader->seats, header->seats, STREAM_PAGE, XPMEM_RDWR))
		return -1;
	reader->slots = slots_sit(&header->board, (struct seat *)reader->seats.start + seat,
				  reader->layout.readers);
	reader->seated = true;
	return 0;
}

struct xemem_frames_reader *xemem_frames_open(const char *name, int seat, long milliseconds)
{
	struct xemem_frames_reader *reader = map_pages(sizeof(*reader));

	if (reader && join(reader, name, seat, milliseconds)) {
		xemem_frames_close(reader);
		return NULL;
	}
	return reader;
}

const struct xemem_frames_layout *xemem_frames_describe(const struct xemem_frames_reader *reader)
{
	return &reader->layout;
}

static char *slot_data(const struct xemem_frames_reader *reader, int slot)
{
	return reader->segment.start + slot_offset(&reader->sizes, slot);
}

static int wait_for_slot(struct xemem_frames_reader *reader, long milliseconds)
{
	struct patience patience = {.milliseconds = milliseconds};

	for (;;) {
		int result = check_writer(reader);

		if (!result)
			result = slots_take(&reader->slots);
		if (result != -EAGAIN)
			return result;
		result = patience_pause(&patience);
		if (result)
			return result;
	}
}

int xemem_frames_next(struct xemem_frames_reader *reader, long milliseconds,
		      struct xemem_frame *frame)
{
	int slot = reader->seated ? wait_for_slot(reader, milliseconds) : -EPIPE;

	if (slot < 0)
		return with_errno(slot);
	*frame = (struct xemem_frame){
		.data = slot_data(reader, slot),
		.size = reader->sizes.frame,
		.number = reader->slots.number,
		.tag = reader->slots.board->tags[slot],
	};
	return 0;
}

int xemem_frames_release(struct xemem_frames_reader *reader, const struct xemem_frame *frame)
{
	int slot = 0, error;

	if (!reader->seated)
		return 0;
	while (slot < reader->slots.slot_count && slot_data(reader, slot) != frame->data)
		slot++;
	error = check_writer(reader);
	return with_errno(error ? error : slots_release(&reader->slots, slot));
}

/* One mremap() swaps the copy in, so another thread that reads a frame meanwhile sees no gap. */
static int copy_held_frames(struct xemem_frames_reader *reader)
{
	size_t size = reader->sizes.segment;
	char *copy = map_pages(size);
	long result;

	if (!copy)
		return -errno;
	for (int claim = 0; claim < XEMEM_FRAMES_HELD; claim++) {
		int slot = reader->slots.held[claim];

		if (slot != NO_SLOT)
			memcpy(copy + slot_offset(&reader->sizes, slot), slot_data(reader, slot),
			       reader->sizes.frame);
	}
	result = system_call(SYS_mremap, (long)copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
			     (long)reader->segment.start);
	if (result < 0) {
		unmap_pages(copy, size);
		return result;
	}
	reader->copied = true;
	return 0;
}

static bool holds_frames(const struct xemem_frames_reader *reader)
{
	for (int claim = 0; claim < XEMEM_FRAMES_HELD; claim++) {
		if (reader->slots.held[claim] != NO_SLOT)
			return true;
	}
	return false;
}

int xemem_frames_leave(struct xemem_frames_reader *reader)
{
	int error;

	if (!reader->seated)
		return 0;
	error = check_writer(reader);
	if (!error && holds_frames(reader))
		error = copy_held_frames(reader);
	if (error)
		return with_errno(error);
	reader->seated = false;
	return with_errno(slots_leave(&reader->slots));
}

/* Leaves errno as it was. */
void xemem_frames_close(struct xemem_frames_reader *reader)
{
	int error = errno;

	if (reader->seated && !check_writer(reader))
		slots_leave(&reader->slots);
	if (reader->copied)
		unmap_pages(reader->segment.start, reader->sizes.segment);
	detach(&reader->seats);
	detach(&reader->segment);
	unmap_pages(reader, sizeof(*reader));
	errno = error;
}
