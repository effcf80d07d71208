//! The one interface to the CPU. `aarch64` implements it in the image, and `fake` in host tests.

#[cfg(test)]
pub mod fake;

use core::ops::Range;

/// A stage 2 as the CPU sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage2 {
    pub root: u64,
    pub vmid: u8,
}

/// The registers of the devices that the monitor keeps. An access follows this core's earlier writes to memory.
pub trait Bus {
    /// `size` is 1, 2, 4 or 8.
    fn read(&self, address: u64, size: u64) -> u64;
    fn write(&self, address: u64, size: u64, value: u64);
}

pub trait Hardware: Bus {
    /// Makes an SMCCC call to the firmware below, with x0 to x3 in and out.
    fn call_firmware(&self, call: [u64; 4]) -> [u64; 4];

    /// Where the firmware must start a core, with its slot as the context.
    fn core_entry(&self) -> u64;

    /// Makes new table entries visible to every core's table walker.
    fn publish_entries(&self);

    /// Returns when no core can use a translation that has been removed from `stage2`.
    fn flush(&self, stage2: Stage2);

    /// Makes this core's EL1 translate through `stage2`.
    fn load(&self, stage2: Stage2);

    /// Makes an SPI pending, after this core's earlier writes to memory.
    fn ring(&self, interrupt: u32);

    /// Reads memory, within one large page.
    fn copy(&self, address: u64, bytes: &mut [u8]);

    /// Makes the caches forget memory, within one large page, after writing it back.
    fn clean(&self, range: Range<u64>);

    /// Zeroes memory, within one large page, in the caches and behind them.
    fn wipe(&self, range: Range<u64>);

    /// Notes, where it outlasts a reset, that all donated memory lies in `range`.
    fn remember(&self, range: Range<u64>);
}
