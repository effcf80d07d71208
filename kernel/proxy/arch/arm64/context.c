/* The parts of arch.h that look into arm64's own structures. */

#include "proxy.h"

#include <asm/sigcontext.h>
#include <asm/ucontext.h>
#include <linux/audit.h>

const __u32 arch_audit_id = AUDIT_ARCH_AARCH64;

bool arch_is_dup2(long number __attribute__((unused)))
{
	return false;
}

__u64 *arch_resume_address(void *context)
{
	return &((struct ucontext *)context)->uc_mcontext.pc;
}
