/*
 * Who may use which slot. This needs only shared memory, and makes no system call.
 *
 * The writer names the newest slot on the board. A reader claims that slot in its seat, then checks
 * that it is still the newest. The writer reads the seats only after it has named another slot. All
 * of these accesses are sequentially consistent, so either the writer sees the claim, or the reader
 * sees that it came too late and tries again.
 *
 * Whatever a seat holds, it claims at most XEMEM_FRAMES_HELD slots. One more is the newest, and
 * there is one beyond those, so the writer always finds a free slot.
 *
 * Failure is a negated error number.
 */
#ifndef XEMEM_SLOTS_H
#define XEMEM_SLOTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <xemem_frames.h>

#define SLOT_COUNT(readers) (XEMEM_FRAMES_HELD * (readers) + 2)
#define MAX_SLOTS SLOT_COUNT(XEMEM_FRAMES_MAX_READERS)
#define NO_SLOT (-1)

/* Only the writer writes this. It starts as zeros, like the seats. */
struct board {
	/* The frame's number, above a byte for its slot. */
	_Atomic uint64_t newest;
	_Atomic uint64_t finished;
	uint64_t tags[MAX_SLOTS];
};

/* Only readers write this. Each has a cache line of its own. */
struct seat {
	_Alignas(128) _Atomic uint64_t word;
};

struct slot_writer {
	struct board *board;
	const struct seat *seats;
	int readers;
	int newest;
	int begun;
	uint64_t number;
};

struct slot_reader {
	const struct board *board;
	struct seat *seat;
	int slot_count;
	int held[XEMEM_FRAMES_HELD];
	uint64_t ticket;
	/* Of the frame that was taken last. */
	uint64_t number;
};

struct slot_writer slots_start(struct board *board, const struct seat *seats, int readers);
/* Returns the slot to fill. */
int slots_begin(struct slot_writer *writer);
int64_t slots_publish(struct slot_writer *writer, uint64_t tag);
void slots_finish(struct slot_writer *writer);
bool slots_have_readers(const struct slot_writer *writer);

struct slot_reader slots_sit(const struct board *board, struct seat *seat, int readers);
/* Returns the slot of a newer frame, or -EAGAIN, -EPIPE, -ESTALE, -EBUSY or -EPROTO. */
int slots_take(struct slot_reader *reader);
int slots_release(struct slot_reader *reader, int slot);
int slots_leave(struct slot_reader *reader);

#endif
