/* What /proc tells a program about itself and its machine. */
#include <ctype.h>
#include <sched.h>

#include "children.h"

/* Copies the line of /proc/self/maps that covers `address`, without its newline. */
static char *mapping_of(const void *address)
{
	static char line[4 * KIB];
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;

	CHECK(maps);
	do {
		CHECK(fgets(line, sizeof(line), maps));
		EQ(sscanf(line, "%lx-%lx", &start, &end), 2);
	} while ((uintptr_t)address < start || (uintptr_t)address >= end);
	fclose(maps);
	line[strcspn(line, "\n")] = 0;
	return line;
}

TEST_IN_CHILD(proc, maps_name_the_executable_and_stack)
{
	char *line = mapping_of(mapping_of);

	CHECK(strstr(line, " r-xp ") && strstr(line, own_path()));
	line = mapping_of(&line);
	CHECK(strstr(line, " rw-p ") && strstr(line, "[stack]"));
	CHECK(strstr(mapping_of(map_anonymous(PAGE, PROT_NONE)), " ---p "));
	CHECK(strstr(mapping_of(map_shared(PAGE, -1)), " rw-s "));
}

/* Counts the lines in which a number follows `prefix`. */
static int numbered_lines(const char *path, const char *prefix)
{
	FILE *file = fopen(path, "r");
	size_t size = 0, length = strlen(prefix);
	char *line = NULL;
	int count = 0;

	CHECK(file);
	while (getline(&line, &size, file) > 0)
		count += !strncmp(line, prefix, length) && isdigit(line[length]);
	free(line);
	fclose(file);
	return count;
}

TEST(proc, lists_as_many_cpus_as_sysconf)
{
	int listed = numbered_lines("/proc/cpuinfo", "processor\t: ");

	EQ(numbered_lines("/proc/stat", "cpu"), listed);
#ifdef __GLIBC__
	EQ(sysconf(_SC_NPROCESSORS_ONLN), listed);
#else
	/* musl counts the affinity mask, which a cpuset narrows while /proc stays whole. */
	GE(listed, sysconf(_SC_NPROCESSORS_ONLN));
#endif
}

/* The number after `label`, which must be followed by `rest`. */
static long status_number(const char *label, const char *rest)
{
	char text[16 * KIB], *at;
	long number;

	read_text("/proc/self/status", text, sizeof(text));
	at = strstr(text, label);
	CHECK(at);
	number = strtol(at + strlen(label), &at, 10);
	CHECK(!strncmp(at, rest, strlen(rest)));
	return number;
}

static void *expect_threads(void *count)
{
	EQ(status_number("Threads:", "\n"), (long)count);
	if ((long)count < 4)
		join(spawn(expect_threads, (char *)count + 1));
	return NULL;
}

TEST_IN_CHILD(proc, status_counts_threads)
{
	expect_threads((void *)1);
	EVENTUALLY(status_number("Threads:", "\n") == 1);
}

static long resident(void)
{
	return status_number("VmRSS:", " kB\n") * KIB;
}

TEST_IN_CHILD(proc, status_follows_resident_memory)
{
	long before = resident();
	char *area = map_filled(16 * MIB, 1);

	GE(resident() - before, 12 * MIB);
	LT(resident() - before, 24 * MIB);
	OK(munmap(area, 16 * MIB));
	LT(resident() - before, 4 * MIB);
}

TEST(proc, status_follows_affinity)
{
	for (int i = 0; i < 2; i++) {
		FORK(child)
		{
			pin_to_nth_core(i);
			EQ(status_number("Cpus_allowed_list:", "\n"), sched_getcpu());
		}
		EXITS(child, 0);
	}
}
