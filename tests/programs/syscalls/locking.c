/* Locked memory, and its limit. */
#include <sys/resource.h>

#include "children.h"

static bool is_resident(void *page)
{
	unsigned char flags;

	OK(mincore(page, PAGE, &flags));
	return flags & 1;
}

TEST_IN_CHILD(locking, future_mappings_are_filled)
{
	char *area;

	OK(mlockall(MCL_FUTURE));
	area = map_anonymous(4 * PAGE, PROT_READ | PROT_WRITE);
	CHECK(is_resident(area + 3 * PAGE));
	FAILS(msync(area, PAGE, MS_INVALIDATE), EBUSY);
	FAILS(madvise(area, PAGE, MADV_DONTNEED), EINVAL);
	OK(munlockall());
	OK(madvise(area, 4 * PAGE, MADV_DONTNEED));
	CHECK(!is_resident(area + 3 * PAGE));
}

TEST_IN_CHILD(locking, the_limit_binds_a_plain_user)
{
	char *area = map_anonymous(8 * PAGE, PROT_READ | PROT_WRITE);

	if (!geteuid())
		OK(setuid(65534));
	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){4 * PAGE, 4 * PAGE}));
	OK(mlock(area, 3 * PAGE));
	OK(mlock(area, 4 * PAGE));
	FAILS(mlock(area + 4 * PAGE, PAGE), ENOMEM);
	FAILS(mlockall(MCL_CURRENT), ENOMEM);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0), EAGAIN);
	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}));
	FAILS(mlock(area, PAGE), EPERM);
}

TEST(locking, move_pages_finds_the_node)
{
	char *area = map_filled(2 * PAGE, 1);
	void *pages[] = {area, area + PAGE};
	int nodes[2];

	OK(munmap(area + PAGE, PAGE));
	OK(syscall(SYS_move_pages, 0, 2, pages, NULL, nodes, 0));
	GE(nodes[0], 0);
	EQ(nodes[1], -EFAULT);
	GE(syscall(SYS_migrate_pages, 0, 64, &(unsigned long){1}, &(unsigned long){1}), 0);
	OK(munmap(area, PAGE));
}
