//! What the monitor does when EL1 traps to it.

use skerry_abi::monitor::*;
use smccc::psci::PSCI_CPU_OFF;

use crate::arch::{Hardware, Stage2};
use crate::cores::World;
use crate::enclaves::{Refusal, Violation};
use crate::monitor::Monitor;

// Exception classes.
pub(crate) const HVC: u64 = 0x16;
pub(crate) const SMC: u64 = 0x17;
const INSTRUCTION_ABORT: u64 = 0x20;
pub(crate) const DATA_ABORT: u64 = 0x24;

// Bits of an abort's syndrome.
pub(crate) const WRITE: u64 = 1 << 6;
const IN_STAGE1_WALK: u64 = 1 << 7;
const NO_FAULT_ADDRESS: u64 = 1 << 10;
pub(crate) const NAMES_REGISTER: u64 = 1 << 24;

/// From SMCCC 1.3, a caller may add this to any function to say that it has no live SVE state.
const SVE_HINT: u32 = 1 << 16;

/// What every trap saves. The monitor itself touches no other state of EL1.
#[repr(C)]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers {
    pub x: [u64; 31],
    pub pc: u64,
    pub pstate: u64,
}

/// ESR_EL2, FAR_EL2 and HPFAR_EL2.
#[derive(Clone, Copy)]
pub struct Trap {
    pub syndrome: u64,
    pub virtual_address: u64,
    pub fault_page: u64,
}

impl Trap {
    pub(crate) fn class(&self) -> u64 {
        self.syndrome >> 26 & 0x3f
    }

    /// The function of an SMCCC call. Those have an immediate of 0, so any other names no function.
    fn function(&self, registers: &Registers) -> Option<u32> {
        let immediate = self.syndrome as u16;
        let function = if immediate == 0 { registers.x[0] as u32 & !SVE_HINT } else { u32::MAX };
        matches!(self.class(), HVC | SMC).then_some(function)
    }

    /// The address of a translation fault in stage 2, or 0.
    pub(crate) fn physical_address(&self) -> u64 {
        if !matches!(self.class(), INSTRUCTION_ABORT | DATA_ABORT) {
            return 0;
        }
        let exact = self.syndrome & (IN_STAGE1_WALK | NO_FAULT_ADDRESS) == 0;
        (self.fault_page & 0xfff_ffff_fff0) << 8 | if exact { self.virtual_address & 0xfff } else { 0 }
    }

    /// Returns from a call. A trapped `smc` has not been executed, whereas an `hvc` has.
    fn answer(&self, registers: &mut Registers, results: [u64; 4]) {
        registers.x[..4].copy_from_slice(&results);
        if self.class() == SMC {
            self.skip(registers);
        }
    }

    pub(crate) fn skip(&self, registers: &mut Registers) {
        const BRANCH_TYPE_AND_STEP: u64 = 0b11 << 10 | 1 << 21;
        let long_instruction = self.syndrome & 1 << 25 != 0;
        registers.pc = registers.pc.wrapping_add(if long_instruction { 4 } else { 2 });
        registers.pstate &= !BRANCH_TYPE_AND_STEP;
    }
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Resume,
    /// Give EL1 an undefined-instruction exception.
    Undefined,
    /// The core has left its enclave, and must turn itself off.
    PowerOff,
    /// Reset the core's vCPU, in this stage 2 and with the call's arguments. The call has been answered.
    ResetVcpu(Stage2, [u64; 3]),
    /// Run it. The registers still have the call's arguments.
    RunVcpu,
}

impl<H: Hardware> Monitor<H> {
    pub fn handle(&self, slot: usize, world: World, trap: Trap, registers: &mut Registers) -> Outcome {
        let World::Enclave { vmid, doorbell } = world else { return self.handle_node(slot, trap, registers) };
        let [_, x1, x2, x3, ..] = registers.x;
        let served = match trap.function(registers).map(u64::from) {
            Some(MONITOR_RUN_VCPU) => {
                trap.answer(registers, [0, x1, x2, x3]);
                return Outcome::RunVcpu;
            }
            Some(MONITOR_RING) => {
                self.hardware.ring(doorbell);
                Ok(Outcome::Resume)
            }
            Some(MONITOR_MAP_GUEST) => self.map_guest(vmid, x1, x2).map(|()| Outcome::Resume),
            Some(MONITOR_RESET_VCPU) => {
                self.guest_of(vmid).map(|stage2| Outcome::ResetVcpu(stage2, [x1, x2, x3]))
            }
            function => {
                if function != Some(PSCI_CPU_OFF.into()) {
                    let address = trap.physical_address();
                    self.stop(vmid, Violation { syndrome: trap.syndrome, address, pc: registers.pc });
                }
                self.leave_enclave(slot);
                return Outcome::PowerOff;
            }
        };
        trap.answer(registers, served.as_ref().map_or_else(Refusal::results, |_| [0; 4]));
        served.unwrap_or(Outcome::Resume)
    }

    fn handle_node(&self, slot: usize, trap: Trap, registers: &mut Registers) -> Outcome {
        let [_, x1, x2, x3, x4, ..] = registers.x;
        match trap.function(registers) {
            Some(function) if u64::from(function) >> 8 == MONITOR_PROBE >> 8 => {
                let served = self.manage(function.into(), [x1, x2, x3, x4]);
                trap.answer(registers, served.unwrap_or_else(|refusal| refusal.results()));
            }
            Some(function) => trap.answer(registers, self.relay(slot, function, [x1, x2, x3])),
            // A store to the monitor's memory, or any access beyond the stage 2.
            None if trap.class() == DATA_ABORT => {
                if trap.syndrome & (NAMES_REGISTER | WRITE) == NAMES_REGISTER
                    && let Some(target) = registers.x.get_mut((trap.syndrome >> 16 & 31) as usize)
                {
                    *target = 0;
                }
                trap.skip(registers);
            }
            None => return Outcome::Undefined,
        }
        Outcome::Resume
    }
}
