//! What the monitor does when EL1 traps to it.

use skerry_abi::monitor::*;
use smccc::psci::PSCI_CPU_OFF;

use crate::arch::Hardware;
use crate::cores::World;
use crate::dma::Access;
use crate::enclaves::{Refusal, Violation};
use crate::monitor::{Monitor, State};
use crate::vcpu::VcpuStart;

// Exception classes.
pub(crate) const HVC: u64 = 0x16;
pub(crate) const SMC: u64 = 0x17;
pub(crate) const SYSTEM_REGISTER: u64 = 0x18;
pub(crate) const INSTRUCTION_ABORT: u64 = 0x20;
pub(crate) const DATA_ABORT: u64 = 0x24;

// Bits of an abort's syndrome.
pub(crate) const WRITE: u64 = 1 << 6;
const IN_STAGE1_WALK: u64 = 1 << 7;
const NO_FAULT_ADDRESS: u64 = 1 << 10;
const WIDE_REGISTER: u64 = 1 << 15;
const SIGN_EXTENDS: u64 = 1 << 21;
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
    pub(crate) fn function(&self, registers: &Registers) -> Option<u32> {
        let immediate = self.syndrome as u16;
        let function = if immediate == 0 { registers.x[0] as u32 & !SVE_HINT } else { u32::MAX };
        matches!(self.class(), HVC | SMC).then_some(function)
    }

    /// The CPU need not say where a permission fault was, unless it was in a walk of stage 1.
    pub fn lacks_fault_page(&self) -> bool {
        const STATUS_WITHOUT_LEVEL: u64 = 0x3c;
        const PERMISSION: u64 = 0x0c;
        matches!(self.class(), INSTRUCTION_ABORT | DATA_ABORT)
            && self.syndrome & (IN_STAGE1_WALK | STATUS_WITHOUT_LEVEL) == PERMISSION
    }

    /// The address of a fault in stage 2, or 0.
    pub(crate) fn physical_address(&self) -> u64 {
        if !matches!(self.class(), INSTRUCTION_ABORT | DATA_ABORT) {
            return 0;
        }
        let exact = self.syndrome & (IN_STAGE1_WALK | NO_FAULT_ADDRESS) == 0;
        (self.fault_page & 0xfff_ffff_fff0) << 8 | if exact { self.virtual_address & 0xfff } else { 0 }
    }

    /// Returns from a call. A trapped `smc` has not been executed, whereas an `hvc` has.
    pub(crate) fn answer<const N: usize>(&self, registers: &mut Registers, results: [u64; N]) {
        registers.x[..N].copy_from_slice(&results);
        if self.class() == SMC {
            self.skip(registers);
        }
    }

    /// The bytes that an abort's instruction moves.
    fn size(&self) -> u64 {
        1 << (self.syndrome >> 22 & 3)
    }

    /// The number of the register that the instruction moves, and whether it reads that.
    fn operand(&self) -> Option<(usize, bool)> {
        match self.class() {
            DATA_ABORT if self.syndrome & NAMES_REGISTER != 0 => {
                Some(((self.syndrome >> 16 & 31) as usize, self.syndrome & WRITE != 0))
            }
            SYSTEM_REGISTER => Some(((self.syndrome >> 5 & 31) as usize, self.syndrome & 1 == 0)),
            HVC | SMC => Some((0, false)),
            _ => None,
        }
    }

    /// The value that the instruction writes, if it does.
    pub(crate) fn source(&self, registers: &Registers) -> Option<u64> {
        let (number, _) = self.operand().filter(|&(_, is_source)| is_source)?;
        Some(registers.x.get(number).map_or(0, |&value| self.fit(value)))
    }

    /// Finishes the instruction. If it reads or calls, it gets `value`.
    pub(crate) fn complete(&self, registers: &mut Registers, value: u64) {
        if let Some((number @ ..31, false)) = self.operand() {
            registers.x[number] = self.fit(value);
        }
        // That alone has been executed when it traps.
        if self.class() != HVC {
            self.skip(registers);
        }
    }

    /// A value as an abort's load or store has it: of its size, and extended as its register wants.
    fn fit(&self, value: u64) -> u64 {
        if self.class() != DATA_ABORT {
            return value;
        }
        let unused = 64 - 8 * self.size();
        let value = match self.syndrome & SIGN_EXTENDS {
            0 => value << unused >> unused,
            _ => ((value << unused) as i64 >> unused) as u64,
        };
        if self.syndrome & WIDE_REGISTER == 0 { value as u32 as u64 } else { value }
    }

    fn skip(&self, registers: &mut Registers) {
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
    /// Reset the core's vCPU. The call has been answered.
    ResetVcpu(VcpuStart),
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
            Some(MONITOR_DONATE) => self.donate(vmid, x1, x2, x3).map(|()| Outcome::Resume),
            Some(MONITOR_LAUNCH) => self.launch(vmid).map(|()| Outcome::Resume),
            Some(MONITOR_RESET_VCPU) => self.start_vcpu(vmid, [x1, x2, x3]).map(Outcome::ResetVcpu),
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
            None if trap.class() == DATA_ABORT => self.serve_fault(trap, registers),
            None => return Outcome::Undefined,
        }
        Outcome::Resume
    }

    /// Linux has touched a register that the monitor guards, or something that it may not have.
    fn serve_fault(&self, trap: Trap, registers: &mut Registers) {
        let State { pool, node, masters, .. } = &mut *self.state.lock();
        let (address, writes) = (trap.physical_address(), trap.syndrome & WRITE != 0);
        if node.deny(pool, address, writes) {
            // The instruction now works, so it need not be decoded.
            return self.hardware.publish_entries();
        }
        let read = masters.as_mut().filter(|_| trap.syndrome & NAMES_REGISTER != 0).map_or(0, |masters| {
            let access = Access { address, size: trap.size(), written: trap.source(registers) };
            let mut pin = |range| self.config.platform.memory.covers(&range) && node.pin(pool, &range);
            masters.access(&self.hardware, &mut pin, access)
        });
        trap.complete(registers, read);
    }
}
