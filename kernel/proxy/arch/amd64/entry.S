/* The parts of arch.h that C cannot express. */

#include <asm/unistd.h>

#include "assembly.h"

	/* From a number in %rdi and an array in %rsi to the registers of a system call. */
	.macro	load_call
	movq	%rdi, %rax
	movq	0(%rsi), %rdi
	movq	16(%rsi), %rdx
	movq	24(%rsi), %r10
	movq	32(%rsi), %r8
	movq	40(%rsi), %r9
	movq	8(%rsi), %rsi
	.endm

	.text
function _start
	xorl	%ebp, %ebp
	movq	%rsp, %rdi
	call	proxy_main

function arch_syscall
	load_call
	syscall
	ret

function arch_cancellable_syscall
	movq	%rdx, %r11
	load_call
function window_start
	cmpw	$0, (%r11)
	jne	window_cancelled
	syscall
function window_end
	ret
function window_cancelled
	movq	not_started(%rip), %rax
	ret

function arch_start_thread
	movq	%rdx, %r9
	movq	%rcx, %r10
	movl	$__NR_clone, %eax
	syscall
	testq	%rax, %rax
	jz	1f
	ret
1:	xorl	%ebp, %ebp
	call	*%r9
	ud2

function arch_run_on_stack
	movq	%rdi, %rsp
	call	*%rsi
	ud2

function arch_signal_return
	movl	$__NR_rt_sigreturn, %eax
	syscall
