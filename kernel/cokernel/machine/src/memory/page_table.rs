//! A program's page table. Each leaf holds a reference to its frames, and gives it up only after the
//! shootdown.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::ManuallyDrop;
use core::ops::{Deref, Range};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use skerry_abi::USER_END;

use super::table::{ROOT_LEVEL, Table, span};
use super::{Access, Frames, LARGE_PAGE_SIZE, OutOfMemory, PAGE_SIZE, PAGES_PER_LARGE_PAGE, Translation};
use crate::arch::{self, entry};

/// The extents that `unmap` gathers for one shootdown.
const BATCH: usize = 128;

/// A small or a large page that is mapped.
pub struct Leaf<'a> {
    pub address: u64,
    pub access: Access,
    frames: ManuallyDrop<Frames>,
    slot: &'a AtomicU64,
    level: u32,
}

impl Leaf<'_> {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size()
    }

    /// Another reference to the frames that lie in `range`.
    pub fn share_range(&self, range: &Range<u64>) -> Frames {
        let (start, end) = (range.start.max(self.address), range.end.min(self.range().end));
        self.share(((start - self.address) / PAGE_SIZE) as usize, ((end - start) / PAGE_SIZE) as usize)
    }
}

impl Deref for Leaf<'_> {
    type Target = Frames;

    fn deref(&self) -> &Frames {
        &self.frames
    }
}

fn mark(frames: &Frames) -> u64 {
    if frames.is_borrowed() { entry::BORROWED } else { 0 }
}

pub struct PageTable {
    translation: Arc<Translation>,
    mapped_bytes: u64,
}

impl PageTable {
    pub fn new() -> Result<Self, OutOfMemory> {
        Ok(Self { translation: Arc::new(Translation::new()?), mapped_bytes: 0 })
    }

    pub fn translation(&self) -> &Arc<Translation> {
        &self.translation
    }

    pub fn mapped_bytes(&self) -> u64 {
        self.mapped_bytes
    }

