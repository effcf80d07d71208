// Entering and leaving user mode. To Rust, `enter_user` is a function that returns when the thread traps,
// with the thread's registers back in its `Context` and the kind of vector in x0.

.macro x2_to_x29 action
    \action x2, x3, [x0, #16]
    \action x4, x5, [x0, #32]
    \action x6, x7, [x0, #48]
    \action x8, x9, [x0, #64]
    \action x10, x11, [x0, #80]
    \action x12, x13, [x0, #96]
    \action x14, x15, [x0, #112]
    \action x16, x17, [x0, #128]
    \action x18, x19, [x0, #144]
    \action x20, x21, [x0, #160]
    \action x22, x23, [x0, #176]
    \action x24, x25, [x0, #192]
    \action x26, x27, [x0, #208]
    \action x28, x29, [x0, #224]
.endm
.macro callee_saved action
    \action x19, x20, [sp, #32]
    \action x21, x22, [sp, #48]
    \action x23, x24, [sp, #64]
    \action x25, x26, [sp, #80]
    \action x27, x28, [sp, #96]
    \action x29, x30, [sp, #112]
.endm

.section .text.user_mode, "ax"
.balign 2048
.global exception_vectors
exception_vectors:
.rept 8
    b in_kernel
    .balign 128
.endr
// From a program: synchronous, IRQ, FIQ, SError.
.irp kind, 0, 1, 2, 3
    stp x0, x1, [sp]
    mov x1, #\kind
    b from_user
    .balign 128
.endr
// No program runs in AArch32.
.rept 3
    b in_kernel
    .balign 128
.endr
    b in_kernel

// x0: the context. The kernel's stack keeps room for x0 and x1, the context, and the callee-saved registers.
.global enter_user
enter_user:
    sub sp, sp, #128
    str x0, [sp, #16]
    callee_saved stp
    ldp x30, x1, [x0, #240]
    ldp x2, x3, [x0, #256]
    msr sp_el0, x1
    msr elr_el1, x2
    msr spsr_el1, x3
    x2_to_x29 ldp
    ldp x0, x1, [x0]
    eret
    // Keeps the CPU from running on past `eret` by speculation, with the program's registers.
    dsb nsh
    isb

// x1: the kind of vector.
from_user:
    ldr x0, [sp, #16]
    x2_to_x29 stp
    ldp x2, x3, [sp]
    stp x2, x3, [x0]
    mrs x2, sp_el0
    stp x30, x2, [x0, #240]
    mrs x2, elr_el1
    mrs x3, spsr_el1
    stp x2, x3, [x0, #256]
    mov x0, x1
    callee_saved ldp
    add sp, sp, #128
    ret

// The kernel's own stack may be what overflowed.
in_kernel:
    mov x0, sp
    ldr x1, =fatal_stack_top
    mov sp, x1
    bl {kernel_trap}
    .ltorg

.bss
.balign 16
    .skip 8192
fatal_stack_top:
.text
