/* Mounts, roots and file handles. */
#include <linux/mount.h>

#include "scratch.h"

/* After the C library's header, which defines some of the same names. */
#include <linux/stat.h>

#define DETACH_LAZILY 2
#define UNIQUE_MOUNT_ID 0x4000

static void mount_tmpfs(const char *path)
{
	OK(mkdir(path, 0700));
	CALL(mount, "none", path, "tmpfs", 0L, NULL);
}

TEST_PRIVILEGED(mount_is_seen_only_in_its_namespace)
{
	char outside[64];

	mount_tmpfs("mounted");
	close(file_with("mounted/file", ""));
	snprintf(outside, sizeof(outside), "/proc/%d/root/tmp/mounted", getppid());
	CHECK(exists("/tmp/mounted/file") && !exists(outside));
	CALL(umount2, "mounted", 0);
	CHECK(!exists("mounted/file"));
}

TEST_PRIVILEGED(mount_is_built_attached_and_reconfigured)
{
	int context = CALL(fsopen, "tmpfs", 0), detached;

	CALL(fsconfig, context, FSCONFIG_SET_STRING, "mode", "0751", 0);
	CALL(fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	OK(mkdir("mounted", 0700));
	detached = CALL(fsmount, context, 0, 0);
	CALL(move_mount, detached, "", AT_FDCWD, "mounted", MOVE_MOUNT_F_EMPTY_PATH);
	EQ(status_at("mounted").st_mode, S_IFDIR | 0751);
	context = CALL(fspick, AT_FDCWD, "mounted", 0);
	CALL(fsconfig, context, FSCONFIG_SET_FLAG, "ro", NULL, 0);
	CALL(fsconfig, context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
	FAILS(mkdir("mounted/directory", 0700), EROFS);
}

TEST_PRIVILEGED(cloned_mount_has_its_own_attributes)
{
	struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
	int tree = CALL(open_tree, AT_FDCWD, ".", OPEN_TREE_CLONE);

	CALL(mount_setattr, tree, "", AT_EMPTY_PATH, &read_only, sizeof(read_only));
	file_with("file", "text");
	SAME_TEXT(text_of(OK(openat(tree, "file", O_RDONLY))), "text");
	FAILS(openat(tree, "file", O_WRONLY), EROFS);
}

static uint64_t mount_id(const char *path)
{
	struct statx status;

	CALL(statx, AT_FDCWD, path, 0, UNIQUE_MOUNT_ID, &status);
	return status.stx_mnt_id;
}

TEST_PRIVILEGED(mounts_are_listed_and_described)
{
	const uint64_t wants_mount_point = 0x10;
	struct {
		uint32_t size, spare;
		uint64_t mount, parameter;
	} request = {.size = sizeof(request), .mount = mount_id(".")};
	/* The only string that is asked for follows the fixed fields. */
	struct {
		char fields[512], strings[64];
	} description = {0};
	uint64_t children[4];

	mount_tmpfs("mounted");
	EQ(RAW(listmount, &request, children, 4L, 0), 1);
	EQ(children[0], mount_id("mounted"));
	request.mount = children[0];
	request.parameter = wants_mount_point;
	CALL(statmount, &request, &description, sizeof(description), 0);
	CHECK(memmem(description.strings, sizeof(description.strings), "/tmp/mounted", 13));
}

static void *expect_new_root(void *unused)
{
	CHECK(exists("/marker") && !exists("/proc"));
	return NULL;
}

TEST_PRIVILEGED(chroot_holds_for_new_threads)
{
	file_with("marker", "");
	OK(chroot("."));
	expect_new_root(NULL);
	run_threads(1, expect_new_root);
}

TEST_PRIVILEGED(pivot_root_swaps_the_roots)
{
	file_with("marker", "");
	OK(mkdir("old", 0700));
	CALL(pivot_root, ".", "old");
	CHECK(exists("/old/proc"));
	CALL(umount2, "/old", DETACH_LAZILY);
	CHECK(!exists("/old/proc"));
	expect_new_root(NULL);
	FORK(child) expect_new_root(NULL);
	EXITS(child, 0);
}

TEST_PRIVILEGED(handle_finds_a_renamed_file)
{
	struct file_handle *found = malloc(sizeof(*found) + MAX_HANDLE_SZ);
	int mount = OK(open(".", O_RDONLY));

	file_with("file", "text");
	found->handle_bytes = MAX_HANDLE_SZ;
	OK(name_to_handle_at(AT_FDCWD, "file", found, &(int){0}, 0));
	OK(rename("file", "renamed"));
	SAME_TEXT(text_of(OK(open_by_handle_at(mount, found, O_RDONLY))), "text");
}
