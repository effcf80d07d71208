/* The parts of arch.h that look into x86-64's own structures. */

#include "proxy.h"

#include <asm/sigcontext.h>
#include <asm/ucontext.h>
#include <linux/audit.h>

#pragma GCC visibility push(hidden)

/* Shared with entry.S. */
extern const char window_start[], window_end[], window_cancelled[];
const long not_started = -(long)SKERRY_CALL_NOT_STARTED;

const __u32 arch_audit_id = AUDIT_ARCH_X86_64;

void arch_cancel_call(void *context)
{
	__u64 *next = &((struct ucontext *)context)->uc_mcontext.rip;

	if (*next >= (__u64)window_start && *next < (__u64)window_end)
		*next = (__u64)window_cancelled;
}
