/* arch.h for x86-64. The vector registers are those of AVX, or of SSE on a CPU without it. */
#include <linux/audit.h>
#include <string.h>
#include <ucontext.h>

#include "arch/arch.h"

const uint32_t arch_audit_id = AUDIT_ARCH_X86_64;
const uintptr_t arch_user_end = 1UL << 47;

#define EACH_VECTOR(instruction) \
	".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction "\n.endr\n"

#define VECTORS                                                                                  \
	"xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
		"xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

#define HOLD(move, vector)                                                                      \
	__asm__ volatile(                                                                       \
		EACH_VECTOR(move " \\n*32(%0), %%" vector                                       \
				 "\\n") "lock incl (%2)\n1: cmpl $0, (%3)\nje "                 \
					"1b\n" EACH_VECTOR(move " %%" vector "\\n, \\n*32(%1)") \
		:                                                                               \
		: "r"(before), "r"(after), "r"(holding), "r"(release)                           \
		: "memory", "cc", VECTORS)

bool arch_hold_vectors(int seed, atomic_int *holding, atomic_int *release)
{
	unsigned char before[16 * 32], after[sizeof(before)];

	for (unsigned i = 0; i < sizeof(before); i++)
		before[i] = seed * 37 + i + i / 256;
	memcpy(after, before, sizeof(before));
	if (__builtin_cpu_supports("avx"))
		HOLD("vmovdqu", "ymm");
	else
		HOLD("movdqu", "xmm");
	return !memcmp(before, after, sizeof(before));
}

void arch_clobber_vectors(void)
{
	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("vzeroall" ::: VECTORS);
	else
		__asm__ volatile(EACH_VECTOR("pxor %%xmm\\n, %%xmm\\n")::: VECTORS);
}

void arch_emit_return(void *code, uint16_t value)
{
	/* mov $value, %eax; ret */
	const unsigned char bytes[] = {0xb8, value & 0xff, value >> 8, 0, 0, 0xc3};

	memcpy(code, bytes, sizeof(bytes));
}

void arch_illegal_instruction(void *unused)
{
	__asm__ volatile("ud2" ::: "memory");
}

void arch_breakpoint(void *unused)
{
	__asm__ volatile("int3" ::: "memory");
}

void arch_step_over_illegal(void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

void arch_set_call_result(void *context, long result)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = result;
}
