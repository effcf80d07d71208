/* The parts of arch.h that look into x86-64's own structures. */

#include "proxy.h"

#include <asm/sigcontext.h>
#include <asm/ucontext.h>
#include <linux/audit.h>

const __u32 arch_audit_id = AUDIT_ARCH_X86_64;

bool arch_is_dup2(long number)
{
	return number == __NR_dup2;
}

__u64 *arch_resume_address(void *context)
{
	return &((struct ucontext *)context)->uc_mcontext.rip;
}
