//! Which frames are free, and which of those are still zero.
//!
//! Blocks arrive wiped, so a frame needs clearing only once it has been used. Each block is cut into
//! chunks of one large page. Small requests come from chunks that are already broken, which keeps whole
//! ones for large pages.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};

use skerry_abi::BLOCK_SIZE;

use super::{LARGE_PAGE_SIZE, PAGE_SIZE, PAGES_PER_LARGE_PAGE, Physical};

const CHUNKS: usize = (BLOCK_SIZE / LARGE_PAGE_SIZE) as usize;

/// One bit for each frame of a chunk.
pub type Bitmap = [u64; PAGES_PER_LARGE_PAGE / 64];

#[derive(Clone, Copy, Default)]
struct Chunk {
    free: Bitmap,
    dirty: Bitmap,
}

/// The lists that a chunk with free frames can be on.
#[derive(Clone, Copy)]
enum Kind {
    Broken,
    WholeAndZero,
    WholeAndDirty,
}

impl Chunk {
    fn kind(&self) -> Option<Kind> {
        if self.free.iter().any(|word| *word != !0) {
            self.free.iter().any(|word| *word != 0).then_some(Kind::Broken)
        } else if self.dirty.iter().all(|word| *word == 0) {
            Some(Kind::WholeAndZero)
        } else {
            Some(Kind::WholeAndDirty)
        }
    }

    /// The first run of an acceptable length that lies within one word of the bitmap.
    fn find_run(&self, pages: &RangeInclusive<usize>) -> Option<(usize, usize)> {
        self.free.iter().enumerate().find_map(|(index, &word)| {
            let starts = (1..*pages.start()).fold(word, |starts, shift| starts & word >> shift);
            let first = starts.trailing_zeros() as usize;
            (starts != 0)
                .then(|| (index * 64 + first, ((word >> first).trailing_ones() as usize).min(*pages.end())))
        })
    }
}

pub struct Block {
    base: Physical,
    chunks: Box<[Chunk; CHUNKS]>,
    /// For each `Kind`, one bit for each chunk.
    lists: [u64; 3],
}

impl Block {
    /// A block in which nothing is free yet.
    pub fn new(base: Physical) -> Self {
        Self { base, chunks: Box::new([Chunk::default(); CHUNKS]), lists: [0; 3] }
    }

    fn relist(&mut self, chunk: usize) {
        self.lists = self.lists.map(|list| list & !(1 << chunk));
        if let Some(kind) = self.chunks[chunk].kind() {
            self.lists[kind as usize] |= 1 << chunk;
        }
    }
}

pub struct Allocation {
    pub start: Physical,
    pub pages: usize,
    /// The frames that are not zero, counted from `start`.
    pub dirty: Bitmap,
}

/// It never touches the heap, which is one of its clients.
pub struct Allocator {
    /// Sorted by address.
    blocks: Vec<Block>,
    /// For each `Kind`, the block where the last search succeeded.
    cursors: [usize; 3],
    free_pages: usize,
}

impl Allocator {
    pub const fn new() -> Self {
        Self { blocks: Vec::new(), cursors: [0; 3], free_pages: 0 }
    }

    pub fn free_pages(&self) -> usize {
        self.free_pages
    }

    /// The capacity of the list that `add` needs, which is 0 while the present one has room.
    pub fn room_needed(&self) -> usize {
        if self.blocks.len() < self.blocks.capacity() { 0 } else { (2 * self.blocks.len()).max(8) }
    }

    /// Adds a block whose `free` frames are zero. Leaves a spent list in `room`.
    pub fn add(&mut self, block: Block, free: Range<usize>, room: &mut Vec<Block>) {
        if self.blocks.len() == self.blocks.capacity() {
            room.append(&mut self.blocks);
            core::mem::swap(room, &mut self.blocks);
        }
        let base = block.base;
        self.blocks.insert(self.blocks.partition_point(|other| other.base < base), block);
        self.mark_free(base + free.start as u64 * PAGE_SIZE, free.len(), false);
    }

    /// Takes adjacent frames: as many as it finds within `pages`, which ends at 64 at most.
    pub fn take_run(&mut self, pages: RangeInclusive<usize>) -> Option<Allocation> {
        let kinds = [Kind::Broken, Kind::WholeAndDirty, Kind::WholeAndZero];
        kinds.into_iter().find_map(|kind| self.take(kind, |chunk| chunk.find_run(&pages)))
    }

    pub fn take_large(&mut self) -> Option<Allocation> {
        let kinds = [Kind::WholeAndZero, Kind::WholeAndDirty];
        kinds.into_iter().find_map(|kind| self.take(kind, |_| Some((0, PAGES_PER_LARGE_PAGE))))
    }

    pub fn release(&mut self, start: Physical, pages: usize) {
        self.mark_free(start, pages, true);
    }

