//! An SMMUv3 that sends every stream through one stage 2 (Arm IHI 0070, chapters 4 to 6).

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::comes_true;
use crate::arch::{Bus, Stage2};
use crate::platform::Error;
use crate::tables::{NoRoom, Pool, first_level};

const IDR0: u64 = 0x00;
const IDR1: u64 = 0x04;
const IDR5: u64 = 0x14;
const CR0: u64 = 0x20;
const CR0ACK: u64 = 0x24;
const CR1: u64 = 0x28;
const CR2: u64 = 0x2c;
const GBPA: u64 = 0x44;
const STRTAB_BASE: u64 = 0x80;
const STRTAB_BASE_CFG: u64 = 0x88;
const CMDQ_BASE: u64 = 0x90;
const CMDQ_PROD: u64 = 0x98;
const CMDQ_CONS: u64 = 0x9c;

const FORGET_STREAMS: [u64; 2] = [0x04, 31];
const FORGET_TRANSLATIONS: [u64; 2] = [0x30, 0];
const SYNC: [u64; 2] = [0x46, 0];

/// A stream with a higher number is aborted.
const STREAM_BITS: u64 = 16;
/// One page holds this many bits' worth of stream entries.
const SPLIT: u64 = 6;
const QUEUE_BITS: u64 = 2;
const ADDRESS_SIZES: [u32; 6] = [32, 36, 40, 42, 44, 48];

/// The width of the addresses that the SMMU translates, given that of the CPUs.
pub fn address_bits(bus: &impl Bus, base: u64, cpu_bits: u32) -> u32 {
    ADDRESS_SIZES[(bus.read(base + IDR5, 4) & 7).min(5) as usize].min(cpu_bits)
}

pub fn check(bus: &impl Bus, base: u64, cpu_bits: u32) -> Result<(), Error> {
    const STAGE2_AARCH64_COHERENT_TWO_LEVELS: u64 = 1 | 1 << 3 | 1 << 4 | 1 << 27;
    const PRESET_TABLES_OR_QUEUES: u64 = 0b11 << 29;
    const SMALL_PAGES: u64 = 1 << 4;

    let [features, sizes, pages] = [IDR0, IDR1, IDR5].map(|register| bus.read(base + register, 4));
    let fits = features & STAGE2_AARCH64_COHERENT_TWO_LEVELS == STAGE2_AARCH64_COHERENT_TWO_LEVELS
        && sizes & PRESET_TABLES_OR_QUEUES == 0
        && sizes >> 21 & 31 >= QUEUE_BITS
        && pages & SMALL_PAGES != 0
        && first_level(address_bits(bus, base, cpu_bits)) == first_level(cpu_bits);
    fits.then_some(()).ok_or("an SMMU lacks a coherent stage 2 that can share the CPUs' tables")
}

/// A stream table of two levels, whose entries are all the same.
pub(super) struct Streams(u64);

impl Streams {
    pub fn new(pool: &mut Pool, stage2: Stage2, address_bits: u32) -> Result<Self, NoRoom> {
        const VALID_STAGE2_ONLY: u64 = 0b1101;
        const INCOMING_SHAREABILITY: u64 = 1 << 44;
        const CACHED_WALKS: u64 = 0x3500;
        const AARCH64: u64 = 1 << 51;

        let size = ADDRESS_SIZES.iter().filter(|&&bits| bits < address_bits).count() as u64;
        let control = size << 16
            | CACHED_WALKS
            | u64::from(2 - first_level(address_bits)) << 6
            | u64::from(64 - address_bits);
        let translation = AARCH64 | control << 32 | u64::from(stage2.vmid);
        let entry = [VALID_STAGE2_ONLY, INCOMING_SHAREABILITY, translation, stage2.root, 0, 0, 0, 0];
        let (upper, lower) = (pool.take(2)?, pool.take(1)?);
        pool.table(lower, 8 << SPLIT)
            .iter()
            .zip(entry.iter().cycle())
            .for_each(|(word, &value)| word.store(value, Relaxed));
        pool.table(upper, 1 << (STREAM_BITS - SPLIT))
            .iter()
            .for_each(|word| word.store(lower | (SPLIT + 1), Relaxed));
        Ok(Self(upper))
    }
}

