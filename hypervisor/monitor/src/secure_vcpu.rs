//! A secure guest's vCPUs: where they start, and which of their exits the enclave hears of.
//!
//! The enclave sees accesses to the addresses of devices, SGIs, and the calls that change power. The monitor
//! serves the rest, so the enclave can neither hide the entropy source nor pass itself off as memory.

use core::array::from_fn;

use skerry_abi::guest::{GUEST_HIGH_MEMORY, GUEST_LOW_MEMORY};
use skerry_abi::monitor::{MONITOR_BUSY, MONITOR_DENIED, SECURE_EXTEND, SECURE_SIGN};
use smccc::arch::SMCCC_VERSION;
use smccc::psci::*;

use crate::arch::Hardware;
use crate::enclaves::{Refusal, require};
use crate::firmware_calls::{TRNG_FEATURES, TRNG_RND64, TRNG_VERSION};
use crate::monitor::Monitor;
use crate::tables::PAGE_SIZE;
use crate::trap::{DATA_ABORT, INSTRUCTION_ABORT, NAMES_REGISTER, SYSTEM_REGISTER, Trap, WRITE};
use crate::vcpu::{Exit, Vcpu};

const SYSTEM_ERROR: u64 = 0x2f;
const CLASS: u64 = 0x3f << 26;
const ACCESS_SIZE: u64 = 3 << 22;
/// A syndrome's bits that name a system register and a direction, and their values for the GIC's.
const REGISTER_ACCESS: u64 = 0x3f_fc1f;
const WRITE_SGI1R: u64 = 0x3a_3016;
const WRITE_SRE: u64 = 0x3a_3018;
const READ_SRE: u64 = 0x3a_3019;
const NOT_SUPPORTED: u64 = u64::MAX;
const VERSION_1_0: u64 = 1 << 16;

/// Which vCPUs are on, and which one the guest wants started.
#[derive(Default)]
pub(crate) struct Power {
    /// By the two lowest levels of the affinity, of four bits each.
    on: [u16; 16],
    /// The affinity, the entry and the context. Linux starts one vCPU at a time.
    wanted: Option<[u64; 3]>,
}

impl Power {
    fn place(&mut self, affinity: u64) -> Option<(&mut u16, u16)> {
        (affinity & !0xf0f == 0).then(|| (&mut self.on[affinity as usize >> 8], 1 << (affinity & 15)))
    }

    pub fn want(&mut self, affinity: u64, entry: u64, context: u64) {
        if self.place(affinity).is_some_and(|(word, bit)| *word & bit == 0) {
            self.wanted = Some([affinity, entry, context]);
        }
    }

    /// Returns the entry and the context.
    pub fn start(&mut self, affinity: u64) -> Result<[u64; 2], Refusal> {
        let wanted = self.wanted.filter(|wanted| wanted[0] == affinity);
        let (word, bit) = self.place(affinity).ok_or(Refusal(MONITOR_DENIED))?;
        require(*word & bit == 0, MONITOR_BUSY)?;
        let [_, entry, context] = wanted.ok_or(Refusal(MONITOR_DENIED))?;
        *word |= bit;
        self.wanted = None;
        Ok([entry, context])
    }

    fn stop(&mut self, affinity: u64) {
        self.place(affinity).into_iter().for_each(|(word, bit)| *word &= !bit);
    }
}

impl<H: Hardware> Monitor<H> {
    pub(crate) fn secure_exit(&self, vmid: u8, vcpu: &mut Vcpu, trap: Trap) -> Exit {
        let address = trap.physical_address();
        let is_device = (GUEST_LOW_MEMORY..GUEST_HIGH_MEMORY).contains(&address);
        let mut show = |bits| {
            let mut shown = vcpu.show(trap);
            shown[0] &= CLASS | bits;
            Exit::Shown(shown)
        };
        match (trap.class(), trap.syndrome & REGISTER_ACCESS) {
            (DATA_ABORT, _) if is_device && trap.syndrome & NAMES_REGISTER != 0 => {
                show(NAMES_REGISTER | ACCESS_SIZE | WRITE)
            }
            (SYSTEM_REGISTER, WRITE_SGI1R) => show(REGISTER_ACCESS),
            (SYSTEM_REGISTER, WRITE_SRE | READ_SRE) => {
                // It has system registers, and nothing else.
                trap.complete(&mut vcpu.registers, 0b111);
                Exit::Served
            }
            (DATA_ABORT | INSTRUCTION_ABORT | SYSTEM_ERROR, _) => {
                vcpu.finished = true;
                Exit::Shown([trap.syndrome & CLASS, address & !(PAGE_SIZE - 1), 0, 0, 0])
            }
            _ => match trap.function(&vcpu.registers) {
                Some(function) => self.secure_call(vmid, vcpu, trap, function),
                None => Exit::Undefined,
            },
        }
    }

    fn secure_call(&self, vmid: u8, vcpu: &mut Vcpu, trap: Trap, function: u32) -> Exit {
        let [_, x1, x2, x3, ..] = vcpu.registers.x;
        let result = match function {
            PSCI_CPU_ON_64 | PSCI_AFFINITY_INFO_64 => {
                if function == PSCI_CPU_ON_64 {
                    self.with_secure(vmid, |secure| secure.power.want(x1, x2, x3));
                }
                vcpu.show(trap);
                return Exit::Shown([trap.syndrome & CLASS, function.into(), x1, 0, 0]);
            }
            PSCI_CPU_OFF | PSCI_SYSTEM_OFF | PSCI_SYSTEM_RESET => {
                self.with_secure(vmid, |secure| secure.power.stop(vcpu.start.affinity));
                vcpu.finished = true;
                return Exit::Shown([trap.syndrome & CLASS, function.into(), 0, 0, 0]);
            }
            PSCI_VERSION | TRNG_VERSION => VERSION_1_0,
            SMCCC_VERSION => VERSION_1_0 | 1,
            PSCI_FEATURES if x1 as u32 == SMCCC_VERSION => 0,
            TRNG_FEATURES if x1 as u32 == TRNG_RND64 => 0,
            TRNG_RND64 if (1..=192).contains(&x1) => {
                // The bits fill x3 first, and those beyond the number asked for are zeros.
                let random = self.keys().random();
                let kept = |word: usize| x1.saturating_sub(64 * (2 - word as u64)).min(64) as u32;
                let [x1, x2, x3] = from_fn(|word| random[word].checked_shr(64 - kept(word)).unwrap_or(0));
                trap.answer(&mut vcpu.registers, [0, x1, x2, x3]);
                return Exit::Served;
            }
            _ if (SECURE_EXTEND..=SECURE_SIGN).contains(&function.into()) => {
                let results = self.attest(vmid, function.into(), from_fn(|word| vcpu.registers.x[1 + word]));
                trap.answer(&mut vcpu.registers, results);
                return Exit::Served;
            }
            _ => NOT_SUPPORTED,
        };
        trap.answer(&mut vcpu.registers, [result]);
        Exit::Served
    }
}
