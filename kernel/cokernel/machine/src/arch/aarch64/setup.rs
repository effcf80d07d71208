//! A core's control registers.

use super::{features, gic, trap};
use crate::cpu::{self, Cpu};

/// The bits that are reserved as 1 on a CPU without later features.
pub const SCTLR_OFF: u64 = 0x30d0_0800;
/// The MMU, both caches and stack alignment checks. Programs may use `dc zva`, `ctr_el0`, `wfe` and cache
/// maintenance, as in Linux. Their `wfi` traps, since no tick would end it.
pub const SCTLR_ON: u64 = SCTLR_OFF | 0x101d | 1 << 14 | 1 << 15 | 1 << 18 | 1 << 26;

#[inline]
pub(crate) fn this_cpu() -> &'static Cpu {
    let cpu = read!("tpidr_el1") as *const Cpu;
    // SAFETY: `start_core` has put a reference there.
    unsafe { &*cpu }
}

/// Makes a fault during boot end in a panic.
pub(crate) fn catch_faults() {
    // SAFETY: the vectors and the stand-in are part of the image.
    unsafe {
        write!("vbar_el1", trap::vectors());
        write!("tpidr_el1", core::ptr::from_ref(&cpu::BOOTING) as u64);
    }
    barrier!("isb");
}

pub(crate) fn start_core(cpu: &'static Cpu) {
    /// While it is set, an exception leaves privileged access to programs' pages as it was.
    const KEEP_PAN: u64 = 1 << 23;
    const POINTER_AUTHENTICATION: u64 = 1 << 31 | 1 << 30 | 1 << 27 | 1 << 13;
    const FLOATING_POINT: u64 = 3 << 20;
    const SVE: u64 = 3 << 16;
    /// Keeps programs from the debug channel.
    const TRAP_DEBUG_CHANNEL: u64 = 1 << 12;

    let flag = |wanted: bool, flag: u64| if wanted { flag } else { 0 };
    let control = SCTLR_ON & !flag(features::has_pan(), KEEP_PAN)
        | flag(features::has_pointer_authentication(), POINTER_AUTHENTICATION);
    // SAFETY: the CPU has each feature, and the kernel is built to use none of them itself.
    unsafe {
        write!("tpidr_el1", core::ptr::from_ref(cpu) as u64);
        write!("tpidrro_el0", 0);
        write!("sctlr_el1", control);
        write!("cpacr_el1", FLOATING_POINT | flag(features::has_sve(), SVE));
        write!("mdscr_el1", TRAP_DEBUG_CHANNEL);
        if features::has_performance_monitors() {
            // PMUSERENR_EL0, whose reset value is unknown.
            write!("S3_3_C9_C14_0", 0);
        }
    }
    // The vector registers trap until the write to CPACR_EL1 is in effect.
    barrier!("isb");
    gic::start();
}
