//! Translation tables with 4 KiB pages, for stage 1 and stage 2, and the pool of their pages.
//!
//! Entries are added or removed, and no translation is changed, so none needs break-before-make. Nothing here
//! uses an atomic read-modify-write, because the first tables are built with the MMU off.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

pub const PAGE_SIZE: u64 = 4096;
pub const LARGE_PAGE_SIZE: u64 = 2 << 20;
/// Four levels reach this far.
pub const MAX_ADDRESS_BITS: u32 = 48;
const ENTRIES: usize = 512;
const MAX_PAGES: usize = 4096;

pub(crate) const VALID: u64 = 1;
/// Marks a table above level 3, and a page at level 3.
pub(crate) const TABLE_OR_PAGE: u64 = 2;
/// A bit that the hardware leaves to us.
const SHARED: u64 = 1 << 55;
const ADDRESS: u64 = (1 << MAX_ADDRESS_BITS) - PAGE_SIZE;

/// The attributes of a leaf entry.
#[derive(Clone, Copy)]
pub struct Access(u64);

impl Access {
    /// The stage 1 attributes assume this MAIR: 0 is write-back memory, and 1 is Device-nGnRE.
    pub const MAIR: u64 = 0x04ff;

    const ACCESSED_INNER_SHAREABLE: u64 = 0b111 << 8;
    const DEVICE: u64 = 1 << 2;
    const READ_ONLY: u64 = 1 << 7;
    /// `AP[1]` is RES1 at EL2.
    const EL2: u64 = Self::ACCESSED_INNER_SHAREABLE | 1 << 6;
    const NEVER_EXECUTE: u64 = 1 << 54;
    const NEVER_EXECUTE_AT_EL1: u64 = 1 << 53;
    /// Stage 2 says write-back, the weakest type, so that the type in stage 1 decides.
    const STAGE2_READ: u64 = Self::ACCESSED_INNER_SHAREABLE | 0b1111 << 2 | 1 << 6;

    pub const MONITOR_CODE: Self = Self(Self::EL2 | Self::READ_ONLY);
    pub const MONITOR_DATA: Self = Self(Self::EL2 | Self::NEVER_EXECUTE);
    pub const MONITOR_DEVICE: Self = Self(Self::MONITOR_DATA.0 | Self::DEVICE);
    pub const EL1_MEMORY: Self = Self(Self::ACCESSED_INNER_SHAREABLE | Self::NEVER_EXECUTE);
    pub const EL1_DEVICE: Self = Self(Self::EL1_MEMORY.0 | Self::DEVICE | Self::NEVER_EXECUTE_AT_EL1);
    pub const STAGE2_READ_ONLY: Self = Self(Self::STAGE2_READ);
    pub const STAGE2_ALL: Self = Self(Self::STAGE2_READ | 1 << 7);
    /// The same, for memory that is another's.
    pub const STAGE2_SHARED: Self = Self(Self::STAGE2_ALL.0 | SHARED);
    pub const STAGE2_SHARED_READ_ONLY: Self = Self(Self::STAGE2_READ | SHARED);
    /// The node must not supply code to a secure guest.
    pub const STAGE2_WINDOW: Self = Self(Self::STAGE2_SHARED.0 | Self::NEVER_EXECUTE);
    pub const STAGE2_DEVICE: Self = Self(Self::STAGE2_ALL.0 & !(0b1111 << 2) | Self::DEVICE);

    /// The entry that maps the large page at `target`.
    pub const fn large_page(self, target: u64) -> u64 {
        target | self.0 | VALID
    }

    pub(crate) const fn page(self, target: u64) -> u64 {
        self.large_page(target) | TABLE_OR_PAGE
    }
}

#[derive(Debug, PartialEq)]
pub struct NoRoom;

/// Pages for tables. Each is zeroed when it is handed out.
pub struct Pool {
    entries: &'static [AtomicU64],
    base: u64,
    used: [bool; MAX_PAGES],
    free: usize,
}

impl Pool {
    /// `base` is the physical address of `entries`.
    pub fn new(entries: &'static [AtomicU64], base: u64) -> Self {
        let free = (entries.len() / ENTRIES).min(MAX_PAGES);
        Self { entries, base, used: core::array::from_fn(|page| page >= free), free }
    }

    /// Takes a run of zeroed pages that is aligned to its size.
    pub fn take(&mut self, pages: usize) -> Result<u64, NoRoom> {
        let size = pages as u64 * PAGE_SIZE;
        let first = (self.page(self.base.next_multiple_of(size))..=MAX_PAGES - pages)
            .step_by(pages)
            .find(|&first| !self.used[first..][..pages].contains(&true))
            .ok_or(NoRoom)?;
        self.used[first..][..pages].fill(true);
        self.free -= pages;
        self.entries[first * ENTRIES..][..pages * ENTRIES].iter().for_each(|entry| entry.store(0, Relaxed));
        Ok(self.base + first as u64 * PAGE_SIZE)
    }

