// The ways into the monitor: from a boot loader, from UEFI, and from the firmware's PSCI.

.macro address register, symbol
    adrp \register, \symbol
    add \register, \register, :lo12:\symbol
.endm

.macro relocate_self
    address x2, image_start
    bl apply_relocations
.endm

.text
// Fixes the pointers in the copy of the image at x2. They are all R_AARCH64_RELATIVE. Keeps x0 and x1.
.global apply_relocations
apply_relocations:
    address x3, relocations_start
    address x4, relocations_end
1:  cmp x3, x4
    b.hs 2f
    ldr x5, [x3], #16
    ldr x6, [x3], #8
    add x6, x6, x2
    str x6, [x2, x5]
    b 1b
2:  ret

// The MMU is off, and x0 is the device tree.
direct_entry:
    relocate_self
    address x1, boot_stack_top
    mov sp, x1
    b {direct_main}

efi_entry:
    mov x7, x30
    relocate_self
    mov x30, x7
    b {efi_main}

// Turns the MMU off and continues at `core_entry` of the copy at x0, as the boot core. Both copies have
// been cleaned to the point of coherency.
.global enter_copy
enter_copy:
    msr daifset, #0xf
    address x1, core_entry
    address x2, image_start
    sub x1, x1, x2
    add x1, x1, x0
    mrs x2, sctlr_el2
    bic x2, x2, #1
    msr sctlr_el2, x2
    isb                             // UEFI's tables may forbid executing the copy.
    mov x0, #-1
    br x1

// A core arrives here at EL2 with its MMU off, and with its slot in x0, or -1 at boot. It reads only
// `ROOT`, which never changes and is clean, before its caches are on.
.global core_entry
core_entry:
    msr daifset, #0xf
    mov x1, #1 << 31
    msr hcr_el2, x1                 // E2H is 0, which decides the layout of the registers below.
    isb
    address x1, vectors
    msr vbar_el2, x1
    mov x1, #{mair}
    msr mair_el2, x1
    mrs x1, id_aa64mmfr0_el1
    and x1, x1, #0xf
    mov x2, #5                      // At most 48 physical address bits.
    cmp x1, x2
    csel x1, x1, x2, lo
    ldr x2, ={tcr}
    orr x1, x2, x1, lsl #16
    msr tcr_el2, x1
    address x1, {root}
    ldr x1, [x1]
    msr ttbr0_el2, x1
    isb                             // The walker must have the new registers before the TLB is emptied.
    tlbi alle2                      // What UEFI or a reset left there is not ours,
    ic iallu                        // and neither are the instructions cached for these addresses.
    dsb nsh                         // Both must complete before the MMU is on.
    isb
    ldr x1, ={sctlr}
    msr sctlr_el2, x1
    isb                             // The stack must only be touched through the caches.

    msr spsel, #1
    tbnz x0, #63, 1f
    address x1, image_start
    add x1, x1, #{stacks_offset}
    add x2, x0, #1
    mov x3, #{stack_size}
    madd x1, x2, x3, x1
    mov sp, x1
    b {core_main}
1:  address x1, boot_stack_top
    mov sp, x1
    b {boot_core_main}

// Calls the function in x0, which never returns, with x1 and a context. Entering `resume_caller` with
// that context in x0, at any exception level, returns to our caller.
.global suspend_caller
suspend_caller:
    stp x29, x30, [sp, #-96]!
    callee_saved stp
    mov x2, x0
    mov x0, x1
    mov x1, sp
    br x2

.global resume_caller
resume_caller:
    mov sp, x0
    callee_saved ldp
    ldp x29, x30, [sp], #96
    ret
.ltorg

// The monitor's state is built on this stack, so it is larger than the others.
.bss
.balign 16
    .skip 640 << 10
boot_stack_top:
