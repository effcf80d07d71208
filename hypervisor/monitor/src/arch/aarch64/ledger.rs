//! Where donated memory lies, on a page that a reset and the next boot leave as it is.

use core::ops::Range;

use crate::layout::{self, LEDGER_OFFSET};
use crate::registers::clean_and_invalidate;

/// Tells a ledger from what memory holds after a cold start.
const MAGIC: u64 = u64::from_le_bytes(*b"SKERRYL1");

fn place() -> *mut [u64; 3] {
    (layout::image().start + LEDGER_OFFSET) as *mut _
}

pub fn read() -> Range<u64> {
    // SAFETY: the page is mapped, and has no other use.
    let [magic, start, end] = unsafe { place().read_volatile() };
    if magic == MAGIC { start..end } else { 0..0 }
}

/// The caller holds the monitor's lock.
pub fn write(range: Range<u64>) {
    // SAFETY: as above.
    unsafe { place().write_volatile([MAGIC, range.start, range.end]) };
    // A reset loses what is only in a cache.
    clean_and_invalidate(place() as u64..place().wrapping_add(1) as u64);
}
