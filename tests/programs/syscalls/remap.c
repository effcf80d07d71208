/* mremap. */
#include "test.h"

TEST(remap, shrinks_and_grows_in_place)
{
	char *area = map_filled(8 * PAGE, 1);

	EQ(mremap(area, 8 * PAGE, 2 * PAGE, 0), area);
	CHECK(!readable(area + 2 * PAGE));
	EQ(mremap(area, 2 * PAGE, 8 * PAGE, 0), area);
	CHECK(all_bytes(area, 2 * PAGE, 1));
	CHECK(all_bytes(area + 2 * PAGE, 6 * PAGE, 0));
	OK(munmap(area, 8 * PAGE));
}

TEST(remap, moves_only_when_allowed)
{
	char *area = map_filled(3 * PAGE, 2), *moved;

	OK(mprotect(area + 2 * PAGE, PAGE, PROT_NONE));
	FAILS(mremap(area, 2 * PAGE, 4 * MIB, 0), ENOMEM);
	moved = OK(mremap(area, 2 * PAGE, 4 * MIB, MREMAP_MAYMOVE));
	CHECK(!readable(area));
	CHECK(all_bytes(moved, 2 * PAGE, 2));
	CHECK(all_bytes(moved + 2 * PAGE, 4 * MIB - 2 * PAGE, 0));
	OK(munmap(moved, 4 * MIB));
	OK(munmap(area + 2 * PAGE, PAGE));
}

TEST(remap, moves_large_pages_to_an_unaligned_place)
{
	const size_t size = 2 * LARGE_PAGE;
	char *from = map_large(size, 0), *over = map_large(size + LARGE_PAGE, 9), *to = over + PAGE;

	for (size_t i = 0; i < size / PAGE; i++)
		*(size_t *)(from + i * PAGE) = i;
	EQ(mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
	for (size_t i = 0; i < size / PAGE; i++)
		EQ(*(size_t *)(to + i * PAGE), i);
	CHECK(to[-1] == 9 && to[size] == 9);
	OK(munmap(over, size + LARGE_PAGE));
}

TEST(remap, bad_arguments)
{
	char *area = map_filled(4 * PAGE, 3);

	FAILS(mremap(area + 1, PAGE, PAGE, 0), EINVAL);
	FAILS(mremap(area, PAGE, 0, 0), EINVAL);
	FAILS(mremap(area, PAGE, PAGE, MREMAP_FIXED, area + 2 * PAGE), EINVAL);
	FAILS(mremap(area, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, area + PAGE), EINVAL);
	OK(munmap(area, 4 * PAGE));
	FAILS(mremap(area, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
}

TEST(remap, realloc_keeps_contents)
{
	char *buffer = memset(malloc(256 * KIB), 7, 256 * KIB);

	for (size_t size = 256 * KIB; size < 8 * MIB; size *= 2) {
		CHECK((buffer = realloc(buffer, 2 * size)));
		CHECK(all_bytes(buffer, size, 7));
		memset(buffer + size, 7, size);
	}
	free(buffer);
}
