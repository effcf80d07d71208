/* arch.h for arm64. The vector registers are those of SVE, with its predicates, or of NEON on a CPU
 * without it. */
#include <linux/audit.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "arch/arch.h"
#include "arm64.h"

const uint32_t arch_audit_id = AUDIT_ARCH_AARCH64;
const uintptr_t arch_user_end = 1UL << 48;

#define LONGEST_VECTOR 256

#define FIRST_16 "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define EACH_PREDICATE(instruction) ".irp n," FIRST_16 "\n" instruction "\n.endr\n"
#define EACH_VECTOR(instruction)                                                            \
	".irp n," FIRST_16 ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" instruction \
	"\n.endr\n"

#define VECTORS                                                                                 \
	"v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", \
		"v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",    \
		"v25", "v26", "v27", "v28", "v29", "v30", "v31"

struct registers {
	unsigned char vectors[32 * LONGEST_VECTOR];
	/* The 16 predicates, then the first-fault register, at the thread's vector length. */
	unsigned char predicates[17 * LONGEST_VECTOR / 8];
};

#define COUNT_AND_SPIN                                                           \
	"1: ldxr w9, [%[holding]]\nadd w9, w9, 1\nstlxr w10, w9, [%[holding]]\n" \
	"cbnz w10, 1b\n2: ldar w9, [%[release]]\ncbz w9, 2b\n"

#define HOLD(load, store)                                                                      \
	__asm__ volatile(EXTENSIONS load COUNT_AND_SPIN store                                  \
			 :                                                                     \
			 : [before] "r"(before.vectors), [after] "r"(after.vectors),           \
			   [p_before] "r"(before.predicates), [p_after] "r"(after.predicates), \
			   [holding] "r"(holding), [release] "r"(release)                      \
			 : "memory", "cc", "x9", "x10", VECTORS)

/* The first-fault register takes only a run of ones from bit 0, so it gets one of its own. */
#define LOAD_SVE                                                                        \
	"ptrue p0.b, vl5\nwrffr p0.b\nstr p0, [%[p_before], 16, mul vl]\n" EACH_VECTOR( \
		"ldr z\\n, [%[before], \\n, mul vl]")                                   \
		EACH_PREDICATE("ldr p\\n, [%[p_before], \\n, mul vl]")

#define STORE_SVE                                             \
	EACH_VECTOR("str z\\n, [%[after], \\n, mul vl]")      \
	EACH_PREDICATE("str p\\n, [%[p_after], \\n, mul vl]") \
	"rdffr p0.b\nstr p0, [%[p_after], 16, mul vl]\n"

bool arch_hold_vectors(int seed, atomic_int *holding, atomic_int *release)
{
	struct registers before, after;

	for (unsigned i = 0; i < sizeof(before); i++)
		((unsigned char *)&before)[i] = seed * 37 + i + i / 256;
	after = before;
	if (has_sve())
		HOLD(LOAD_SVE, STORE_SVE);
	else
		HOLD(EACH_VECTOR("ldr q\\n, [%[before], 16 * \\n]"),
		     EACH_VECTOR("str q\\n, [%[after], 16 * \\n]"));
	return !memcmp(&before, &after, sizeof(before));
}

void arch_clobber_vectors(void)
{
	/* Writing a NEON register clears the rest of its SVE vector. */
	__asm__ volatile(EACH_VECTOR("movi v\\n\\().16b, 0")::: VECTORS);
	if (has_sve())
		__asm__ volatile(EXTENSIONS EACH_PREDICATE("pfalse p\\n\\().b") "setffr");
}

void arch_emit_return(void *code, uint16_t value)
{
	/* movz w0, #value; ret */
	const uint32_t words[] = {0x52800000 | value << 5, 0xd65f03c0};

	memcpy(code, words, sizeof(words));
	__builtin___clear_cache(code, (char *)code + sizeof(words));
}

void arch_illegal_instruction(void *unused)
{
	__asm__ volatile("udf 0" ::: "memory");
}

void arch_breakpoint(void *unused)
{
	__asm__ volatile("brk 0" ::: "memory");
}

void arch_step_over_illegal(void *context)
{
	((ucontext_t *)context)->uc_mcontext.pc += 4;
}

void arch_set_call_result(void *context, long result)
{
	((ucontext_t *)context)->uc_mcontext.regs[0] = result;
}

void *frame_record(void *context, uint32_t magic)
{
	struct _aarch64_ctx *record = (void *)((ucontext_t *)context)->uc_mcontext.__reserved;

	while (record->magic && record->magic != magic)
		record = (void *)((char *)record + record->size);
	return record->magic ? record : NULL;
}
