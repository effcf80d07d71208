/* What /proc tells a program about its threads, its start and its use of the machine. */
#include <dirent.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "children.h"

/* Field `number` of a stat file, counted as proc_pid_stat(5) does. */
static char *stat_field(const char *path, int number)
{
	static __thread char text[2 * KIB];
	char *at;

	read_text(path, text, sizeof(text));
	at = strrchr(text, ')');
	for (int field = 2; field < number; field++)
		CHECK(at && (at = strchr(at + 1, ' ')));
	return at + 1;
}

static int listed_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	struct dirent *entry;
	cpu_set_t cores;
	int count = 0;

	CHECK(tasks);
	while ((entry = readdir(tasks))) {
		if (entry->d_name[0] == '.')
			continue;
		OK(sched_getaffinity(atoi(entry->d_name), sizeof(cores), &cores));
		count++;
	}
	closedir(tasks);
	return count;
}

static void *expect_two_threads(void *unused)
{
	EQ(listed_threads(), 2);
	EQ(atoi(stat_field("/proc/self/stat", 20)), 2);
	pin_to_nth_core(1);
	EQ(atoi(stat_field("/proc/thread-self/stat", 39)), sched_getcpu());
	return NULL;
}

TEST_IN_CHILD(proc, task_lists_only_the_programs_threads)
{
	EQ(listed_threads(), 1);
	join(spawn(expect_two_threads, NULL));
}

TEST(proc, stat_shows_a_child_computing)
{
	char path[64];

	FORK(child)
	{
		for (;;)
			;
	}
	snprintf(path, sizeof(path), "/proc/%d/stat", child);
	EVENTUALLY(atol(stat_field(path, 14)) >= 2);
	EQ(*stat_field(path, 3), 'R');
	OK(kill(child, SIGKILL));
	DIES_OF(child, SIGKILL);
}

TEST_IN_CHILD(proc, statm_follows_memory_by_a_relative_path)
{
	long size, before, after;
	char text[256];

	OK(chdir("/proc/self"));
	read_text("statm", text, sizeof(text));
	EQ(sscanf(text, "%ld %ld", &size, &before), 2);
	LT(size * PAGE, 64 * GIB);
	map_filled(16 * MIB, 1);
	read_text("statm", text, sizeof(text));
	EQ(sscanf(text, "%ld %ld", &size, &after), 2);
	GE((after - before) * PAGE, 12 * MIB);
}

TEST(proc, auxv_is_the_programs)
{
	unsigned long vector[256] = {0}, *entry = vector;

	read_text("/proc/self/auxv", (char *)vector, sizeof(vector));
	while (entry[0] && entry[0] != AT_ENTRY)
		entry += 2;
	EQ(entry[1], getauxval(AT_ENTRY));
}

TEST_IN_CHILD(proc, cmdline_follows_a_new_title)
{
	char text[KIB];

	program_invocation_name[0] = '#';
	read_text("/proc/self/cmdline", text, sizeof(text));
	CHECK(!strcmp(text, program_invocation_name));
}

TEST_IN_CHILD(proc, limits_follow_setrlimit)
{
	char text[4 * KIB];
	long soft, hard;

	OK(setrlimit(RLIMIT_CPU, &(struct rlimit){1000, 2000}));
	read_text("/proc/self/limits", text, sizeof(text));
	EQ(sscanf(strstr(text, "Max cpu time"), "Max cpu time %ld %ld seconds", &soft, &hard), 2);
	CHECK(soft == 1000 && hard == 2000);
}

TEST_IN_CHILD(proc, smaps_name_a_shared_file_and_count_its_pages)
{
	static char text[256 * KIB];
	char *area = map_shared(4 * PAGE, OK(memfd_create("counted", 0))), *entry;

	read_text("/proc/self/smaps", text, sizeof(text));
	entry = strstr(text, "/memfd:counted");
	CHECK(entry);
	EQ(atol(strstr(entry, "Size:") + 5) * KIB, 4 * PAGE);
	EQ(atol(strstr(entry, "Rss:") + 4), 0);
	OK(munmap(area, 4 * PAGE));
}
