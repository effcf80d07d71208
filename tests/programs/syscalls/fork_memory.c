/* What a forked child sees of private memory, and what its parent keeps. */
#include <sys/sysinfo.h>

#include "children.h"

/* Each side writes its own half first, and must still find `byte` in the other. */
static void diverge(char *area, size_t size, int byte)
{
	struct gate parent_wrote = new_gate();
	size_t half = size / 2;

	FORK(child)
	{
		pass_gate(parent_wrote);
		CHECK(all_bytes(area, size, byte));
		memset(area + half, 'c', half);
		CHECK(all_bytes(area, half, byte));
	}
	memset(area, 'p', half);
	open_gate(parent_wrote);
	EXITS(child, 0);
	CHECK(all_bytes(area, half, 'p'));
	CHECK(all_bytes(area + half, half, byte));
}

TEST_IN_CHILD(fork, copies_on_write_both_ways)
{
	static char data[16 * KIB];
	char stack[16 * KIB];

	diverge(map_filled(8 * PAGE, 1), 8 * PAGE, 1);
	diverge(map_anonymous(8 * PAGE, PROT_READ | PROT_WRITE), 8 * PAGE, 0);
	diverge(memset(data, 2, sizeof(data)), sizeof(data), 2);
	diverge(memset(stack, 3, sizeof(stack)), sizeof(stack), 3);
	diverge(OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, paged_file(1), 0)), PAGE,
		1);
}

TEST_IN_CHILD(fork, copies_large_pages)
{
	diverge(map_large(LARGE_PAGE, 1), LARGE_PAGE, 1);
	diverge(map_large(2 * LARGE_PAGE, 2), 2 * LARGE_PAGE, 2);
}

TEST_IN_CHILD(fork, copies_memory_that_read_fills)
{
	char *area = map_anonymous(PAGE, PROT_READ | PROT_WRITE);
	struct gate parent_read = new_gate();
	int file = paged_file(3);

	EQ(pread(file, area, PAGE, 0), PAGE);
	FORK(child)
	{
		pass_gate(parent_read);
		CHECK(all_bytes(area, PAGE, 1));
	}
	EQ(pread(file, area, PAGE, PAGE), PAGE);
	open_gate(parent_read);
	EXITS(child, 0);
	FORK(reader)
	{
		EQ(pread(file, area, PAGE, 2 * PAGE), PAGE);
		CHECK(all_bytes(area, PAGE, 3));
	}
	EXITS(reader, 0);
	CHECK(all_bytes(area, PAGE, 2));
}

TEST_IN_CHILD(fork, mprotect_does_not_bypass_the_copy)
{
	char *area = map_filled(PAGE, 1);

	OK(mprotect(area, PAGE, PROT_READ));
	FORK(child)
	{
		CHECK(!writable(area));
		OK(mprotect(area, PAGE, PROT_READ | PROT_WRITE));
		diverge(area, PAGE, 1);
	}
	EXITS(child, 0);
	CHECK(all_bytes(area, PAGE, 1));
}

TEST_IN_CHILD(fork, dontfork_and_wipeonfork)
{
	char *absent = map_filled(3 * PAGE, 1), *wiped = absent + PAGE, *kept = wiped + PAGE;

	OK(madvise(absent, PAGE, MADV_DONTFORK));
	OK(madvise(wiped, PAGE, MADV_WIPEONFORK));
	FORK(child)
	{
		CHECK(!readable(absent));
		CHECK(all_bytes(wiped, PAGE, 0));
		CHECK(all_bytes(kept, PAGE, 1));
	}
	EXITS(child, 0);
	OK(madvise(absent, PAGE, MADV_DOFORK));
	OK(madvise(wiped, PAGE, MADV_KEEPONFORK));
	diverge(absent, 3 * PAGE, 1);
}

ROLE(after_big_fork)
{
	_exit(7);
}

TEST_IN_CHILD(fork, and_exec_with_most_of_memory_in_use)
{
	struct sysinfo system;
	size_t size;
	char *area;

	OK(sysinfo(&system));
	size = system.totalram * system.mem_unit / 10 * 7;
	size = size < 400 * MIB ? size : 400 * MIB;
	area = map_anonymous(size, PROT_READ | PROT_WRITE);
	for (size_t at = 0; at < size; at += PAGE)
		area[at] = 1;
	FORK(child)
	{
		EQ(area[0]++, 1);
		BECOME(after_big_fork);
	}
	EXITS(child, 7);
	for (size_t at = 0; at < size; at += 64 * PAGE)
		EQ(area[at]++, 1);
}