pub(super) struct Smmu {
    base: u64,
    queue: &'static [AtomicU64],
    /// The next command's index, and above that a bit that flips at each wrap.
    produced: u64,
}

impl Smmu {
    pub fn take_over(bus: &impl Bus, pool: &mut Pool, base: u64, streams: Streams) -> Result<Self, NoRoom> {
        const UPDATE: u64 = 1 << 31;
        const ABORT: u64 = 1 << 20;
        const CACHED_TABLES_AND_QUEUES: u64 = 0xd75;
        const IGNORE_BROADCASTS: u64 = 1 << 2;
        const TWO_LEVELS: u64 = 1 << 16;
        const TRANSLATE: u64 = 1;
        const COMMANDS: u64 = 1 << 3;

        let queue = pool.take(1)?;
        let mut smmu = Self { base, queue: pool.table(queue, 2 << QUEUE_BITS), produced: 0 };
        // While it is off, it must let nothing through.
        bus.write(base + GBPA, 4, UPDATE | ABORT);
        smmu.wait(bus, GBPA, UPDATE, 0);
        smmu.enable(bus, 0);
        bus.write(base + CR1, 4, CACHED_TABLES_AND_QUEUES);
        bus.write(base + CR2, 4, IGNORE_BROADCASTS);
        bus.write(base + STRTAB_BASE, 8, streams.0);
        bus.write(base + STRTAB_BASE_CFG, 4, TWO_LEVELS | SPLIT << 6 | STREAM_BITS);
        bus.write(base + CMDQ_BASE, 8, queue | QUEUE_BITS);
        bus.write(base + CMDQ_PROD, 4, 0);
        bus.write(base + CMDQ_CONS, 4, 0);
        smmu.enable(bus, COMMANDS);
        smmu.run(bus, FORGET_STREAMS);
        smmu.flush(bus);
        // With ATS, a device could claim that its address is translated already. ATSCHK refuses that.
        let check_ats = (bus.read(base + IDR0, 4) >> 10 & 1) << 4;
        smmu.enable(bus, COMMANDS | check_ats);
        smmu.enable(bus, COMMANDS | check_ats | TRANSLATE);
        Ok(smmu)
    }

    pub fn flush(&mut self, bus: &impl Bus) {
        self.run(bus, FORGET_TRANSLATIONS);
    }

    fn run(&mut self, bus: &impl Bus, command: [u64; 2]) {
        const INDEX_AND_WRAP: u64 = (2 << QUEUE_BITS) - 1;

        for [first, second] in [command, SYNC] {
            let place = 2 * self.produced as usize % self.queue.len();
            self.queue[place].store(first, Relaxed);
            self.queue[place + 1].store(second, Relaxed);
            self.produced = (self.produced + 1) & INDEX_AND_WRAP;
        }
        bus.write(self.base + CMDQ_PROD, 4, self.produced);
        self.wait(bus, CMDQ_CONS, INDEX_AND_WRAP, self.produced);
    }

    fn enable(&self, bus: &impl Bus, parts: u64) {
        bus.write(self.base + CR0, 4, parts);
        self.wait(bus, CR0ACK, u64::MAX, parts);
    }

    /// Going on without the SMMU would leave a guest's memory open to devices.
    fn wait(&self, bus: &impl Bus, register: u64, mask: u64, value: u64) {
        let answered = comes_true(|| bus.read(self.base + register, 4) & mask == value);
        assert!(answered, "the SMMU at {:#x} does not answer in register {register:#x}", self.base);
    }
}
