//! Model-specific and control registers.

use core::arch::asm;

pub const APIC_BASE: u32 = 0x1b;
pub const MEMORY_CONTROL: u32 = 0x33;
pub const SYSENTER_CS: u32 = 0x174;
pub const MACHINE_CHECK_STATUS: u32 = 0x17a;
pub const DEBUG_CONTROL: u32 = 0x1d9;
pub const TSC_DEADLINE: u32 = 0x6e0;
pub const EFER: u32 = 0xc000_0080;
pub const STAR: u32 = 0xc000_0081;
pub const LSTAR: u32 = 0xc000_0082;
pub const SYSCALL_MASK: u32 = 0xc000_0084;
pub const FS_BASE: u32 = 0xc000_0100;
pub const GS_BASE: u32 = 0xc000_0101;
/// While the kernel runs, this holds the program's GS base.
pub const OTHER_GS_BASE: u32 = 0xc000_0102;
pub const TSC_AUX: u32 = 0xc000_0103;

/// # Safety
///
/// The register must exist.
#[inline]
pub unsafe fn read_msr(register: u32) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: the caller's promise.
    unsafe { asm!("rdmsr", in("ecx") register, out("eax") low, out("edx") high, options(nostack)) };
    u64::from(high) << 32 | u64::from(low)
}

/// # Safety
///
/// The register must exist and accept the value, and the kernel must be ready for its effect.
#[inline]
pub unsafe fn write_msr(register: u32, value: u64) {
    let (low, high) = (value as u32, (value >> 32) as u32);
    // SAFETY: the caller's promise.
    unsafe { asm!("wrmsr", in("ecx") register, in("eax") low, in("edx") high, options(nostack)) };
}

pub fn fault_address() -> u64 {
    let address;
    // SAFETY: no side effect.
    unsafe { asm!("mov {}, cr2", out(reg) address, options(nomem, nostack)) };
    address
}
