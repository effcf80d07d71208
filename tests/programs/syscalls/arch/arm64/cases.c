/* Behaviour that only arm64 has. */
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "test.h"

#define READ(name)                                                \
	({                                                        \
		unsigned long value_;                             \
		__asm__ volatile("mrs %0, " name : "=r"(value_)); \
		value_;                                           \
	})

#define PSTATE_EL1H 5
#define FPSIMD_RECORD 0x46508001
#define SVE_RECORD 0x53564501

static void execute(void *instruction)
{
	static uint32_t *code;

	if (!code)
		code = (void *)map_anonymous(PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
	code[0] = (uintptr_t)instruction;
	code[1] = 0xd65f03c0; /* ret */
	__builtin___clear_cache(code, code + 2);
	((void (*)(void *))code)(&(long){0});
}

/* Runs one instruction, with x0 pointing at a word. Returns the signal that it raised, or 0. */
static int signal_from(uintptr_t instruction)
{
	return fault_of(execute, (void *)instruction).si_signo;
}

TEST(arm64, hwcap_is_true_to_the_hardware)
{
	static const struct {
		unsigned long capability;
		uint32_t instruction;
	} features[] = {
		{HWCAP_FP, 0x1e602800},      /* fadd d0, d0, d0 */
		{HWCAP_ASIMD, 0x4e208400},   /* add v0.16b, v0.16b, v0.16b */
		{HWCAP_AES, 0x4e284800},     /* aese v0.16b, v0.16b */
		{HWCAP_SHA2, 0x5e282800},    /* sha256su0 v0.4s, v0.4s */
		{HWCAP_CRC32, 0x1ac04000},   /* crc32b w0, w0, w0 */
		{HWCAP_ATOMICS, 0xb8210001}, /* ldadd w1, w1, [x0] */
		{HWCAP_FPHP, 0x1ee02800},    /* fadd h0, h0, h0 */
		{HWCAP_JSCVT, 0x1e7e0000},   /* fjcvtzs w0, d0 */
		{HWCAP_LRCPC, 0xb8bfc001},   /* ldapr w1, [x0] */
		{HWCAP_ASIMDDP, 0x4e809400}, /* sdot v0.4s, v0.16b, v0.16b */
		{HWCAP_SVE, 0x04bf5020},     /* rdvl x0, 1 */
		{HWCAP_PACG, 0x9ac03000},    /* pacga x0, x0, x0 */
		{HWCAP_CPUID, 0xd5380000},   /* mrs x0, midr_el1 */
	};

	for (int i = 0; i < COUNT(features); i++) {
		bool offered = getauxval(AT_HWCAP) & features[i].capability;

		if (signal_from(features[i].instruction) != (offered ? 0 : SIGILL))
			FAIL("capability %#lx is wrongly %s", features[i].capability,
			     offered ? "set" : "clear");
	}
}

TEST(arm64, identification_registers_agree_with_hwcap)
{
	EQ((READ("id_aa64pfr0_el1") >> 32 & 0xf) != 0, !!(getauxval(AT_HWCAP) & HWCAP_SVE));
	EQ((READ("id_aa64isar0_el1") >> 20 & 0xf) != 0, !!(getauxval(AT_HWCAP) & HWCAP_ATOMICS));
}

TEST(arm64, privileged_instructions_fault)
{
	EQ(signal_from(0xd50342df), SIGILL); /* msr daifset, 2 */
	EQ(signal_from(0xd5382000), SIGILL); /* mrs x0, ttbr0_el1 */
	EQ(signal_from(0xd508871f), SIGILL); /* tlbi vmalle1 */
	EQ(signal_from(0xd4000002), SIGILL); /* hvc 0 */
	EQ(signal_from(0xd4000003), SIGILL); /* smc 0 */
	EQ(signal_from(0xd53be320), SIGILL); /* mrs x0, cntv_ctl_el0 */
}

TEST(arm64, counter_and_cache_instructions_work)
{
	unsigned long start = READ("cntvct_el0");
	size_t line = 4UL << (READ("dczid_el0") & 0xf);
	char *page = map_filled(PAGE, 1);

	sleep_for(20 * MS);
	GE(READ("cntvct_el0") - start, READ("cntfrq_el0") / 51);
	__asm__ volatile("dc zva, %0; dc civac, %0" : : "r"(page) : "memory");
	CHECK(all_bytes(page, line, 0) && page[line] == 1);
	OK(munmap(page, PAGE));
}

TEST(arm64, tagged_pointers_reach_the_same_memory)
{
	char *page = map_anonymous(PAGE, PROT_READ | PROT_WRITE);

	write_byte((void *)((uintptr_t)page | 0x5aUL << 56));
	CHECK(*(volatile char *)page);
	OK(munmap(page, PAGE));
}

static void jump(void *address)
{
	((void (*)(void))address)();
}

TEST(arm64, misaligned_code_is_a_bus_error)
{
	EQ(fault_of(jump, (char *)read_byte + 2).si_signo, SIGBUS);
}

static volatile bool saw_fpsimd;
static volatile unsigned frame_vector_bytes;

static void read_frame_records(int number, siginfo_t *info, void *context)
{
	const uint32_t *record = (void *)((ucontext_t *)context)->uc_mcontext.__reserved;

	/* Each record starts with its kind and its size. */
	for (; record[0]; record += record[1] / sizeof(*record)) {
		saw_fpsimd |= record[0] == FPSIMD_RECORD;
		if (record[0] == SVE_RECORD)
			frame_vector_bytes = record[2] & 0xffff;
	}
}

TEST(arm64, signal_frame_and_prctl_give_the_vector_length)
{
	unsigned long bytes = 0;

	if (getauxval(AT_HWCAP) & HWCAP_SVE) {
		__asm__ volatile(".arch_extension sve\nrdvl %0, 1" : "=r"(bytes));
		EQ(prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK, bytes);
	} else {
		FAILS(prctl(PR_SVE_GET_VL), EINVAL);
	}
	handle(SIGUSR1, read_frame_records, 0);
	raise(SIGUSR1);
	CHECK(saw_fpsimd);
	EQ(frame_vector_bytes, bytes);
}

static void resume_in_the_kernel(int number, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.pstate |= PSTATE_EL1H;
}

static void raise_user_signal(void *unused)
{
	raise(SIGUSR1);
}

TEST(arm64, bad_signal_frame_faults_the_program)
{
	handle(SIGUSR1, resume_in_the_kernel, 0);
	EQ(fault_of(raise_user_signal, NULL).si_signo, SIGSEGV);
}

/* pacia1716 does nothing on a CPU without pointer authentication. */
static void *sign(void *index)
{
	register void *pointer __asm__("x17");

	if (index)
		pin_to_nth_core((long)index);
	pointer = read_byte;
	__asm__ volatile("mov x16, 7; hint 8" : "+r"(pointer) : : "x16");
	return pointer;
}

TEST(arm64, threads_share_pointer_authentication_keys)
{
	EQ(join(spawn(sign, (void *)1)), sign(NULL));
	EQ(join(spawn(sign, (void *)2)), sign(NULL));
}
