//! One level of a four-level page table. Level 0 maps small pages, and level 1 large ones.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::{Frames, OutOfMemory, PAGE_SIZE, Physical};
use crate::arch::entry;
use crate::link;

pub const ROOT_LEVEL: u32 = 3;

/// The bytes that one entry of a level covers.
pub const fn span(level: u32) -> u64 {
    PAGE_SIZE << (9 * level)
}

/// A table that is alive. An entry of 0 is vacant; any other holds a reference to what it points at.
#[derive(Clone, Copy)]
pub struct Table(pub Physical);

impl Table {
    pub fn allocate() -> Result<Self, OutOfMemory> {
        let table = Self(Frames::allocate_table()?.into_raw());
        link::control().kernel_bytes.fetch_add(PAGE_SIZE, Relaxed);
        Ok(table)
    }

    /// # Safety
    ///
    /// No table, TLB or copy of this handle may lead to it any more.
    pub unsafe fn free(self) {
        link::control().kernel_bytes.fetch_sub(PAGE_SIZE, Relaxed);
        // SAFETY: `allocate` kept this reference.
        drop(unsafe { Frames::from_raw(self.0, 1) });
    }

    #[inline]
    pub fn entries<'a>(self) -> &'a [AtomicU64; 512] {
        // SAFETY: the table is alive, and is only ever accessed atomically.
        unsafe { &*self.0.pointer().cast() }
    }

    #[inline]
    pub fn slot<'a>(self, address: u64, level: u32) -> &'a AtomicU64 {
        &self.entries()[(address / span(level) % 512) as usize]
    }

    /// The table that an entry points at, unless it is vacant or a leaf.
    #[inline]
    pub fn below(value: u64, level: u32) -> Option<Self> {
        (value != 0 && !entry::is_leaf(value, level)).then(|| Self(entry::target(value)))
    }

    /// Follows the tables from this root, down to the leaf or the vacant slot for `address`.
    #[inline]
    pub fn find<'a>(self, address: u64) -> (&'a AtomicU64, u32) {
        let (mut slot, mut level) = (self.slot(address, ROOT_LEVEL), ROOT_LEVEL);
        while let Some(table) = Self::below(slot.load(Relaxed), level) {
            level -= 1;
            slot = table.slot(address, level);
        }
        (slot, level)
    }

    /// Like `find`, but makes tables until the slot is taken, or at `wanted` or below.
    pub fn reach<'a>(
        self,
        address: u64,
        wanted: u32,
        new_table: impl Fn(u32) -> Result<Self, OutOfMemory>,
    ) -> Result<&'a AtomicU64, OutOfMemory> {
        loop {
            let (slot, level) = self.find(address);
            if level <= wanted || slot.load(Relaxed) != 0 {
                return Ok(slot);
            }
            // Release: a walker must not see the table before it sees the table's zeros.
            slot.store(entry::table(new_table(level - 1)?.0), Release);
        }
    }
}
