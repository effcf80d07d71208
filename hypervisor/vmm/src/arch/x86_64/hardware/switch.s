// Entering a guest. To Rust, each is a function that returns at the exit. rdi points at the guest's
// registers, in the order of their numbers. The control block has rsp, and under SVM rax too.

.macro guest_registers action
    \action rcx, 1
    \action rdx, 2
    \action rbx, 3
    \action rbp, 5
    \action rsi, 6
    .irp number, 8, 9, 10, 11, 12, 13, 14, 15
    \action r\number, \number
    .endr
.endm
.macro load_guest register, number
    mov \register, [rdi + 8 * \number]
.endm
.macro store_guest register, number
    mov [rdi + 8 * \number], \register
.endm

.macro enter_guest
    .irp register, rbx, rbp, r12, r13, r14, r15, rdi
    push \register
    .endr
    guest_registers load_guest
.endm

// Leaves the pointer to the registers in rdi, and the flags as they are.
.macro leave_guest
    push rdi
    mov rdi, [rsp + 8]
    guest_registers store_guest
    pop qword ptr [rdi + 8 * 7]
    .irp register, rdi, r15, r14, r13, r12, rbp, rbx
    pop \register
    .endr
.endm

.text
// rsi: the guest's control block. rdx: the block with the host's segments and their bases.
.global run_svm
run_svm:
    push rdx
    mov rax, rsi
    enter_guest
    mov rdi, [rdi + 8 * 7]
    // The host's interrupt flag decides whether an interrupt ends the guest's run.
    clgi
    sti
    vmload rax
    vmrun rax
    vmsave rax
    cli
    leave_guest
    pop rax
    vmload rax
    stgi
    ret

// sil: whether the control structure has been launched. Returns whether the entry failed.
.global run_vmx
run_vmx:
    lea rax, [rsp - 7 * 8]
    mov edx, 0x6c14             // The host's rsp, as `enter_guest` leaves it.
    vmwrite rdx, rax
    test sil, sil
    enter_guest
    mov rax, [rdi]
    mov rdi, [rdi + 8 * 7]
    jz 2f
    vmresume
    jmp vmx_exit
2:  vmlaunch
// An exit clears the flags, and a failure sets the carry or the zero flag.
.global vmx_exit
vmx_exit:
    leave_guest
    mov [rdi], rax
    setna al
    ret
