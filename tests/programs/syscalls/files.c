/* Files, directories and descriptors. */
#include <dirent.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "test.h"

TEST(files, gather_seek_and_scatter)
{
	struct iovec parts[] = {{"hello, ", 7}, {"world", 5}};
	int file = temp_file(0), copy = temp_file(0);
	char first[2], rest[8] = "";
	struct stat status;

	EQ(writev(file, parts, 2), 12);
	EQ(lseek(file, -5, SEEK_END), 7);
	EQ(readv(file, (struct iovec[]){{first, 2}, {rest, 7}}, 2), 5);
	CHECK(!memcmp(first, "wo", 2) && !strcmp(rest, "rld"));
	EQ(sendfile(copy, file, &(off_t){0}, 100), 12);
	OK(fsync(copy));
	OK(fstat(copy, &status));
	EQ(status.st_size, 12);
	close(file);
	close(copy);
	FAILS(close(copy), EBADF);
}

static void *create_relative(void *unused)
{
	close(OK(open("first", O_CREAT | O_EXCL | O_WRONLY, 0666)));
	return NULL;
}

TEST(files, threads_share_directory_and_umask)
{
	char directory[] = "/tmp/syscalls-XXXXXX", path[64] = "";
	int home = OK(open(".", O_RDONLY)), entries = 0;
	mode_t old_mask = umask(027);
	struct stat status;
	DIR *listing;

	CHECK(mkdtemp(directory));
	OK(chdir(directory));
	CHECK(!strcmp(getcwd(path, sizeof(path)), directory));
	run_threads(1, create_relative);
	OK(rename("first", "second"));
	OK(symlink("second", "link"));
	EQ(readlink("link", path, sizeof(path)), 6);
	OK(stat("link", &status));
	EQ(status.st_mode, S_IFREG | 0640);
	FAILS(access("first", F_OK), ENOENT);
	CHECK((listing = opendir(".")));
	while (readdir(listing))
		entries++;
	closedir(listing);
	EQ(entries, 4);
	OK(unlink("link") | unlink("second") | fchdir(home) | rmdir(directory));
	umask(old_mask);
	close(home);
}

TEST(files, memory_file)
{
	int file = OK(memfd_create("scratch", MFD_CLOEXEC));

	EQ(fcntl(file, F_GETFD), FD_CLOEXEC);
	OK(ftruncate(file, MIB));
	EQ(lseek(file, 0, SEEK_END), MIB);
	close(file);
}
