//! System registers and barriers. Registers that the base architecture lacks go by their encodings.

/// Reads a register that exists on this CPU, and has no side effect that could break memory safety.
macro_rules! read {
    ($register:expr) => {{
        let value: u64;
        // SAFETY: as the macro's contract says.
        unsafe { core::arch::asm!(concat!("mrs {}, ", $register), out(reg) value, options(nostack, preserves_flags)) };
        value
    }};
}

/// Writes a register. The caller's `unsafe` block says why the kernel is ready for the effect.
macro_rules! write {
    ($register:expr, $value:expr) => {
        core::arch::asm!(concat!("msr ", $register, ", {}"), in(reg) { let value: u64 = $value; value }, options(nostack, preserves_flags))
    };
}

/// Barriers and maintenance instructions, which are also barriers to the compiler.
macro_rules! barrier {
    ($($instruction:literal),+) => {
        // SAFETY: these instructions only order accesses or drop cached copies.
        unsafe { core::arch::asm!($($instruction),+, options(nostack, preserves_flags)) }
    };
}

/// A 4-bit field of a feature register.
pub fn field(register: u64, shift: u32) -> u64 {
    register >> shift & 0xf
}
