/* What exec passes on, resets and refuses. */
#include <linux/capability.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "children.h"

#define SAME(left, right) CHECK(!strcmp(left, right))
#define NOBODY 65534

/* The body runs in a child. Its role exits with a code that a return from exec cannot give. */
#define ARRIVED 21
#define TEST_EXEC(name)                      \
	static void launch_##name(void);     \
	TEST(exec, name)                     \
	{                                    \
		FORK(child) launch_##name(); \
		EXITS(child, ARRIVED);       \
	}                                    \
	static void launch_##name(void)

ROLE(arrive)
{
	_exit(ARRIVED);
}

ROLE(check_arguments)
{
	static const char start[] = "first\0\0two words";
	static char text[128 * KIB];

	EQ(argc, 4);
	SAME(argv[0], "first");
	SAME(argv[1], "");
	SAME(argv[2], "two words");
	EQ(strspn(argv[3], "a"), 64 * KIB - 1);
	SAME(environ[1], "KEY=a=b");
	CHECK(!environ[2]);
	SAME((char *)getauxval(AT_EXECFN), SELF);
	EQ(read_text("/proc/self/cmdline", text, sizeof(text)), sizeof(start) + 64 * KIB);
	CHECK(!memcmp(text, start, sizeof(start)));
	read_text("/proc/self/comm", text, sizeof(text));
	SAME(text, "exe\n");
	_exit(ARRIVED);
}

TEST_EXEC(passes_arguments_and_environment)
{
	char *large = memset(map_filled(64 * KIB, 0), 'a', 64 * KIB - 1);

	OK(execve(SELF, ARGUMENTS("first", "", "two words", large),
		  AS(check_arguments, "KEY=a=b")));
}

ROLE(check_descriptors)
{
	EQ(lseek(100, 0, SEEK_CUR), PAGE);
	FAILS(fcntl(101, F_GETFD), EBADF);
	EQ(dup(100), 3);
	_exit(ARRIVED);
}

TEST_EXEC(closes_only_marked_descriptors)
{
	OK(dup2(paged_file(1), 100));
	OK(dup3(100, 101, O_CLOEXEC));
	OK(dup3(100, 3, O_CLOEXEC));
	BECOME(check_descriptors);
}

/* The path of a new file; the caller unlinks it. */
static char *new_program(const char *text, mode_t mode)
{
	char *path = strdup("/tmp/program-XXXXXX");
	int file = OK(mkstemp(path));

	EQ(write(file, text, strlen(text)), strlen(text));
	OK(fchmod(file, mode));
	close(file);
	return path;
}

ROLE(interpreter)
{
	char name[32];

	EQ(argc, 4);
	OK(unlink(argv[2]));
	SAME(argv[0], own_path());
	SAME(argv[1], "one argument");
	SAME(argv[3], "last");
	name[read_text("/proc/self/comm", name, sizeof(name)) - 1] = 0;
	SAME(name, argv[2] + strlen("/tmp/"));
	_exit(ARRIVED);
}

TEST_EXEC(runs_scripts)
{
	char *text;

	OK(asprintf(&text, "#! %s  one argument \nbody\n", own_path()));
	OK(execve(new_program(text, 0700), ARGUMENTS("dropped", "last"), AS(interpreter)));
}

ROLE(copy)
{
	SAME(own_path(), argv[0]);
	OK(unlink(argv[0]));
	_exit(ARRIVED);
}

TEST_EXEC(exe_link_names_the_new_program)
{
	char *path = new_program("", 0700);
	int from = OK(open(SELF, O_RDONLY)), to = OK(open(path, O_WRONLY));

	while (OK(sendfile(to, from, NULL, 16 * MIB)))
		continue;
	close(to);
	OK(execve(path, ARGUMENTS(path), AS(copy)));
}

TEST_EXEC(from_a_descriptor)
{
	OK(fexecve(OK(open(SELF, O_RDONLY | O_CLOEXEC)), ARGUMENTS("x"), AS(arrive)));
}

