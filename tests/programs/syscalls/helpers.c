/* The helpers that test.h declares. */
#include <sched.h>
#include <setjmp.h>

#include "test.h"

long clock_ns(clockid_t clock)
{
	struct timespec time;

	OK(clock_gettime(clock, &time));
	return time.tv_sec * SECOND + time.tv_nsec;
}

long now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

struct timespec timespec_of(long ns)
{
	return (struct timespec){.tv_sec = ns / SECOND, .tv_nsec = ns % SECOND};
}

void sleep_for(long ns)
{
	struct timespec left = timespec_of(ns);

	while (nanosleep(&left, &left))
		EQ(errno, EINTR);
}

pthread_t spawn(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 * KIB);
	EQ(pthread_create(&thread, &attributes, run, argument), 0);
	pthread_attr_destroy(&attributes);
	return thread;
}

void *join(pthread_t thread)
{
	void *result;

	EQ(pthread_join(thread, &result), 0);
	return result;
}

void run_threads(int count, void *(*run)(void *))
{
	pthread_t threads[count];

	for (long i = 0; i < count; i++)
		threads[i] = spawn(run, (void *)i);
	for (int i = 0; i < count; i++)
		join(threads[i]);
}

int core_count(void)
{
	cpu_set_t cores;

	OK(sched_getaffinity(0, sizeof(cores), &cores));
	return CPU_COUNT(&cores);
}

pid_t thread_id(void)
{
	return syscall(SYS_gettid);
}

void pin_to_nth_core(int n)
{
	cpu_set_t cores;
	int core = 0;

	OK(sched_getaffinity(getpid(), sizeof(cores), &cores));
	n %= CPU_COUNT(&cores);
	while (!CPU_ISSET(core, &cores) || n-- > 0)
		core++;
	CPU_ZERO(&cores);
	CPU_SET(core, &cores);
	OK(sched_setaffinity(0, sizeof(cores), &cores));
	EQ(sched_getcpu(), core);
}

char *map_anonymous(size_t size, int protection)
{
	return OK(mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

char *map_filled(size_t size, int byte)
{
	return memset(map_anonymous(size, PROT_READ | PROT_WRITE), byte, size);
}

char *map_large(size_t size, int byte)
{
	char *area = map_anonymous(size + LARGE_PAGE, PROT_READ | PROT_WRITE);
	size_t lead = -(uintptr_t)area % LARGE_PAGE;

	if (lead)
		OK(munmap(area, lead));
	OK(munmap(area + lead + size, LARGE_PAGE - lead));
	OK(madvise(area + lead, size, MADV_HUGEPAGE));
	return memset(area + lead, byte, size);
}

bool all_bytes(const void *memory, size_t size, int byte)
{
	const unsigned char *bytes = memory;

	return bytes[0] == (unsigned char)byte && !memcmp(bytes, bytes + 1, size - 1);
}

int temp_file(int flags)
{
	char path[] = "/tmp/syscalls-XXXXXX";
	int file = OK(mkostemp(path, flags));

	OK(unlink(path));
	return file;
}

int paged_file(int pages)
{
	int file = temp_file(0);
	char page[PAGE];

	for (int i = 0; i < pages; i++)
		EQ(write(file, memset(page, i + 1, PAGE), PAGE), PAGE);
	return file;
}

atomic_int signals_seen;
siginfo_t last_signal;

void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};

	OK(sigaction(number, &action, NULL));
}

static void record_signal(int number, siginfo_t *info, void *context)
{
	last_signal = *info;
	signals_seen++;
}

void record(int number, int flags)
{
	handle(number, record_signal, flags);
}

sigset_t set_of(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return set;
}

void block(int number)
{
	sigset_t set = set_of(number);

	EQ(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
}

void unblock(int number)
{
	sigset_t set = set_of(number);

	EQ(pthread_sigmask(SIG_UNBLOCK, &set, NULL), 0);
}

bool is_blocked(int number)
{
	sigset_t mask;

	EQ(pthread_sigmask(SIG_BLOCK, NULL, &mask), 0);
	return sigismember(&mask, number);
}

static _Thread_local sigjmp_buf after_fault;
static _Thread_local siginfo_t fault;

static void leave_fault(int number, siginfo_t *info, void *context)
{
	fault = *info;
	siglongjmp(after_fault, 1);
}

siginfo_t fault_of(void (*action)(void *), void *argument)
{
	static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};

	for (int i = 0; i < COUNT(faults); i++)
		handle(faults[i], leave_fault, SA_ONSTACK);
	fault.si_signo = 0;
	if (!sigsetjmp(after_fault, 1))
		action(argument);
	for (int i = 0; i < COUNT(faults); i++)
		signal(faults[i], SIG_DFL);
	return fault;
}

void read_byte(void *address)
{
	(void)*(volatile char *)address;
}

void write_byte(void *address)
{
	*(volatile char *)address = 0x77;
}

static void rewrite_byte(void *address)
{
	*(volatile char *)address = *(volatile char *)address;
}

bool readable(void *address)
{
	return !fault_of(read_byte, address).si_signo;
}

bool writable(void *address)
{
	return !fault_of(rewrite_byte, address).si_signo;
}
