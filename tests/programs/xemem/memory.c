/* Commands that touch memory. In a pattern, each word is a seed plus its offset in bytes. */
#include "peer.h"

#include <stdio.h>
#include <string.h>

#define WORD ((long)sizeof(uint64_t))

/* peek ADDRESS; the word is the second value, because it may be all ones. */
static long peek(const union argument *a)
{
	say(" %#lx", *a[0].words);
	return 0;
}

/* poke ADDRESS WORD */
static long poke(const union argument *a)
{
	*a[0].words = a[1].number;
	return 0;
}

/* fill ADDRESS SIZE SEED STRIDE */
static long fill(const union argument *a)
{
	for (long offset = 0; offset < a[1].number; offset += a[3].number)
		a[0].words[offset / WORD] = a[2].number + offset;
	return 0;
}

/* check ADDRESS SIZE SEED STRIDE returns the offset of the first wrong word, or the size. */
static long check(const union argument *a)
{
	for (long offset = 0; offset < a[1].number; offset += a[3].number) {
		uint64_t word = a[0].words[offset / WORD];

		if (word != (uint64_t)a[2].number + offset) {
			say(" %#lx", word);
			return offset;
		}
	}
	return a[1].number;
}

/* put ADDRESS HEXADECIMAL-BYTES */
static long put(const union argument *a)
{
	unsigned char *bytes = a[0].address;

	for (size_t i = 0; i < strlen(a[1].text) / 2; i++)
		sscanf(a[1].text + 2 * i, "%2hhx", &bytes[i]);
	return 0;
}

/* spin ADDRESS counts in the second word there until the first is not zero. */
static long spin(const union argument *a)
{
	while (!a[0].words[0])
		a[0].words[1]++;
	return 0;
}

/* mapped ADDRESS tells whether /proc/self/maps covers an address, as MPI libraries ask it. */
static long mapped(const union argument *a)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	long start, end, found = 0;

	if (!maps)
		return -1;
	while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2)
		found |= start <= a[0].number && a[0].number < end;
	fclose(maps);
	return found;
}

const struct command memory_commands[] = {
	{"peek", peek}, {"poke", poke}, {"fill", fill},     {"check", check},
	{"put", put},   {"spin", spin}, {"mapped", mapped}, {0},
};
