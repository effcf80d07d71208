/* The parts of arch.h that C cannot express. */

#include <asm/unistd.h>

#include "assembly.h"

	/* From a number in x0 and an array in x1 to the registers of a system call. */
	.macro	load_call
	mov	x8, x0
	ldp	x4, x5, [x1, #32]
	ldp	x2, x3, [x1, #16]
	ldp	x0, x1, [x1]
	.endm

	.text
	.balign	4
function _start
	mov	x29, xzr
	mov	x0, sp
	bl	proxy_main

function arch_syscall
	load_call
	svc	#0
	ret

function arch_cancellable_syscall
	mov	x9, x2
	load_call
function window_start
	ldrh	w10, [x9]
	cbnz	w10, window_cancelled
	svc	#0
function window_end
	ret
function window_cancelled
	adrp	x0, not_started
	ldr	x0, [x0, #:lo12:not_started]
	ret

function arch_start_thread
	mov	x9, x2
	mov	x4, x3
	mov	x8, #__NR_clone
	svc	#0
	cbz	x0, 1f
	ret
1:	mov	x29, xzr
	blr	x9
	udf	#0

function arch_run_on_stack
	mov	sp, x0
	blr	x1
	udf	#0

function arch_signal_return
	mov	x8, #__NR_rt_sigreturn
	svc	#0
