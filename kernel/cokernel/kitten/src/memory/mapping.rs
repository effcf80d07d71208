//! Changing what is mapped. Each change either happens whole, or fails and changes nothing.

use alloc::vec::Vec;
use core::ops::Range;

use skerry_abi::{USER_END, USER_START};
use skerry_machine::memory::{LARGE_PAGE_SIZE, Leaf};

use super::{Access, PAGE_SIZE, Region, Role, Space, ensure_kernel_memory, page_up};
use crate::errno::{EACCES, EAGAIN, EEXIST, EFAULT, ENOMEM, EPERM, Result, require};
use crate::limits::UNLIMITED;

/// Linux's default for `vm.max_map_count`, which also bounds the mirror.
const MAX_REGIONS: usize = 65530;

#[derive(Clone, Copy)]
pub enum Place {
    /// At this address if it is free, and otherwise anywhere.
    Near(u64),
    Replacing(u64),
    Exactly(u64),
}

impl Space {
    /// Chooses where `length` bytes go, and checks that they may.
    pub fn choose(&self, place: Place, length: u64) -> Result<Range<u64>> {
        let at = |start: u64| start.checked_add(length).filter(|end| *end <= USER_END).map(|end| start..end);
        match place {
            Place::Near(hint) => at(hint).filter(|range| self.regions.is_vacant(range)).or_else(|| {
                let aligned =
                    (length >= LARGE_PAGE_SIZE).then(|| self.regions.find_hole(length, LARGE_PAGE_SIZE));
                at(aligned.flatten().or_else(|| self.regions.find_hole(length, PAGE_SIZE))?)
            }),
            Place::Replacing(start) | Place::Exactly(start) => {
                require(start >= USER_START, EPERM)?;
                let taken = matches!(place, Place::Exactly(_))
                    && at(start).is_some_and(|range| !self.regions.is_vacant(&range));
                require(!taken, EEXIST)?;
                at(start)
            }
        }
        .ok_or(ENOMEM)
    }

    fn check_limits(&self, added: u64, region: &Region) -> Result<()> {
        let fits = |limit: u64, counts: &dyn Fn(&Region) -> bool| {
            limit == UNLIMITED || !counts(region) || self.mapped_bytes(counts) + added <= limit
        };
        require(fits(self.limits.total, &|_| true) && fits(self.limits.data, &Region::is_data), ENOMEM)?;
        require(fits(self.limits.locked, &|region| region.locked), EAGAIN)?;
        self.check_room()
    }

    /// Whether there is room to keep track of more regions.
    pub(super) fn check_room(&self) -> Result<()> {
        require(self.regions.count() < MAX_REGIONS, ENOMEM)?;
        Ok(ensure_kernel_memory()?)
    }

    /// Maps `length` bytes as `region` says for their address, which it returns.
    pub fn map(&mut self, place: Place, length: u64, region: impl FnOnce(u64) -> Region) -> Result {
        let range = self.choose(place, length)?;
        let mut region = region(range.start);
        region.locked |= self.locks_new_mappings;
        let replaced = self.mapped_bytes_in(&range, |_| true);
        self.check_limits(length - replaced, &region)?;
        if replaced > 0 {
            self.unmap(range.clone())?;
        }
        self.add_region(range.clone(), region);
        Ok(range.start)
    }

    pub(super) fn add_region(&mut self, range: Range<u64>, region: Region) {
        self.note_access(&range, region.access);
        self.regions.insert(range, region);
    }

    pub fn unmap(&mut self, range: Range<u64>) -> Result<()> {
        if self
            .regions
            .find(range.start)
            .is_some_and(|(around, _)| around.start < range.start && around.end > range.end)
        {
            self.check_room()?;
        }
        self.discard(range.clone())?;
        let borrowed = self.borrowed_parts(&range);
        self.regions.remove(range);
        borrowed.into_iter().for_each(|part| self.restore_mirrors(part));
        Ok(())
    }

    /// Drops the pages of `range`, so that they are filled anew at the next touch.
    pub fn discard(&mut self, range: Range<u64>) -> Result<()> {
        self.table.split_at_ends(&range)?;
        self.peak_resident_bytes = self.peak_resident_bytes();
        self.revoke(range.clone());
        self.table.unmap(range, |_| true);
        Ok(())
    }