    fn take(&mut self, kind: Kind, choose: impl Fn(&Chunk) -> Option<(usize, usize)>) -> Option<Allocation> {
        let cursor = self.cursors[kind as usize];
        for index in (cursor..self.blocks.len()).chain(0..cursor) {
            let block = &mut self.blocks[index];
            let mut list = block.lists[kind as usize];
            while list != 0 {
                let number = list.trailing_zeros() as usize;
                list &= list - 1;
                let chunk = &mut block.chunks[number];
                let Some((first, pages)) = choose(chunk) else { continue };
                let mut dirty = Bitmap::default();
                for ((word, mask), dirty) in words(first, pages).zip(&mut dirty) {
                    chunk.free[word] &= !mask;
                    *dirty = (chunk.dirty[word] & mask) >> (first % 64);
                }
                block.relist(number);
                self.cursors[kind as usize] = index;
                self.free_pages -= pages;
                let start = block.base + (number * PAGES_PER_LARGE_PAGE + first) as u64 * PAGE_SIZE;
                return Some(Allocation { start, pages, dirty });
            }
        }
        None
    }

    fn mark_free(&mut self, mut start: Physical, mut pages: usize, dirty: bool) {
        self.free_pages += pages;
        while pages > 0 {
            let index = self.blocks.partition_point(|block| block.base <= start) - 1;
            let block = &mut self.blocks[index];
            let page = ((start.0 - block.base.0) / PAGE_SIZE) as usize;
            let (number, first) = (page / PAGES_PER_LARGE_PAGE, page % PAGES_PER_LARGE_PAGE);
            let count = pages.min(PAGES_PER_LARGE_PAGE - first);
            let chunk = &mut block.chunks[number];
            for (word, mask) in words(first, count) {
                assert!(chunk.free[word] & mask == 0, "a frame near {start:x?} was freed twice");
                chunk.free[word] |= mask;
                chunk.dirty[word] |= if dirty { mask } else { 0 };
            }
            block.relist(number);
            start = start + count as u64 * PAGE_SIZE;
            pages -= count;
        }
    }
}

/// The words of a bitmap that a run of bits touches, each with the mask of its part.
fn words(first: usize, count: usize) -> impl Iterator<Item = (usize, u64)> {
    (first / 64..(first + count).div_ceil(64)).map(move |word| {
        let (low, high) = (first.max(word * 64), (first + count).min(word * 64 + 64));
        (word, !0 >> (64 - (high - low)) << (low % 64))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn allocator(bases: &[u64]) -> Allocator {
        let mut allocator = Allocator::new();
        for base in bases {
            let mut room = Vec::with_capacity(allocator.room_needed());
            allocator.add(
                Block::new(Physical(base * BLOCK_SIZE)),
                32..CHUNKS * PAGES_PER_LARGE_PAGE,
                &mut room,
            );
        }
        allocator
    }

    #[test]
    fn frames_have_one_owner_and_used_ones_come_back_dirty() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut allocator = allocator(&[9, 2]);
        let all = allocator.free_pages();
        let (mut held, mut owned, mut used) = (Vec::new(), HashSet::new(), HashSet::new());
        let frames = |start: Physical, pages| (0..pages as u64).map(move |page| start.0 + page * PAGE_SIZE);
        for _ in 0..6000 {
            let least = random.usize(1..=16);
            let taken = match random.u8(0..10) {
                0 => allocator.take_large().inspect(|large| assert_eq!(large.start.0 % LARGE_PAGE_SIZE, 0)),
                1..6 => {
                    allocator.take_run(least..=40).inspect(|run| assert!((least..=40).contains(&run.pages)))
                }
                _ => None,
            };
            if let Some(Allocation { start, pages, dirty }) = taken {
                for (index, frame) in frames(start, pages).enumerate() {
                    assert!([2, 9].contains(&(frame / BLOCK_SIZE)) && frame % BLOCK_SIZE >= 32 * PAGE_SIZE);
                    assert!(owned.insert(frame));
                    assert_eq!(dirty[index / 64] >> (index % 64) & 1 == 1, !used.insert(frame));
                }
                held.push((start, pages));
            } else if !held.is_empty() {
                let (start, pages) = held.swap_remove(random.usize(..held.len()));
                allocator.release(start, pages);
                assert!(frames(start, pages).all(|frame| owned.remove(&frame)));
            }
            assert_eq!(allocator.free_pages(), all - owned.len());
        }
        held.into_iter().for_each(|(start, pages)| allocator.release(start, pages));
        assert_eq!(std::iter::from_fn(|| allocator.take_large()).count(), 2 * (CHUNKS - 1));
    }

    #[test]
    fn small_requests_leave_whole_chunks_alone() {
        let mut allocator = allocator(&[1]);
        for _ in 32..PAGES_PER_LARGE_PAGE {
            assert!(allocator.take_run(1..=1).unwrap().start.0 < BLOCK_SIZE + LARGE_PAGE_SIZE);
        }
    }
}