    pub fn free_pages(&self) -> usize {
        self.free
    }

    fn page(&self, address: u64) -> usize {
        ((address - self.base) / PAGE_SIZE) as usize
    }

    /// `length` words, from the start of a page that was taken.
    pub(crate) fn table(&self, address: u64, length: usize) -> &'static [AtomicU64] {
        &self.entries[self.page(address) * ENTRIES..][..length]
    }

    /// The first leaf from `from` on that `wanted` accepts, by its flags and its memory, and that leaf's address.
    fn search(
        &self,
        (table, length, level): (u64, usize, u32),
        (base, from): (u64, u64),
        wanted: &impl Fn(u64, Range<u64>) -> bool,
    ) -> Option<(u64, u64)> {
        let first = (from.saturating_sub(base) / span(level)) as usize;
        self.table(table, length).iter().enumerate().skip(first).find_map(|(index, entry)| {
            let (entry, address) = (entry.load(Relaxed), base + index as u64 * span(level));
            let target = entry & ADDRESS;
            if is_table(entry, level) {
                return self.search((target, ENTRIES, level + 1), (address, from), wanted);
            }
            (entry != 0 && wanted(entry, target..target + span(level))).then_some((address, target))
        })
    }

    fn release(&mut self, table: u64, length: usize, level: u32) {
        for entry in self.table(table, length).iter().map(|entry| entry.load(Relaxed)) {
            if is_table(entry, level) {
                self.release(entry & ADDRESS, ENTRIES, level + 1);
            }
        }
        let first = self.page(table);
        self.used[first..][..length.div_ceil(ENTRIES)].fill(false);
        self.free += length.div_ceil(ENTRIES);
    }
}

fn is_table(entry: u64, level: u32) -> bool {
    level < 3 && entry & TABLE_OR_PAGE != 0
}

pub fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start < second.end && second.start < first.end
}

/// The large pages that a range lies in.
pub fn large_pages(range: &Range<u64>) -> impl Iterator<Item = u64> + use<> {
    (range.start & !(LARGE_PAGE_SIZE - 1)..range.end).step_by(LARGE_PAGE_SIZE as usize)
}

/// The bytes that one entry covers.
fn span(level: u32) -> u64 {
    PAGE_SIZE << (9 * (3 - level))
}

fn leaf_level(page: &Range<u64>) -> u32 {
    if page.end - page.start == LARGE_PAGE_SIZE { 2 } else { 3 }
}

/// The level at which a walk starts. A stage 2 may start at level 0 only on a CPU with 44 address bits
/// or more. Smaller ones start at level 1, with concatenated tables.
pub fn first_level(address_bits: u32) -> u32 {
    u32::from(address_bits < 44)
}

pub struct Tables {
    root: u64,
    address_bits: u32,
}

impl Tables {
    /// Stage 1 tables must have `MAX_ADDRESS_BITS`.
    pub fn new(pool: &mut Pool, address_bits: u32) -> Result<Self, NoRoom> {
        let mut tables = Self { root: 0, address_bits };
        tables.root = pool.take(tables.root_length().div_ceil(ENTRIES))?;
        Ok(tables)
    }

    pub fn root(&self) -> u64 {
        self.root
    }

    pub fn reaches(&self, address: u64) -> bool {
        address >> self.address_bits == 0
    }

    fn root_length(&self) -> usize {
        ((1 << self.address_bits) / span(first_level(self.address_bits))) as usize
    }

    /// Maps whole pages at their own addresses, with the largest entries that fit. None is mapped yet.
    pub fn map(&mut self, pool: &mut Pool, range: Range<u64>, access: Access) -> Result<(), NoRoom> {
        let mut address = range.start;
        while address < range.end {
            let fits = |level| address.is_multiple_of(span(level)) && span(level) <= range.end - address;
            let level = (1..3).find(|&level| fits(level)).unwrap_or(3);
            self.set(pool, address, level, address | access.0)?;
            address += span(level);
        }
        Ok(())
    }

    /// Maps one page to another.
    pub fn alias(&mut self, pool: &mut Pool, page: u64, target: u64, access: Access) -> Result<(), NoRoom> {
        self.set(pool, page, 3, target | access.0)
    }

    /// Likewise a large page.
    pub fn alias_large(
        &mut self,
        pool: &mut Pool,
        page: u64,
        target: u64,
        access: Access,
    ) -> Result<(), NoRoom> {
        self.set(pool, page, 2, target | access.0)
    }

