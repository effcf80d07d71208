//! Reference-counted frames, and the quarantine of those that Linux has seen.
//!
//! Each block starts with one counter for each of its frames. A frame that was ever lent to Linux does
//! not become free with its last reference: the module returns it once Linux has let go of it too.

use alloc::vec::Vec;
use core::mem::ManuallyDrop;
use core::ops::{Range, RangeInclusive};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use skerry_abi::BLOCK_SIZE;
use skerry_abi::message::{Message, UP_RECALL};

use super::allocator::{Allocation, Allocator, Block};
use super::{MAX_RUN, OutOfMemory, PAGE_SIZE, PAGES_PER_LARGE_PAGE, Physical};
use crate::{SpinLock, link};

const LENT: u32 = 1 << 31;
const COUNTERS_SIZE: u64 = BLOCK_SIZE / PAGE_SIZE * size_of::<AtomicU32>() as u64;
/// Frames that programs cannot take, so that the kernel can still end one that has taken all the rest.
const RESERVE: usize = 512;

static ALLOCATOR: SpinLock<Allocator> = SpinLock::new(Allocator::new());
static TOTAL_PAGES: AtomicUsize = AtomicUsize::new(0);
static QUARANTINED_PAGES: AtomicUsize = AtomicUsize::new(0);

/// The state of the grant, in bytes.
pub struct Usage {
    pub total: u64,
    /// What programs can still take.
    pub available: u64,
    pub quarantined: u64,
    /// Whether the kernel still has at least half of what it keeps back for itself.
    pub reserve_is_intact: bool,
}

pub fn usage() -> Usage {
    let free = link::control().free_bytes.load(Relaxed);
    Usage {
        reserve_is_intact: free >= RESERVE as u64 / 2 * PAGE_SIZE,
        total: TOTAL_PAGES.load(Relaxed) as u64 * PAGE_SIZE,
        available: free.saturating_sub(RESERVE as u64 * PAGE_SIZE),
        quarantined: QUARANTINED_PAGES.load(Relaxed) as u64 * PAGE_SIZE,
    }
}

fn with_allocator<T>(work: impl FnOnce(&mut Allocator) -> T) -> T {
    let mut allocator = ALLOCATOR.lock();
    let result = work(&mut allocator);
    link::control().free_bytes.store(allocator.free_pages() as u64 * PAGE_SIZE, Relaxed);
    result
}

/// # Safety
///
/// The block must be ours, mapped and new to the allocator. Its counters, and the `free` bytes, are zero.
pub(crate) unsafe fn add_block(base: Physical, free: Range<u64>) {
    let first_free = free.start.max(COUNTERS_SIZE).div_ceil(PAGE_SIZE);
    let pages = first_free as usize..(free.end / PAGE_SIZE) as usize;
    // The heap calls the allocator, so all that it needs is allocated outside its lock.
    let needed = ALLOCATOR.lock().room_needed();
    let (block, mut room) = (Block::new(base), Vec::with_capacity(needed));
    with_allocator(|allocator| allocator.add(block, pages, &mut room));
    TOTAL_PAGES.fetch_add((BLOCK_SIZE / PAGE_SIZE) as usize, Relaxed);
    link::control().kernel_bytes.fetch_add(first_free * PAGE_SIZE, Relaxed);
}

/// # Safety
///
/// The frames must have been recalled, and Linux must be done with them.
pub(crate) unsafe fn end_quarantine(start: Physical, pages: usize) {
    QUARANTINED_PAGES.fetch_sub(pages, Relaxed);
    with_allocator(|allocator| allocator.release(start, pages));
}

/// What new frames must hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Zero,
    /// The caller overwrites every byte before a program sees them.
    Any,
}

/// One reference to each of some adjacent frames.
///
/// Programs and Linux change frames at any time, so their bytes are only ever copied, never borrowed.
pub struct Frames {
    start: Physical,
    pages: usize,
    /// They are someone else's, and the module keeps them for us. They have no counters.
    borrowed: bool,
}

impl Frames {
    /// At least one frame for a program, and at most `pages` or `MAX_RUN`.
    pub fn allocate(pages: usize, contents: Contents) -> Result<Self, OutOfMemory> {
        Self::take(RESERVE, contents, |allocator| allocator.take_run(1..=pages.clamp(1, MAX_RUN)))
    }

    /// One large page for a program.
    pub fn allocate_large(contents: Contents) -> Result<Self, OutOfMemory> {
        Self::take(RESERVE + PAGES_PER_LARGE_PAGE, contents, Allocator::take_large)
    }

    /// A page table may dip into the reserve, since freeing part of a large page needs one.
    pub(super) fn allocate_table() -> Result<Self, OutOfMemory> {
        Self::take(RESERVE / 2, Contents::Zero, |allocator| allocator.take_run(1..=1))
    }

    /// Frames that the kernel keeps for good.
    pub(crate) fn allocate_for_kernel(pages: RangeInclusive<usize>) -> Result<(Physical, u64), OutOfMemory> {
        let frames = Self::take(0, Contents::Any, |allocator| match *pages.start() {
            ..=MAX_RUN => allocator.take_run(pages),
            least => (least <= PAGES_PER_LARGE_PAGE).then(|| allocator.take_large())?,
        })?;
        let size = frames.size();
        link::control().kernel_bytes.fetch_add(size, Relaxed);
        Ok((frames.into_raw(), size))
    }

    fn take(
        reserve: usize,
        contents: Contents,
        take: impl FnOnce(&mut Allocator) -> Option<Allocation>,
    ) -> Result<Self, OutOfMemory> {
        let Allocation { start, pages, dirty } =
            with_allocator(|allocator| (allocator.free_pages() > reserve).then(|| take(allocator))?)
                .ok_or(OutOfMemory)?;
        let frames = Self { start, pages, borrowed: false };
        for (page, counter) in frames.counters().enumerate() {
            counter.store(1, Relaxed);
            if contents == Contents::Zero && dirty[page / 64] >> (page % 64) & 1 == 1 {
                frames.zero(page as u64 * PAGE_SIZE, PAGE_SIZE as usize);
            }
        }
        Ok(frames)
    }

    /// # Safety
    ///
    /// The frame must lie in a block, outside what the allocator manages.
    pub(crate) unsafe fn permanent(start: Physical) -> Self {
        // The second reference is never dropped, so the frame is never exclusive and never freed.
        counter(start).fetch_add(2, Relaxed);
        Self { start, pages: 1, borrowed: false }
    }

    /// Frames that Linux has lent. The caller unmaps them before it answers a withdrawal.
    pub fn borrowed(address: u64, size: u64) -> Self {
        Self {
            start: Physical(address & !(PAGE_SIZE - 1)),
            pages: (size / PAGE_SIZE) as usize,
            borrowed: true,
        }
    }

    pub fn is_borrowed(&self) -> bool {
        self.borrowed
    }

    /// # Safety
    ///
    /// The caller gives up one reference to each frame, which it had from `into_raw`.
    pub(super) unsafe fn from_raw(start: Physical, pages: usize) -> Self {
        Self { start, pages, borrowed: false }
    }

    pub(super) fn into_raw(self) -> Physical {
        ManuallyDrop::new(self).start
    }

    pub fn start(&self) -> Physical {
        self.start
    }

    pub fn pages(&self) -> usize {
        self.pages
    }

    pub fn size(&self) -> u64 {
        self.pages as u64 * PAGE_SIZE
    }

    /// Another reference to some of the frames.
    pub fn share(&self, first: usize, pages: usize) -> Self {
        assert!(first + pages <= self.pages);
        let shared = Self { start: self.start + first as u64 * PAGE_SIZE, pages, ..*self };
        for counter in shared.counters() {
            counter.fetch_add(1, Relaxed);
        }
        shared
    }

    /// Takes over the frames of `next` if they follow these, and otherwise gives them back.
    pub fn append(&mut self, next: Self) -> Option<Self> {
        if self.start + self.size() != next.start || self.borrowed || next.borrowed {
            return Some(next);
        }
        self.pages += next.pages;
        next.into_raw();
        None
    }

    /// Whether this is the only reference to each frame.
    pub fn is_exclusive(&self) -> bool {
        self.counters().all(|counter| counter.load(Acquire) & !LENT == 1)
    }

    /// How many mappings and caches hold the first frame.
    pub fn holders(&self) -> u64 {
        self.counters().next().map_or(1, |counter| (counter.load(Relaxed) & !LENT).into())
    }

    /// Whether Linux may have any of the frames mapped or pinned.
    pub fn is_lent(&self) -> bool {
        self.counters().any(|counter| counter.load(Relaxed) & LENT != 0)
    }

    /// Notes that Linux is about to see the frames.
    pub fn lend(&self) {
        for counter in self.counters() {
            counter.fetch_or(LENT, Relaxed);
        }
    }

    /// Notes that the frames have been revoked, and that Linux has no reference to them left.
    pub fn end_loan(&self) {
        for counter in self.counters() {
            counter.fetch_and(!LENT, Relaxed);
        }
    }

    /// How many bytes from `offset` on one access can reach.
    #[inline]
    pub fn reach(&self, offset: u64) -> usize {
        (if self.borrowed { PAGE_SIZE - offset % PAGE_SIZE } else { self.size() - offset }) as usize
    }

    #[inline]
    pub fn read(&self, offset: u64, buffer: &mut [u8]) {
        // SAFETY: `bytes` checks the bounds, and no Rust reference points into a program's frames.
        unsafe {
            buffer.as_mut_ptr().copy_from_nonoverlapping(self.bytes(offset, buffer.len()), buffer.len())
        }
    }

    #[inline]
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: as in `read`.
        unsafe { self.bytes(offset, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    pub fn zero(&self, offset: u64, length: usize) {
        // SAFETY: as in `read`.
        unsafe { self.bytes(offset, length).write_bytes(0, length) }
    }

    pub fn copy_from(&self, source: &Self) {
        assert!(!self.borrowed, "a core has one window");
        let length = self.size() as usize;
        // SAFETY: as in `read`.
        unsafe { self.bytes(0, length).copy_from(source.bytes(0, length), length) }
    }

    /// The aligned 32-bit word at `offset`.
    pub fn word(&self, offset: u64) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4));
        // SAFETY: the word is aligned, and lives as long as this reference to its frame.
        unsafe { AtomicU32::from_ptr(self.bytes(offset, 4).cast()) }
    }

    pub fn is_page_zero(&self, page: usize) -> bool {
        let words = self.bytes(page as u64 * PAGE_SIZE, PAGE_SIZE as usize).cast::<u64>();
        // SAFETY: the words lie in the page, and are read without being borrowed.
        (0..PAGE_SIZE as usize / 8).all(|index| unsafe { words.add(index).read_volatile() } == 0)
    }

    #[inline]
    pub(crate) fn bytes(&self, offset: u64, length: usize) -> *mut u8 {
        assert!(
            offset <= self.size() && length <= self.reach(offset) && length as u64 <= self.size() - offset
        );
        if self.borrowed {
            super::window(self.start + (offset - offset % PAGE_SIZE))
                .wrapping_add((offset % PAGE_SIZE) as usize)
        } else {
            (self.start + offset).pointer()
        }
    }

    fn counters(&self) -> impl Iterator<Item = &'static AtomicU32> + use<> {
        let start = self.start;
        (0..if self.borrowed { 0 } else { self.pages as u64 })
            .map(move |page| counter(start + page * PAGE_SIZE))
    }
}

#[inline]
fn counter(frame: Physical) -> &'static AtomicU32 {
    let table = Physical(frame.0 & !(BLOCK_SIZE - 1)).pointer().cast::<AtomicU32>();
    // SAFETY: every frame lies in a block, which starts with its counters and stays mapped.
    unsafe { &*table.add((frame.0 % BLOCK_SIZE / PAGE_SIZE) as usize) }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    Freed,
    Quarantined,
}

impl Fate {
    fn befall(self, start: Physical, pages: usize) {
        match self {
            Self::Kept => {}
            Self::Freed => with_allocator(|allocator| allocator.release(start, pages)),
            Self::Quarantined => {
                QUARANTINED_PAGES.fetch_add(pages, Relaxed);
                let args = [start.0, pages as u64, 0, 0, 0, 0];
                link::send(Message { kind: UP_RECALL as u16, args, ..Message::default() });
            }
        }
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        let (mut fate, mut first) = (Fate::Kept, 0);
        for (page, counter) in self.counters().enumerate() {
            let next = match counter.fetch_sub(1, AcqRel) - 1 {
                0 => Fate::Freed,
                LENT => Fate::Quarantined,
                _ => Fate::Kept,
            };
            if next != fate {
                fate.befall(self.start + first as u64 * PAGE_SIZE, page - first);
                (fate, first) = (next, page);
            }
        }
        fate.befall(self.start + first as u64 * PAGE_SIZE, self.pages - first);
    }
}
