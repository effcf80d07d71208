//! System registers, and cache maintenance.

use core::arch::asm;
use core::ops::Range;

macro_rules! read {
    ($register:literal) => {{
        let value: u64;
        // SAFETY: reading a system register changes nothing.
        unsafe { core::arch::asm!(concat!("mrs {}, ", $register), out(reg) value, options(nomem, nostack)) };
        value
    }};
}

/// Only for registers that govern EL1 and EL0, which cannot disturb the monitor's own execution.
macro_rules! set {
    ($register:literal, $value:expr) => {{
        let value: u64 = $value;
        // SAFETY: see above.
        unsafe { core::arch::asm!(concat!("msr ", $register, ", {}"), in(reg) value, options(nostack)) };
    }};
}

/// Barriers, and invalidations of TLBs and instruction caches. The compiler moves no access across them.
macro_rules! synchronize {
    ($($instruction:literal),+) => {
        // SAFETY: these change no value that a program can read.
        unsafe { core::arch::asm!($($instruction),+, options(nostack)) }
    };
}

pub(crate) use {read, set, synchronize};

/// A 4-bit field of an ID register.
pub fn feature(register: u64, shift: u32) -> u64 {
    register >> shift & 0xf
}

/// Writes a range to the point of coherency and drops it from the data caches, so that a core sees the
/// same bytes there with its MMU on or off.
pub fn clean_and_invalidate(range: Range<u64>) {
    let line = 4 << feature(read!("ctr_el0"), 16);
    // Stores made with the MMU off have another memory type, and are not ordered with `dc` otherwise.
    synchronize!("dsb sy");
    for address in (range.start & !(line - 1)..range.end).step_by(line as usize) {
        // SAFETY: this loses no data.
        unsafe { asm!("dc civac, {}", in(reg) address, options(nostack)) };
    }
    // The maintenance must be complete, for the whole system, before anything relies on it.
    synchronize!("dsb sy");
}
