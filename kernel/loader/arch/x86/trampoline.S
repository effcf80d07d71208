/* SPDX-License-Identifier: GPL-2.0 */
/* Never run in place: core.c copies this to TRAMPOLINE_ADDRESS. */

#include <asm/msr-index.h>
#include <asm/page_types.h>
#include <asm/processor-flags.h>

#include "trampoline.h"

#define AT(label) (TRAMPOLINE_ADDRESS + label - skerry_trampoline)
#define FIELD(offset) (TRAMPOLINE_ADDRESS + offset)

#define CODE64 0x08
#define DATA 0x10
#define CODE32 0x18
#define EXCEPTIONS 32
#define MACHINE_CHECK 18

	.section .rodata
	.balign 16
	.globl skerry_trampoline, skerry_trampoline_end

	.code16
skerry_trampoline:
	cli
	cld
	xorw	%ax, %ax
	movw	%ax, %ds
	lgdtl	AT(gdt_pointer)
	/* This also turns the caches on. */
	movl	$(X86_CR0_PE | X86_CR0_ET | X86_CR0_NE), %eax
	movl	%eax, %cr0
	ljmpl	$CODE32, $AT(protected_mode)

	.code32
protected_mode:
	movl	$DATA, %eax
	movl	%eax, %ds
	movl	%eax, %es
	movl	%eax, %ss
	movl	$X86_CR4_PAE, %eax
	movl	%eax, %cr4
	movl	FIELD(ORDERS_PAGE_TABLE), %eax
	movl	%eax, %cr3
	movl	$MSR_EFER, %ecx
	movl	$EFER_LME, %eax
	xorl	%edx, %edx
	wrmsr
	movl	%cr0, %eax
	orl	$X86_CR0_PG, %eax
	movl	%eax, %cr0
	ljmp	$CODE64, $AT(long_mode)

	.code64
long_mode:
	movl	$FIELD(PAGE_SIZE), %esp
	lidt	AT(idt_pointer)
	/* Without this bit, a machine check that is broadcast to all CPUs shuts the node down. */
	movl	$(X86_CR4_PAE | X86_CR4_MCE), %eax
	movq	%rax, %cr4

	/* The APIC id comes from the topology leaf or, on a CPU without one, from leaf 1. */
	xorl	%eax, %eax
	cpuid
	cmpl	$0xb, %eax
	jb	1f
	movl	$0xb, %eax
	xorl	%ecx, %ecx
	cpuid
	testl	%ebx, %ebx
	jnz	2f
1:	movl	$1, %eax
	cpuid
	shrl	$24, %ebx
	movl	%ebx, %edx
2:	cmpl	FIELD(ORDERS_APIC_ID), %edx
	jne	park

	movq	FIELD(ORDERS_ENTRY), %rbx
	movq	FIELD(ORDERS_BLOCK), %rdi
	movl	FIELD(ORDERS_INDEX), %esi
	movl	FIELD(ORDERS_MSR), %ecx
	movl	FIELD(ORDERS_MSR_VALUE), %eax
	movl	FIELD(ORDERS_MSR_VALUE + 4), %edx
	movl	$1, FIELD(ORDERS_TAKEN)
	testq	%rbx, %rbx
	jz	3f
	jmp	*%rbx

3:	jrcxz	park
	wrmsr

/* Also the handler of NMIs and exceptions. It never returns, so all CPUs can share one stack. */
park:
	movl	$FIELD(PAGE_SIZE), %esp
	hlt
	jmp	park

/* As Linux does on an offline CPU: leave the event to the others, and be ready for the next. */
machine_check:
	movl	$MSR_IA32_MCG_STATUS, %ecx
	xorl	%eax, %eax
	xorl	%edx, %edx
	wrmsr
	jmp	park

	.balign 16
gdt:
	.quad	0
	.quad	0x00af9b000000ffff	/* CODE64 */
	.quad	0x00cf93000000ffff	/* DATA */
	.quad	0x00cf9b000000ffff	/* CODE32 */
gdt_pointer:
	.word	gdt_pointer - gdt - 1
	.long	AT(gdt)

	.macro	gate handler
	.word	AT(\handler), CODE64, 0x8e00, 0
	.quad	0
	.endm

	.balign 16
idt:
	.rept	MACHINE_CHECK
	gate	park
	.endr
	gate	machine_check
	.rept	EXCEPTIONS - MACHINE_CHECK - 1
	gate	park
	.endr
idt_pointer:
	.word	idt_pointer - idt - 1
	.quad	AT(idt)

	/* The assembler refuses to move backwards, so the code cannot grow into the orders. */
	.org	skerry_trampoline + ORDERS
skerry_trampoline_end:
