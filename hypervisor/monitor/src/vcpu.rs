//! A vCPU's general registers: what its enclave learns of them at an exit, and may change before the next entry.

use skerry_abi::monitor::{RESUME_DONE, RESUME_UNDEFINED};

use crate::trap::{DATA_ABORT, HVC, NAMES_REGISTER, Registers, SMC, Trap, WRITE};

const SYSTEM_REGISTER: u64 = 0x18;

pub struct Vcpu {
    pub registers: Registers,
    /// The instruction that waits to be done.
    exit: Option<Trap>,
}

/// The register that a trapped instruction reads or writes, other than the zero register.
enum Operand {
    Source(usize),
    Target(usize),
}

fn operand(trap: &Trap) -> Option<Operand> {
    let (number, is_source) = match trap.class() {
        DATA_ABORT if trap.syndrome & NAMES_REGISTER != 0 => {
            (trap.syndrome >> 16 & 31, trap.syndrome & WRITE != 0)
        }
        SYSTEM_REGISTER => (trap.syndrome >> 5 & 31, trap.syndrome & 1 == 0),
        HVC | SMC => (0, false),
        _ => return None,
    };
    (number < 31).then_some(if is_source {
        Operand::Source(number as usize)
    } else {
        Operand::Target(number as usize)
    })
}

/// A value as an abort's load or store has it: of its size, and extended as its register wants.
fn fit(trap: &Trap, value: u64) -> u64 {
    const SIGN_EXTENDS: u64 = 1 << 21;
    const WIDE_REGISTER: u64 = 1 << 15;

    if trap.class() != DATA_ABORT {
        return value;
    }
    let unused = 64 - (8 << (trap.syndrome >> 22 & 3));
    let value = match trap.syndrome & SIGN_EXTENDS {
        0 => value << unused >> unused,
        _ => ((value << unused) as i64 >> unused) as u64,
    };
    if trap.syndrome & WIDE_REGISTER == 0 { value as u32 as u64 } else { value }
}

impl Vcpu {
    pub fn new(registers: Registers) -> Self {
        Self { registers, exit: None }
    }

    /// Returns x0 to x4 for the enclave. No trap means an interrupt.
    pub fn exit(&mut self, trap: Option<Trap>) -> [u64; 5] {
        self.exit = trap;
        let (Some(trap), [x0, x1, x2, x3, ..]) = (trap, self.registers.x) else { return [0; 5] };
        match (trap.class(), operand(&trap)) {
            (HVC | SMC, _) => [trap.syndrome, x0, x1, x2, x3],
            (_, Some(Operand::Source(number))) => {
                [trap.syndrome, trap.physical_address(), fit(&trap, self.registers.x[number]), 0, 0]
            }
            _ => [trap.syndrome, trap.physical_address(), 0, 0, 0],
        }
    }

    /// Returns whether the vCPU must take an undefined instruction.
    pub fn resume(&mut self, how: u64, value: u64) -> bool {
        let Some(trap) = self.exit.take() else { return false };
        if how == RESUME_DONE {
            if let Some(Operand::Target(number)) = operand(&trap) {
                self.registers.x[number] = fit(&trap, value);
            }
            // That alone has been executed when it traps.
            if trap.class() != HVC {
                trap.skip(&mut self.registers);
            }
        }
        how == RESUME_UNDEFINED
    }
}
