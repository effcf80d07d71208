//! The layout of an address space: which ranges are mapped, and how.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use skerry_abi::{USER_END, USER_START};
use skerry_machine::memory::{Leaf, OutOfMemory, usage};

use super::object::Source;
use super::{Access, Object, PAGE_SIZE, ensure_kernel_memory};

/// `mmap` prefers addresses from here on, which leaves room below for the executable and its heap.
const ARENA_START: u64 = 0x5700_0000_0000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Plain,
    Heap,
    /// It grows down when the program touches the addresses below it.
    Stack,
    Vdso,
    /// An attachment of System V memory.
    Segment,
    /// An XEMEM attachment, made with this access id.
    Attachment(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnFork {
    Copy,
    Omit,
    Wipe,
}

#[derive(Clone)]
pub struct Backing {
    pub object: Arc<Object>,
    /// The address at which the object's first byte would lie. It wraps.
    pub base: u64,
    /// Writes reach the object. Otherwise they go to private copies.
    pub shared: bool,
}

impl Backing {
    pub fn new(object: Arc<Object>, address: u64, offset: u64, shared: bool) -> Self {
        Self { object, base: address.wrapping_sub(offset), shared }
    }

    pub fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.base)
    }

    pub fn page(&self, address: u64) -> u64 {
        self.offset(address) / PAGE_SIZE
    }

    /// The first addresses in `range` for which the object has pages.
    pub fn first_cached(&self, range: Range<u64>) -> Option<Range<u64>> {
        let pages = self.object.first_cached(self.page(range.start)..self.page(range.end))?;
        let address = |page: u64| self.base.wrapping_add(page * PAGE_SIZE);
        Some(address(pages.start)..address(pages.end))
    }

    /// Whether a page is the object's own, and not a private copy.
    pub fn holds(&self, leaf: &Leaf) -> bool {
        let page = self.page(leaf.address);
        self.object.cached(page, page + 1).is_some_and(|cached| cached.start() == leaf.start())
    }
}

impl PartialEq for Backing {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.object, &other.object) && (self.base, self.shared) == (other.base, other.shared)
    }
}

/// How a range is mapped. Neighbours that are equal become one.
#[derive(Clone, PartialEq)]
pub struct Region {
    pub access: Access,
    /// The most that `mprotect` may allow.
    pub ceiling: Access,
    /// `None` for private anonymous memory.
    pub backing: Option<Backing>,
    pub role: Role,
    pub large_pages: bool,
    /// Its pages stay, even if they hold only zeros.
    pub locked: bool,
    pub on_fork: OnFork,
    pub in_core_file: bool,
    /// The mode of `mbind`.
    pub policy: u32,
}

impl Region {
    pub fn anonymous(access: Access) -> Self {
        Self {
            access,
            ceiling: Access::all(),
            backing: None,
            role: Role::Plain,
            large_pages: true,
            locked: false,
            on_fork: OnFork::Copy,
            in_core_file: true,
            policy: 0,
        }
    }

    /// Makes the region show the same contents at addresses that are `distance` higher. It wraps.
    pub fn move_by(&mut self, distance: u64) {
        if let Some(backing) = &mut self.backing {
            backing.base = backing.base.wrapping_add(distance);
        }
    }

    pub fn is_shared(&self) -> bool {
        self.backing.as_ref().is_some_and(|backing| backing.shared)
    }

    /// Whether the proxy has the real mapping, and its pages are not the enclave's own.
    pub fn is_borrowed(&self) -> bool {
        self.backing.as_ref().is_some_and(|backing| backing.object.source == Source::Linux)
    }

    pub fn is_attachment(&self) -> bool {
        matches!(self.role, Role::Attachment(_))
    }

    /// Where the proxy has the addresses `range` of a borrowed region.
    pub fn in_proxy(&self, range: Range<u64>) -> Range<u64> {
        let distance = self.backing.as_ref().map_or(0, |backing| backing.object.displacement.load(Relaxed));
        range.start + distance..range.end + distance
    }

    pub fn is_writable(&self) -> bool {
        self.access.contains(Access::WRITE)
    }

