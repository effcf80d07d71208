//! The fake machine's registers: an SMMU with a TLB, an ITS that logs its commands, and two redistributors.

use std::array::from_fn;
use std::cell::RefCell;
use std::collections::BTreeMap;

use super::{Machine, Translation};
use crate::arch::Bus;

pub const SMMU: u64 = 0x0905_0000;
pub const ITS: u64 = 0x0808_0000;
pub const REDISTRIBUTORS: [u64; 2] = [0x080a_0000, 0x080c_0000];
const ADDRESS: u64 = 0xffff_ffff_ffc0;

pub struct Devices {
    pub registers: RefCell<BTreeMap<u64, u64>>,
    pub its_commands: RefCell<Vec<[u64; 4]>>,
    tlb: RefCell<BTreeMap<u64, Translation>>,
}

impl Default for Devices {
    fn default() -> Self {
        let registers = [
            (SMMU, 0x0800_0019),
            (SMMU + 0x04, 8 << 21),
            (SMMU + 0x14, 0x15),
            // Entries of 12 bytes, and 32 bits of device numbers.
            (ITS + 0x08, 31 << 13 | 11 << 4 | 1),
            (REDISTRIBUTORS[1] + 0x08, 1 << 4),
        ];
        Self {
            registers: RefCell::new(registers.into()),
            its_commands: RefCell::default(),
            tlb: RefCell::default(),
        }
    }
}

impl Machine {
    /// What a PCI device reaches, or `None` if the SMMU aborts the access.
    pub fn dma(&self, stream: u64, address: u64) -> Option<Translation> {
        assert_eq!(self.read(SMMU + 0x20, 4) & 1, 1, "the SMMU is off");
        let split = self.read(SMMU + 0x88, 4) >> 6 & 31;
        let lower = self.word(self.read(SMMU + 0x80, 8) + 8 * (stream >> split)) & ADDRESS;
        let entry: [u64; 4] =
            from_fn(|word| self.word(lower + 64 * (stream % (1 << split)) + 8 * word as u64));
        assert_eq!(entry[0], 0b1101, "the stream does not go through stage 2");
        let mut tlb = self.devices.tlb.borrow_mut();
        let translation = tlb.get(&address).copied().or_else(|| self.walk(entry[3], address))?;
        tlb.insert(address, translation);
        Some(translation)
    }

    fn run_smmu(&self, produced: u64) {
        let base = self.read(SMMU + 0x90, 8);
        let (queue, length) = (base & ADDRESS, 1 << (base & 31));
        while let consumed = self.read(SMMU + 0x9c, 4)
            && consumed != produced
        {
            if self.word(queue + 16 * (consumed % length)) == 0x30 {
                self.devices.tlb.take();
            }
            self.write(SMMU + 0x9c, 4, (consumed + 1) % (2 * length));
        }
    }

    fn run_its(&self, written: u64) {
        let queue = self.read(ITS + 0x80, 8) & 0xffff_ffff_f000;
        while let read = self.read(ITS + 0x90, 8)
            && read != written
        {
            self.devices
                .its_commands
                .borrow_mut()
                .push(from_fn(|word| self.word(queue + read + 8 * word as u64)));
            self.write(ITS + 0x90, 8, (read + 32) % 4096);
        }
    }
}

impl Bus for Machine {
    fn read(&self, address: u64, _: u64) -> u64 {
        self.devices.registers.borrow().get(&address).copied().unwrap_or(0)
    }

    fn write(&self, address: u64, _: u64, value: u64) {
        let set = |value| _ = self.devices.registers.borrow_mut().insert(address, value);
        set(value);
        match (address & !0xffff, address & 0xffff) {
            (SMMU, 0x20) => self.write(SMMU + 0x24, 4, value),
            (SMMU, 0x44) => set(value & !(1 << 31)),
            (SMMU, 0x98) => self.run_smmu(value),
            (ITS, 0x00) if value == 0 => set(1 << 31),
            (ITS, 0x88) => self.run_its(value),
            // The first table is for devices, in entries of 8 bytes.
            (ITS, 0x100) => set(value | 1 << 56 | 7 << 48),
            _ => {}
        }
    }
}
