//! Whatever reaches memory without a CPU. PCI devices go through SMMUs, which use Linux's stage 2. The GIC goes
//! through none, so the monitor checks each address that Linux gives it. Linux has no other such device.

mod its;
mod redistributors;
pub mod smmu;

use core::ops::Range;

use self::its::Its;
use self::redistributors::Redistributors;
use self::smmu::{Smmu, Streams};
use crate::arch::{Hardware, Stage2};
use crate::tables::{NoRoom, Pool, Tables};

pub const MAX_SMMUS: usize = 16;
pub const MAX_TRANSLATORS: usize = 8;
/// The GIC's registers come in frames of this size.
const FRAME: u64 = 64 << 10;
/// How often a device's register is read before the device counts as dead.
const PATIENCE: u32 = 10_000_000;

/// Where the masters' registers are.
#[derive(Clone, Default)]
pub struct Places {
    pub smmus: [Option<u64>; MAX_SMMUS],
    /// The GIC's interrupt translation services.
    pub translators: [Option<u64>; MAX_TRANSLATORS],
    pub redistributors: Range<u64>,
    /// 0 if they are packed.
    pub redistributor_stride: u64,
    /// The width of the addresses that Linux's stage 2 translates.
    pub address_bits: u32,
}

impl Places {
    /// What the monitor must map.
    pub fn registers(&self) -> impl Iterator<Item = Range<u64>> {
        let frames = self.smmus.iter().chain(&self.translators).flatten().map(|&base| base..base + FRAME);
        frames.chain([self.redistributors.clone()])
    }
}

/// A load or store of Linux's.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub address: u64,
    pub size: u64,
    pub written: Option<u64>,
}

/// Allows the GIC a range of memory for ever, or returns false.
pub(crate) type Pin<'a> = &'a mut dyn FnMut(Range<u64>) -> bool;

pub(crate) struct Masters {
    smmus: [Option<Smmu>; MAX_SMMUS],
    translators: [Option<Its>; MAX_TRANSLATORS],
    redistributors: Redistributors,
}

impl Masters {
    /// Adds to Linux's `tables` those of the GIC's registers that it may use directly.
    pub fn take_over(
        hardware: &impl Hardware,
        pool: &mut Pool,
        tables: &mut Tables,
        node: Stage2,
        places: &Places,
    ) -> Result<Self, NoRoom> {
        let redistributors = Redistributors::take_over(hardware, pool, tables, places)?;
        let mut masters = Self { smmus: Default::default(), translators: Default::default(), redistributors };
        for (its, base) in masters.translators.iter_mut().zip(places.translators.iter().flatten()) {
            *its = Some(Its::take_over(hardware, pool, tables, *base)?);
        }
        for (smmu, base) in masters.smmus.iter_mut().zip(places.smmus.iter().flatten()) {
            let streams = Streams::new(pool, node, smmu::address_bits(hardware, *base, places.address_bits))?;
            *smmu = Some(Smmu::take_over(hardware, pool, *base, streams)?);
        }
        Ok(masters)
    }

    /// Returns when no device can use a translation that has been removed from Linux's stage 2.
    pub fn flush(&mut self, hardware: &impl Hardware) {
        self.smmus.iter_mut().flatten().for_each(|smmu| smmu.flush(hardware));
    }

    /// Returns what is read. Anything that is not a guarded register reads as zero, and ignores writes.
    pub fn access(&mut self, hardware: &impl Hardware, pin: Pin, access: Access) -> u64 {
        if !access.address.is_multiple_of(access.size) {
            return 0;
        }
        match self.translators.iter_mut().flatten().find(|its| its.base / FRAME == access.address / FRAME) {
            Some(its) => return its.access(hardware, pin, &self.redistributors, access),
            None => self.redistributors.write(hardware, pin, access),
        }
        0
    }
}

fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    (0..PATIENCE).any(|_| condition())
}
