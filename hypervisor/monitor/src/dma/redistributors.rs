//! The GIC's redistributors, each of which uses two tables in Linux's memory (Arm IHI 0069, section 12.11).
//!
//! Linux reads their registers directly, and writes those for SGIs and PPIs. The frames for virtual LPIs, which
//! name more tables, it does not get at all.

use core::ops::Range;

use super::{Access, FRAME, Pin, Places};
use crate::arch::Bus;
use crate::tables::{Access as Mapping, NoRoom, Pool, Tables};

const CTLR: u64 = 0x00;
const TYPER: u64 = 0x08;
const PROPBASER: u64 = 0x70;
const PENDBASER: u64 = 0x78;
/// STATUSR, WAKER, SETLPIR, CLRLPIR, INVLPIR and INVALLR, none of which takes an address.
const HARMLESS: [u64; 6] = [0x10, 0x14, 0x40, 0x48, 0xa0, 0xb0];

const ENABLE_LPIS: u64 = 1;
const ID_BITS: u64 = 0x1f;
/// Interrupt numbers have at most this many bits, which bounds both tables.
const MAX_ID_BITS: u64 = 16;

pub(super) struct Redistributors {
    region: Range<u64>,
    stride: u64,
}

impl Redistributors {
    pub fn take_over(
        bus: &impl Bus,
        pool: &mut Pool,
        tables: &mut Tables,
        places: &Places,
    ) -> Result<Self, NoRoom> {
        const VIRTUAL_LPIS: u64 = 1 << 1;
        const LAST: u64 = 1 << 4;

        let Range { start, end: limit } = places.redistributors;
        let packed = if bus.read(start + TYPER, 8) & VIRTUAL_LPIS == 0 { 2 * FRAME } else { 4 * FRAME };
        let (stride, mut end) = (places.redistributor_stride.max(packed), start);
        for base in (start..limit).step_by(stride as usize) {
            tables.map(pool, base..base + FRAME, Mapping::STAGE2_READ_ONLY)?;
            tables.map(pool, base + FRAME..base + 2 * FRAME, Mapping::STAGE2_ALL)?;
            end = base + stride;
            if bus.read(base + TYPER, 8) & LAST != 0 {
                break;
            }
        }
        Ok(Self { region: start..end, stride })
    }

    pub fn has_one_at(&self, base: u64) -> bool {
        self.region.contains(&base) && (base - self.region.start).is_multiple_of(self.stride)
    }

    pub fn write(&self, bus: &impl Bus, pin: Pin, Access { address, size, written }: Access) {
        let (base, offset) = (address & !(FRAME - 1), address % FRAME);
        let Some(mut value) = written.filter(|_| self.has_one_at(base)) else { return };
        let mut pin_table = |register, value: u64| {
            let (alignment, size) = if register == PROPBASER {
                (4096, 1 << MAX_ID_BITS)
            } else {
                (FRAME, (1 << MAX_ID_BITS) / 8)
            };
            let table = value & ((1 << 52) - alignment);
            (register == PENDBASER || value & ID_BITS < MAX_ID_BITS) && pin(table..table + size)
        };
        let allowed = match (offset, size) {
            // A reset leaves any address in the two registers.
            (CTLR, 4) if value & ENABLE_LPIS != 0 => [PROPBASER, PENDBASER]
                .iter()
                .all(|&register| pin_table(register, bus.read(base + register, 8))),
            (CTLR, 4) => true,
            (PROPBASER, 8) => {
                value = value & !ID_BITS | (value & ID_BITS).min(MAX_ID_BITS - 1);
                pin_table(PROPBASER, value)
            }
            (PENDBASER, 8) => pin_table(PENDBASER, value),
            _ => size >= 4 && HARMLESS.contains(&offset),
        };
        if allowed {
            bus.write(address, size, value);
        }
    }
}
