/* Programs that close every descriptor or claim every address must not harm the runtime. */
#include <sys/resource.h>

#include "arch/arch.h"
#include "test.h"

static void *use_files_and_mappings(void *unused)
{
	int file = paged_file(2);
	char *view = OK(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, file, 0));

	EQ(view[PAGE], 2);
	OK(munmap(view, 2 * PAGE));
	close(file);
	return NULL;
}

/* A runtime that lost a descriptor or a page of its own fails at one of these. */
static void expect_working_runtime(void)
{
	use_files_and_mappings(NULL);
	run_threads(12, use_files_and_mappings);
}

static int descriptor_limit(void)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	return limit.rlim_cur < 1100 ? limit.rlim_cur : 1100;
}

TEST(sweeps, close)
{
	for (int number = descriptor_limit() - 1; number > STDERR_FILENO; number--)
		close(number);
	EQ(dup(STDOUT_FILENO), 3);
	close(3);
	expect_working_runtime();
}

TEST(sweeps, dup2_and_close_range)
{
	int limit = descriptor_limit();

	for (int number = 3; number < limit; number++)
		EQ(dup2(STDOUT_FILENO, number), number);
	OK(syscall(SYS_close_range, 3, ~0U, 0));
	FAILS(fcntl(limit - 1, F_GETFD), EBADF);
	expect_working_runtime();
}

/* Claims the free parts of a range by halves, replaces them with MAP_FIXED, and frees them. */
static size_t overwrite_free_space(uintptr_t start, size_t size)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

	if (start && mmap((void *)start, size, PROT_NONE, flags | MAP_FIXED_NOREPLACE, -1, 0) !=
			     MAP_FAILED) {
		EQ(mmap((void *)start, size, PROT_NONE, flags | MAP_FIXED, -1, 0), start);
		OK(munmap((void *)start, size));
		return size;
	}
	/* A kernel may keep a window for itself, and then refuses with another error. */
	if (size <= (errno == EEXIST ? MIB : GIB))
		return 0;
	return overwrite_free_space(start, size / 2) +
	       overwrite_free_space(start + size / 2, size / 2);
}

TEST(sweeps, map_fixed)
{
	GE(overwrite_free_space(0, arch_user_end), arch_user_end / 4);
	expect_working_runtime();
}
