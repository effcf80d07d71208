/*
 * What a stream's writer and readers agree on. The named segment is read-only: a page for the
 * header, then the slots. The seats are a second segment, the only memory that readers can write.
 */
#ifndef XEMEM_STREAM_H
#define XEMEM_STREAM_H

#include "slots.h"

#define STREAM_PAGE 4096UL
#define STREAM_MAGIC UINT64_C(0x53454d4152464d58) /* "XMFRAMES" */
#define STREAM_VERSION 1

struct stream_header {
	uint64_t magic;
	uint64_t version;
	xpmem_segid_t seats;
	struct xemem_frames_layout layout;
	struct board board;
};

_Static_assert(sizeof(struct stream_header) <= STREAM_PAGE &&
		       XEMEM_FRAMES_MAX_READERS * sizeof(struct seat) <= STREAM_PAGE,
	       "the header and the seats have a page each");

/* In bytes. */
struct stream_sizes {
	size_t frame;
	size_t slot;
	size_t segment;
};

static inline size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) / unit * unit;
}

static inline size_t slot_offset(const struct stream_sizes *sizes, int slot)
{
	return STREAM_PAGE + slot * sizes->slot;
}

/* Returns false if the layout is not valid. */
bool stream_measure(const struct xemem_frames_layout *layout, struct stream_sizes *sizes);

#endif