    /// Whether it counts against `RLIMIT_DATA`.
    pub fn is_data(&self) -> bool {
        self.is_writable() && !self.is_shared() && self.role != Role::Stack
    }

    /// What the hardware grants: a page with any access can be read.
    pub fn effective_access(&self) -> Access {
        if self.access.is_empty() { self.access } else { self.access | Access::READ }
    }
}

pub struct Regions {
    /// The end and the nature of each range, by its start.
    mapped: BTreeMap<u64, (u64, Region)>,
    /// The length and the start of each hole in the arena, so that finding one takes no search.
    holes: BTreeSet<(u64, u64)>,
    arena: Range<u64>,
}

impl Regions {
    pub fn new(top: u64) -> Self {
        let holes = BTreeSet::from([(top - ARENA_START, ARENA_START)]);
        Self { mapped: BTreeMap::new(), holes, arena: ARENA_START..top }
    }

    /// The heap cannot refuse an allocation, so this looks first whether the grant has room for the copy.
    pub fn try_clone(&self) -> Result<Self, OutOfMemory> {
        const BYTES_PER_REGION: u64 = 256;

        ensure_kernel_memory()?;
        if usage().available < self.count() as u64 * BYTES_PER_REGION {
            return Err(OutOfMemory);
        }
        Ok(Self { mapped: self.mapped.clone(), holes: self.holes.clone(), arena: self.arena.clone() })
    }

    pub fn count(&self) -> usize {
        self.mapped.len()
    }

    pub fn find(&self, address: u64) -> Option<(Range<u64>, &Region)> {
        self.mapped.range(..=address).next_back().map(entry).filter(|(range, _)| range.end > address)
    }

