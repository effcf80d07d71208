/* Behaviour that only x86-64 has. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <ucontext.h>
#include <xmmintrin.h>

#include "test.h"

#define MXCSR_DEFAULT 0x1f80
#define MXCSR_FLUSH_TO_ZERO 0x8000
#define MXCSR_STICKY_FLAGS 0x3f
#define DIRECTION_FLAG 0x400

static void divide_by_zero(void *unused)
{
	__asm__ volatile("xor %%ecx, %%ecx; div %%ecx" ::: "eax", "ecx", "edx", "cc");
}

TEST(x86, integer_division_by_zero)
{
	siginfo_t fault = fault_of(divide_by_zero, NULL);

	EQ(fault.si_signo, SIGFPE);
	EQ(fault.si_code, FPE_INTDIV);
}

static void disable_interrupts(void *unused)
{
	__asm__ volatile("cli");
}

static void read_port(void *unused)
{
	__asm__ volatile("inb $0x80, %%al" ::: "eax");
}

static void read_cr3(void *unused)
{
	__asm__ volatile("mov %%cr3, %%rax" ::: "rax");
}

static void raise_kernel_vector(void *unused)
{
	__asm__ volatile("int $0x30");
}

TEST(x86, privileged_instructions_fault)
{
	EQ(fault_of(disable_interrupts, NULL).si_signo, SIGSEGV);
	EQ(fault_of(read_port, NULL).si_signo, SIGSEGV);
	EQ(fault_of(read_cr3, NULL).si_signo, SIGSEGV);
	EQ(fault_of(raise_kernel_vector, NULL).si_signo, SIGSEGV);
}

TEST(x86, avx_is_enabled_when_present)
{
	unsigned eax, ebx, ecx = 0, edx;

	__get_cpuid(1, &eax, &ebx, &ecx, &edx);
	EQ(!!__builtin_cpu_supports("avx"), !!(ecx & bit_AVX));
}

static volatile unsigned mxcsr_in_handler;
static volatile unsigned long flags_in_handler;

static void sample_control_state(int number, siginfo_t *info, void *context)
{
	flags_in_handler = __builtin_ia32_readeflags_u64();
	mxcsr_in_handler = _mm_getcsr();
}

TEST(x86, handler_gets_default_mxcsr)
{
	unsigned after;

	handle(SIGUSR1, sample_control_state, 0);
	_mm_setcsr(MXCSR_DEFAULT | MXCSR_FLUSH_TO_ZERO);
	raise(SIGUSR1);
	after = _mm_getcsr();
	_mm_setcsr(MXCSR_DEFAULT);
	EQ(mxcsr_in_handler & ~MXCSR_STICKY_FLAGS, MXCSR_DEFAULT);
	EQ(after & ~MXCSR_STICKY_FLAGS, MXCSR_DEFAULT | MXCSR_FLUSH_TO_ZERO);
}

TEST(x86, call_keeps_registers_and_handler_gets_clear_direction_flag)
{
	long result = SYS_tgkill, process = getpid(), thread = thread_id(), number = SIGUSR1;

	handle(SIGUSR1, sample_control_state, 0);
	flags_in_handler = DIRECTION_FLAG;
	__asm__ volatile("std; syscall; cld"
			 : "+a"(result), "+D"(process), "+S"(thread), "+d"(number)
			 :
			 : "rcx", "r11", "memory");
	EQ(result, 0);
	EQ(process, getpid());
	EQ(thread, thread_id());
	EQ(number, SIGUSR1);
	EQ(flags_in_handler & DIRECTION_FLAG, 0);
}

static void resume_at_noncanonical_address(int number, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = 1UL << 62;
}

static void resume_with_reserved_mxcsr(int number, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.fpregs->mxcsr = ~0U;
}

static void raise_user_signal(void *unused)
{
	raise(SIGUSR1);
}

TEST(x86, bad_signal_frame_faults_the_program)
{
	handle(SIGUSR1, resume_at_noncanonical_address, 0);
	EQ(fault_of(raise_user_signal, NULL).si_signo, SIGSEGV);
}

/* Emulators accept reserved MXCSR bits, so only survival of the kernel is common to all machines.
 */
TEST_ALONE(x86, reserved_mxcsr_bits_spare_the_kernel, 42)
{
	handle(SIGUSR1, resume_with_reserved_mxcsr, 0);
	fault_of(raise_user_signal, NULL);
	_exit(42);
}

static void *use_own_gs_base(void *index)
{
	long word = (long)index, seen;
	unsigned long base;

	OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
	sleep_for(5 * MS);
	__asm__ volatile("mov %%gs:0, %0" : "=r"(seen) : "m"(word));
	EQ(seen, index);
	OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
	EQ(base, &word);
	return NULL;
}

TEST(x86, segment_bases_are_per_thread)
{
	unsigned long base;

	run_threads(core_count() + 2, use_own_gs_base);
	OK(syscall(SYS_arch_prctl, ARCH_GET_FS, &base));
	EQ(base, __builtin_thread_pointer());
	FAILS(syscall(SYS_arch_prctl, ARCH_SET_GS, -4096L), EPERM);
}
