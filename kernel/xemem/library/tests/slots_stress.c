/*
 * Usage: slots-stress [SEED]
 * Runs the slot protocol between processes over plain shared memory. Readers dawdle, and are
 * stopped, killed and ousted, while one seat is filled with noise. No frame that a reader releases
 * with success may be torn, and the writer must get to its end.
 */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "frames/slots.h"

enum { READERS = 3, NOISY_SEAT = READERS, SEATS, WORDS = 64, ROUNDS = 150, OUSTED = 3 };
enum { FRAMES_PER_ROUND = 20000, TIME_LIMIT_SECONDS = 300, INTERRUPTION_MICROSECONDS = 100 };

#define require(condition)                                            \
	do {                                                          \
		if (!(condition))                                     \
			errx(1, "line %d: %s", __LINE__, #condition); \
	} while (0)

static struct {
	struct board board;
	struct seat seats[SEATS];
	volatile uint64_t slots[SLOT_COUNT(SEATS)][WORDS];
	_Atomic uint64_t checked;
	_Atomic uint64_t arrivals;
} * shared;

struct held {
	int slot;
	uint64_t number;
};

static void check_and_release(struct slot_reader *reader, struct held *frame)
{
	bool whole;
	int error;

	if (frame->slot == NO_SLOT)
		return;
	whole = shared->board.tags[frame->slot] == ~frame->number;
	for (int i = 0; i < WORDS; i++)
		whole &= shared->slots[frame->slot][i] == frame->number;
	error = slots_release(reader, frame->slot);
	if (error == -ESTALE)
		_exit(OUSTED);
	require(!error);
	require(whole);
	frame->slot = NO_SLOT;
	shared->checked++;
}

static void dawdle(int signal)
{
	(void)signal;
	nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
}

/* Lets the writer run between any two instructions of this process, even on one CPU. */
static void interrupt_often(void)
{
	struct timeval often = {.tv_usec = INTERRUPTION_MICROSECONDS};

	signal(SIGALRM, dawdle);
	setitimer(ITIMER_REAL, &(struct itimerval){often, often}, NULL);
}

static _Noreturn void read_frames(int seat)
{
	struct slot_reader reader = slots_sit(&shared->board, &shared->seats[seat], SEATS);
	struct held frames[XEMEM_FRAMES_HELD] = {{.slot = NO_SLOT}, {.slot = NO_SLOT}};
	uint64_t last = 0;
	int slot;

	shared->arrivals++;
	interrupt_often();
	do {
		struct held *frame = &frames[random() % XEMEM_FRAMES_HELD];

		check_and_release(&reader, frame);
		slot = slots_take(&reader);
		if (slot == -ESTALE)
			_exit(OUSTED);
		require(slot >= 0 || slot == -EAGAIN || slot == -EPIPE);
		if (slot >= 0) {
			require(reader.number > last);
			last = reader.number;
			*frame = (struct held){slot, last};
		}
		if (random() % 512 == 0)
			usleep(random() % 2000);
	} while (slot != -EPIPE);
	require(last == (uint64_t)ROUNDS * FRAMES_PER_ROUND);
	require(!slots_leave(&reader));
	_exit(0);
}

static pid_t start_reader(int seat)
{
	uint64_t arrivals = shared->arrivals;
	unsigned int seed = random();
	pid_t reader = fork();

	require(reader >= 0);
	if (!reader) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		srandom(seed);
		read_frames(seat);
	}
	while (shared->arrivals == arrivals)
		usleep(100);
	return reader;
}

static int wait_for(pid_t reader)
{
	int status;

	require(waitpid(reader, &status, 0) == reader);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* Returns the seat's reader from now on. */
static pid_t disturb(pid_t reader, int seat)
{
	pid_t successor;

	switch (random() % 4) {
	case 0:
		kill(reader, SIGKILL);
		require(wait_for(reader) == -SIGKILL);
		return start_reader(seat);
	case 1:
		successor = start_reader(seat);
		kill(reader, SIGCONT);
		require(wait_for(reader) == OUSTED);
		return successor;
	case 2:
		kill(reader, SIGSTOP);
		return reader;
	default:
		kill(reader, SIGCONT);
		return reader;
	}
}

static void write_frame(struct slot_writer *writer)
{
	uint64_t number = writer->number + 1;
	int slot;

	/* Mostly claims of slots that exist, and sometimes anything. */
	shared->seats[NOISY_SEAT].word = random() & (number % 8 ? 0x0f0f : -1);
	slot = slots_begin(writer);
	require(slot >= 0 && slot < SLOT_COUNT(SEATS) && slot != writer->newest);
	for (int i = 0; i < WORDS; i++)
		shared->slots[slot][i] = number;
	require(slots_publish(writer, ~number) == (int64_t)number);
}

int main(int count, char **arguments)
{
	unsigned int seed = count > 1 ? strtoul(arguments[1], NULL, 0) : 1;
	struct slot_writer writer;
	pid_t readers[READERS];

	alarm(TIME_LIMIT_SECONDS);
	srandom(seed);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	require(shared != MAP_FAILED);
	writer = slots_start(&shared->board, shared->seats, SEATS);
	require(slots_publish(&writer, 0) == -EINVAL);
	for (int seat = 0; seat < READERS; seat++)
		readers[seat] = start_reader(seat);

	for (int round = 0; round < ROUNDS; round++) {
		int seat = random() % READERS;

		readers[seat] = disturb(readers[seat], seat);
		for (int frame = 0; frame < FRAMES_PER_ROUND; frame++)
			write_frame(&writer);
	}

	shared->seats[NOISY_SEAT].word = 0;
	require(slots_have_readers(&writer));
	slots_finish(&writer);
	for (int seat = 0; seat < READERS; seat++) {
		kill(readers[seat], SIGCONT);
		require(wait_for(readers[seat]) == 0);
	}
	require(!slots_have_readers(&writer));
	require(shared->checked > 0);
	printf("seed %u: %lu frames written, %lu read, none torn\n", seed, writer.number,
	       shared->checked);
	return 0;
}
