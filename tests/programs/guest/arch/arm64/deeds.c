// SPDX-License-Identifier: GPL-2.0
/* The misdeeds of an arm64 guest, which has neither ports nor triple faults. */

#include <linux/arm-smccc.h>
#include <linux/kdebug.h>
#include <linux/notifier.h>
#include <linux/ptrace.h>

#include "misdeed.h"

#define UNKNOWN_HYPERCALL 0xc6005ce0

static bool faulted;

/* Linux has no fix-up for an undefined instruction, but resumes after an oops that is claimed. */
static int step_over(struct notifier_block *block, unsigned long event, void *data)
{
	struct die_args *oops = data;

	oops->regs->pc += 4;
	WRITE_ONCE(faulted, true);
	return NOTIFY_STOP;
}

static int use_unknown_register(void)
{
	static struct notifier_block on_oops = {.notifier_call = step_over};

	WRITE_ONCE(faulted, false);
	register_die_notifier(&on_oops);
	/* This range belongs to the CPU's maker. */
	asm volatile("mrs xzr, s3_7_c15_c15_7" : : : "memory");
	unregister_die_notifier(&on_oops);
	return READ_ONCE(faulted) ? 0 : -EPROTO;
}

static int make_unknown_hypercall(void)
{
	struct arm_smccc_res result;

	arm_smccc_hvc(UNKNOWN_HYPERCALL, 0, 0, 0, 0, 0, 0, 0, &result);
	return (int)result.a0 == SMCCC_RET_NOT_SUPPORTED ? 0 : -EPROTO;
}

const struct deed arch_deeds[] = {
	{"register", use_unknown_register},
	{"hypercall", make_unknown_hypercall},
	{},
};
