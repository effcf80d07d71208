/* arch.h for arm64. The vector registers are those of SVE, or of NEON on a CPU without it. */
#include <linux/audit.h>
#include <string.h>
#include <sys/auxv.h>
#include <ucontext.h>

#include "arch/arch.h"

const uint32_t arch_audit_id = AUDIT_ARCH_AARCH64;
const uintptr_t arch_user_end = 1UL << 48;

/* clang-format off */
#define EACH_PREDICATE(instruction) \
	".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction "\n.endr\n"
#define EACH_VECTOR(instruction) EACH_PREDICATE(instruction) \
	".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" instruction "\n.endr\n"

#define VECTORS \
	"v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", \
	"v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", \
	"v27", "v28", "v29", "v30", "v31"

#define SVE ".arch_extension sve\n"
/* The predicates lie below the address, and the vectors above it. */
#define MOVE_SVE(move, base) \
	EACH_VECTOR(move " z\\n, [" base ", #\\n, mul vl]") \
	EACH_PREDICATE(move " p\\n, [" base ", #\\n - 16, mul vl]")
#define MOVE_NEON(move, base) EACH_VECTOR(move " q\\n, [" base ", #\\n * 16]")

#define HOLD(prefix, move) __asm__ volatile( \
	prefix move("ldr", "%0") \
	"1: ldxr w9, [%2]; add w9, w9, 1; stxr w10, w9, [%2]; cbnz w10, 1b\n" \
	"2: ldar w9, [%3]; cbz w9, 2b\n" \
	move("str", "%1") \
	: : "r"(before + PREDICATE_BYTES), "r"(after + PREDICATE_BYTES), "r"(holding), "r"(release) \
	: "memory", "x9", "x10", VECTORS)
/* clang-format on */

/* For the longest vectors that the architecture allows. */
#define VECTOR_BYTES (32 * 256)
#define PREDICATE_BYTES (16 * 32)

static bool has_sve(void)
{
	return getauxval(AT_HWCAP) & HWCAP_SVE;
}

bool arch_hold_vectors(int seed, atomic_int *holding, atomic_int *release)
{
	_Alignas(16) unsigned char before[PREDICATE_BYTES + VECTOR_BYTES], after[sizeof(before)];

	for (unsigned i = 0; i < sizeof(before); i++)
		before[i] = seed * 37 + i + i / 256;
	memcpy(after, before, sizeof(before));
	if (has_sve())
		HOLD(SVE, MOVE_SVE);
	else
		HOLD("", MOVE_NEON);
	return !memcmp(before, after, sizeof(before));
}

void arch_clobber_vectors(void)
{
	__asm__ volatile(EACH_VECTOR("movi v\\n\\().16b, 0")::: VECTORS);
	if (has_sve())
		__asm__ volatile(SVE EACH_PREDICATE("pfalse p\\n\\().b"));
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
