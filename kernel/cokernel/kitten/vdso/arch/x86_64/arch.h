#define EXPORTED(name) __vdso_##name

static inline __u64 read_counter(void)
{
	/* The fence keeps the read from running ahead of the clock page's. */
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

static inline long call_kernel(long number, long first, void *second)
{
	__asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
	return number;
}

static inline __u64 read_clock(int clock);

long __vdso_time(long *result)
{
	long seconds = read_clock(CLOCK_REALTIME) / NANOSECONDS;

	if (result)
		*result = seconds;
	return seconds;
}

long __vdso_getcpu(unsigned int *cpu, unsigned int *node)
{
	unsigned int index;

	__builtin_ia32_rdtscp(&index);
	if (cpu)
		*cpu = index;
	if (node)
		*node = 0;
	return 0;
}
