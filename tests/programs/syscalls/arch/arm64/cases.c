/* Behaviour that only arm64 has: privileges, registers and signal frames. */
#include <ucontext.h>

#include "arm64.h"
#include "test.h"

#define FPCR_FLUSH_TO_ZERO (1 << 24)
#define FPSR_DIVIDED_BY_ZERO (1 << 1)
#define PSTATE_EL1H 5
#define SYNDROME_WRITE (1 << 6)

INSTRUCTION(mask_interrupts, "msr daifset, 2")
INSTRUCTION(read_page_table_base, "mrs x1, ttbr0_el1")
INSTRUCTION(read_interrupt_id, "mrs x1, icc_iar1_el1")
INSTRUCTION(stop_timer, "msr cntv_ctl_el0, xzr")
INSTRUCTION(flush_tlb, "tlbi vmalle1")
INSTRUCTION(call_monitor, "mov x0, 0\nsmc 0")
INSTRUCTION(call_hypervisor, "mov x0, 0\nhvc 0")

TEST(arm64, privileged_instructions_fault)
{
	EQ(fault_of(mask_interrupts, NULL).si_signo, SIGILL);
	EQ(fault_of(read_page_table_base, NULL).si_signo, SIGILL);
	EQ(fault_of(read_interrupt_id, NULL).si_signo, SIGILL);
	EQ(fault_of(stop_timer, NULL).si_signo, SIGILL);
	EQ(fault_of(flush_tlb, NULL).si_signo, SIGILL);
	EQ(fault_of(call_monitor, NULL).si_signo, SIGILL);
	EQ(fault_of(call_hypervisor, NULL).si_signo, SIGILL);
}

INSTRUCTION(wait_for_interrupt, "wfi")

TEST(arm64, waiting_for_an_interrupt_does_not_stop_the_core)
{
	EQ(fault_of(wait_for_interrupt, NULL).si_signo, 0);
}

TEST(arm64, counter_is_readable_and_keeps_time)
{
	long start = now();
	uint64_t first = READ_REGISTER(cntvct_el0);
	double counted;

	sleep_for(20 * MS);
	counted = (double)(READ_REGISTER(cntvct_el0) - first) * SECOND / READ_REGISTER(cntfrq_el0);
	GE(counted, 19 * MS);
	LT(counted, now() - start + MS);
}

INSTRUCTION(load_exclusive, "ldxr x1, [x0]")
INSTRUCTION(jump, "br x0")

TEST(arm64, misalignment_is_a_bus_error)
{
	static _Alignas(16) char data[32];
	siginfo_t fault = fault_of(load_exclusive, data + 15);

	EQ(fault.si_signo, SIGBUS);
	EQ(fault.si_code, BUS_ADRALN);
	EQ(fault.si_addr, data + 15);
	EQ(fault_of(jump, (char *)jump + 1).si_signo, SIGBUS);
}

TEST(arm64, top_byte_of_a_pointer_is_ignored)
{
	const uintptr_t tag = 0x5aUL << 56;
	char *page = map_anonymous(PAGE, PROT_READ | PROT_WRITE);

	write_byte((void *)((uintptr_t)page | tag));
	CHECK(page[0] != 0);
	OK(munmap(page, PAGE));
	EQ(fault_of(read_byte, (void *)((uintptr_t)page | tag)).si_addr, page);
}

static void change_control_and_status(int number, siginfo_t *info, void *context)
{
	__asm__ volatile("msr fpcr, xzr\nmsr fpsr, xzr");
}

static void *keep_control_and_status(void *index)
{
	uint64_t control = (long)index % 2 ? FPCR_FLUSH_TO_ZERO : 0;
	uint64_t status = (long)index % 2 ? 0 : FPSR_DIVIDED_BY_ZERO;

	__asm__ volatile("msr fpcr, %0\nmsr fpsr, %1" : : "r"(control), "r"(status));
	for (int i = 0; i < 5; i++) {
		sleep_for(MS);
		raise(SIGUSR1);
		EQ(READ_REGISTER(fpcr), control);
		EQ(READ_REGISTER(fpsr), status);
	}
	return NULL;
}

TEST(arm64, floating_point_control_and_status_survive_switches_and_handlers)
{
	handle(SIGUSR1, change_control_and_status, 0);
	run_threads(core_count() + 2, keep_control_and_status);
}

/* Signals the calling thread with `value` in v7 and x9, and returns what v7 holds afterwards. */
static uint64_t signal_holding(uint64_t value)
{
	long process = getpid(), thread = thread_id();
	uint64_t vector, scalar;

	__asm__ volatile("fmov d7, %2\nmov x9, %2\nmov x0, %3\nmov x1, %4\nmov x2, %5\nmov x8, %6\n"
			 "svc 0\nfmov %0, d7\nmov %1, x9"
			 : "=r"(vector), "=r"(scalar)
			 : "r"(value), "r"(process), "r"(thread), "i"(SIGUSR1), "i"(SYS_tgkill)
			 : "x0", "x1", "x2", "x8", "x9", "v7", "memory");
	EQ(scalar, value);
	return vector;
}

static void increment_saved_vector(int number, siginfo_t *info, void *context)
{
	struct fpsimd_context *saved = frame_record(context, FPSIMD_MAGIC);

	saved->vregs[7]++;
}

TEST(arm64, handler_edits_a_saved_vector)
{
	handle(SIGUSR1, increment_saved_vector, 0);
	EQ(signal_holding(0x1234), 0x1235);
}

static volatile uint64_t syndrome;

static void note_syndrome(int number, siginfo_t *info, void *context)
{
	struct esr_context *saved = frame_record(context, ESR_MAGIC);

	syndrome = saved ? saved->esr : 0;
	((ucontext_t *)context)->uc_mcontext.pc += 4;
}

INSTRUCTION(load, "ldr x1, [x0]")
INSTRUCTION(store, "str x1, [x0]")

TEST(arm64, frame_tells_a_write_from_a_read)
{
	handle(SIGSEGV, note_syndrome, 0);
	store(NULL);
	CHECK(syndrome & SYNDROME_WRITE);
	load(NULL);
	CHECK(syndrome && !(syndrome & SYNDROME_WRITE));
}

static void spoil_record(int number, siginfo_t *info, void *context)
{
	((struct _aarch64_ctx *)frame_record(context, FPSIMD_MAGIC))->size = -16;
}

static void resume_in_kernel_mode(int number, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.pstate |= PSTATE_EL1H;
}

static void raise_user_signal(void *unused)
{
	raise(SIGUSR1);
}

TEST(arm64, bad_signal_frame_faults_the_program)
{
	handle(SIGUSR1, spoil_record, 0);
	EQ(fault_of(raise_user_signal, NULL).si_signo, SIGSEGV);
	handle(SIGUSR1, resume_in_kernel_mode, 0);
	EQ(fault_of(raise_user_signal, NULL).si_signo, SIGSEGV);
}