    /// The regions that overlap `range`, whole and in order.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &Region)> {
        let first = self.find(range.start).map_or(range.start, |(found, _)| found.start);
        self.mapped.range(first..range.end.max(first)).map(entry)
    }

    /// A copy of the region at `address`, or else of the next.
    pub fn first_from(&self, address: u64) -> Option<(Range<u64>, Region)> {
        self.overlapping(address..u64::MAX).next().map(|(range, region)| (range, region.clone()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Range<u64>, &Region)> {
        self.mapped.iter().map(entry)
    }

    pub fn is_vacant(&self, range: &Range<u64>) -> bool {
        range.start >= USER_START && range.end <= USER_END && self.overlapping(range.clone()).next().is_none()
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        let reached = |next, (found, _): (Range<u64>, _)| (found.start <= next).then_some(found.end);
        self.overlapping(range.clone()).try_fold(range.start, reached).is_some_and(|end| end >= range.end)
    }

    /// The highest aligned place for `length` bytes in the smallest hole that has one.
    pub fn find_hole(&self, length: u64, alignment: u64) -> Option<u64> {
        let needed = length.checked_add(alignment - PAGE_SIZE)?;
        let in_arena = self.holes.range((needed, 0)..).next().map(|(size, start)| start + size);
        let end = in_arena.or_else(|| self.highest_hole_below(self.arena.end, needed))?;
        Some((end - length) & !(alignment - 1))
    }

    /// Searches for a hole of `length` bytes, and returns its end.
    pub fn highest_hole_below(&self, top: u64, length: u64) -> Option<u64> {
        let ends = self.mapped.range(..top).map(|(start, _)| *start).chain([top]);
        ends.rev().find(|end| end.saturating_sub(self.end_before(*end)) >= length)
    }

    /// Maps a vacant range.
    pub fn insert(&mut self, range: Range<u64>, region: Region) {
        let hole = self.end_before(range.start)..self.start_from(range.end);
        self.note_hole(hole.clone(), false);
        self.note_hole(hole.start..range.start, true);
        self.note_hole(range.end..hole.end, true);
        self.mapped.insert(range.start, (range.end, region));
        self.join_at(range.end);
        self.join_at(range.start);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        self.cut_at(range.start);
        self.cut_at(range.end);
        while let Some((&start, &(end, _))) = self.mapped.range(range.clone()).next() {
            self.mapped.remove(&start);
            let hole = self.end_before(start)..self.start_from(end);
            self.note_hole(hole.start..start, false);
            self.note_hole(end..hole.end, false);
            self.note_hole(hole, true);
        }
    }

    /// Changes whatever is mapped in `range`.
    pub fn change(&mut self, range: Range<u64>, change: impl Fn(&mut Region)) {
        self.cut_at(range.start);
        self.cut_at(range.end);
        self.mapped.range_mut(range.clone()).for_each(|(_, (_, region))| change(region));
        let mut next = range.start;
        while let Some((&start, &(end, _))) =
            self.mapped.range(next..).next().filter(|(start, _)| **start <= range.end)
        {
            self.join_at(start);
            next = end;
        }
    }

    fn cut_at(&mut self, address: u64) {
        if let Some((_, (end, region))) =
            self.mapped.range_mut(..address).next_back().filter(|(_, (end, _))| *end > address)
        {
            let upper = (core::mem::replace(end, address), region.clone());
            self.mapped.insert(address, upper);
        }
    }

    fn join_at(&mut self, address: u64) {
        let mut pair = self.mapped.range_mut(..=address);
        if let (Some((&start, (end, upper))), Some((_, (lower_end, lower)))) =
            (pair.next_back(), pair.next_back())
            && (start, *lower_end) == (address, address)
            && lower == upper
        {
            *lower_end = *end;
            self.mapped.remove(&address);
        }
    }

    fn end_before(&self, address: u64) -> u64 {
        self.mapped.range(..address).next_back().map_or(USER_START, |(_, (end, _))| *end)
    }

    fn start_from(&self, address: u64) -> u64 {
        self.mapped.range(address..).next().map_or(USER_END, |(start, _)| *start)
    }

    fn note_hole(&mut self, hole: Range<u64>, exists: bool) {
        let (start, end) = (hole.start.max(self.arena.start), hole.end.min(self.arena.end));
        match start < end {
            true if exists => drop(self.holes.insert((end - start, start))),
            true => drop(self.holes.remove(&(end - start, start))),
            false => {}
        }
    }
}

fn entry<'a>((start, (end, region)): (&u64, &'a (u64, Region))) -> (Range<u64>, &'a Region) {
    (*start..*end, region)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGES: u64 = 48;

    fn address(page: u64) -> u64 {
        ARENA_START + page * PAGE_SIZE
    }

    #[test]
    fn agrees_with_an_array_of_pages() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut regions = Regions::new(address(PAGES));
        let mut model = [None; PAGES as usize];
        for _ in 0..20_000 {
            let first = random.u64(..PAGES);
            let last = random.u64(first + 1..=PAGES.min(first + 9));
            let (range, pages) = (address(first)..address(last), &mut model[first as usize..last as usize]);
            assert_eq!(regions.covers(&range), pages.iter().all(Option::is_some));
            assert_eq!(regions.is_vacant(&range), pages.iter().all(Option::is_none));
            let access = Access::from_bits_truncate(random.u8(..3));
            if random.u8(..3) == 0 {
                regions.change(range, |region| region.access = access);
                pages.iter_mut().flatten().for_each(|page| *page = access);
            } else {
                regions.remove(range.clone());
                pages.fill(random.bool().then_some(access));
                pages[0].inspect(|_| regions.insert(range, Region::anonymous(access)));
            }

            assert!(
                (0..PAGES).map(|page| regions.find(address(page)).map(|(_, region)| region.access)).eq(model)
            );
            let runs = || model.chunk_by(|left, right| left == right);
            assert_eq!(regions.count(), runs().filter(|run| run[0].is_some()).count());
            let length = random.u64(1..6);
            let place = regions.find_hole(length * PAGE_SIZE, PAGE_SIZE).unwrap();
            assert!(regions.is_vacant(&(place..place + length * PAGE_SIZE)));
            assert!(
                place >= ARENA_START || !runs().any(|run| run[0].is_none() && run.len() as u64 >= length)
            );
        }
    }
}
