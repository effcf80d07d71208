//! The GIC's interrupt translation service (Arm IHI 0069, sections 5.3 and 12.19).
//!
//! Its device table holds addresses, so that table and the command queue lie in the monitor's memory. Linux sees an
//! ITS that needs no tables, and the monitor copies each command from Linux's queue after checking it.

use core::array::from_fn;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::redistributors::Redistributors;
use super::{Access, FRAME, Pin, comes_true};
use crate::arch::Hardware;
use crate::tables::{Access as Mapping, NoRoom, PAGE_SIZE, Pool, Tables};

const CTLR: u64 = 0x00;
const IIDR: u64 = 0x04;
const TYPER: u64 = 0x08;
const CBASER: u64 = 0x80;
const CWRITER: u64 = 0x88;
const CREADR: u64 = 0x90;
const BASER: u64 = 0x100;

const ENABLED: u64 = 1;
const QUIESCENT: u64 = 1 << 31;
const VALID: u64 = 1 << 63;
/// In the register of a table or the queue: write-back and inner shareable.
const CACHED: u64 = 7 << 59 | 1 << 10;
const COMMAND_SIZE: u64 = 32;
const QUEUE_OFFSET: u64 = 0xf_ffe0;
const DEVICE_BITS: u64 = 16;

// Commands.
const SYNC: u8 = 0x05;
const MAPD: u8 = 0x08;
const MAPC: u8 = 0x09;
const MOVALL: u8 = 0x0e;
/// MOVI, INT, CLEAR, MAPTI, MAPI, INV, INVALL and DISCARD, none of which takes an address.
const HARMLESS: [u8; 8] = [0x01, 0x03, 0x04, 0x0a, 0x0b, 0x0c, 0x0d, 0x0f];

pub(super) struct Its {
    pub base: u64,
    features: u64,
    queue: u64,
    words: &'static [AtomicU64],
    written: u64,
    /// The registers as Linux sees them.
    enabled: bool,
    their_queue: u64,
    their_offset: u64,
}

impl Its {
    pub fn take_over(
        hardware: &impl Hardware,
        pool: &mut Pool,
        tables: &mut Tables,
        base: u64,
    ) -> Result<Self, NoRoom> {
        // The last page of the first frame identifies the ITS. Devices write their interrupts to the second frame.
        tables.map(pool, base + FRAME - PAGE_SIZE..base + FRAME, Mapping::STAGE2_READ_ONLY)?;
        tables.map(pool, base + FRAME..base + FRAME + PAGE_SIZE, Mapping::STAGE2_DEVICE)?;

        hardware.write(base + CTLR, 4, 0);
        assert!(
            comes_true(|| hardware.read(base + CTLR, 4) & QUIESCENT != 0),
            "the ITS at {base:#x} stays busy"
        );
        for register in (base + BASER..).step_by(8).take(8) {
            provide_table(hardware, pool, register)?;
        }
        let queue = pool.take((FRAME / PAGE_SIZE) as usize)?;
        hardware.write(base + CBASER, 8, VALID | CACHED | queue);
        hardware.write(base + CWRITER, 8, 0);
        hardware.write(base + CTLR, 4, ENABLED);
        let (features, words) = (hardware.read(base + TYPER, 8), pool.table(queue, PAGE_SIZE as usize / 8));
        Ok(Self { base, features, queue, words, written: 0, enabled: false, their_queue: 0, their_offset: 0 })
    }

    pub fn access(
        &mut self,
        hardware: &impl Hardware,
        pin: Pin,
        targets: &Redistributors,
        access: Access,
    ) -> u64 {
        let offset = access.address % FRAME;
        match (offset, access.written) {
            (_, None) => return self.register(hardware, offset & !7) >> (offset % 8 * 8),
            (CTLR, Some(value)) => self.enabled = value & ENABLED != 0,
            (CBASER, Some(value)) if access.size == 8 && pin(queue_of(value)) => {
                (self.their_queue, self.their_offset) = (value, 0);
            }
            (CWRITER, Some(value)) if self.enabled && self.their_queue & VALID != 0 => {
                let (queue, end) = (queue_of(self.their_queue), value & QUEUE_OFFSET);
                while self.their_offset != end && queue.start + end < queue.end {
                    let mut bytes = [0; COMMAND_SIZE as usize];
                    hardware.copy(queue.start + self.their_offset, &mut bytes);
                    let command = from_fn(|word| u64::from_le_bytes(from_fn(|byte| bytes[8 * word + byte])));
                    if self.allows(pin, targets, command) {
                        self.run(hardware, command);
                    }
                    self.their_offset = (self.their_offset + COMMAND_SIZE) % (queue.end - queue.start);
                }
            }
            _ => {}
        }
        0
    }

