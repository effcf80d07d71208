/* What the suite needs from a CPU. Each directory here implements it, and may add cases of its own.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The value of seccomp_data.arch for native calls. */
extern const uint32_t arch_audit_id;

/* The first address above user space. */
extern const uintptr_t arch_user_end;

/* Fills every vector register from `seed`, counts itself in `*holding`, spins until `*release` is
 * set, and says whether the registers survived. */
bool arch_hold_vectors(int seed, atomic_int *holding, atomic_int *release);

/* Overwrites every vector register. */
void arch_clobber_vectors(void);

/* Writes a function that returns `value`, and makes it visible to instruction fetch. */
void arch_emit_return(void *code, uint16_t value);

void arch_illegal_instruction(void *unused);
void arch_breakpoint(void *unused);

/* Makes the interrupted code resume after arch_illegal_instruction's instruction. */
void arch_step_over_illegal(void *context);

/* Sets what an interrupted system call returns. */
void arch_set_call_result(void *context, long result);
