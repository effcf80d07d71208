/* Placing, copying and locking the bytes of files and pipes. */
#include <sys/file.h>
#include <sys/uio.h>

#include "scratch.h"

/* A C library may lack these flags of preadv2 and pwritev2. */
#include <linux/fs.h>

TEST_IN_SCRATCH(contents, vectors_at_an_offset)
{
	char first[3] = "", second[3] = "";
	struct iovec out[] = {{"ab", 2}, {"cd", 2}}, in[] = {{first, 2}, {second, 2}};
	int file = file_with("file", "012345");

	EQ(RAW(pwritev, file, out, 2, 1L, 0L), 4);
	EQ(RAW(pwritev2, file, out, 1, 0L, 0L, RWF_APPEND), 2);
	EQ(RAW(pwrite64, file, "!", 1L, 0L), 1);
	SAME_TEXT(text_of(file), "!abcd5ab");
	EQ(RAW(preadv, file, in, 2, 2L, 0L), 4);
	SAME_TEXT(first, "bc");
	SAME_TEXT(second, "d5");
	/* An offset of -1 means the file's own, which none of these has moved. */
	EQ(RAW(preadv2, file, in, 2, -1L, 0L, 0), 2);
	SAME_TEXT(first, "ab");
}

TEST_IN_SCRATCH(contents, allocate_punch_and_truncate)
{
	int file = file_with("file", "0123456789");

	OK(fallocate(file, 0, 0, 64 * KIB));
	EQ(status_at("file").st_size, 64 * KIB);
	GE(status_at("file").st_blocks * 512, 64 * KIB);
	OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 6, 2));
	SAME_TEXT(text_of(file), "012345");
	OK(truncate("file", 3));
	EQ(status_at("file").st_size, 3);
}

TEST_IN_SCRATCH(contents, copy_a_range)
{
	int source = file_with("source", "0123456789"), copy = file_with("copy", "ab");
	off_t offset = 4;

	EQ(RAW(copy_file_range, source, &offset, copy, NULL, 3L, 0), 3);
	EQ(offset, 7);
	SAME_TEXT(text_of(copy), "ab456");
}

TEST_IN_SCRATCH(contents, splice_and_tee)
{
	int source = file_with("source", "spliced"), copy = file_with("copy", "");
	int first[2], second[2];

	CALL(pipe2, first, O_NONBLOCK);
	CALL(pipe2, second, O_NONBLOCK);
	EQ(splice(source, &(off_t){0}, first[1], NULL, 100, 0), 7);
	EQ(tee(first[0], second[1], 6, 0), 6);
	EQ(splice(first[0], NULL, copy, NULL, 100, 0), 7);
	SAME_TEXT(text_of(copy), "spliced");
	SAME_TEXT(next_text(second[0]), "splice");
	FAILS(read(first[0], &(char){0}, 1), EAGAIN);
}

TEST_IN_SCRATCH(contents, flock_excludes_another_open)
{
	int first = file_with("file", ""), second = OK(open("file", O_RDONLY));

	OK(flock(first, LOCK_SH));
	OK(flock(second, LOCK_SH | LOCK_NB));
	FAILS(flock(second, LOCK_EX | LOCK_NB), EWOULDBLOCK);
	close(first);
	OK(flock(second, LOCK_EX | LOCK_NB));
}
