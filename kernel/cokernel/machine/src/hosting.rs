//! What the VMM needs from the machine. While it hosts a guest, the co-kernel maps and manages only the
//! start of its first block, and looks at the guest's memory a page at a time.

use core::sync::atomic::AtomicU64;

#[cfg(target_os = "none")]
pub use crate::arch::hosting::*;
use crate::memory::{Frames, PAGE_SIZE, Physical};
use crate::{arch, link};

#[inline]
pub fn hosts_guest() -> bool {
    link::control().guest.kept != 0
}

/// The cycle counter, which the guest reads too.
#[inline]
pub fn counter() -> u64 {
    arch::counter()
}

/// Adjacent frames for the CPU's own structures. They start as zeros, and are never freed.
#[derive(Clone, Copy)]
pub struct Pages {
    start: Physical,
    count: usize,
}

impl Pages {
    pub fn allocate(count: usize) -> Self {
        let (start, _) =
            Frames::allocate_for_kernel(count..=count).expect("the module has left room for the VMM");
        // SAFETY: the frames are ours alone.
        unsafe { start.pointer().write_bytes(0, count * PAGE_SIZE as usize) };
        Self { start, count }
    }

    pub fn address(self) -> u64 {
        self.start.0
    }

    #[inline]
    pub fn words(self) -> &'static [AtomicU64] {
        // SAFETY: the frames stay mapped for good, and are only ever accessed atomically.
        unsafe { core::slice::from_raw_parts(self.start.pointer().cast(), self.count * 512) }
    }
}
