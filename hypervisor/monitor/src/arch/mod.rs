//! The one interface to the CPU. `aarch64` implements it in the image, and `fake` in host tests.

#[cfg(test)]
pub mod fake;

/// A stage 2 as the CPU sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage2 {
    pub root: u64,
    pub vmid: u8,
}

pub trait Hardware {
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
}
