//! A machine for host tests: PSCI firmware, a table walker, and a TLB that forgets only when told to.

pub mod devices;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use smccc::psci::error::{ALREADY_ON, DENIED, INVALID_PARAMETERS, SUCCESS};
use smccc::psci::{AffinityState, PSCI_AFFINITY_INFO_64, PSCI_CPU_OFF, PSCI_CPU_ON_64};

use self::devices::Devices;
use super::{Hardware, Stage2};

pub const CORE_ENTRY: u64 = 0xe12;
/// The affinities of the cores, sparse as on real machines. The first boots.
pub const CORES: [u64; 5] = [0x100, 0, 0x1_0000, 0x2_0301, 0x7_0000_0001];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Translation {
    pub address: u64,
    pub writable: bool,
}

pub struct Machine {
    memory: &'static [AtomicU64],
    base: u64,
    address_bits: u32,
    tlb: RefCell<BTreeMap<(u8, u64), Translation>>,
    pub powered: RefCell<BTreeSet<u64>>,
    pub firmware_calls: RefCell<Vec<[u64; 4]>>,
    pub interrupts: RefCell<Vec<u32>>,
    pub loaded: RefCell<Option<Stage2>>,
    /// The bytes of memory that are not zero.
    pub bytes: RefCell<BTreeMap<u64, u8>>,
    pub remembered: RefCell<Range<u64>>,
    pub devices: Devices,
}

impl Machine {
    /// `memory` holds the tables, at the physical address `base`.
    pub fn new(memory: &'static [AtomicU64], base: u64, address_bits: u32) -> Self {
        Self {
            memory,
            base,
            address_bits,
            tlb: RefCell::default(),
            powered: RefCell::new([CORES[0]].into()),
            firmware_calls: RefCell::default(),
            interrupts: RefCell::default(),
            loaded: RefCell::default(),
            bytes: RefCell::default(),
            remembered: RefCell::default(),
            devices: Devices::default(),
        }
    }

    pub fn fill(&self, address: u64, bytes: &[u8]) {
        self.bytes.borrow_mut().extend((address..).zip(bytes.iter().copied()));
    }

    pub fn is_blank(&self, range: Range<u64>) -> bool {
        self.bytes.borrow().range(range).all(|(_, &byte)| byte == 0)
    }

    /// A word of the pool.
    fn word(&self, address: u64) -> u64 {
        self.memory[(address - self.base) as usize / 8].load(Relaxed)
    }

    /// What an access from EL1 reaches, or `None` if it faults.
    pub fn translate(&self, stage2: Stage2, address: u64) -> Option<Translation> {
        let (mut tlb, key) = (self.tlb.borrow_mut(), (stage2.vmid, address));
        let translation = tlb.get(&key).copied().or_else(|| self.walk(stage2.root, address))?;
        tlb.insert(key, translation);
        Some(translation)
    }

    fn walk(&self, root: u64, address: u64) -> Option<Translation> {
        let mut shift = if self.address_bits >= 44 { 39 } else { 30 };
        assert!(root.is_multiple_of(8 << (self.address_bits - shift)), "the root is not aligned to its size");
        let mut place = root + 8 * (address >> shift);
        loop {
            let entry = self.word(place);
            let output = entry & 0xffff_ffff_f000;
            match (entry & 3, shift) {
                (3, 12) | (1, 21 | 30) => {
                    assert!(
                        [0x47c, 0x444].contains(&(entry & 0x47c)),
                        "not accessed, readable, and write-back or a device"
                    );
                    let address = output + address % (1 << shift);
                    return Some(Translation { address, writable: entry & 0x80 != 0 });
                }
                (3, _) => shift -= 9,
                _ => return None,
            }
            place = output + 8 * (address >> shift & 511);
        }
    }
}

impl Hardware for Machine {
    fn call_firmware(&self, call: [u64; 4]) -> [u64; 4] {
        self.firmware_calls.borrow_mut().push(call);
        let status = match call[0] as u32 {
            PSCI_CPU_ON_64 if !CORES.contains(&call[1]) => INVALID_PARAMETERS,
            PSCI_CPU_ON_64 if !self.powered.borrow_mut().insert(call[1]) => ALREADY_ON,
            // The worst answer that firmware gives about a core which it has only just started.
            PSCI_AFFINITY_INFO_64 => AffinityState::Off as i32,
            // A call that succeeded would not return.
            PSCI_CPU_OFF => DENIED,
            _ => SUCCESS,
        };
        [i64::from(status) as u64, 0, 0, 0]
    }

    fn core_entry(&self) -> u64 {
        CORE_ENTRY
    }

    fn publish_entries(&self) {}

    fn flush(&self, stage2: Stage2) {
        self.tlb.borrow_mut().retain(|&(vmid, _), _| vmid != stage2.vmid);
    }

    fn load(&self, stage2: Stage2) {
        self.loaded.replace(Some(stage2));
    }

    fn ring(&self, interrupt: u32) {
        self.interrupts.borrow_mut().push(interrupt);
    }

    fn copy(&self, address: u64, bytes: &mut [u8]) {
        bytes.fill(0);
        for (at, &byte) in self.bytes.borrow().range(address..address + bytes.len() as u64) {
            bytes[(at - address) as usize] = byte;
        }
    }

    fn clean(&self, _: Range<u64>) {}

    fn wipe(&self, range: Range<u64>) {
        self.bytes.borrow_mut().retain(|at, _| !range.contains(at));
    }

    fn remember(&self, range: Range<u64>) {
        self.remembered.replace(range);
    }
}
