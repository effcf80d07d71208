// The image's header and entry. The module starts every core here, at the image's physical address,
// with the first block's address in rdi and the core's index in rsi.

.section .text.boot, "ax"
    jmp 2f
    .balign 8
    .quad {magic}
    .long {abi_version}
    .long {machine}
    .quad image_file_size
    .quad image_memory_size

// Points the slot for the address in rdi, of the table `upper`, at the table `lower`.
.macro link_table upper, lower, shift, first
    mov rcx, rdi
    shr rcx, \shift
    and ecx, 511
    lea rdx, [rip + \upper]
    lea rax, [rip + \lower + 3]
    mov [rdx + rcx * 8 + \first * 8], rax
.endm

2:  cld
    // The module's descriptor tables, in low memory, serve until `catch_faults` has loaded ours.
    lea rax, [rip + boot_block_gigabytes + 3]
    mov [rip + boot_root], rax
    lea rax, [rip + boot_low_pages + 3]
    mov [rip + boot_block_gigabytes], rax
    mov qword ptr [rip + boot_low_pages], 0x83
    mov qword ptr [rip + boot_block_pages], 0x83

    // The first block appears twice through the same tables: where it is, and in the direct map.
    link_table boot_root, boot_block_gigabytes, 39, 0
    link_table boot_root, boot_block_gigabytes, 39, 256
    link_table boot_block_gigabytes, boot_block_pages, 30, 0
    mov rcx, rdi
    shr rcx, 21
    and ecx, 511
    lea rdx, [rip + boot_block_pages]
    lea rax, [rdi + 0x83]
3:  mov [rdx + rcx * 8], rax
    add rax, 1 << 21
    inc ecx
    test ecx, 63
    jnz 3b

    // Its first large page, with the image, appears again where the image is linked.
    lea rax, [rip + boot_image_gigabytes + 3]
    mov [rip + boot_root + 511 * 8], rax
    lea rax, [rip + boot_image_pages + 3]
    mov [rip + boot_image_gigabytes + 510 * 8], rax
    lea rax, [rdi + 0x83]
    mov [rip + boot_image_pages], rax

    lea rax, [rip + boot_root]
    mov cr3, rax
    mov rsp, offset boot_stack_top
    mov rax, offset {start}
    xor ebp, ebp
    call rax

.section .bss.boot, "aw", @nobits
.balign 4096
boot_root:              .skip 4096
boot_block_gigabytes:   .skip 4096
boot_block_pages:       .skip 4096
boot_low_pages:         .skip 4096
boot_image_gigabytes:   .skip 4096
boot_image_pages:       .skip 4096
                        .skip 32768
boot_stack_top:

.text
