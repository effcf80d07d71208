//! Model-specific registers. One that is not here makes the guest fault.

use core::ops::RangeInclusive;

use super::apic;
use super::processor::{CR0_PAGING, EFER_LONG_MODE, EFER_LONG_MODE_ACTIVE, Processor, State};
use super::vcpu::Vcpu;

/// The guest has these to itself: the CPU switches them, or the VMM does not use them.
/// They are those of `sysenter` and `syscall`, the segment bases, and `TSC_AUX`.
pub const PASSED_THROUGH: [RangeInclusive<u32>; 3] =
    [0x174..=0x176, 0xc000_0081..=0xc000_0084, 0xc000_0100..=0xc000_0103];

const APIC_BASE: u32 = 0x1b;
const PAT: u32 = 0x277;
const TSC_DEADLINE: u32 = 0x6e0;
pub const EFER: u32 = 0xc000_0080;
const KVM_WALL_CLOCK: u32 = 0x4b56_4d00;
const KVM_SYSTEM_TIME: u32 = 0x4b56_4d01;
const KVM_END_OF_INTERRUPT: u32 = 0x4b56_4d04;

/// What Linux expects on any CPU of a vendor. Writes to these have no effect.
fn constant(register: u32) -> Option<u64> {
    match register {
        // Intel's features are locked and off, and its fast strings are on.
        0x3a | 0x1a0 => Some(1),
        // Its platform, the microcode's version, and debug controls.
        0x17 | 0x8b | 0xce | 0x140 | 0x1d9 => Some(0),
        // AMD's counter runs at the nominal frequency, and `lfence` orders.
        0xc001_0015 => Some(1 << 24),
        0xc001_1029 => Some(1 << 1),
        // Its system and northbridge configurations, and the registers of its errata.
        0xc001_0010 | 0xc001_001f | 0xc001_0055 | 0xc001_1020..=0xc001_1023 | 0xc001_102a => Some(0),
        _ => None,
    }
}

pub fn is_of_apic(register: u32) -> bool {
    register == TSC_DEADLINE || apic::REGISTERS.contains(&register)
}

impl<P: Processor> Vcpu<'_, P> {
    pub(super) fn read_msr(&mut self, register: u32) -> Option<u64> {
        const ENABLED_AS_X2APIC: u64 = 0xfee0_0c00;

        match register {
            TSC_DEADLINE => Some(self.apic.deadline),
            APIC_BASE => Some(ENABLED_AS_X2APIC | u64::from(self.core == 0) << 8),
            EFER => Some(self.processor.get(State::Efer)),
            PAT => Some(self.processor.get(State::Pat)),
            KVM_END_OF_INTERRUPT => Some(self.quiet_end.map_or(0, |address| address | 1)),
            _ => self.apic.read(register).or(constant(register)),
        }
    }

    pub(super) fn write_msr(&mut self, register: u32, value: u64) -> Option<()> {
        let (clock, memory) = (&self.board.clock, &self.board.guest.memory);
        let address_if_enabled = (value & 1 == 1).then_some(value & !3);
        match register {
            TSC_DEADLINE => self.apic.deadline = value,
            APIC_BASE => (self.read_msr(APIC_BASE) == Some(value)).then_some(())?,
            EFER => self.write_efer(value)?,
            PAT if value.to_le_bytes().iter().all(|kind| matches!(kind, 0 | 1 | 4..=7)) => {
                self.processor.set(State::Pat, value);
            }
            KVM_WALL_CLOCK => clock.publish_start(memory, value)?,
            KVM_SYSTEM_TIME => {
                address_if_enabled.map_or(Some(()), |address| clock.publish_line(memory, address))?
            }
            KVM_END_OF_INTERRUPT => self.quiet_end = address_if_enabled,
            _ => self.apic.write(register, value).or(constant(register).map(drop))?,
        }
        Some(())
    }

    fn write_efer(&mut self, value: u64) -> Option<()> {
        /// `syscall` and no-execute, too.
        const WRITABLE: u64 = EFER_LONG_MODE | 1 | 1 << 11;

        let old = self.processor.get(State::Efer);
        let changes_mode =
            (old ^ value) & EFER_LONG_MODE != 0 && self.processor.get(State::Cr0) & CR0_PAGING != 0;
        (value & !(WRITABLE | EFER_LONG_MODE_ACTIVE) == 0 && !changes_mode)
            .then(|| self.processor.set(State::Efer, value & WRITABLE | old & EFER_LONG_MODE_ACTIVE))
    }
}
