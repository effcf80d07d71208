#include "slots.h"

#include <errno.h>

/*
 * From its low end, a seat's word has a byte for each claim, which is a slot plus 1, then a bit
 * that says it is taken, then the ticket of the reader that came last. Being one word, it cannot be
 * changed by a reader that has been ousted.
 */
#define SLOT_BITS 8
#define SLOT_MASK 0xff
#define TAKEN (UINT64_C(1) << (SLOT_BITS * XEMEM_FRAMES_HELD))
#define ONE_TICKET (TAKEN << 1)

_Static_assert(MAX_SLOTS < 64, "a set of slots fits a word");

static uint64_t ticket_of(uint64_t word)
{
	return word & -ONE_TICKET;
}

static uint64_t set_of(int slot)
{
	return slot >= 0 && slot < MAX_SLOTS ? UINT64_C(1) << slot : 0;
}

struct slot_writer slots_start(struct board *board, const struct seat *seats, int readers)
{
	return (struct slot_writer){
		.board = board,
		.seats = seats,
		.readers = readers,
		.newest = NO_SLOT,
		.begun = NO_SLOT,
	};
}

int slots_begin(struct slot_writer *writer)
{
	uint64_t busy = set_of(writer->newest);

	if (writer->begun != NO_SLOT)
		return writer->begun;
	for (int seat = 0; seat < writer->readers; seat++) {
		uint64_t word = atomic_load(&writer->seats[seat].word);

		for (int claim = 0; claim < XEMEM_FRAMES_HELD; claim++, word >>= SLOT_BITS)
			busy |= set_of((int)(word & SLOT_MASK) - 1);
	}
	/* The lowest free slot is the likeliest to be in the cache. */
	writer->begun = __builtin_ctzll(~busy);
	return writer->begun;
}

int64_t slots_publish(struct slot_writer *writer, uint64_t tag)
{
	if (writer->begun == NO_SLOT)
		return -EINVAL;
	writer->newest = writer->begun;
	writer->begun = NO_SLOT;
	writer->number++;
	writer->board->tags[writer->newest] = tag;
	atomic_store(&writer->board->newest, writer->number << SLOT_BITS | writer->newest);
	return writer->number;
}

void slots_finish(struct slot_writer *writer)
{
	atomic_store(&writer->board->finished, true);
}

bool slots_have_readers(const struct slot_writer *writer)
{
	for (int seat = 0; seat < writer->readers; seat++) {
		if (atomic_load(&writer->seats[seat].word) & TAKEN)
			return true;
	}
	return false;
}

struct slot_reader slots_sit(const struct board *board, struct seat *seat, int readers)
{
	struct slot_reader reader = {
		.board = board,
		.seat = seat,
		.slot_count = SLOT_COUNT(readers),
	};
	uint64_t word = atomic_load(&seat->word);

	for (int claim = 0; claim < XEMEM_FRAMES_HELD; claim++)
		reader.held[claim] = NO_SLOT;
	do
		reader.ticket = ticket_of(word) + ONE_TICKET;
	while (!atomic_compare_exchange_weak(&seat->word, &word, reader.ticket | TAKEN));
	return reader;
}

static int write_seat(struct slot_reader *reader, uint64_t contents)
{
	uint64_t word = atomic_load(&reader->seat->word);

	do {
		if (ticket_of(word) != reader->ticket)
			return -ESTALE;
	} while (!atomic_compare_exchange_weak(&reader->seat->word, &word,
					       reader->ticket | contents));
	return 0;
}

/* Changes one claim, to NO_SLOT if need be. */
static int hold(struct slot_reader *reader, int claim, int slot)
{
	uint64_t contents = TAKEN;
	int error;

	reader->held[claim] = slot;
	for (int i = 0; i < XEMEM_FRAMES_HELD; i++)
		contents |= (uint64_t)(reader->held[i] + 1) << (SLOT_BITS * i);
	error = write_seat(reader, contents);
	if (error)
		reader->held[claim] = NO_SLOT;
	return error;
}

static int find_claim(const struct slot_reader *reader, int slot)
{
	for (int claim = 0; claim < XEMEM_FRAMES_HELD; claim++) {
		if (reader->held[claim] == slot)
			return claim;
	}
	return -1;
}

int slots_take(struct slot_reader *reader)
{
	/* Read this first, so that the last frame is never missed. */
	bool finished = atomic_load(&reader->board->finished);
	uint64_t newest = atomic_load(&reader->board->newest), claimed;
	int claim = find_claim(reader, NO_SLOT), slot;

	if (ticket_of(atomic_load(&reader->seat->word)) != reader->ticket)
		return -ESTALE;
	if (newest >> SLOT_BITS == reader->number)
		return finished ? -EPIPE : -EAGAIN;
	if (claim < 0)
		return -EBUSY;
	do {
		claimed = newest;
		slot = claimed & SLOT_MASK;
		if (slot >= reader->slot_count)
			return -EPROTO;
		if (hold(reader, claim, slot))
			return -ESTALE;
		newest = atomic_load(&reader->board->newest);
	} while (newest != claimed);
	reader->number = claimed >> SLOT_BITS;
	return slot;
}

int slots_release(struct slot_reader *reader, int slot)
{
	int claim = find_claim(reader, slot);

	return slot == NO_SLOT || claim < 0 ? -EINVAL : hold(reader, claim, NO_SLOT);
}

int slots_leave(struct slot_reader *reader)
{
	return write_seat(reader, 0);
}