    fn set(&mut self, pool: &mut Pool, address: u64, leaf_level: u32, leaf: u64) -> Result<(), NoRoom> {
        let top = first_level(self.address_bits);
        let mut entry = &pool.table(self.root, self.root_length())[(address / span(top)) as usize];
        for level in top..leaf_level {
            if entry.load(Relaxed) == 0 {
                // Release: a walker that finds the new table must find it zeroed.
                entry.store(pool.take(1)? | TABLE_OR_PAGE | VALID, Release);
            }
            assert!(is_table(entry.load(Relaxed), level), "{address:#x} is mapped already");
            let table = pool.table(entry.load(Relaxed) & ADDRESS, ENTRIES);
            entry = &table[(address / span(level + 1)) as usize % ENTRIES];
        }
        assert!(entry.load(Relaxed) == 0, "{address:#x} is mapped already");
        entry.store(leaf | VALID | if leaf_level == 3 { TABLE_OR_PAGE } else { 0 }, Relaxed);
        Ok(())
    }

    /// The entry at which a walk for `address` ends, at `deepest` or above, and its level. Tables that
    /// were withdrawn still count.
    fn walk(&self, pool: &Pool, address: u64, deepest: u32) -> (&'static AtomicU64, u32) {
        let mut level = first_level(self.address_bits);
        let mut entry = &pool.table(self.root, self.root_length())[(address / span(level)) as usize];
        while level < deepest && is_table(entry.load(Relaxed), level) {
            level += 1;
            entry = &pool.table(entry.load(Relaxed) & ADDRESS, ENTRIES)
                [(address / span(level)) as usize % ENTRIES];
        }
        (entry, level)
    }

    /// The entry that decides about the large page at `address`.
    pub fn large_entry(&self, pool: &Pool, address: u64) -> Option<&'static AtomicU64> {
        let (entry, level) = self.walk(pool, address, 2);
        (level == 2).then_some(entry)
    }

    /// The address and the target of the first leaf, from `from` on, that is not shared.
    pub fn next_held(&self, pool: &Pool, from: u64) -> Option<(u64, u64)> {
        pool.search(self.top(), (0, from), &|entry, _| entry & SHARED == 0)
    }

    /// Whether any address leads into `memory` as shared.
    pub fn shows(&self, pool: &Pool, memory: &Range<u64>) -> bool {
        let wanted = |entry, target| entry & SHARED != 0 && overlap(&target, memory);
        pool.search(self.top(), (0, 0), &wanted).is_some()
    }

    fn top(&self) -> (u64, usize, u32) {
        (self.root, self.root_length(), first_level(self.address_bits))
    }

    /// Whether `address` is mapped, and not as shared.
    pub fn holds(&self, pool: &Pool, address: u64) -> bool {
        let entry = self.walk(pool, address, 3).0.load(Relaxed);
        entry != 0 && entry & SHARED == 0
    }

    /// Whether a page or a large page has no entry, and no table either.
    pub fn is_vacant(&self, pool: &Pool, page: &Range<u64>) -> bool {
        self.walk(pool, page.start, leaf_level(page)).0.load(Relaxed) == 0
    }

    /// Whether a page or a large page is mapped as shared, by one entry of that size.
    pub fn shares(&self, pool: &Pool, page: &Range<u64>) -> bool {
        let (entry, level) = self.walk(pool, page.start, 3);
        level == leaf_level(page) && entry.load(Relaxed) & SHARED != 0
    }

    /// Whether anything is mapped in a range of whole level 2 entries.
    pub fn touches(&self, pool: &Pool, range: Range<u64>) -> bool {
        range.step_by(span(2) as usize).any(|address| self.walk(pool, address, 2).0.load(Relaxed) != 0)
    }

    /// Unmaps the page or large page at `address`. A table of pages goes with the last, once `flush` has
    /// made the TLBs forget it.
    pub fn remove_page(&mut self, pool: &mut Pool, address: u64, flush: impl FnOnce()) {
        self.walk(pool, address, 3).0.store(0, Relaxed);
        let (upper, _) = self.walk(pool, address, 2);
        let emptied = Some(upper.load(Relaxed) & ADDRESS).filter(|&table| {
            table != 0 && pool.table(table, ENTRIES).iter().all(|entry| entry.load(Relaxed) == 0)
        });
        if emptied.is_some() {
            upper.store(0, Relaxed);
        }
        flush();
        if let Some(table) = emptied {
            pool.release(table, ENTRIES, 3);
        }
    }

    /// Makes every walk fault. The CPU ignores the rest of an invalid entry, so that still records what
    /// was mapped. The caller flushes the TLBs.
    pub fn withdraw(&mut self, pool: &Pool) {
        for entry in pool.table(self.root, self.root_length()) {
            entry.store(entry.load(Relaxed) & !VALID, Relaxed);
        }
    }

    /// Returns the pages to the pool. No core or TLB may refer to them.
    pub fn release(self, pool: &mut Pool) {
        pool.release(self.root, self.root_length(), first_level(self.address_bits));
    }
}
