/* Pointers in delegated calls: Linux must see the address space exactly as the program does. */
#include <sys/stat.h>
#include <sys/uio.h>

#include "test.h"

/* Asks Linux to store a page of ones at `address`, or to fetch a page from it. */
static long store_at(void *address)
{
	int file = paged_file(1);
	long result = pread(file, address, PAGE, 0);

	close(file);
	return result;
}

static int first_byte_fetched_from(const void *address)
{
	int file = temp_file(0), result = write(file, address, PAGE);
	unsigned char byte;

	if (result > 0)
		EQ(pread(file, &byte, 1, 0), 1);
	close(file);
	return result > 0 ? byte : -1;
}

TEST(pointers, wild)
{
	void *volatile wild = (void *)64;

	FAILS(store_at(wild), EFAULT);
	FAILS(first_byte_fetched_from(wild), EFAULT);
	FAILS(open(wild, O_RDONLY), EFAULT);
	FAILS(syscall(SYS_fstat, STDOUT_FILENO, wild), EFAULT);
	FAILS(writev(STDOUT_FILENO, wild, 1), EFAULT);
}

TEST(pointers, follow_protection_changes)
{
	char *page = map_filled(PAGE, 0);

	EQ(store_at(page), PAGE);
	OK(mprotect(page, PAGE, PROT_READ));
	FAILS(store_at(page), EFAULT);
	EQ(first_byte_fetched_from(page), 1);
	OK(mprotect(page, PAGE, PROT_NONE));
	FAILS(first_byte_fetched_from(page), EFAULT);
	OK(mprotect(page, PAGE, PROT_READ | PROT_WRITE));
	EQ(store_at(page), PAGE);
	OK(munmap(page, PAGE));
}

TEST(pointers, into_constants)
{
	static const char constant[64 * KIB] = {9};

	EQ(first_byte_fetched_from(constant), 9);
	FAILS(store_at((void *)constant), EFAULT);
	FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, constant), EFAULT);
}

TEST(pointers, just_unmapped)
{
	char *page = map_filled(PAGE, 0);

	EQ(store_at(page), PAGE);
	OK(munmap(page, PAGE));
	FAILS(store_at(page), EFAULT);
	FAILS(first_byte_fetched_from(page), EFAULT);
}

TEST(pointers, follow_replacement_and_discard)
{
	char *page = map_filled(PAGE, 5);

	EQ(first_byte_fetched_from(page), 5);
	OK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		0));
	page[0] = 6;
	EQ(first_byte_fetched_from(page), 6);
	OK(madvise(page, PAGE, MADV_DONTNEED));
	EQ(first_byte_fetched_from(page), 0);
	page[0] = 7;
	EQ(first_byte_fetched_from(page), 7);
	OK(munmap(page, PAGE));
}

TEST(pointers, follow_a_move)
{
	char *from = map_filled(PAGE, 5), *to = map_filled(PAGE, 6);

	EQ(first_byte_fetched_from(from) + first_byte_fetched_from(to), 11);
	OK(mremap(from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to));
	EQ(first_byte_fetched_from(to), 5);
	FAILS(first_byte_fetched_from(from), EFAULT);
	OK(munmap(to, PAGE));
}

TEST(pointers, into_a_split_large_page)
{
	char *area = map_large(LARGE_PAGE, 2);

	EQ(store_at(area + PAGE), PAGE);
	OK(mprotect(area + PAGE, PAGE, PROT_READ));
	OK(munmap(area + 3 * PAGE, PAGE));
	FAILS(store_at(area + PAGE), EFAULT);
	FAILS(store_at(area + 3 * PAGE), EFAULT);
	EQ(store_at(area + 2 * PAGE), PAGE);
	OK(munmap(area, LARGE_PAGE));
}

TEST(pointers, to_untouched_memory_and_up_to_a_hole)
{
	char *area = map_anonymous(200 * PAGE, PROT_READ | PROT_WRITE);
	int file = paged_file(200);

	OK(munmap(area + 199 * PAGE, PAGE));
	EQ(pread(file, area, 200 * PAGE, 0), 199 * PAGE);
	for (int i = 0; i < 199; i++)
		CHECK(all_bytes(area + i * PAGE, PAGE, i + 1));
	OK(munmap(area, 199 * PAGE));
	close(file);
}

static int ends[2];

static void *read_into(void *page)
{
	FAILS(read(ends[0], page, 1), EFAULT);
	return NULL;
}

TEST(pointers, unmapped_while_the_call_waits)
{
	char *page = map_filled(PAGE, 0);
	pthread_t reader;

	OK(pipe(ends));
	EQ(store_at(page), PAGE);
	reader = spawn(read_into, page);
	sleep_for(50 * MS);
	OK(munmap(page, PAGE));
	EQ(write(ends[1], "x", 1), 1);
	join(reader);
	close(ends[0]);
	close(ends[1]);
}
