/* What a process is told about itself, and how it ends. */
#include <elf.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/times.h>
#include <sys/utsname.h>

#include "test.h"

extern const Elf64_Ehdr __ehdr_start;

TEST(process, auxiliary_vector)
{
	EQ(getauxval(AT_PAGESZ), PAGE);
	EQ(getauxval(AT_PHDR), (char *)&__ehdr_start + __ehdr_start.e_phoff);
	EQ(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
	EQ(getauxval(AT_UID), getuid());
	EQ(getauxval(AT_EGID), getegid());
	EQ(getauxval(AT_SECURE), 0);
	EQ(getauxval(AT_CLKTCK), 100);
	CHECK(getauxval(AT_ENTRY) > (uintptr_t)&__ehdr_start);
	CHECK(getauxval(AT_RANDOM) && !all_bytes((void *)getauxval(AT_RANDOM), 16, 0));
	CHECK(getauxval(AT_EXECFN) && strstr((char *)getauxval(AT_EXECFN), "syscalls"));
}

TEST(process, data_is_loaded_and_bss_is_zero)
{
	static volatile int initialised = 1234;
	static char bss[3 * MIB];

	EQ(initialised, 1234);
	CHECK(all_bytes(bss, sizeof(bss), 0));
	CHECK(writable(bss + sizeof(bss) - 1));
	CHECK(!writable((void *)&__ehdr_start));
}

TEST(process, uname)
{
	struct utsname names;
	char host[sizeof(names.nodename)] = "";
	int file = OK(open("/proc/sys/kernel/hostname", O_RDONLY));

	OK(uname(&names));
	host[OK(read(file, host, sizeof(host))) - 1] = '\0';
	close(file);
	CHECK(!strcmp(names.sysname, "Linux"));
	CHECK(!strcmp(names.nodename, host));
	GE(atoi(names.release), 4);
	FAILS(syscall(SYS_uname, NULL), EFAULT);
}

TEST(process, sysinfo)
{
	struct sysinfo info;

	OK(sysinfo(&info));
	GE(info.totalram * info.mem_unit, 64 * MIB);
	CHECK(info.freeram > 0 && info.freeram < info.totalram);
}

TEST(process, resource_limits)
{
	struct rlimit old, seen;
	int file = temp_file(0);

	OK(getrlimit(RLIMIT_NOFILE, &old));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, old.rlim_max}));
	OK(prlimit(0, RLIMIT_NOFILE, NULL, &seen));
	EQ(seen.rlim_cur, 64);
	FAILS(dup2(file, 64), EBADF);
	FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){65, 64}), EINVAL);
	OK(setrlimit(RLIMIT_NOFILE, &old));
	close(file);
}

TEST(process, usage_counts_computing)
{
	long end = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + 50 * MS, deadline = now() + PATIENCE;
	struct rusage usage;
	struct tms ticks;

	while (clock_ns(CLOCK_PROCESS_CPUTIME_ID) < end)
		LT(now(), deadline);
	OK(getrusage(RUSAGE_SELF, &usage));
	GE((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
		   usage.ru_stime.tv_usec,
	   40000);
	times(&ticks);
	GE(ticks.tms_utime + ticks.tms_stime, 3);
}

static void *rename_self(void *unused)
{
	char name[16];

	OK(prctl(PR_SET_NAME, "a-name-longer-than-the-limit"));
	OK(prctl(PR_GET_NAME, name));
	CHECK(!strcmp(name, "a-name-longer-t"));
	return NULL;
}

TEST(process, names_are_per_thread)
{
	char name[16];

	run_threads(1, rename_self);
	OK(prctl(PR_GET_NAME, name));
	CHECK(!strncmp(name, "syscalls", strlen("syscalls")));
}

TEST(process, random_bytes)
{
	char first[32], second[32];

	EQ(getrandom(first, sizeof(first), 0), sizeof(first));
	EQ(getrandom(second, sizeof(second), 0), sizeof(second));
	CHECK(memcmp(first, second, sizeof(first)));
}

TEST(process, unknown_call_is_enosys)
{
	FAILS(syscall(999), ENOSYS);
	FAILS(syscall(-1), ENOSYS);
	FAILS(syscall(100000), ENOSYS);
}

static void *spin(void *unused)
{
	for (;;)
		__asm__ volatile("");
	return NULL;
}

static void *read_for_ever(void *unused)
{
	int ends[2];
	char byte;

	OK(pipe(ends));
	return (void *)read(ends[0], &byte, 1);
}

static void *exit_soon(void *code)
{
	sleep_for(100 * MS);
	exit((long)code);
}

TEST_ALONE(process, exit_ends_busy_and_blocked_threads, 42)
{
	spawn(spin, NULL);
	spawn(read_for_ever, NULL);
	spawn(exit_soon, (void *)42);
	spin(NULL);
}

static void *outlive(void *main_thread)
{
	join((pthread_t)main_thread);
	close(paged_file(1));
	run_threads(2, rename_self);
	exit(43);
}

TEST_ALONE(process, outlives_its_main_thread, 43)
{
	spawn(outlive, (void *)pthread_self());
	pthread_exit(NULL);
}

TEST_ALONE(process, ends_with_its_last_thread, 44)
{
	syscall(SYS_exit, 44);
}

TEST_ALONE(process, init_ignores_signals_without_a_handler, 0)
{
	EQ(getpid(), 1);
	OK(kill(1, SIGTERM));
	OK(raise(SIGUSR1));
	sleep_for(50 * MS);
}
