#define EXPORTED(name) __kernel_##name

static inline __u64 read_counter(void)
{
	__u64 counter, zero;

	/*
	 * The barrier keeps the read from running ahead of the clock page's. The load that depends on it
	 * lets a later barrier keep it from falling behind.
	 */
	__asm__ volatile("isb; mrs %0, cntvct_el0; eor %1, %0, %0; ldr xzr, [sp, %1]"
			 : "=r"(counter), "=r"(zero) : : "memory");
	return counter;
}

static inline long call_kernel(long number, long first, void *second)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = first;
	register void *x1 __asm__("x1") = second;

	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x8) : "memory");
	return x0;
}

/*
 * Where a signal handler returns. Unwinders know a signal frame by these two instructions, and look up
 * the one before them, which therefore belongs to no function.
 */
__asm__(".text\n"
	"nop\n"
	".global __kernel_rt_sigreturn, signal_return\n"
	".type __kernel_rt_sigreturn, function\n"
	"signal_return:\n"
	"__kernel_rt_sigreturn:\n"
	"mov x8, #139\n"
	"svc #0\n");
