//! Page-table entries and the TLB (Intel SDM volume 3, "4-level paging").

use core::arch::asm;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::registers::{EFER, read_msr, write_msr};
use crate::memory::{Frames, Physical, kernel_space};

/// Where physical address 0 appears.
pub const DIRECT_MAP: u64 = 0xffff_8000_0000_0000;
/// Where the start of the first block appears for the image. `image.ld` agrees.
pub const IMAGE_MAP: u64 = 0xffff_ffff_8000_0000;

pub mod entry {
    use crate::memory::{Access, Physical};

    const PRESENT: u64 = 1 << 0;
    const WRITABLE: u64 = 1 << 1;
    const USER: u64 = 1 << 2;
    const UNCACHED: u64 = 3 << 3;
    const ACCESSED: u64 = 1 << 5;
    const DIRTY: u64 = 1 << 6;
    const LARGE: u64 = 1 << 7;
    const GLOBAL: u64 = 1 << 8;
    const NO_EXECUTE: u64 = 1 << 63;
    const ADDRESS: u64 = 0x000f_ffff_ffff_f000;

    /// A bit that the hardware leaves to us.
    pub const BORROWED: u64 = 1 << 9;

    pub fn table(table: Physical) -> u64 {
        table.0 | PRESENT | WRITABLE | USER | ACCESSED
    }

    /// Accessed and dirty are set from the start, so the hardware never writes an entry.
    fn leaf(frame: Physical, access: Access, level: u32) -> u64 {
        let flag = |wanted: bool, flag| if wanted { flag } else { 0 };
        frame.0
            | PRESENT
            | ACCESSED
            | flag(access.contains(Access::WRITE), WRITABLE | DIRTY)
            | flag(!access.contains(Access::EXECUTE), NO_EXECUTE)
            | flag(level > 0, LARGE)
    }

    /// A page without any access stays present, but for the kernel only.
    pub fn user(frame: Physical, access: Access, level: u32) -> u64 {
        leaf(frame, access, level) | if access.is_empty() { 0 } else { USER }
    }

    pub fn kernel(frame: Physical, access: Access, level: u32) -> u64 {
        leaf(frame, access, level) | GLOBAL
    }

    pub fn device(page: Physical) -> u64 {
        kernel(page, Access::WRITE, 0) | UNCACHED
    }

    #[inline]
    pub fn is_leaf(value: u64, level: u32) -> bool {
        level == 0 || value & LARGE != 0
    }

    #[inline]
    pub fn target(value: u64) -> Physical {
        Physical(value & ADDRESS)
    }

    #[inline]
    pub fn access(value: u64) -> Access {
        let mut access = Access::empty();
        access.set(Access::READ, value & USER != 0);
        access.set(Access::WRITE, value & WRITABLE != 0);
        access.set(Access::EXECUTE, value & NO_EXECUTE == 0);
        access
    }
}

/// Copies the kernel's half into a new root. Every block has been mapped by the time a program starts.
pub fn prepare_root(root: &[AtomicU64; 512]) {
    // SAFETY: the kernel's root lives for ever, and is only accessed atomically.
    let kernel = unsafe { &*kernel_space::root().pointer().cast::<[AtomicU64; 512]>() };
    for (slot, value) in root.iter().zip(kernel).skip(256) {
        slot.store(value.load(Relaxed), Relaxed);
    }
}

/// Switches the program's half of the address space, and flushes it from the TLB.
///
/// # Safety
///
/// The root must hold the kernel's half, and stay alive while it is loaded.
pub unsafe fn load_root(root: Physical) {
    // SAFETY: the caller's promise.
    unsafe { asm!("mov cr3, {}", in(reg) root.0, options(nostack)) };
}

/// # Safety
///
/// The tables must map all that the caller is using, at the same addresses.
pub unsafe fn use_kernel_tables(root: Physical) {
    const NO_EXECUTE_ENABLE: u64 = 1 << 11;
    // SAFETY: the caller's promise. The tables use the no-execute bit, which is reserved until now.
    unsafe {
        write_msr(EFER, read_msr(EFER) | NO_EXECUTE_ENABLE);
        load_root(root);
    }
}

pub fn flush_tlb() {
    // SAFETY: reloading the root only drops cached translations.
    unsafe { asm!("mov {0}, cr3", "mov cr3, {0}", out(reg) _, options(nostack)) };
}

pub fn flush_page(address: u64) {
    // SAFETY: it only drops cached translations.
    unsafe { asm!("invlpg [{}]", in(reg) address, options(nostack)) };
}

/// Table walks are coherent with stores here.
pub fn publish_entries() {}

/// So are instruction fetches.
pub fn publish_code(_: &Frames) {}