    fn register(&self, hardware: &impl Hardware, offset: u64) -> u64 {
        /// Physical LPIs, the sizes of entries and events, how targets are named, and the collections.
        const OFFERED: u64 = 0x1f_ff08_1ff1;

        match offset {
            CTLR => hardware.read(self.base + IIDR, 4) << 32 | if self.enabled { ENABLED } else { QUIESCENT },
            TYPER => self.features & OFFERED | (self.features >> 13 & 31).min(DEVICE_BITS - 1) << 13,
            CBASER => self.their_queue,
            CWRITER | CREADR => self.their_offset,
            _ => 0,
        }
    }

    fn allows(&self, pin: Pin, targets: &Redistributors, [first, second, third, fourth]: [u64; 4]) -> bool {
        let names_addresses = self.features & 1 << 19 != 0;
        let is_target = |word: u64| !names_addresses || targets.has_one_at(word & ((1 << 52) - FRAME));
        match first as u8 {
            MAPD | MAPC if third & VALID == 0 => true,
            MAPD => {
                let (table, entry_size) = (third & ((1 << 52) - 256), (self.features >> 4 & 15) + 1);
                let event_bits = (second & 31) + 1;
                first >> 32 >> DEVICE_BITS == 0
                    && event_bits <= 16
                    && pin(table..table + (entry_size << event_bits))
            }
            MAPC | SYNC => is_target(third),
            MOVALL => is_target(third) && is_target(fourth),
            other => HARMLESS.contains(&other),
        }
    }

    /// A command that the ITS rejects may stall it, which costs only Linux its interrupts.
    fn run(&mut self, hardware: &impl Hardware, command: [u64; 4]) {
        const STALLED: u64 = 1;

        let place = self.written;
        self.words[place as usize / 8..]
            .iter()
            .zip(command)
            .for_each(|(word, value)| word.store(value, Relaxed));
        hardware.clean(self.queue + place..self.queue + place + COMMAND_SIZE);
        self.written = (place + COMMAND_SIZE) % PAGE_SIZE;
        hardware.write(self.base + CWRITER, 8, self.written);
        let is_done = |read| read == self.written || read & STALLED != 0;
        comes_true(|| is_done(hardware.read(self.base + CREADR, 8)));
    }
}

fn queue_of(register: u64) -> core::ops::Range<u64> {
    let start = register & ((1 << 52) - PAGE_SIZE);
    start..start + ((register & 0xff) + 1) * PAGE_SIZE
}

/// Gives the ITS a flat table, if `register` is for devices or collections.
fn provide_table(hardware: &impl Hardware, pool: &mut Pool, register: u64) -> Result<(), NoRoom> {
    const DEVICES: u64 = 1;
    const COLLECTIONS: u64 = 4;
    const PAGE_SIZE_FIELD: u64 = 3 << 8;
    const LARGEST_PAGES: u64 = 2 << 8;

    // An ITS may insist on another size of pages.
    hardware.write(register, 8, LARGEST_PAGES);
    let wish = hardware.read(register, 8);
    let size = match wish >> 56 & 7 {
        DEVICES => ((wish >> 48 & 31) + 1).next_power_of_two() << DEVICE_BITS,
        COLLECTIONS => FRAME,
        _ => return Ok(()),
    };
    let table = pool.take((size / PAGE_SIZE) as usize)?;
    // Not every ITS looks into the caches.
    hardware.clean(table..table + size);
    let pages = (size / (PAGE_SIZE << (2 * (wish >> 8 & 3).min(2)))).min(256);
    hardware.write(register, 8, VALID | CACHED | table | wish & PAGE_SIZE_FIELD | (pages - 1));
    Ok(())
}
