// The world switch: `run_el1` enters EL1, and returns when that traps: with 1 for an interrupt, and otherwise 0.

// Moves x19 to x28 to or from a frame, above its frame record.
.macro callee_saved move
    \move x19, x20, [sp, #16]
    \move x21, x22, [sp, #32]
    \move x23, x24, [sp, #48]
    \move x25, x26, [sp, #64]
    \move x27, x28, [sp, #80]
.endm

// Moves x2 to x29 to or from the `Registers` at x0.
.macro general move
    \move x2, x3, [x0, #16]
    \move x4, x5, [x0, #32]
    \move x6, x7, [x0, #48]
    \move x8, x9, [x0, #64]
    \move x10, x11, [x0, #80]
    \move x12, x13, [x0, #96]
    \move x14, x15, [x0, #112]
    \move x16, x17, [x0, #128]
    \move x18, x19, [x0, #144]
    \move x20, x21, [x0, #160]
    \move x22, x23, [x0, #176]
    \move x24, x25, [x0, #192]
    \move x26, x27, [x0, #208]
    \move x28, x29, [x0, #224]
.endm

.text
.global run_el1
run_el1:
    stp x29, x30, [sp, #-96]!
    callee_saved stp
    msr tpidr_el2, x0
    ldp x1, x2, [x0, #{pc}]
    msr elr_el2, x1
    msr spsr_el2, x2
    general ldp
    ldr x30, [x0, #240]
    ldp x0, x1, [x0]
    eret
    dsb nsh                         // Never executed: some CPUs speculate straight past an `eret`.
    isb

// x0 and x1 are on the stack, and x1 has the result.
trapped:
    mrs x0, tpidr_el2
    general stp
    str x30, [x0, #240]
    ldp x2, x3, [sp], #16
    stp x2, x3, [x0]
    mrs x2, elr_el2
    mrs x3, spsr_el2
    stp x2, x3, [x0, #{pc}]
    mov x0, x1
    callee_saved ldp
    ldp x29, x30, [sp], #96
    ret

// Only traps from below are expected. Interrupts and SErrors are among them only in a guest.
.balign 2048
vectors:
.rept 2
    .rept 4
        .balign 128
        b {unexpected}
    .endr
.endr
.rept 2
    .irp interrupt, 0, 1, 1, 0
        .balign 128
        stp x0, x1, [sp, #-16]!
        mov x1, #\interrupt
        b trapped
    .endr
.endr