    #[inline]
    pub fn leaf(&self, address: u64) -> Option<Leaf<'_>> {
        self.leaf_or_gap_end(address).ok()
    }

    /// The leaves that overlap `range`, in order.
    pub fn leaves(&self, mut range: Range<u64>) -> impl Iterator<Item = Leaf<'_>> {
        core::iter::from_fn(move || {
            while range.start < range.end {
                match self.leaf_or_gap_end(range.start) {
                    Ok(leaf) => {
                        range.start = leaf.range().end;
                        return Some(leaf);
                    }
                    Err(end) => range.start = end,
                }
            }
            None
        })
    }

    #[inline]
    fn leaf_or_gap_end(&self, address: u64) -> Result<Leaf<'_>, u64> {
        if address >= USER_END {
            return Err(u64::MAX);
        }
        let (slot, level) = self.translation.root.find(address);
        let (value, address) = (slot.load(Relaxed), address & !(span(level) - 1));
        if value == 0 {
            return Err(address + span(level));
        }
        let frames = if value & entry::BORROWED != 0 {
            Frames::borrowed(entry::target(value).0, span(level))
        } else {
            // SAFETY: the entry holds these references, and outlives the leaf, which never drops them.
            unsafe { Frames::from_raw(entry::target(value), (span(level) / PAGE_SIZE) as usize) }
        };
        Ok(Leaf { address, access: entry::access(value), frames: ManuallyDrop::new(frames), slot, level })
    }

    /// Whether a large page would fit around `address`.
    pub fn has_room_for_large_page(&self, address: u64) -> bool {
        let (slot, level) = self.translation.root.find(address);
        level > 0 && slot.load(Relaxed) == 0
    }

    /// Maps the frames from `address` on, as a large page if they make one. Pages that are mapped stay.
    pub fn map(&mut self, address: u64, frames: &Frames, access: Access) -> Result<(), OutOfMemory> {
        assert!(
            address.is_multiple_of(PAGE_SIZE) && address < USER_END && frames.size() <= USER_END - address
        );
        if access.contains(Access::EXECUTE) {
            arch::publish_code(frames);
        }
        let large = frames.pages() == PAGES_PER_LARGE_PAGE
            && (address | frames.start().0).is_multiple_of(LARGE_PAGE_SIZE)
            && self.has_room_for_large_page(address);
        let (level, pages) = if large { (1, PAGES_PER_LARGE_PAGE) } else { (0, 1) };
        for page in (0..frames.pages()).step_by(pages) {
            let slot = self.translation.reach(address + page as u64 * PAGE_SIZE, level)?;
            if slot.load(Relaxed) == 0 {
                // Release: another core must not see the page before it sees the page's contents.
                slot.store(
                    entry::user(frames.share(page, pages).into_raw(), access, level) | mark(frames),
                    Release,
                );
                self.mapped_bytes += span(level);
            }
        }
        arch::publish_entries();
        Ok(())
    }

    /// Maps one frame in place of the small page at `address`, if there is one.
    pub fn replace(&mut self, address: u64, frame: Frames, access: Access) -> Result<(), OutOfMemory> {
        if let Some(old) = self.leaf(address) {
            assert!(old.level == 0);
            old.slot.store(0, Relaxed);
            self.translation.shoot_down(old.range());
            drop(ManuallyDrop::into_inner(old.frames));
            self.mapped_bytes -= PAGE_SIZE;
        }
        self.map(address, &frame, access)
    }

    /// Breaks up the large page around `address`, if there is one.
    pub fn split(&mut self, address: u64) -> Result<(), OutOfMemory> {
        let Some(leaf) = self.leaf(address).filter(|leaf| leaf.level > 0) else { return Ok(()) };
        let table = self.translation.new_table(0)?;
        for (page, slot) in (0..).zip(table.entries()) {
            slot.store(entry::user(leaf.start() + page * PAGE_SIZE, leaf.access, 0) | mark(&leaf), Relaxed);
        }
        // No TLB may hold both sizes at once. Threads that fault meanwhile wait for our caller's lock.
        leaf.slot.store(0, Relaxed);
        self.translation.shoot_down(leaf.range());
        leaf.slot.store(entry::table(table.0), Release);
        arch::publish_entries();
        Ok(())
    }

    /// Makes sure that no large page straddles an end of `range`.
    pub fn split_at_ends(&mut self, range: &Range<u64>) -> Result<(), OutOfMemory> {
        let mut ends =
            [range.start, range.end].into_iter().filter(|end| !end.is_multiple_of(LARGE_PAGE_SIZE));
        ends.try_for_each(|end| self.split(end))
    }

    /// Changes the access of each leaf that overlaps `range`.
    pub fn protect(&mut self, range: Range<u64>, access: impl Fn(&Leaf) -> Access) {
        let mut narrowed = false;
        for leaf in self.leaves(range.clone()) {
            let access = access(&leaf);
            if (access - leaf.access).contains(Access::EXECUTE) {
                arch::publish_code(&leaf);
            }
            narrowed |= !access.contains(leaf.access);
            leaf.slot.store(entry::user(leaf.start(), access, leaf.level) | mark(&leaf), Release);
        }
        // An entry that allows too little causes one needless fault, and the fault drops it.
        if narrowed { self.translation.shoot_down(range) } else { arch::publish_entries() }
    }

    /// Removes each leaf that overlaps `range` and is `chosen`.
    pub fn unmap(&mut self, range: Range<u64>, chosen: impl Fn(&Leaf) -> bool) {
        let mut removed = Vec::<Frames>::new();
        let (mut tables, mut bytes) = (Vec::new(), 0);
        let mut leaves = self.leaves(range.clone()).filter(chosen).peekable();
        while let Some(leaf) = leaves.next() {
            leaf.slot.store(0, Relaxed);
            bytes += leaf.size();
            let chunk = leaf.address / LARGE_PAGE_SIZE;
            if leaf.level == 0 && leaves.peek().is_none_or(|next| next.address / LARGE_PAGE_SIZE != chunk) {
                tables.extend(self.detach_if_empty(leaf.address));
            }
            let frames = ManuallyDrop::into_inner(leaf.frames);
            let apart = match removed.last_mut() {
                Some(last) => last.append(frames),
                None => Some(frames),
            };
            removed.extend(apart);
            if removed.len().max(tables.len()) == BATCH || leaves.peek().is_none() {
                self.translation.shoot_down(range.clone());
                removed.clear();
                self.translation.retire(tables.drain(..));
            }
        }
        drop(leaves);
        self.mapped_bytes -= bytes;
    }

    /// Takes out the level-0 table for `address` if it is empty, so that a large page fits there again.
    fn detach_if_empty(&self, address: u64) -> Option<Table> {
        let mut upper = self.translation.root;
        for level in (2..=ROOT_LEVEL).rev() {
            upper = Table::below(upper.slot(address, level).load(Relaxed), level)?;
        }
        let slot = upper.slot(address, 1);
        let table = Table::below(slot.load(Relaxed), 1)?;
        table.entries().iter().all(|entry| entry.load(Relaxed) == 0).then(|| {
            slot.store(0, Relaxed);
            table
        })
    }
}

impl Drop for PageTable {
    fn drop(&mut self) {
        self.unmap(0..USER_END, |_| true);
    }
}
