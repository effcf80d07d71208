//! The parts of hosting a guest that the rest of the machine must know about.

use core::arch::asm;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

pub use super::registers::{read_msr, write_msr};
pub use super::setup::{HostTables, host_tables};
use crate::hosting::Pages;
use crate::{cpu, link};

const CR4_VMX: u64 = 1 << 13;

/// Takes the interrupt that has made a guest exit.
#[inline]
pub fn accept_interrupts() {
    // SAFETY: the handler of an interrupt in the kernel changes no register.
    unsafe { asm!("sti", "nop", "cli") };
}

fn in_vmx() -> &'static AtomicU8 {
    &link::control().guest.in_vmx[cpu::current()]
}

/// Starts VMX operation, and returns whether the CPU has agreed.
///
/// # Safety
///
/// The CPU must have VMX, the firmware must allow it, and the region must carry the CPU's revision.
pub unsafe fn enter_vmx(region: Pages) -> bool {
    let refused: u8;
    // SAFETY: the caller's promise. The region is never freed.
    unsafe {
        asm!(
            "mov {scratch}, cr4", "or {scratch}, {enable}", "mov cr4, {scratch}", "vmxon [{region}]", "setna {refused}",
            scratch = out(reg) _, enable = const CR4_VMX, region = in(reg) &region.address(), refused = out(reg_byte) refused,
        );
    }
    if refused == 0 {
        in_vmx().store(1, SeqCst);
        leave_vmx_if_stopping();
    }
    refused == 0
}

/// What an NMI does. The module may have sent its INIT already, which then takes effect.
pub(super) fn leave_vmx_if_stopping() {
    /// The module goes on waiting, and a second NMI does nothing.
    const LEAVING: u8 = 2;

    if link::control().stopping.load(SeqCst) == 0
        || in_vmx().compare_exchange(1, LEAVING, SeqCst, Relaxed).is_err()
    {
        return;
    }
    let mut current = 0_u64;
    // SAFETY: the core is in VMX root operation, and runs nothing more. `vmclear` keeps it from writing a
    // cached control structure to memory that has another owner by then.
    unsafe {
        asm!(
            "vmptrst [{current}]", "vmclear [{current}]", "vmxoff",
            "mov {scratch}, cr4", "and {scratch}, {disable}", "mov cr4, {scratch}",
            current = in(reg) &raw mut current, scratch = out(reg) _, disable = const !CR4_VMX as i64,
        );
    }
    in_vmx().store(0, SeqCst);
    // SAFETY: it returns to the next instruction. That lets a second NMI in, which must not outlast INIT.
    unsafe {
        asm!("mov {0}, rsp", "push 0", "push {0}", "pushfq", "mov {0}, cs", "push {0}",
             "lea {0}, [rip + 2f]", "push {0}", "iretq", "2:", out(reg) _);
    }
    cpu::stop()
}
