/* Names in directories, relative to a descriptor. */
#include <dirent.h>
#include <linux/fs.h>
#include <linux/openat2.h>

#include "scratch.h"

static int new_directory(const char *name)
{
	CALL(mkdirat, AT_FDCWD, name, 0700);
	return CALL(openat, AT_FDCWD, name, O_RDONLY | O_DIRECTORY);
}

TEST_IN_SCRATCH(directories, make_and_remove)
{
	int outer = new_directory("outer");

	CALL(mkdirat, outer, "inner", 0500);
	CALL(mknodat, outer, "fifo", S_IFIFO | 0600, 0);
	CALL(openat, outer, "file", O_CREAT | O_WRONLY, 0400);
	EQ(status_at("outer/inner").st_mode, S_IFDIR | 0500);
	EQ(status_at("outer/fifo").st_mode, S_IFIFO | 0600);
	EQ(status_at("outer/file").st_mode, S_IFREG | 0400);
	FAILS(RAW(unlinkat, outer, "inner", 0), EISDIR);
	CALL(unlinkat, outer, "inner", AT_REMOVEDIR);
	CALL(unlinkat, outer, "fifo", 0);
	CHECK(!exists("outer/inner") && !exists("outer/fifo"));
	FAILS(RAW(unlinkat, AT_FDCWD, "outer", AT_REMOVEDIR), ENOTEMPTY);
}

TEST_IN_SCRATCH(directories, link_and_list)
{
	int directory = new_directory("directory"), links = 0;
	struct dirent entries[4];
	char target[16] = "";
	struct stat status;

	file_with("file", "text");
	CALL(linkat, AT_FDCWD, "file", directory, "hard", 0);
	CALL(symlinkat, "hard", directory, "soft");
	EQ(RAW(readlinkat, directory, "soft", target, sizeof(target)), 4);
	SAME_TEXT(target, "hard");
	CALL(newfstatat, directory, "soft", &status, 0);
	EQ(status.st_ino, status_at("file").st_ino);
	EQ(status.st_nlink, 2);
	CALL(newfstatat, directory, "soft", &status, AT_SYMLINK_NOFOLLOW);
	CHECK(S_ISLNK(status.st_mode));
	for (long at = 0, end = CALL(getdents64, directory, entries, sizeof(entries)); at < end;) {
		const struct dirent *entry = (void *)((char *)entries + at);

		links += entry->d_type == DT_LNK && !strcmp(entry->d_name, "soft");
		at += entry->d_reclen;
	}
	EQ(links, 1);
}

TEST_IN_SCRATCH(directories, rename_and_exchange)
{
	int directory = new_directory("directory");

	file_with("first", "1");
	file_with("second", "22");
	CALL(renameat, AT_FDCWD, "first", directory, "moved");
	CHECK(!exists("first"));
	FAILS(RAW(renameat2, AT_FDCWD, "second", directory, "moved", RENAME_NOREPLACE), EEXIST);
	CALL(renameat2, AT_FDCWD, "second", directory, "moved", RENAME_EXCHANGE);
	EQ(status_at("second").st_size, 1);
	EQ(status_at("directory/moved").st_size, 2);
}

TEST_IN_SCRATCH(directories, openat2_confines_a_path)
{
	struct open_how how = {.flags = O_RDONLY, .resolve = RESOLVE_IN_ROOT};
	int directory = new_directory("directory");

	file_with("file", "outside");
	file_with("directory/file", "inside");
	SAME_TEXT(text_of(CALL(openat2, directory, "/file", &how, sizeof(how))), "inside");
	how.resolve = RESOLVE_BENEATH;
	FAILS(RAW(openat2, directory, "../file", &how, sizeof(how)), EXDEV);
}
