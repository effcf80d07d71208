// The image's header and entry. PSCI starts every core here, at the image's physical address, with its
// MMU off and its index in x0.

.macro constant register, value
    movz \register, #((\value) >> 48) & 0xffff, lsl #48
    movk \register, #((\value) >> 32) & 0xffff, lsl #32
    movk \register, #((\value) >> 16) & 0xffff, lsl #16
    movk \register, #(\value) & 0xffff
.endm
// Points slot x2 of the table `upper` at the table `lower`.
.macro link_table upper, lower
    adrp x3, \upper
    adrp x4, \lower
    orr x4, x4, #3
    str x4, [x3, x2, lsl #3]
.endm

.section .text.boot, "ax"
    b 2f
    .balign 8
    .quad {magic}
    .long {abi_version}
    .long {machine}
    .quad image_file_size
    .quad image_memory_size

2:  mov x1, x0
    adr x0, 2b
    and x0, x0, #{block_mask}
    mrs x2, CurrentEL
    cmp x2, #8
    b.ne 5f

    // No monitor is here, so open to EL1 all that EL2 could trap, and go there.
    constant x2, 0x30080000000              // HCR_EL2: 64-bit EL1, pointer authentication
    mrs x3, S3_0_C0_C7_4                    // if ID_AA64MMFR4_EL1.E2H0 is negative, E2H acts as 1 whatever it reads
    ubfx x3, x3, #27, #1
    bfi x2, x3, #34, #1
    msr hcr_el2, x2
    isb                                     // HCR_EL2 decides the layout of the registers below
    constant x2, {sctlr_off}
    mrs x3, hcr_el2
    tbnz x3, #34, 10f
    msr sctlr_el1, x2
    mov x2, #3                              // CNTHCTL_EL2: the physical counter and timer
    mov x6, #0x33ff                         // CPTR_EL2: floating point, and the bit that adds SVE
    mov x7, #1 << 8
    b 11f
10: msr S3_5_C1_C0_0, x2                    // the same, on a CPU whose HCR_EL2.E2H is fixed at 1
    mov x2, #3 << 10
    mov x6, #3 << 20
    mov x7, #3 << 16
11: msr cnthctl_el2, x2
    msr cntvoff_el2, xzr
    msr hstr_el2, xzr
    msr vttbr_el2, xzr
    mrs x2, mdcr_el2
    and x2, x2, #0x1f                       // keep the number of counters, and trap nothing
    msr mdcr_el2, x2
    mrs x2, midr_el1
    msr vpidr_el2, x2
    mrs x2, mpidr_el1
    msr vmpidr_el2, x2
    mov x2, #0xf                            // ICC_SRE_EL2: the GIC's system registers, for EL1 too
    msr S3_4_C12_C9_5, x2
    isb                                     // ICH_HCR_EL2 exists only once they are on
    msr S3_4_C12_C11_0, xzr
    msr cptr_el2, x6
    mrs x3, id_aa64pfr0_el1
    tst x3, #0xf << 32
    b.eq 3f
    eor x6, x6, x7
    msr cptr_el2, x6
    isb                                     // ZCR_EL2 traps until that is in effect
    mov x2, #0xf                            // vectors of any length
    msr S3_4_C1_C2_0, x2
3:  mrs x3, id_aa64mmfr0_el1
    tst x3, #0xf << 56
    b.eq 4f
    msr S3_4_C1_C1_4, xzr                   // fine-grained traps, whose reset values are unknown
    msr S3_4_C1_C1_5, xzr
    msr S3_4_C1_C1_6, xzr
    msr S3_4_C3_C1_4, xzr
    msr S3_4_C3_C1_5, xzr
4:  mrs x3, id_aa64mmfr1_el1
    tst x3, #0xf << 40
    b.eq 12f
    msr S3_4_C1_C2_2, xzr                   // HCRX_EL2, likewise
12: mov x2, #0x3c5                          // EL1 on its own stack, with everything masked
    msr spsr_el2, x2
    adr x2, 5f
    msr elr_el2, x2
    eret

    // Only the first core builds the boot tables: later, stores that bypass the caches would not be coherent.
5:  cbnz x1, 8f
    // One root serves both halves, so the first block appears where it is and in the direct map.
    ubfx x2, x0, #39, #9
    link_table boot_root, boot_block_gigabytes
    ubfx x2, x0, #30, #9
    link_table boot_block_gigabytes, boot_block_pages
    ubfx x2, x0, #21, #9
    adrp x3, boot_block_pages
    add x5, x0, #0x701                      // a block: normal memory, inner shareable, accessed
    mov x4, x5
6:  str x4, [x3, x2, lsl #3]
    add x4, x4, #1 << 21
    add x2, x2, #1
    tst x2, #63
    b.ne 6b
    // Its first large page, with the image, appears again where the image is linked.
    mov x2, #511
    link_table boot_root, boot_image_gigabytes
    mov x2, #510
    link_table boot_image_gigabytes, boot_image_pages
    adrp x3, boot_image_pages
    str x5, [x3]

    // The stores went past the caches, but walks will go through them, and Linux's mapping of this memory
    // may have drawn the old zeros in by speculation. Finish the stores, and then drop those lines.
    dsb sy
    mrs x2, ctr_el0
    ubfx x2, x2, #16, #4
    mov x3, #4
    lsl x3, x3, x2
    adrp x2, boot_root
    adrp x4, empty_root
7:  dc ivac, x2
    add x2, x2, x3
    cmp x2, x4
    b.lo 7b
    dsb sy

8:  constant x2, {mair}
    msr mair_el1, x2
    constant x2, {tcr}
    mrs x3, id_aa64mmfr0_el1                // the physical address size, up to 48 bits
    and x3, x3, #0xf
    mov x4, #5
    cmp x3, x4
    csel x3, x3, x4, lo
    bfi x2, x3, #32, #3
    msr tcr_el1, x2
    adrp x2, boot_root
    msr ttbr0_el1, x2
    msr ttbr1_el1, x2
    // Nothing that this core cached for its last owner may survive, and the registers above must be in
    // effect, before the MMU goes on.
    tlbi vmalle1
    ic iallu
    dsb nsh
    isb
    constant x2, {sctlr_on}
    msr sctlr_el1, x2
    isb                                     // the next instruction is fetched through the tables

    msr spsel, #1
    ldr x2, =boot_stack_top
    mov sp, x2
    ldr x2, ={start}
    mov x29, xzr
    blr x2
    .ltorg

// Swaps the kernel's tables for the root in x0. The two map the image with pages of different sizes, and
// a TLB must never hold both ("Using break-before-make when updating translation table entries" in the
// Arm ARM). So this runs from the identity map, with no kernel tables at all in between.
.global swap_kernel_tables
swap_kernel_tables:
    mrs x1, ttbr0_el1
    and x1, x1, #{block_mask}
    adr x2, 9f
    bfxil x1, x2, #0, #21
    br x1
9:  adrp x1, empty_root
    msr ttbr1_el1, x1
    isb                                     // no walk may refill the TLB after the invalidation
    tlbi vmalle1
    dsb nsh
    msr ttbr1_el1, x0
    isb
    ldr x2, =1f
    br x2
    // The identity map goes too, since programs use those addresses.
1:  msr ttbr0_el1, x1
    isb
    tlbi vmalle1
    dsb nsh
    isb
    ret
    .ltorg

.section .bss.boot, "aw", @nobits
.balign 4096
boot_root:              .skip 4096
boot_block_gigabytes:   .skip 4096
boot_block_pages:       .skip 4096
boot_image_gigabytes:   .skip 4096
boot_image_pages:       .skip 4096
empty_root:             .skip 4096
                        .skip 32768
boot_stack_top:
.text
