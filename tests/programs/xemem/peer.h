/* What the commands of the peer share. main.c describes the protocol. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define LINE_SIZE 2048
#define SLOTS 16
/* Every process inherits both ends of every slot, so any of them can fork a child for any slot. */
#define ROOT_END(slot) (100 + 2 * (slot))
#define CHILD_END(slot) (101 + 2 * (slot))
/* Tells a program that has just been executed which slot it serves. */
#define SLOT_VARIABLE "XEMEM_PEER_SLOT"

union argument {
	long number;
	void *address;
	volatile uint64_t *words;
	const char *text;
};

struct command {
	const char *name;
	/* Returns the first value of the answer, or -1 with errno. Missing arguments are 0. */
	long (*run)(const union argument *a);
};

/* Each list ends with an empty entry. */
extern const struct command library_commands[], memory_commands[], process_commands[],
	timing_commands[], workflow_commands[];

/* The slot that this process serves. The first process has 0, and serves its standard streams. */
extern int own_slot;

/* Adds words to the answer, after its first value. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void serve_slot(int slot);
/* Returns the number of the system call that a command of this name makes, or -1. */
long system_call_named(const char *name);
long nanoseconds(void);
