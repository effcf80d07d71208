//! A thread's general registers, and Linux's calling convention for system calls.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::features;
use super::trap::STORE_BYPASS;
use crate::user::CloneArguments;

/// In the order of Linux's `struct sigcontext`, which `trap.s` follows too.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Registers {
    pub x: [u64; 31],
    pub sp: u64,
    pub pc: u64,
    pub pstate: u64,
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct Context {
    pub(super) registers: Registers,
    /// The last abort, which a signal frame reports.
    pub(super) syndrome: u64,
    pub(super) fault_address: u64,
}

impl Context {
    pub fn new(entry: u64, stack: u64) -> Self {
        // As in Linux, a program starts with loads free to bypass stores. It is much slower otherwise.
        let pstate = if features::has_store_bypass_control() { STORE_BYPASS } else { 0 };
        Self { registers: Registers { pc: entry, sp: stack, pstate, x: [0; _] }, ..Self::default() }
    }

    /// The number and the arguments of the call that the thread has just made.
    #[inline]
    pub fn call(&self) -> (u32, [u64; 6]) {
        (self.registers.x[8] as u32, core::array::from_fn(|index| self.registers.x[index]))
    }

    #[inline]
    pub fn set_result(&mut self, value: u64) {
        self.registers.x[0] = value;
    }

    /// Makes the thread repeat its call, whose result must not have been set.
    pub fn repeat_call(&mut self) {
        self.registers.pc = self.registers.pc.wrapping_sub(4);
    }

    #[inline]
    pub fn instruction_pointer(&self) -> u64 {
        self.registers.pc
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.sp
    }

    pub fn set_stack_pointer(&mut self, value: u64) {
        self.registers.sp = value;
    }
}

pub fn clone_arguments([flags, stack, parent_tid, thread_pointer, child_tid, _]: [u64; 6]) -> CloneArguments {
    CloneArguments { flags, stack, parent_tid, child_tid, thread_pointer }
}
