// SPDX-License-Identifier: GPL-2.0
/* The misdeeds of an x86-64 guest. */

#include <linux/io.h>
#include <linux/kvm_para.h>

#include <asm/desc.h>
#include <asm/msr.h>

#include "misdeed.h"

#define UNKNOWN_MSR 0x5ce00000
#define UNKNOWN_PORT 0x5ce0
#define UNKNOWN_HYPERCALL 0x5ce0

static int use_unknown_register(void)
{
	u64 value;

	return rdmsrl_safe(UNKNOWN_MSR, &value) && wrmsrl_safe(UNKNOWN_MSR, 1) ? 0 : -EPROTO;
}

static int use_unknown_port(void)
{
	outl(0, UNKNOWN_PORT);
	return inb(UNKNOWN_PORT) == U8_MAX && inl(UNKNOWN_PORT) == U32_MAX ? 0 : -EPROTO;
}

static int make_unknown_hypercall(void)
{
	return kvm_hypercall0(UNKNOWN_HYPERCALL) < 0 ? 0 : -EPROTO;
}

static int triple_fault(void)
{
	const struct desc_ptr no_handlers = {};

	local_irq_disable();
	native_load_idt(&no_handlers);
	asm volatile("int $0x80");
	return -EPROTO;
}

const struct deed arch_deeds[] = {
	{"register", use_unknown_register},
	{"port", use_unknown_port},
	{"hypercall", make_unknown_hypercall},
	{"triple-fault", triple_fault},
	{},
};
