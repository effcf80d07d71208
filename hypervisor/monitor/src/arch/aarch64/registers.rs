//! System registers, and cache maintenance.

use core::arch::asm;
use core::ops::Range;

macro_rules! read {
    ($register:expr) => {{
        let value: u64;
        // SAFETY: reading a system register changes nothing.
        unsafe { core::arch::asm!(concat!("mrs {}, ", $register), out(reg) value, options(nomem, nostack)) };
        value
    }};
}

/// Only for registers that govern EL1 and EL0, which cannot disturb the monitor's own execution.
macro_rules! set {
    ($register:expr, $value:expr) => {{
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

/// Zeroes the first `$count` of some numbered registers. The others do not exist.
macro_rules! clear {
    ($count:expr, $name:literal, $($number:literal)*) => {
        $(if $number < $count {
            // SAFETY: as for `set`.
            unsafe { core::arch::asm!(concat!("msr ", $name, ", xzr"), const $number, options(nostack)) };
        })*
    };
}

/// Declares copies of some registers, each perhaps with the condition on which it exists.
macro_rules! swapped {
    ($(#[$doc:meta])* pub struct $name:ident { $($field:ident: $register:literal $(if $exists:expr)?,)* }) => {
        $(#[$doc])*
        #[derive(Default)]
        pub struct $name {
            $($field: u64,)*
        }

        impl $name {
            /// Exchanges the copies with the registers.
            pub fn swap(&mut self) {
                $($(if $exists)? {
                    let running = read!($register);
                    set!($register, self.$field);
                    self.$field = running;
                })*
            }
        }
    };
}

pub(crate) use {clear, read, set, swapped, synchronize};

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
