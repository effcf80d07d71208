//! The GICv3's CPU interface and the virtual timer. The module has set up the core's redistributor.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

use skerry_abi::boot::{ARM64_DOORBELL_SGI, ARM64_PEER_SGI, ARM64_TIMER_PPI, PLATFORM_MONITOR};
use skerry_abi::monitor::MONITOR_RING;

use super::power;
use crate::cpu::{self, Wakes};
use crate::hosting::hosts_guest;
use crate::link;
use crate::memory::Physical;

const FIRST_SPECIAL_ID: u64 = 1020;
const SET_PENDING: u64 = 0x200;

pub fn start() {
    /// Programs may read the virtual counter, and an event ends each `wfe` within 2^12 ticks.
    const TIMER_ACCESS: u64 = 1 << 1 | 1 << 2 | 11 << 4;

    // SAFETY: interrupts stay masked in the kernel.
    unsafe {
        write!("cntv_ctl_el0", 0);
        write!("cntkctl_el1", TIMER_ACCESS);
        write!("icc_sre_el1", 7);
        // The other registers exist only once that write is in effect.
        asm!("isb");
        write!("icc_pmr_el1", 0xff);
        write!("icc_bpr1_el1", 0);
        // One write both drops the priority and deactivates, unless a guest must do the latter.
        write!("icc_ctlr_el1", u64::from(hosts_guest()) << 1);
        // A core that was recalled may have been stopped in the middle of an interrupt.
        write!("icc_ap1r0_el1", 0);
        write!("icc_igrpen1_el1", 1);
    }
    // The first must put the writes into effect, and the second tell the redistributor.
    barrier!("isb", "dsb sy");
}

/// Ends every pending interrupt. The scheduler then looks at all that could have caused one.
pub fn acknowledge() {
    loop {
        let id = read!("icc_iar1_el1") & 0xff_ffff;
        // The acknowledgement must have reached the redistributor before we read what it announces.
        // Otherwise an SGI sent in between would be merged with it, and its message missed.
        barrier!("dsb sy");
        if (FIRST_SPECIAL_ID..1024).contains(&id) {
            return power::relax();
        }
        cpu::note(match id {
            ARM64_TIMER_PPI => Wakes::TIMER,
            ARM64_PEER_SGI => Wakes::PEER,
            ARM64_DOORBELL_SGI => Wakes::NODE,
            _ => Wakes::empty(),
        });
        if id == ARM64_TIMER_PPI && !hosts_guest() {
            // Its interrupt is a level, which must be down before the end is signalled.
            set_timer(None);
        }
        // SAFETY: the interrupt is the one that is active. The `isb` puts the write before the next read.
        unsafe { asm!("msr icc_eoir1_el1, {}", "isb", in(reg) id, options(nostack)) };
        if id != ARM64_TIMER_PPI && hosts_guest() {
            deactivate(id);
        }
    }
}

pub fn deactivate(id: u64) {
    // SAFETY: the interrupt can only come again. The `isb` puts the write into effect.
    unsafe { asm!("msr icc_dir_el1, {}", "isb", in(reg) id, options(nostack)) };
}

/// A pending interrupt ends `wfi` even while it is masked, so the kernel never takes one itself.
pub fn halt() {
    // The `dsb` finishes our stores before the core sleeps.
    barrier!("dsb sy", "wfi");
    acknowledge();
}

pub fn set_timer(nanoseconds: Option<u64>) {
    let ticks =
        |time: u64| (u128::from(time) * u128::from(link::control().counter_hz)).div_ceil(1_000_000_000);
    // SAFETY: the timer only raises an interrupt.
    unsafe {
        if let Some(time) = nanoseconds {
            write!(
                "cntv_cval_el0",
                super::counter().saturating_add(ticks(time).try_into().unwrap_or(u64::MAX))
            );
        }
        write!("cntv_ctl_el0", nanoseconds.is_some().into());
    }
    // The timer's output follows these registers only after a context synchronisation.
    barrier!("isb");
}

/// The four affinity levels.
pub fn hardware_id() -> u64 {
    read!("mpidr_el1") & 0xff_00ff_ffff
}

pub fn send_interrupt(hardware_id: u64) {
    let level = |shift: u32| hardware_id >> shift & 0xff;
    let target =
        level(32) << 48 | (level(0) / 16) << 44 | level(16) << 32 | level(8) << 16 | 1 << (level(0) % 16);
    // A write to a system register is not ordered with stores, so those must be complete first.
    barrier!("dsb ishst");
    // SAFETY: an SGI has no effect on this core's state.
    unsafe { write!("icc_sgi1r_el1", target | ARM64_PEER_SGI << 24) };
    // Makes the write happen now, since the caller may spin until the target answers.
    barrier!("isb");
}

pub fn ring_linux() {
    let control = link::control();
    // The message must be visible to Linux before the distributor, which is outside our domain, sees the ring.
    barrier!("dsb st");
    if control.platform_flags & PLATFORM_MONITOR != 0 {
        return power::call_firmware(MONITOR_RING, false);
    }
    let id = control.doorbell.load(Relaxed);
    let register = Physical(control.interrupt_controller + SET_PENDING + id / 32 * 4).pointer().cast::<u32>();
    // SAFETY: the distributor's first page is mapped as a device, and the SPI is this enclave's.
    unsafe { register.write_volatile(1 << (id % 32)) };
}
