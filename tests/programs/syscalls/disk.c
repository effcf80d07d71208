/* Writeback and the page cache. These need /tmp on a disk, and no overlay, which hides the cache.
 */
#include "scratch.h"

#define PAGES 8

struct cache {
	uint64_t cached, dirty, in_writeback, evicted, recently_evicted;
};

static struct cache cache_of(int file)
{
	const uint64_t whole_file[2] = {0, 0};
	struct cache cache;

	CALL(cachestat, file, whole_file, &cache, 0);
	return cache;
}

static int dirty_file(void)
{
	int file = file_with("file", "");

	/* Linux's own writeback can come between the two steps. */
	EVENTUALLY(OK(pwrite(file, map_filled(PAGES * PAGE, 1), PAGES * PAGE, 0)) &&
		   cache_of(file).dirty == PAGES);
	return file;
}

static void expect_clean(int file)
{
	EQ(cache_of(file).dirty, 0);
	EQ(cache_of(file).in_writeback, 0);
}

#define TEST_CLEANS(name, ...)               \
	TEST_IN_SCRATCH(disk, name##_cleans) \
	{                                    \
		int file = dirty_file();     \
                                             \
		CALL(name, ##__VA_ARGS__);   \
		expect_clean(file);          \
	}

TEST_CLEANS(fsync, file)
TEST_CLEANS(fdatasync, file)
TEST_CLEANS(sync_file_range, file, 0L, 0L,
	    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER)
TEST_CLEANS(syncfs, file)
TEST_CLEANS(sync)

TEST_IN_SCRATCH(disk, advice_drops_pages_and_readahead_fetches_them)
{
	int file = dirty_file();

	OK(fsync(file));
	EQ(cache_of(file).cached, PAGES);
	/* Linux skips a page that another CPU still refers to. */
	EVENTUALLY(!CALL(fadvise64, file, 0L, 0L, POSIX_FADV_DONTNEED) && !cache_of(file).cached);
	OK(readahead(file, 0, PAGES * PAGE));
	EQ(cache_of(file).cached, PAGES);
}
