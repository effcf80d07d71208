/*
 * A stream's writer. Its one mapping holds a page of its own state, which it does not export, the
 * page of seats, the header, and then the slots, which start on the boundary of a large page.
 */
#include "patience.h"
#include "stream.h"
#include "system.h"

#define LARGE_PAGE (2UL << 20)
#define PAGES_BEFORE_SLOTS 3

struct xemem_frames_writer {
	struct slot_writer slots;
	struct stream_sizes sizes;
	char *segment;
	xpmem_segid_t segment_id;
	xpmem_segid_t seats_id;
	void *mapping;
	size_t mapping_size;
};

static struct xemem_frames_writer *allocate(const struct stream_sizes *sizes)
{
	size_t lead = PAGES_BEFORE_SLOTS * STREAM_PAGE, slots_size = sizes->segment - STREAM_PAGE;
	size_t alignment = slots_size < LARGE_PAGE ? STREAM_PAGE : LARGE_PAGE;
	size_t size = lead + alignment + round_up(slots_size, alignment);
	char *mapping = map_pages(size), *slots;
	struct xemem_frames_writer *writer;

	if (!mapping)
		return NULL;
	slots = (char *)round_up((size_t)mapping + lead, alignment);
	/* Take every page fault now. Otherwise a reader's claim would decide when they come. */
	for (volatile char *page = slots - lead; page < slots + slots_size; page += STREAM_PAGE)
		*page = 0;
	writer = (void *)(slots - lead);
	writer->sizes = *sizes;
	writer->segment = slots - STREAM_PAGE;
	writer->mapping = mapping;
	writer->mapping_size = size;
	return writer;
}

/* Leaves errno as it was. */
static void destroy(struct xemem_frames_writer *writer)
{
	int error = errno;

	/* The name goes first, because readers take it as a sign that all the memory is there. */
	if (writer->segment_id > 0)
		xpmem_remove(writer->segment_id);
	if (writer->seats_id > 0)
		xpmem_remove(writer->seats_id);
	unmap_pages(writer->mapping, writer->mapping_size);
	errno = error;
}

static int export(struct xemem_frames_writer *writer, const char *name,
		  const struct xemem_frames_layout *layout)
{
	struct stream_header *header = (void *)writer->segment;
	struct seat *seats = (void *)(writer->segment - STREAM_PAGE);

	writer->slots = slots_start(&header->board, seats, layout->readers);
	writer->seats_id = xpmem_make(seats, STREAM_PAGE, XPMEM_PERMIT_MODE, (void *)0666);
	if (writer->seats_id < 0)
		return -1;
	header->magic = STREAM_MAGIC;
	header->version = STREAM_VERSION;
	header->seats = writer->seats_id;
	header->layout = *layout;
	writer->segment_id = xemem_make_mode(header, writer->sizes.segment, name, 0444);
	return writer->segment_id < 0 ? -1 : 0;
}

struct xemem_frames_writer *xemem_frames_create(const char *name,
						const struct xemem_frames_layout *layout)
{
	struct xemem_frames_writer *writer;
	struct stream_sizes sizes;

	if (!layout || !stream_measure(layout, &sizes)) {
		errno = EINVAL;
		return NULL;
	}
	writer = allocate(&sizes);
	if (writer && export(writer, name, layout)) {
		destroy(writer);
		return NULL;
	}
	return writer;
}

void *xemem_frames_begin(struct xemem_frames_writer *writer)
{
	return writer->segment + slot_offset(&writer->sizes, slots_begin(&writer->slots));
}

int64_t xemem_frames_publish(struct xemem_frames_writer *writer, uint64_t tag)
{
	return with_errno(slots_publish(&writer->slots, tag));
}

int xemem_frames_finish(struct xemem_frames_writer *writer, long milliseconds)
{
	struct patience patience = {.milliseconds = milliseconds};
	int error = 0;

	slots_finish(&writer->slots);
	while (!error && slots_have_readers(&writer->slots))
		error = patience_pause(&patience);
	destroy(writer);
	return with_errno(error);
}
