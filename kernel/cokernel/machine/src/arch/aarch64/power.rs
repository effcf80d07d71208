//! Giving a core back. No instruction lets Linux reset another core, so each turns itself off when asked.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

use skerry_abi::boot::PLATFORM_PSCI_HVC;

use crate::link;

const PSCI_CPU_OFF: u64 = 0x8400_0002;

pub fn call_firmware(function: u64, by_hvc: bool) {
    // SAFETY: the calls that we make touch no memory of ours, and SMCCC keeps what the C ABI keeps.
    unsafe {
        if by_hvc {
            asm!("hvc #0", in("x0") function, clobber_abi("C"));
        } else {
            // `smc #0`, which the assembler knows only for targets with EL3.
            asm!(".inst 0xd4000003", in("x0") function, clobber_abi("C"));
        }
    }
}

/// Called wherever a core waits, since the core that it waits for may be off already.
#[inline]
pub fn relax() {
    if link::control().stopping.load(Relaxed) != 0 {
        stop();
    }
    core::hint::spin_loop();
}

pub fn stop() {
    // SAFETY: the core takes no more interrupts.
    unsafe {
        write!("cntv_ctl_el0", 0);
        write!("icc_igrpen1_el1", 0);
    }
    // The redistributor must know that before the core goes down. Firmware cleans the caches.
    barrier!("isb", "dsb sy");
    call_firmware(PSCI_CPU_OFF, link::control().platform_flags & PLATFORM_PSCI_HVC != 0);
}