static void refuses(const char *text, mode_t mode, int error)
{
	char *path = new_program(text, mode);

	FAILS(execve(path, ARGUMENTS("x"), AS(arrive)), error);
	OK(unlink(path));
}

static void *wait_at_gate(void *gate)
{
	pass_gate(*(struct gate *)gate);
	return gate;
}

TEST_IN_CHILD(exec, errors_leave_the_process_intact)
{
	size_t too_long = 33 * PAGE;
	char *huge = memset(map_filled(too_long + 1, 0), 'a', too_long);
	struct gate finished = new_gate();
	pthread_t thread = spawn(wait_at_gate, &finished);
	int marked = temp_file(O_CLOEXEC);

	record(SIGUSR1, 0);
	FAILS(execve("/tmp/absent/x", ARGUMENTS("x"), AS(arrive)), ENOENT);
	FAILS(execve("/tmp", ARGUMENTS("x"), AS(arrive)), EACCES);
	FAILS(execve(SELF, ARGUMENTS("x", huge), AS(arrive)), E2BIG);
	refuses("#!/tmp/absent/x\n", 0700, ENOENT);
	refuses("#!" SELF "\n", 0600, EACCES);
	refuses("plain text\n", 0700, ENOEXEC);
	refuses("\177ELF cut short", 0700, ENOEXEC);
	CHECK(all_bytes(huge, too_long, 'a'));
	EQ(fcntl(marked, F_GETFD), FD_CLOEXEC);
	raise(SIGUSR1);
	EQ(signals_seen, 1);
	open_gate(finished);
	CHECK(join(thread) == &finished);
}

ROLE(sole_thread)
{
	EQ(getpid(), atoi(argv[0]));
	EQ(thread_id(), getpid());
	FAILS(syscall(SYS_tgkill, getpid(), atoi(argv[1]), 0), ESRCH);
	_exit(ARRIVED);
}

static void *exec_here(void *unused)
{
	char process[16], thread[16];

	sprintf(process, "%d", getpid());
	sprintf(thread, "%d", thread_id());
	OK(execve(SELF, ARGUMENTS(process, thread), AS(sole_thread)));
	return NULL;
}

TEST_EXEC(from_a_thread_takes_over_the_pid)
{
	struct gate never = new_gate();

	spawn(wait_at_gate, &never);
	join(spawn(exec_here, NULL));
}

ROLE(check_signals)
{
	sigset_t pending;
	stack_t stack;

	CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
	CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
	CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
	OK(sigpending(&pending));
	CHECK(sigismember(&pending, SIGUSR1) && sigismember(&pending, SIGHUP));
	GE(alarm(0), 900);
	OK(sigaltstack(NULL, &stack));
	EQ(stack.ss_flags, SS_DISABLE);
	_exit(ARRIVED);
}

TEST_EXEC(resets_handlers_and_keeps_other_signal_state)
{
	OK(sigaltstack(&(stack_t){.ss_sp = map_filled(64 * KIB, 0), .ss_size = 64 * KIB}, NULL));
	record(SIGUSR1, 0);
	signal(SIGUSR2, SIG_IGN);
	block(SIGUSR1);
	block(SIGHUP);
	raise(SIGUSR1);
	OK(kill(getpid(), SIGHUP));
	alarm(1000);
	BECOME(check_signals);
}

static uint32_t permitted_capabilities(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[2] = {0};

	OK(syscall(SYS_capget, &header, sets));
	return sets[0].permitted | sets[1].permitted;
}

ROLE(unprivileged)
{
	EQ(geteuid(), NOBODY);
	EQ(getauxval(AT_UID), NOBODY);
	EQ(permitted_capabilities(), 0);
	FAILS(setuid(0), EPERM);
	_exit(ARRIVED);
}

TEST_EXEC(drops_capabilities_after_setuid)
{
	/* Keeping them across setuid leaves it to exec to drop them. */
	OK(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0));
	OK(setuid(NOBODY));
	CHECK(permitted_capabilities());
	BECOME(unprivileged);
}
