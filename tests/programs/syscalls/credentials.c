/* Users, groups and capabilities. The calls are made directly, so each changes one thread. */
#include <linux/capability.h>

#include "scratch.h"

#define EXPECT_IDS(kind, real, effective, saved)           \
	do {                                               \
		kind##_t ids[3];                           \
                                                           \
		CALL(getres##kind, ids, ids + 1, ids + 2); \
		EQ(ids[0], real);                          \
		EQ(ids[1], effective);                     \
		EQ(ids[2], saved);                         \
		EQ(RAW(get##kind), real);                  \
		EQ(RAW(gete##kind), effective);            \
	} while (0)

TEST_PRIVILEGED(group_ids_change)
{
	CALL(setresgid, 1, 2, 3);
	EXPECT_IDS(gid, 1, 2, 3);
	CALL(setregid, 4, 5);
	EXPECT_IDS(gid, 4, 5, 5);
	CALL(setgid, 6);
	EXPECT_IDS(gid, 6, 6, 6);
}

static void *expect_user_two(void *unused)
{
	EXPECT_IDS(uid, 2, 2, 2);
	FAILS(RAW(setuid, 0), EPERM);
	return NULL;
}

TEST_PRIVILEGED(user_ids_change_until_root_is_given_up)
{
	CALL(setresuid, 1, 2, 0);
	EXPECT_IDS(uid, 1, 2, 0);
	CALL(setuid, 0);
	EXPECT_IDS(uid, 1, 0, 0);
	CALL(setreuid, 2, 2);
	expect_user_two(NULL);
	run_threads(1, expect_user_two);
}

TEST_PRIVILEGED(file_system_ids_own_new_files)
{
	file_with("roots", "");
	EQ(RAW(setfsgid, 2), 0);
	EQ(RAW(setfsuid, 1), 0);
	file_with("file", "");
	EQ(status_at("file").st_uid, 1);
	EQ(status_at("file").st_gid, 2);
	FAILS(open("roots", O_RDONLY), EACCES);
	EXPECT_IDS(uid, 0, 0, 0);
}

TEST_PRIVILEGED(supplementary_group_opens_a_file)
{
	int member = file_with("member", "text"), stranger = file_with("stranger", "");
	gid_t groups[4];

	CALL(fchown, member, 7, 20);
	CALL(fchownat, AT_FDCWD, "stranger", 8, 30, 0);
	EQ(status_at("member").st_uid, 7);
	EQ(status_at("stranger").st_gid, 30);
	OK(fchmod(member, 0040) | fchmod(stranger, 0040));
	CALL(setgroups, 2, ((gid_t[]){20, 10}));
	EQ(getgroups(COUNT(groups), groups), 2);
	CHECK(groups[0] == 10 && groups[1] == 20);
	CALL(setuid, 1);
	SAME_TEXT(text_of(OK(open("member", O_RDONLY))), "text");
	FAILS(open("stranger", O_RDONLY), EACCES);
}

static void *fail_to_give_away(void *unused)
{
	FAILS(chown("file", 2, 2), EPERM);
	return NULL;
}

TEST_PRIVILEGED(dropped_capability_stays_dropped)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct all[2], fewer[2];

	OK(fchown(file_with("file", ""), 1, 1));
	CALL(capget, &header, all);
	memcpy(fewer, all, sizeof(all));
	fewer[0].effective = fewer[0].permitted &= ~(1U << CAP_CHOWN);
	CALL(capset, &header, fewer);
	fail_to_give_away(NULL);
	run_threads(1, fail_to_give_away);
	FAILS(RAW(capset, &header, all), EPERM);
}
