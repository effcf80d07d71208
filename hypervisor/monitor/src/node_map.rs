//! Linux's stage 2, which its devices share, and which records the memory that it has lost.
//!
//! Everything lies at its own address. The monitor's memory all leads to one read-only page of zeros, so
//! that any kind of load works there without the monitor decoding it. So does donated memory, once Linux has
//! tried to read it.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::monitor::Config;
use crate::tables::*;

// Bits of a large page's entry that the hardware leaves to us.
const DONATED: u64 = 1 << 56;
/// The GIC may use the page at any time, or a boot would find it occupied. So it is never donated.
const PINNED: u64 = 1 << 57;

pub(crate) struct NodeMap {
    pub tables: Tables,
    /// A table whose pages are all the page of zeros.
    zeros: u64,
    donated_pages: u64,
    /// They all lie in here.
    donated_span: Range<u64>,
    pub denials: u64,
}

impl NodeMap {
    pub fn new(pool: &mut Pool, config: &Config) -> Result<Self, NoRoom> {
        let (mut tables, reserved) = (Tables::new(pool, config.address_bits)?, &config.reserved);
        let (zero_page, zeros) = (pool.take(1)?, pool.take(1)?);
        pool.table(zeros, 512)
            .iter()
            .for_each(|entry| entry.store(Access::STAGE2_READ_ONLY.page(zero_page), Relaxed));
        for page in reserved.clone().step_by(PAGE_SIZE as usize) {
            tables.alias(pool, page, zero_page, Access::STAGE2_READ_ONLY)?;
        }

        let (protection, end) = (config.platform.protection.as_ref(), 1 << config.address_bits);
        let mut map = |range: Range<u64>| {
            tables.map(pool, range.start..range.end.min(reserved.start), Access::STAGE2_ALL)?;
            tables.map(pool, range.start.max(reserved.end)..range.end.min(end), Access::STAGE2_ALL)
        };
        match protection {
            None => map(0..end)?,
            Some(protection) => {
                // Each large page gets an entry now, since splitting a larger one would fail the DMA in it.
                for bank in config.platform.memory.iter() {
                    let part = |page: u64| page.max(bank.start)..bank.end.min(page + LARGE_PAGE_SIZE);
                    large_pages(&bank).try_for_each(|page| map(part(page)))?;
                }
                protection.devices.iter().try_for_each(map)?;
            }
        }
        let mut node = Self { tables, zeros, donated_pages: 0, donated_span: 0..0, denials: 0 };
        for range in protection.into_iter().flat_map(|protection| protection.occupied.iter()) {
            large_pages(&range).for_each(|page| _ = node.pin(pool, &(page..page + 1)));
        }
        Ok(node)
    }

    fn entry(&self, pool: &Pool, address: u64) -> Option<&'static AtomicU64> {
        self.tables.reaches(address).then(|| self.tables.large_entry(pool, address))?
    }

    fn value(&self, pool: &Pool, address: u64) -> u64 {
        self.entry(pool, address).map_or(0, |entry| entry.load(Relaxed))
    }

    fn set(&self, pool: &Pool, address: u64, value: u64) {
        self.entry(pool, address).expect("memory has an entry for each large page").store(value, Relaxed);
    }

    pub fn has_donated(&self, pool: &Pool, range: &Range<u64>) -> bool {
        large_pages(range).any(|page| self.value(pool, page) & DONATED != 0)
    }

    pub fn has_all(&self) -> bool {
        self.donated_pages == 0
    }

    /// For memory alone.
    pub fn can_donate(&self, pool: &Pool, range: &Range<u64>) -> bool {
        large_pages(range).all(|page| self.value(pool, page) == Access::STAGE2_ALL.large_page(page))
    }

    /// Returns a range that holds all donated memory. The caller flushes the TLBs.
    pub fn donate(&mut self, pool: &Pool, range: &Range<u64>) -> Range<u64> {
        let old = if self.has_all() { range } else { &self.donated_span };
        self.donated_span = old.start.min(range.start)..old.end.max(range.end);
        self.donated_pages += (range.end - range.start) / LARGE_PAGE_SIZE;
        large_pages(range).for_each(|page| self.set(pool, page, DONATED));
        self.donated_span.clone()
    }

    pub fn restore(&mut self, pool: &Pool, page: u64, flush: impl FnOnce()) {
        if self.value(pool, page) & VALID != 0 {
            self.set(pool, page, DONATED);
            flush();
        }
        self.set(pool, page, Access::STAGE2_ALL.large_page(page));
        self.donated_pages -= 1;
    }

    /// Counts a fault if it was in donated memory. Returns whether the access would succeed now.
    pub fn deny(&mut self, pool: &Pool, address: u64, writes: bool) -> bool {
        let page = address & !(LARGE_PAGE_SIZE - 1);
        if self.value(pool, page) & DONATED == 0 {
            // Another core may have reclaimed it since the fault.
            return self.value(pool, page) & !PINNED == Access::STAGE2_ALL.large_page(page);
        }
        self.denials += 1;
        if !writes {
            self.set(pool, page, self.zeros | DONATED | TABLE_OR_PAGE | VALID);
        }
        !writes
    }

    /// Lets the GIC use a range for ever, if it lies in large pages that are wholly Linux's.
    pub fn pin(&mut self, pool: &Pool, range: &Range<u64>) -> bool {
        let pinned = |page| Access::STAGE2_ALL.large_page(page) | PINNED;
        let allowed = large_pages(range).all(|page| self.value(pool, page) | PINNED == pinned(page));
        large_pages(range).filter(|_| allowed).for_each(|page| self.set(pool, page, pinned(page)));
        allowed
    }
}
