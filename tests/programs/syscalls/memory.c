/* Anonymous memory: mapping, protecting and discarding. */
#include "arch/arch.h"
#include "test.h"

#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

TEST(memory, fresh_pages_are_zero)
{
	static const size_t sizes[] = {64 * KIB, MIB, 6 * MIB};

	for (int i = 0; i < 3 * COUNT(sizes); i++) {
		size_t size = sizes[i % COUNT(sizes)];
		char *area = map_anonymous(size, RW);

		CHECK(all_bytes(area, size, 0));
		OK(munmap(memset(area, 0xaa, size), size));
	}
}

TEST(memory, bad_arguments)
{
	char *page = map_filled(2 * PAGE, 1);

	OK(munmap(page + PAGE, PAGE));
	FAILS(mmap(NULL, 0, RW, ANONYMOUS, -1, 0), EINVAL);
	FAILS(mmap(NULL, PAGE, RW, MAP_ANONYMOUS, -1, 0), EINVAL);
	FAILS(mmap(NULL, PAGE, RW, MAP_PRIVATE, 999, 0), EBADF);
	FAILS(mmap(NULL, 1UL << 60, RW, ANONYMOUS, -1, 0), ENOMEM);
	FAILS(syscall(SYS_mmap, NULL, -1L, RW, ANONYMOUS, -1, 0), ENOMEM);
	FAILS(mmap(page + 1, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
	FAILS(mmap((void *)-arch_user_end, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
	FAILS(mmap(page, PAGE, RW, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
	FAILS(munmap(page + 1, PAGE), EINVAL);
	FAILS(munmap(page, -PAGE), EINVAL);
	FAILS(mprotect(page + PAGE, PAGE, PROT_READ), ENOMEM);
	FAILS(madvise(page + PAGE, PAGE, MADV_DONTNEED), ENOMEM);
	FAILS(madvise(page, PAGE, 12345), EINVAL);
	CHECK(all_bytes(page, PAGE, 1));
	OK(munmap(page, PAGE));
}

TEST(memory, reservations_exceed_the_machine)
{
	char *reserved = map_anonymous(1024 * GIB, PROT_NONE),
	     *sparse = map_anonymous(64 * GIB, RW);

	for (size_t i = 0; i < 16; i++) {
		OK(mprotect(reserved + i * 64 * GIB, PAGE, RW));
		reserved[i * 64 * GIB] = sparse[i * 4 * GIB] = i;
	}
	for (size_t i = 0; i < 16; i++)
		EQ(reserved[i * 64 * GIB] + sparse[i * 4 * GIB], 2 * i);
	OK(munmap(reserved, 1024 * GIB));
	OK(munmap(sparse, 64 * GIB));
}

TEST(memory, protect_inside_a_large_page)
{
	char *area = map_large(2 * LARGE_PAGE, 3), *middle = area + 17 * PAGE;

	OK(mprotect(middle, PAGE, PROT_READ));
	CHECK(writable(middle - 1) && !writable(middle) && writable(middle + PAGE));
	OK(mprotect(middle, PAGE, PROT_NONE));
	CHECK(!readable(middle));
	OK(mprotect(middle, PAGE, RW));
	CHECK(writable(middle));
	CHECK(all_bytes(area, 2 * LARGE_PAGE, 3));
	OK(munmap(area, 2 * LARGE_PAGE));
}

TEST(memory, unmap_and_replace_inside_a_large_page)
{
	char *area = map_large(LARGE_PAGE, 4);

	OK(munmap(area + PAGE, PAGE));
	CHECK(!readable(area + PAGE));
	EQ(mmap(area + PAGE, 2 * PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0), area + PAGE);
	CHECK(all_bytes(area, PAGE, 4));
	CHECK(all_bytes(area + PAGE, 2 * PAGE, 0));
	CHECK(all_bytes(area + 3 * PAGE, LARGE_PAGE - 3 * PAGE, 4));
	OK(munmap(area, LARGE_PAGE));
}

TEST(memory, dontneed_zeroes_only_its_range)
{
	char *area = map_large(3 * LARGE_PAGE, 5);
	size_t keep = LARGE_PAGE - PAGE, drop = LARGE_PAGE + 2 * PAGE;

	OK(madvise(area + keep, drop, MADV_DONTNEED));
	CHECK(all_bytes(area, keep, 5));
	CHECK(all_bytes(area + keep, drop, 0));
	CHECK(all_bytes(area + keep + drop, keep, 5));
	OK(munmap(area, 3 * LARGE_PAGE));
}

TEST(memory, sixty_thousand_mappings)
{
	static char *pages[60000];

	/* Alternating protections keep neighbours from merging. */
	for (int i = 0; i < COUNT(pages); i++)
		pages[i] = map_anonymous(PAGE, i % 2 ? PROT_READ : RW);
	for (int i = 0; i < COUNT(pages); i += 100)
		*(int *)pages[i] = i;
	for (int i = 0; i < COUNT(pages); i += 100)
		EQ(*(int *)pages[i] + *(int *)pages[i + 1], i);
	CHECK(!writable(pages[30001]));
	for (int i = 0; i < COUNT(pages); i++)
		OK(munmap(pages[i], PAGE));
}

TEST(memory, break_grows_and_shrinks)
{
	char *start = (char *)syscall(SYS_brk, 0), *fresh = start + -(uintptr_t)start % PAGE;

	for (int round = 0; round < 2; round++) {
		EQ(syscall(SYS_brk, fresh + 3 * MIB), fresh + 3 * MIB);
		CHECK(all_bytes(fresh, 3 * MIB, 0));
		memset(fresh, 6, 3 * MIB);
		EQ(syscall(SYS_brk, start), start);
		CHECK(!readable(fresh));
	}
	EQ(syscall(SYS_brk, 1), start);
	EQ(syscall(SYS_brk, -PAGE), start);
}

static int descend(int levels)
{
	volatile char frame[16 * KIB];

	frame[0] = 1;
	return levels ? descend(levels - 1) + frame[0] : 0;
}

TEST(memory, main_stack_grows)
{
	EQ(descend(400), 400);
}

TEST(memory, generated_code_runs)
{
	char *code = map_filled(PAGE, 0);

	for (int value = 1; value <= 3; value++) {
		OK(mprotect(code, PAGE, RW));
		arch_emit_return(code, value);
		OK(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
		EQ(((int (*)(void))code)(), value);
	}
	OK(munmap(code, PAGE));
}

TEST(memory, shared_anonymous_and_locked)
{
	char *area = OK(mmap(NULL, 4 * PAGE, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
	unsigned char resident[4];

	CHECK(all_bytes(memset(area, 8, 4 * PAGE), 4 * PAGE, 8));
	OK(mlock(area, 4 * PAGE));
	OK(mincore(area, 4 * PAGE, resident));
	CHECK(resident[0] & resident[3] & 1);
	OK(munlock(area, 4 * PAGE));
	OK(munmap(area, 4 * PAGE));
}

static char *shared_area;
static atomic_bool started;

static void write_for_ever(void *address)
{
	for (;; started = true)
		write_byte(address);
}

static void *write_until_fault(void *unused)
{
	pin_to_nth_core(1);
	EQ(fault_of(write_for_ever, shared_area).si_signo, SIGSEGV);
	return NULL;
}

static void *revoke_from_first_core(void *unused)
{
	pin_to_nth_core(0);
	EVENTUALLY(started);
	OK(mprotect(shared_area, PAGE, PROT_READ));
	return NULL;
}

/* The writer never enters the kernel, so it stops only if its core's TLB is flushed. */
TEST(memory, protection_reaches_other_cores)
{
	pthread_t writer;

	shared_area = map_filled(PAGE, 0);
	writer = spawn(write_until_fault, NULL);
	run_threads(1, revoke_from_first_core);
	join(writer);
	OK(munmap(shared_area, PAGE));
}

static void *touch_own_bytes_and_churn(void *index)
{
	for (size_t offset = 0; offset < 8 * MIB; offset += PAGE)
		shared_area[offset + (long)index] = 1;
	for (int i = 1; i <= 50; i++) {
		char *area = map_filled(i * PAGE, (long)index + i);

		CHECK(all_bytes(area, i * PAGE, (long)index + i));
		OK(munmap(area, i * PAGE));
	}
	return NULL;
}

TEST(memory, concurrent_faults_lose_no_write)
{
	shared_area = map_anonymous(8 * MIB, RW);
	run_threads(4, touch_own_bytes_and_churn);
	for (size_t offset = 0; offset < 8 * MIB; offset += PAGE)
		CHECK(all_bytes(shared_area + offset, 4, 1));
	OK(munmap(shared_area, 8 * MIB));
}
