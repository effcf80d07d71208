//! The grant: frames, the kernel's heap, and page tables.

mod allocator;
pub(crate) mod frames;
#[cfg(target_os = "none")]
pub(crate) mod heap;
#[cfg(target_os = "none")]
pub(crate) mod kernel_space;
mod page_table;
mod table;
mod translation;

use core::ops::Add;

pub use frames::{Contents, Frames, Usage, usage};
#[cfg(target_os = "none")]
pub use kernel_space::trespass;
#[cfg(target_os = "none")]
use kernel_space::window;
pub use page_table::{Leaf, PageTable};
use skerry_abi::BLOCK_SIZE;
pub use translation::Translation;

use crate::arch;

pub const PAGE_SIZE: u64 = 4096;
pub const LARGE_PAGE_SIZE: u64 = 2 << 20;
pub const PAGES_PER_LARGE_PAGE: usize = 512;
/// The most small frames that one allocation yields.
pub const MAX_RUN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Physical(pub u64);

impl Physical {
    /// Where the kernel sees this address, if it is part of the grant.
    #[inline]
    pub(crate) fn pointer(self) -> *mut u8 {
        (arch::DIRECT_MAP + self.0) as *mut u8
    }
}

impl Add<u64> for Physical {
    type Output = Self;

    #[inline]
    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

bitflags::bitflags! {
    /// What a program may do with a page. The bits are those of `PROT_*`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u8 {
        const READ = 1;
        const WRITE = 2;
        const EXECUTE = 4;
    }
}

#[cfg(not(target_os = "none"))]
fn window(page: Physical) -> *mut u8 {
    page.pointer()
}

/// The grant has no frame left for this purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutOfMemory;

/// # Safety
///
/// The block must be ours, zero, and new to the kernel.
pub(crate) unsafe fn add_block(block: Physical) {
    #[cfg(target_os = "none")]
    kernel_space::map_memory(block, BLOCK_SIZE);
    // SAFETY: the caller's promise, and the block is now mapped.
    unsafe { frames::add_block(block, 0..BLOCK_SIZE) };
}
