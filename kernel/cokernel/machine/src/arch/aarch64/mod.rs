//! arm64, at EL1. "Arm ARM" is the Arm Architecture Reference Manual for A-profile.

#[macro_use]
mod registers;

mod context;
mod core_file;
mod extended;
mod features;
mod gic;
pub mod hosting;
mod paging;
mod power;
mod setup;
pub mod signal_frame;
mod trap;

use core::arch::{asm, global_asm};

pub use context::{Context, clone_arguments};
pub use core_file::core_notes;
pub(crate) use extended::ExtendedRegisters;
pub use extended::{architecture_call, architecture_control};
pub use features::auxiliary_vector;
pub(crate) use gic::{halt, hardware_id, ring_linux, send_interrupt, set_timer};
pub(crate) use paging::{DIRECT_MAP, IMAGE_MAP, entry, flush_page, flush_tlb, load_root, prepare_root};
pub(crate) use paging::{publish_code, publish_entries, use_kernel_tables};
pub(crate) use power::{relax, stop};
pub(crate) use setup::{catch_faults, start_core, this_cpu};
use skerry_abi::boot::IMAGE_MAGIC;
pub(crate) use trap::run_user;

pub use crate::call_numbers::AARCH64 as CALL_NAMES;

pub const NAME: &str = "arm64";
pub const ELF_MACHINE: u16 = 183;
pub const AUDIT_ARCH: u32 = 0xc000_00b7;
/// The bytes below the stack pointer that a signal frame must leave alone.
pub const RED_ZONE: u64 = 0;

global_asm!(
    include_str!("boot.s"),
    magic = const IMAGE_MAGIC,
    abi_version = const skerry_abi::ABI_VERSION,
    machine = const ELF_MACHINE,
    block_mask = const !(skerry_abi::BLOCK_SIZE - 1),
    mair = const paging::MAIR,
    tcr = const paging::TCR,
    sctlr_off = const setup::SCTLR_OFF,
    sctlr_on = const setup::SCTLR_ON,
    start = sym crate::boot::start,
);

#[inline]
pub(crate) fn counter() -> u64 {
    // Without it, the counter could be read before earlier instructions, such as the clock page's loads.
    barrier!("isb");
    let counter = read!("cntvct_el0");
    // SAFETY: it loads from the stack. Only through a load that depends on it can a later barrier order
    // the counter's read.
    unsafe {
        asm!("eor {0}, {1}, {1}", "ldr xzr, [sp, {0}]", out(reg) _, in(reg) counter, options(nostack, readonly))
    };
    counter
}

#[inline(always)]
pub(crate) fn frame_pointer() -> u64 {
    let frame;
    // SAFETY: no side effect.
    unsafe { asm!("mov {}, x29", out(reg) frame, options(nomem, nostack)) };
    frame
}

/// Takes a page fault in the kernel, for tests of how the node copes with that.
pub fn provoke_fault() {
    // SAFETY: the address is never mapped, so the read ends in the panic handler.
    unsafe { asm!("ldr xzr, [{}]", in(reg) IMAGE_MAP) };
}

/// # Safety
///
/// `top` must be the top of an unused stack.
pub(crate) unsafe fn switch_stack(top: u64, next: extern "C" fn() -> !) -> ! {
    // SAFETY: the caller's promise.
    unsafe { asm!("mov sp, {}", "mov x29, xzr", "blr x0", in(reg) top, in("x0") next, options(noreturn)) }
}
