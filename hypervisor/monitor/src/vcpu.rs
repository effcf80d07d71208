//! A vCPU's general registers: what its enclave learns of them at an exit, and may change before the next entry.

use skerry_abi::monitor::{RESUME_DONE, RESUME_UNDEFINED};

use crate::arch::{Hardware, Stage2};
use crate::monitor::Monitor;
use crate::trap::{HVC, Registers, SMC, Trap};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VcpuStart {
    pub stage2: Stage2,
    pub entry: u64,
    pub context: u64,
    pub affinity: u64,
    /// Its enclave, if the guest is secure.
    pub secure: Option<u8>,
}

pub struct Vcpu {
    pub registers: Registers,
    pub start: VcpuStart,
    /// A secure vCPU that has turned itself off, or has failed, never runs again.
    pub(crate) finished: bool,
    /// The instruction that waits to be done.
    waiting: Option<Trap>,
}

/// What follows when a vCPU stops running.
#[derive(Debug, PartialEq)]
pub enum Exit {
    /// Its enclave goes on, with these in x0 to x4.
    Shown([u64; 5]),
    /// The vCPU goes on, and its enclave learns nothing.
    Served,
    /// Likewise, with an undefined instruction.
    Undefined,
}

impl Vcpu {
    pub fn new(start: VcpuStart, registers: Registers) -> Self {
        Self { registers, start, finished: false, waiting: None }
    }

    pub fn can_run(&self) -> bool {
        !self.finished
    }

    /// Leaves a trapped instruction to the enclave.
    pub(crate) fn show(&mut self, trap: Trap) -> [u64; 5] {
        self.waiting = Some(trap);
        let [x0, x1, x2, x3, ..] = self.registers.x;
        match trap.class() {
            HVC | SMC => [trap.syndrome, x0, x1, x2, x3],
            _ => [trap.syndrome, trap.physical_address(), trap.source(&self.registers).unwrap_or(0), 0, 0],
        }
    }

    /// Returns whether the vCPU must take an undefined instruction.
    pub fn resume(&mut self, how: u64, value: u64) -> bool {
        let Some(trap) = self.waiting.take() else { return false };
        // A secure vCPU can be given a wrong answer, but is never sent anywhere.
        let done = how == RESUME_DONE || self.start.secure.is_some();
        if done {
            trap.complete(&mut self.registers, value);
        }
        !done && how == RESUME_UNDEFINED
    }
}

impl<H: Hardware> Monitor<H> {
    /// No trap means an interrupt.
    pub fn exit(&self, vcpu: &mut Vcpu, trap: Option<Trap>) -> Exit {
        match (trap, vcpu.start.secure) {
            (None, _) => Exit::Shown([0; 5]),
            (Some(trap), None) => Exit::Shown(vcpu.show(trap)),
            (Some(trap), Some(vmid)) => self.secure_exit(vmid, vcpu, trap),
        }
    }
}