    pub fn protect(&mut self, range: Range<u64>, access: Access) -> Result<()> {
        require(self.regions.covers(&range), ENOMEM)?;
        require(
            self.regions.overlapping(range.clone()).all(|(_, region)| region.ceiling.contains(access)),
            EACCES,
        )?;
        if self.regions.overlapping(range.clone()).all(|(_, region)| region.access == access) {
            return Ok(());
        }
        self.check_room()?;
        self.table.split_at_ends(&range)?;
        self.revoke(range.clone());
        self.note_access(&range, access);
        self.regions.change(range.clone(), |region| region.access = access);
        for (around, region) in self.regions.overlapping(range.clone()) {
            // A private page that others map too, or one of Linux's, stays read-only until a write asks.
            let may_write = |leaf: &Leaf| !leaf.is_borrowed() && (region.is_shared() || leaf.is_exclusive());
            let access = |leaf: &Leaf| {
                region.effective_access() - if may_write(leaf) { Access::empty() } else { Access::WRITE }
            };
            self.table.protect(overlap(&around, &range), access);
        }
        self.publish_exported(range);
        Ok(())
    }

    /// Changes something of the regions in `range` that does not show in the page table.
    pub fn change(&mut self, range: Range<u64>, change: impl Fn(&mut Region)) -> Result<()> {
        self.check_room()?;
        // A page must not straddle two regions.
        self.table.split_at_ends(&range)?;
        self.regions.change(range, change);
        Ok(())
    }

    /// Extends the mapping that holds `old` to `length` bytes, if the addresses after it are free.
    pub fn extend(&mut self, old: &Range<u64>, length: u64) -> Result<()> {
        let region = self.region_holding(old)?;
        self.map(Place::Exactly(old.end), length - (old.end - old.start), |_| region)
            .map(drop)
            .or(Err(ENOMEM))
    }

    /// Moves the pages of `old` to a new mapping of `length` bytes, and leaves `old` empty but mapped.
    pub fn relocate(&mut self, old: Range<u64>, place: Place, length: u64) -> Result {
        let mut region = self.region_holding(&old)?;
        self.table.split_at_ends(&old)?;
        let start = self.map(place, length, |start| {
            region.move_by(start.wrapping_sub(old.start));
            region
        })?;
        let mut next = old.start;
        loop {
            let leaves = self.table.leaves(next..old.end).filter(|leaf| !leaf.is_borrowed()).take(64);
            let batch: Vec<_> =
                leaves.map(|leaf| (leaf.address, leaf.share_range(&old), leaf.access)).collect();
            if batch.is_empty() {
                self.discard(old)?;
                self.publish_exported(start..start + length);
                return Ok(start);
            }
            for (address, frames, access) in batch {
                next = address + frames.size();
                if self.table.map(start + (address - old.start), &frames, access).is_err() {
                    self.table.unmap(start..start + length, |_| true);
                    self.regions.remove(start..start + length);
                    return Err(ENOMEM);
                }
            }
        }
    }

    pub fn region_holding(&self, range: &Range<u64>) -> Result<Region> {
        let (around, region) = self.regions.find(range.start).ok_or(EFAULT)?;
        require(range.end <= around.end, EFAULT).map(|()| region.clone())
    }

    /// Moves the program's break if it can, and returns where that is now.
    pub fn set_break(&mut self, wanted: u64) -> u64 {
        let heap = Region { role: Role::Heap, ..Region::anonymous(Access::READ | Access::WRITE) };
        let moved = match (page_up(self.heap.end), page_up(wanted)) {
            _ if wanted < self.heap.start => false,
            (Some(old), Some(new)) if new > old => self.map(Place::Exactly(old), new - old, |_| heap).is_ok(),
            (Some(old), Some(new)) => new == old || self.unmap(new..old).is_ok(),
            _ => false,
        };
        if moved {
            self.heap.end = wanted;
        }
        self.heap.end
    }
}

pub fn overlap(left: &Range<u64>, right: &Range<u64>) -> Range<u64> {
    left.start.max(right.start)..left.end.min(right.end)
}
