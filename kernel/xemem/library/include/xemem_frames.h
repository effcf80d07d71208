/*
 * Frames: a writer publishes an array again and again under a name, and readers see the newest
 * whole one in place. The writer never waits for a reader, so a slow reader skips frames.
 *
 * Failure is -1 or NULL, with errno. A negative time means for ever. A writer or a reader is for
 * one thread at a time, in the process that made it.
 */
#ifndef XEMEM_FRAMES_H
#define XEMEM_FRAMES_H

#include <stdint.h>

#include "xemem.h"

#ifdef __cplusplus
extern "C" {
#endif

#define XEMEM_FRAMES_MAX_DIMENSIONS 8
#define XEMEM_FRAMES_MAX_READERS 16
/* How many frames a reader can hold at once. */
#define XEMEM_FRAMES_HELD 2

struct xemem_frames_layout {
	/* An element's kind and bytes, as in NumPy: b1, i1 to i8, u1 to u8, f2 to f8, c8 or c16. */
	char format[8];
	/* The number of seats. The writer keeps 2 * readers + 2 frames in memory. */
	uint32_t readers;
	uint32_t dimensions;
	/* The last index varies fastest, as in C. */
	uint64_t shape[XEMEM_FRAMES_MAX_DIMENSIONS];
};

struct xemem_frame {
	const void *data;
	size_t size;
	/* The writer's first frame is 1. */
	uint64_t number;
	/* What the writer published with it. */
	uint64_t tag;
};

struct xemem_frames_writer;
struct xemem_frames_reader;

struct xemem_frames_writer *xemem_frames_create(const char *name,
						const struct xemem_frames_layout *layout);
/*
 * Returns the memory for the next frame, which holds zeros or an old frame. The frame that was
 * published last stays as it is, so the next can be computed from it.
 */
void *xemem_frames_begin(struct xemem_frames_writer *writer);
/* Returns the frame's number. Neither this nor xemem_frames_begin() makes a system call. */
int64_t xemem_frames_publish(struct xemem_frames_writer *writer, uint64_t tag);
/*
 * Ends the stream, waits for the readers to leave, and frees the writer. It fails with ETIMEDOUT or
 * EINTR if a seat was still taken, but frees the writer all the same.
 */
int xemem_frames_finish(struct xemem_frames_writer *writer, long milliseconds);

/* Waits for the stream, and takes a seat over from whoever had it. Seats are numbered from 0. */
struct xemem_frames_reader *xemem_frames_open(const char *name, int seat, long milliseconds);
const struct xemem_frames_layout *xemem_frames_describe(const struct xemem_frames_reader *reader);
/*
 * Waits for a frame newer than the last, and holds it until it is released. It fails with:
 *   EPIPE       the writer has finished, and its last frame has been seen
 *   EOWNERDEAD  the writer is gone, and so is the memory of the frames that are held
 *   ESTALE      another reader has taken the seat, so the frames that are held may be torn
 *   EBUSY       XEMEM_FRAMES_HELD frames are held already
 *   ETIMEDOUT, EINTR
 */
int xemem_frames_next(struct xemem_frames_reader *reader, long milliseconds,
		      struct xemem_frame *frame);
/* Success proves that the frame was whole until now. Otherwise: ESTALE or EOWNERDEAD. */
int xemem_frames_release(struct xemem_frames_reader *reader, const struct xemem_frame *frame);
/*
 * Gives up the seat. The frames that are held become private copies at the same addresses, which
 * outlast the writer. Fails like xemem_frames_release().
 */
int xemem_frames_leave(struct xemem_frames_reader *reader);
/* Gives up the seat, unmaps every frame, and frees the reader. */
void xemem_frames_close(struct xemem_frames_reader *reader);

#ifdef __cplusplus
}
#endif

#endif
