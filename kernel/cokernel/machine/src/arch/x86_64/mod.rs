//! x86-64.

mod apic;
mod context;
mod core_file;
mod extended;
pub mod hosting;
mod paging;
mod registers;
mod setup;
pub mod signal_frame;
mod trap;

use core::arch::{asm, global_asm};

pub(crate) use apic::{hardware_id, ring_linux, send_interrupt, set_timer};
pub use context::{Context, clone_arguments};
pub use core_file::core_notes;
pub(crate) use extended::ExtendedRegisters;
pub use extended::{architecture_call, architecture_control, auxiliary_vector};
pub(crate) use paging::{DIRECT_MAP, IMAGE_MAP, entry, flush_page, flush_tlb, load_root, prepare_root};
pub(crate) use paging::{publish_code, publish_entries, use_kernel_tables};
pub(crate) use setup::{catch_faults, start_core, this_cpu};
use skerry_abi::boot::IMAGE_MAGIC;
pub(crate) use trap::run_user;

pub use crate::call_numbers::X86_64 as CALL_NAMES;

pub const NAME: &str = "x86-64";
pub const ELF_MACHINE: u16 = 62;
pub const AUDIT_ARCH: u32 = 0xc000_003e;
/// The bytes below the stack pointer that a signal frame must leave alone.
pub const RED_ZONE: u64 = 128;

global_asm!(
    include_str!("boot.s"),
    magic = const IMAGE_MAGIC,
    abi_version = const skerry_abi::ABI_VERSION,
    machine = const ELF_MACHINE,
    start = sym crate::boot::start,
);

#[inline]
pub(crate) fn counter() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: no side effect. The fence keeps the read from running ahead of earlier loads.
    unsafe { asm!("lfence", "rdtsc", out("eax") low, out("edx") high, options(nostack)) };
    u64::from(high) << 32 | u64::from(low)
}

pub(crate) fn halt() {
    // SAFETY: the handler of an interrupt in the kernel changes no register. `sti` takes effect after the
    // next instruction, so none is lost before `hlt`.
    unsafe { asm!("sti", "hlt", "cli") };
}

#[inline]
pub(crate) fn relax() {
    core::hint::spin_loop();
}

pub(crate) fn stop() {
    // SAFETY: no side effect on memory.
    unsafe { asm!("cli", "hlt") };
}

#[inline(always)]
pub(crate) fn frame_pointer() -> u64 {
    let frame;
    // SAFETY: no side effect.
    unsafe { asm!("mov {}, rbp", out(reg) frame, options(nomem, nostack)) };
    frame
}

/// Takes a page fault in the kernel, for tests of how the node copes with that.
pub fn provoke_fault() {
    // SAFETY: the address is never mapped, so the read ends in the panic handler.
    unsafe { asm!("cmp byte ptr [{}], 0", in(reg) DIRECT_MAP) };
}

/// # Safety
///
/// `top` must be the top of an unused stack.
pub(crate) unsafe fn switch_stack(top: u64, next: extern "C" fn() -> !) -> ! {
    // SAFETY: the caller's promise.
    unsafe { asm!("mov rsp, {}", "xor ebp, ebp", "call rax", in(reg) top, in("rax") next, options(noreturn)) }
}
