//! A thread's general registers, and Linux's calling convention for system calls.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::user::CloneArguments;

/// In the order of Linux's `struct sigcontext`, which `trap.s` follows too.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Registers {
    pub r8_to_r15: [u64; 8],
    pub rdi: u64,
    pub rsi: u64,
    pub rbp: u64,
    pub rbx: u64,
    pub rdx: u64,
    pub rax: u64,
    pub rcx: u64,
    pub rsp: u64,
    pub rip: u64,
    pub rflags: u64,
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct Context {
    pub(super) registers: Registers,
    /// The last exception, which a signal frame reports.
    pub(super) error_code: u64,
    pub(super) vector: u64,
    pub(super) fault_address: u64,
}

impl Context {
    pub fn new(entry: u64, stack: u64) -> Self {
        Self { registers: Registers { rip: entry, rsp: stack, ..Registers::default() }, ..Self::default() }
    }

    /// The number and the arguments of the call that the thread has just made.
    #[inline]
    pub fn call(&self) -> (u32, [u64; 6]) {
        let Registers { rax, rdi, rsi, rdx, r8_to_r15: [r8, r9, r10, ..], .. } = self.registers;
        (rax as u32, [rdi, rsi, rdx, r10, r8, r9])
    }

    #[inline]
    pub fn set_result(&mut self, value: u64) {
        self.registers.rax = value;
    }

    /// Makes the thread repeat its call, whose result must not have been set.
    pub fn repeat_call(&mut self) {
        self.registers.rip = self.registers.rip.wrapping_sub(2);
    }

    #[inline]
    pub fn instruction_pointer(&self) -> u64 {
        self.registers.rip
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.rsp
    }

    pub fn set_stack_pointer(&mut self, value: u64) {
        self.registers.rsp = value;
    }
}

pub fn clone_arguments([flags, stack, parent_tid, child_tid, thread_pointer, _]: [u64; 6]) -> CloneArguments {
    CloneArguments { flags, stack, parent_tid, child_tid, thread_pointer }
}
