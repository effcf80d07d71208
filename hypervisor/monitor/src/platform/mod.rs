//! What the monitor must know of the machine, and how it learns that from the firmware's tables.

pub mod acpi;
pub mod device_tree;
pub mod key;
pub mod protection;

use core::ops::Range;

/// Why the machine cannot boot, and what to do about it.
pub type Error = &'static str;

const NO_GIC: Error = "the firmware describes no GICv3. Boot Linux without the monitor on this machine";
const MAX_RANGES: usize = 128;

/// It holds no pointer, so it survives the monitor's move to its own memory.
#[derive(Clone)]
pub struct Platform {
    pub memory: Ranges,
    /// The address of the GIC's distributor.
    pub distributor: u64,
    /// The address of the console, if that is a PL011 or an SBSA UART.
    pub console: Option<u64>,
    /// Set if guests can be secure.
    pub protection: Option<protection::Protection>,
}

/// A set of addresses, as ranges that neither overlap nor touch.
#[derive(Clone)]
pub struct Ranges([Range<u64>; MAX_RANGES]);

impl Default for Ranges {
    fn default() -> Self {
        Self([const { 0..0 }; MAX_RANGES])
    }
}

impl Ranges {
    pub fn add(&mut self, start: u64, size: u64) -> Result<(), Error> {
        let mut new = start..start.saturating_add(size);
        for old in &mut self.0 {
            if old.start <= new.end && new.start <= old.end {
                new = old.start.min(new.start)..old.end.max(new.end);
                *old = 0..0;
            }
        }
        let unused = self.0.iter_mut().find(|range| range.is_empty());
        *unused.ok_or("memory has over 128 separate ranges. Raise MAX_RANGES and rebuild the monitor")? = new;
        Ok(())
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.iter().any(|ours| ours.start <= range.start && range.end <= ours.end)
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().filter(|range| !range.is_empty()).cloned()
    }
}
