//! Translation tables, TLBs and caches: 4 KiB pages and 48-bit addresses.
//!
//! Every TLB invalidation here is local. A broadcast would slow cores that have nothing to do with it,
//! and shootdown already reaches those that matter.

use core::arch::asm;
use core::sync::atomic::AtomicU64;

use super::registers::field;
use crate::memory::{Frames, Physical};

/// Where physical address 0 appears.
pub const DIRECT_MAP: u64 = 0xffff_0000_0000_0000;
/// Where the start of the first block appears for the image. `image.ld` agrees.
pub const IMAGE_MAP: u64 = 0xffff_ffff_8000_0000;

/// Attribute 0 is write-back memory, as in Linux's mapping of the same frames. Attribute 1 is Device-nGnRE.
pub const MAIR: u64 = 0x04ff;
/// 48 bits, walked through the caches, inner shareable.
const HALF: u64 = 16 | 1 << 8 | 1 << 10 | 3 << 12;
/// Both halves with 4 KiB pages. As in Linux, the top byte of a program's address is ignored.
pub const TCR: u64 = HALF | HALF << 16 | 2 << 30 | 1 << 37;

const ASID: u64 = 1 << 48;

pub mod entry {
    use crate::memory::{Access, Physical};

    const VALID: u64 = 1 << 0;
    /// A table above level 0, and a page at it.
    const NOT_BLOCK: u64 = 1 << 1;
    const DEVICE: u64 = 1 << 2;
    const USER: u64 = 1 << 6;
    const READ_ONLY: u64 = 1 << 7;
    const INNER_SHAREABLE: u64 = 3 << 8;
    const ACCESSED: u64 = 1 << 10;
    const NOT_GLOBAL: u64 = 1 << 11;
    const KERNEL_NO_EXECUTE: u64 = 1 << 53;
    const USER_NO_EXECUTE: u64 = 1 << 54;
    const ADDRESS: u64 = 0x0000_ffff_ffff_f000;

    /// A bit that the hardware leaves to us.
    pub const BORROWED: u64 = 1 << 55;

    fn flag(wanted: bool, flag: u64) -> u64 {
        if wanted { flag } else { 0 }
    }

    pub fn table(table: Physical) -> u64 {
        table.0 | VALID | NOT_BLOCK
    }

    fn leaf(frame: Physical, access: Access, level: u32) -> u64 {
        frame.0
            | VALID
            | INNER_SHAREABLE
            | ACCESSED
            | flag(level == 0, NOT_BLOCK)
            | flag(!access.contains(Access::WRITE), READ_ONLY)
    }

    /// A page without any access stays valid, but for the kernel only.
    pub fn user(frame: Physical, access: Access, level: u32) -> u64 {
        leaf(frame, access, level)
            | NOT_GLOBAL
            | KERNEL_NO_EXECUTE
            | flag(!access.is_empty(), USER)
            | flag(!access.contains(Access::EXECUTE), USER_NO_EXECUTE)
    }

    pub fn kernel(frame: Physical, access: Access, level: u32) -> u64 {
        leaf(frame, access, level)
            | USER_NO_EXECUTE
            | flag(!access.contains(Access::EXECUTE), KERNEL_NO_EXECUTE)
    }

    pub fn device(page: Physical) -> u64 {
        kernel(page, Access::WRITE, 0) | DEVICE
    }

    #[inline]
    pub fn is_leaf(value: u64, level: u32) -> bool {
        level == 0 || value & NOT_BLOCK == 0
    }

    #[inline]
    pub fn target(value: u64) -> Physical {
        Physical(value & ADDRESS)
    }

    #[inline]
    pub fn access(value: u64) -> Access {
        let mut access = Access::empty();
        access.set(Access::READ, value & USER != 0);
        access.set(Access::WRITE, value & READ_ONLY == 0);
        access.set(Access::EXECUTE, value & USER_NO_EXECUTE == 0);
        access
    }
}

/// The kernel's half has a root of its own.
pub fn prepare_root(_: &[AtomicU64; 512]) {}

/// Switches the program's half of the address space, and flushes it from the TLB.
///
/// # Safety
///
/// The root must stay alive while it is loaded.
pub unsafe fn load_root(root: Physical) {
    // Two ASIDs take turns, so the TLB never holds entries of both tables under one.
    let old = read!("ttbr0_el1") & ASID;
    // The root's zeros must be visible to this core's walker before it is used.
    barrier!("dsb ishst");
    // SAFETY: the caller's promise.
    unsafe { write!("ttbr0_el1", root.0 | (old ^ ASID)) };
    // From here on no walk refills the old ASID.
    barrier!("isb");
    flush_asid(old);
}

/// # Safety
///
/// The tables must map all that the caller is using, at the same addresses. The core is on the boot tables.
pub unsafe fn use_kernel_tables(root: Physical) {
    unsafe extern "C" {
        fn swap_kernel_tables(root: u64);
    }
    // SAFETY: the caller's promise.
    unsafe { swap_kernel_tables(root.0) };
}

fn flush_asid(asid: u64) {
    // SAFETY: it only drops cached translations. The `dsb` waits for that, and the return to the program
    // is the context synchronisation that must follow.
    unsafe { asm!("tlbi aside1, {}", "dsb nsh", in(reg) asid, options(nostack)) };
}

pub fn flush_tlb() {
    flush_asid(read!("ttbr0_el1") & ASID);
}

pub fn flush_page(address: u64) {
    // SAFETY: it only drops cached translations, table entries too. The `dsb` waits for that, and the
    // `isb` keeps the kernel's own next access from running ahead of it.
    unsafe {
        asm!("tlbi vaae1, {}", "dsb nsh", "isb", in(reg) address >> 12 & ((1 << 44) - 1), options(nostack))
    };
}

/// A table walker is an observer of its own. The `dsb` makes stores to entries visible to every core's,
/// before any invalidation or use. The `isb` keeps this core from having used the old entry already.
pub fn publish_entries() {
    barrier!("dsb ishst", "isb");
}

/// Makes what was written to the frames as data visible to instruction fetches on every core ("Concurrent
/// modification and execution of instructions" in the Arm ARM). A thread reaches the new code only
/// through a return to user mode or a new translation, so it needs no `isb` of its own.
pub fn publish_code(frames: &Frames) {
    const NO_CLEANING_NEEDED: u64 = 1 << 28;
    const NO_INVALIDATION_NEEDED: u64 = 1 << 29;
    const PHYSICALLY_INDEXED: u64 = 3 << 14;

    let caches = read!("ctr_el0");
    let start = frames.bytes(0, 0) as u64;
    let lines = |size_field| (start..start + frames.size()).step_by(4 << field(caches, size_field));
    if caches & NO_CLEANING_NEEDED == 0 {
        // SAFETY: cleaning changes no data, and the frames are mapped.
        lines(16).for_each(|line| unsafe { asm!("dc cvau, {}", in(reg) line, options(nostack)) });
    }
    // The data must be at the point of unification before a fetch can refill from there.
    barrier!("dsb ish");
    if caches & NO_INVALIDATION_NEEDED == 0 {
        if caches & PHYSICALLY_INDEXED == PHYSICALLY_INDEXED {
            // SAFETY: it only drops cached instructions.
            lines(0).for_each(|line| unsafe { asm!("ic ivau, {}", in(reg) line, options(nostack)) });
        } else {
            // A virtually indexed cache may hold the frames under the program's addresses.
            barrier!("ic ialluis");
        }
        // The invalidation must be complete before the page is mapped.
        barrier!("dsb ish");
    }
}
