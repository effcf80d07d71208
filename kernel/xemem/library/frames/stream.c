#include "stream.h"

/* More than any machine has, and little enough that no sum of slots overflows. */
#define MAX_FRAME_SIZE (1UL << 48)

/* Returns 0 for an unknown format. */
static size_t element_size(const char *format)
{
	static const struct {
		char format[4];
		unsigned char size;
	} known[] = {
		{"b1", 1}, {"i1", 1}, {"i2", 2}, {"i4", 4}, {"i8", 8}, {"u1", 1}, {"u2", 2},
		{"u4", 4}, {"u8", 8}, {"f2", 2}, {"f4", 4}, {"f8", 8}, {"c8", 8}, {"c16", 16},
	};

	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++) {
		for (int at = 0; format[at] == known[i].format[at]; at++) {
			if (!format[at])
				return known[i].size;
		}
	}
	return 0;
}

bool stream_measure(const struct xemem_frames_layout *layout, struct stream_sizes *sizes)
{
	size_t frame = element_size(layout->format);

	if (layout->readers < 1 || layout->readers > XEMEM_FRAMES_MAX_READERS ||
	    layout->dimensions < 1 || layout->dimensions > XEMEM_FRAMES_MAX_DIMENSIONS)
		return false;
	for (uint32_t i = 0; i < layout->dimensions; i++) {
		if (__builtin_mul_overflow(frame, layout->shape[i], &frame))
			return false;
	}
	if (!frame || frame > MAX_FRAME_SIZE)
		return false;
	sizes->frame = frame;
	sizes->slot = round_up(frame, STREAM_PAGE);
	sizes->segment = slot_offset(sizes, SLOT_COUNT(layout->readers));
	return true;
}
