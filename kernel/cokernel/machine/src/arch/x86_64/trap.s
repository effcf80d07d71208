// Entering and leaving user mode. To Rust, `enter_user` is a function that returns when the thread traps,
// with the thread's registers back in its `Context` and the vector in eax.

.macro each_register action, base
    \action r8, \base, 0
    \action r9, \base, 8
    \action r10, \base, 16
    \action r11, \base, 24
    \action r12, \base, 32
    \action r13, \base, 40
    \action r14, \base, 48
    \action r15, \base, 56
    \action rdi, \base, 64
    \action rsi, \base, 72
    \action rbp, \base, 80
    \action rbx, \base, 88
    \action rdx, \base, 96
    \action rcx, \base, 112
.endm
.macro store register, base, offset
    mov [\base + \offset], \register
.endm
.macro fetch register, base, offset
    mov \register, [\base + \offset]
.endm
.macro return_to_kernel
    mov rsp, gs:[{kernel_stack}]
    pop r15
    pop r14
    pop r13
    pop r12
    pop rbp
    pop rbx
    ret
.endm

.section .text.user_mode, "ax"
// rdi: the context. sil: whether `sysret` restores it exactly.
.global enter_user
enter_user:
    push rbx
    push rbp
    push r12
    push r13
    push r14
    push r15
    mov gs:[{kernel_stack}], rsp
    mov gs:[{context}], rdi
    mov rax, rdi
    test sil, sil
    each_register fetch, rax
    swapgs
    jz 2f
    mov rsp, [rax + {rsp}]
    mov rax, [rax + {rax}]
    sysretq
2:  push {user_data}
    push qword ptr [rax + {rsp}]
    push qword ptr [rax + {rflags}]
    push {user_code}
    push qword ptr [rax + {rip}]
    mov rax, [rax + {rax}]
    iretq

.global call_entry
call_entry:
    swapgs
    mov gs:[{scratch}], rsp
    mov rsp, gs:[{context}]
    each_register store, rsp
    mov [rsp + {rax}], rax
    mov [rsp + {rip}], rcx
    mov [rsp + {rflags}], r11
    mov rax, gs:[{scratch}]
    mov [rsp + {rsp}], rax
    mov eax, {call_vector}
    return_to_kernel

.text
// One stub of 16 bytes for each vector. Each leaves an error code and its vector on the stack.
.balign 16
.global vector_stubs
vector_stubs:
.set vector, 0
.rept 256
    .if vector == 2
    jmp nmi_entry
    .else
    .if vector != 8 && (vector < 10 || vector > 14) && vector != 17 && vector != 21 && vector != 29 && vector != 30
    push 0
    .endif
    .byte 0x68
    .long vector
    jmp trap_entry
    .endif
    .balign 16
    .set vector, vector + 1
.endr

// An NMI is meant for Linux, and may arrive between any two instructions: touch nothing. But with VMX on,
// it may be the module's call to stop. No program runs then, so GS is the kernel's.
nmi_entry:
    push rax
    mov rax, cr4
    bt eax, 13
    pop rax
    jc 2f
    iretq
2:  push 0
    push 2

trap_entry:
    cld
    test byte ptr [rsp + 24], 3
    jz 3f
    swapgs
    // No speculation may run on with the program's GS.
    lfence
    push rax
    mov rax, gs:[{context}]
    each_register store, rax
    pop qword ptr [rax + {rax}]
    pop rdx
    pop qword ptr [rax + {error_code}]
    pop qword ptr [rax + {rip}]
    pop rcx
    pop qword ptr [rax + {rflags}]
    pop qword ptr [rax + {rsp}]
    // The program may have set the alignment-check flag, which would turn SMAP off.
    push 2
    popfq
    mov eax, edx
    return_to_kernel

    // In the kernel: an interrupt that ends `halt`, or a fault that ends everything.
3:  push rax
    push rcx
    push rdx
    push rsi
    push rdi
    push r8
    push r9
    push r10
    push r11
    lea rdi, [rsp + 72]
    call {kernel_trap}
    pop r11
    pop r10
    pop r9
    pop r8
    pop rdi
    pop rsi
    pop rdx
    pop rcx
    pop rax
    add rsp, 16
    iretq
