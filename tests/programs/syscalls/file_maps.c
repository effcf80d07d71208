/* Private mappings of files. */
#include "test.h"

static char *map_private(int file, int first_page, int pages, int protection)
{
	return OK(mmap(NULL, pages * PAGE, protection, MAP_PRIVATE, file, first_page * PAGE));
}

TEST(file_maps, show_the_file_after_it_is_closed)
{
	int file = paged_file(200);
	char *view = map_private(file, 3, 197, PROT_READ);

	close(file);
	for (int i = 196; i >= 0; i--)
		CHECK(all_bytes(view + i * PAGE, PAGE, i + 4));
	CHECK(!writable(view));
	OK(munmap(view, 197 * PAGE));
}

TEST(file_maps, writes_stay_private_until_discarded)
{
	int file = paged_file(2);
	char *mine = map_private(file, 0, 2, PROT_READ | PROT_WRITE),
	     *other = map_private(file, 0, 2, PROT_READ), byte;

	EQ(other[0], 1);
	write_byte(mine);
	EQ(pread(file, &byte, 1, 0), 1);
	CHECK(mine[0] != 1 && mine[1] == 1 && other[0] == 1 && byte == 1);
	OK(madvise(mine, PAGE, MADV_DONTNEED));
	EQ(*(volatile char *)mine, 1);
	OK(munmap(mine, 2 * PAGE));
	OK(munmap(other, 2 * PAGE));
	close(file);
}

TEST(file_maps, a_read_into_one_stays_private)
{
	int file = paged_file(2);
	char *mine = map_private(file, 0, 1, PROT_READ),
	     *other = map_private(file, 0, 1, PROT_READ);

	EQ(mine[0] + other[0], 2);
	OK(mprotect(mine, PAGE, PROT_READ | PROT_WRITE));
	EQ(pread(file, mine, PAGE, PAGE), PAGE);
	CHECK(all_bytes(mine, PAGE, 2));
	CHECK(all_bytes(other, PAGE, 1));
	OK(munmap(mine, PAGE));
	OK(munmap(other, PAGE));
	close(file);
}

TEST(file_maps, a_new_one_sees_a_rewritten_file_and_a_zero_tail)
{
	int file = paged_file(1);
	char *view = map_private(file, 0, 1, PROT_READ);

	EQ(view[0], 1);
	OK(munmap(view, PAGE));
	EQ(pwrite(file, "new", 3, 0), 3);
	OK(ftruncate(file, 3));
	view = map_private(file, 0, 1, PROT_READ);
	CHECK(!memcmp(view, "new", 3));
	CHECK(all_bytes(view + 3, PAGE - 3, 0));
	OK(munmap(view, PAGE));
	close(file);
}

TEST(file_maps, untouched_pages_feed_a_write)
{
	int from = paged_file(4), to = temp_file(0);
	char *view = map_private(from, 0, 4, PROT_READ), byte;

	EQ(write(to, view, 4 * PAGE), 4 * PAGE);
	EQ(pread(to, &byte, 1, 3 * PAGE), 1);
	EQ(byte, 4);
	OK(munmap(view, 4 * PAGE));
	close(from);
	close(to);
}

TEST(file_maps, dev_zero)
{
	int zero = OK(open("/dev/zero", O_RDONLY));
	char *view = map_private(zero, 0, 4, PROT_READ | PROT_WRITE);

	CHECK(all_bytes(view, 4 * PAGE, 0) && writable(view));
	OK(munmap(view, 4 * PAGE));
	close(zero);
}

TEST(file_maps, need_a_readable_file)
{
	int ends[2];

	OK(pipe(ends));
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, ends[0], 0), ENODEV);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, ends[1], 0), EACCES);
	close(ends[0]);
	close(ends[1]);
}
