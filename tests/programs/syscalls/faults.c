/* Signals that the program's own instructions raise. */
#include "arch/arch.h"
#include "test.h"

static void expect_fault(void (*action)(void *), void *address, int number, int code)
{
	siginfo_t fault = fault_of(action, address);

	EQ(fault.si_signo, number);
	EQ(fault.si_code, code);
	EQ(fault.si_addr, address);
}

static void call(void *code)
{
	((void (*)(void))code)();
}

TEST(faults, unmapped_address)
{
	expect_fault(read_byte, (void *)24, SIGSEGV, SEGV_MAPERR);
}

TEST(faults, protections)
{
	char *page = map_filled(PAGE, 0);

	arch_emit_return(page, 0);
	expect_fault(call, page, SIGSEGV, SEGV_ACCERR);
	OK(mprotect(page, PAGE, PROT_READ));
	expect_fault(write_byte, page + 5, SIGSEGV, SEGV_ACCERR);
	OK(mprotect(page, PAGE, PROT_NONE));
	expect_fault(read_byte, page + 9, SIGSEGV, SEGV_ACCERR);
	OK(munmap(page, PAGE));
}

TEST(faults, kernel_addresses_are_out_of_reach)
{
	int ends[2];

	OK(pipe(ends));
	/* Kernels put their windows at round addresses in the upper half. */
	for (uintptr_t address = -arch_user_end; address; address += arch_user_end / 256) {
		EQ(fault_of(read_byte, (void *)address).si_signo, SIGSEGV);
		FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, address, NULL, 8), EFAULT);
		FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, address), EFAULT);
		FAILS(write(ends[1], (void *)address, 1), EFAULT);
	}
	EQ(fault_of(read_byte, (void *)(-2 * GIB)).si_signo, SIGSEGV);
	EQ(fault_of(read_byte, (void *)(1UL << 62)).si_signo, SIGSEGV);
	close(ends[0]);
	close(ends[1]);
}

TEST(faults, illegal_instruction_and_breakpoint)
{
	EQ(fault_of(arch_illegal_instruction, NULL).si_signo, SIGILL);
	EQ(fault_of(arch_breakpoint, NULL).si_signo, SIGTRAP);
}

TEST(faults, access_beyond_the_end_of_a_file)
{
	int file = paged_file(1);
	char *view = OK(mmap(NULL, 3 * PAGE, PROT_READ, MAP_PRIVATE, file, 0));

	EQ(view[PAGE - 1], 1);
	expect_fault(read_byte, view + 2 * PAGE, SIGBUS, BUS_ADRERR);
	OK(munmap(view, 3 * PAGE));
	close(file);
}

static void open_page(int number, siginfo_t *info, void *context)
{
	signals_seen++;
	mprotect((void *)((uintptr_t)info->si_addr & -PAGE), PAGE, PROT_READ | PROT_WRITE);
}

TEST(faults, handler_repairs_and_the_access_repeats)
{
	volatile char *area = map_anonymous(8 * PAGE, PROT_NONE);

	handle(SIGSEGV, open_page, 0);
	for (int i = 0; i < 8; i++)
		area[i * PAGE] = i;
	EQ(signals_seen, 8);
	EQ(area[7 * PAGE], 7);
	OK(munmap((void *)area, 8 * PAGE));
}

static void step_over(int number, siginfo_t *info, void *context)
{
	signals_seen++;
	arch_step_over_illegal(context);
}

TEST(faults, handler_edits_the_context)
{
	handle(SIGILL, step_over, SA_RESETHAND);
	arch_illegal_instruction(NULL);
	EQ(signals_seen, 1);
}

static void overflow_stack(void *unused)
{
	for (;;)
		write_byte(__builtin_alloca(KIB));
}

static void *catch_overflow(void *unused)
{
	static char stack[64 * KIB];

	OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL));
	EQ(fault_of(overflow_stack, NULL).si_signo, SIGSEGV);
	return NULL;
}

TEST(faults, stack_overflow_is_caught_on_the_alternate_stack)
{
	run_threads(1, catch_overflow);
	catch_overflow(NULL);
}

TEST_ALONE(faults, unhandled_one_kills, 128 + SIGILL)
{
	arch_illegal_instruction(NULL);
}

TEST_ALONE(faults, blocked_one_kills, 128 + SIGSEGV)
{
	record(SIGSEGV, 0);
	block(SIGSEGV);
	write_byte(NULL);
}

TEST_ALONE(faults, no_room_for_the_handler_kills, 128 + SIGSEGV)
{
	record(SIGSEGV, 0);
	overflow_stack(NULL);
}
