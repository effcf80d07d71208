//! Pages that several mappings share: the enclave's page cache of a file, or shared anonymous memory.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::AtomicU64;

use skerry_abi::message::{FILE_OF_IMAGE, UP_CLOSE_FILE, UP_READ_FILE};
use skerry_machine::SpinLock;
use skerry_machine::memory::{Contents, Frames, MAX_RUN, usage};

use super::{Fault, PAGE_SIZE, window};
use crate::host;

/// Each file that is in use, by the module's handle.
static FILES: SpinLock<BTreeMap<u64, Weak<Object>>> = SpinLock::new(BTreeMap::new());
/// The files that were opened last. A script runs the same programs again and again, and finds them cached.
static KEPT: SpinLock<VecDeque<Arc<Object>>> = SpinLock::new(VecDeque::new());
const MAX_KEPT: usize = 128;
/// They take at most this part of the grant, and `trim_file_caches` takes even that back.
const KEPT_SHARE: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Zeros,
    /// The file with this handle of the module's.
    File(u64),
    /// The object has no pages: they are borrowed from a mapping in the proxy.
    Linux,
}

pub struct Object {
    pub source: Source,
    /// In bytes. A file may have grown since.
    pub size: u64,
    /// How far above the program's mapping the proxy's lies, for `Source::Linux`. Nearly always 0.
    pub displacement: AtomicU64,
    /// Runs of frames, by their first page in the object.
    runs: SpinLock<BTreeMap<u64, Frames>>,
}

impl Object {
    fn new(source: Source, size: u64, runs: BTreeMap<u64, Frames>) -> Arc<Self> {
        Arc::new(Self { source, size, displacement: AtomicU64::new(0), runs: SpinLock::new(runs) })
    }

    pub fn anonymous(size: u64) -> Arc<Self> {
        Self::new(Source::Zeros, size, BTreeMap::new())
    }

    pub fn of_linux(size: u64) -> Arc<Self> {
        Self::new(Source::Linux, size, BTreeMap::new())
    }

    pub fn handle(&self) -> Option<u64> {
        if let Source::File(handle) = self.source { Some(handle) } else { None }
    }

    /// An object that consists of these frames.
    pub fn of_frames(runs: impl IntoIterator<Item = Frames>) -> Arc<Self> {
        let mut pages = 0;
        let runs = runs.into_iter().map(|frames| {
            pages += frames.pages() as u64;
            (pages - frames.pages() as u64, frames)
        });
        let runs = runs.collect();
        Self::new(Source::Zeros, pages * PAGE_SIZE, runs)
    }

    /// The cache of a file. It takes over one open of the handle.
    pub fn of_file(handle: u64, size: u64) -> Arc<Self> {
        let mut files = FILES.lock();
        if let Some(object) = files.get(&handle).and_then(Weak::upgrade) {
            host::tell(host::message(UP_CLOSE_FILE, [handle]));
            return object;
        }
        let object = Self::new(Source::File(handle), size, BTreeMap::new());
        files.insert(handle, Arc::downgrade(&object));
        object
    }

    /// The cache of the file that a reply to an open names.
    pub fn of_opened([handle, size, flags, ..]: [u64; 6]) -> Arc<Self> {
        let (object, room) = (Self::of_file(handle, size), usage().total / KEPT_SHARE);
        if flags & FILE_OF_IMAGE != 0 && size <= room {
            let mut kept = KEPT.lock();
            kept.retain(|other| !Arc::ptr_eq(other, &object));
            kept.push_front(object.clone());
            while kept.len() > MAX_KEPT || kept.iter().map(|file| file.size).sum::<u64>() > room {
                kept.pop_back();
            }
        }
        object
    }

    /// The frames that are present from `page` on, up to `end` or to the end of their run.
    pub fn cached(&self, page: u64, end: u64) -> Option<Frames> {
        let runs = self.runs.lock();
        let (first, frames) = runs.range(..=page).next_back()?;
        let end = end.min(first + frames.pages() as u64);
        (page < end).then(|| frames.share((page - first) as usize, (end - page) as usize))
    }

    /// The first run of pages that is present in `pages`.
    pub fn first_cached(&self, pages: Range<u64>) -> Option<Range<u64>> {
        let start = hole_around(&self.runs.lock(), pages.start).map_or(pages.start, |hole| hole.end);
        self.cached(start, pages.end).map(|frames| start..start + frames.pages() as u64)
    }

    /// Brings in `page`, and those of its neighbours that are missing.
    pub async fn fetch(&self, page: u64) -> Result<(), Fault> {
        let size = self.size.div_ceil(PAGE_SIZE);
        if self.handle().is_none() && page >= size {
            return Err(Fault::NoContents);
        }
        let Some(hole) = hole_around(&self.runs.lock(), page) else { return Ok(()) };
        let wanted = window(page, MAX_RUN as u64, &(hole.start..hole.end.min(size.max(page + 1))));
        let contents = if self.handle().is_some() { Contents::Any } else { Contents::Zero };
        let mut frames = Frames::allocate((wanted.end - wanted.start) as usize, contents)?;
        // With fewer frames than wanted, they must still cover the page.
        let first = page.min(wanted.end - frames.pages() as u64);
        if let Some(handle) = self.handle() {
            let read =
                host::message(UP_READ_FILE, [handle, first * PAGE_SIZE, frames.size(), frames.start().0]);
            let length = host::request(read).await.map_or(0, |[length, ..]| length.min(frames.size()));
            if length <= (page - first) * PAGE_SIZE {
                return Err(Fault::NoContents);
            }
            frames = frames.share(0, length.div_ceil(PAGE_SIZE) as usize);
            frames.zero(length, (frames.size() - length) as usize);
        }
        let mut runs = self.runs.lock();
        // Another thread may have been quicker. Our caller then finds its page, or asks again.
        if hole_around(&runs, first).is_some_and(|hole| hole.end >= first + frames.pages() as u64) {
            runs.insert(first, frames);
        }
        Ok(())
    }

    /// Copies bytes out, as `pread` would. Fails if the object ends before the buffer is full.
    pub async fn read(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<(), Fault> {
        if offset.checked_add(buffer.len() as u64).is_none_or(|end| end > self.size) {
            return Err(Fault::NoContents);
        }
        while !buffer.is_empty() {
            let Some(frames) = self.cached(offset / PAGE_SIZE, u64::MAX) else {
                self.fetch(offset / PAGE_SIZE).await?;
                continue;
            };
            let length = buffer.len().min((frames.size() - offset % PAGE_SIZE) as usize);
            let (part, rest) = buffer.split_at_mut(length);
            frames.read(offset % PAGE_SIZE, part);
            (offset, buffer) = (offset + length as u64, rest);
        }
        Ok(())
    }

    /// Makes these pages read as zeros.
    pub fn clear(&self, pages: Range<u64>) {
        for (first, frames) in self.runs.lock().range(pages.start.saturating_sub(MAX_RUN as u64)..pages.end) {
            let (start, end) = (pages.start.max(*first), pages.end.min(first + frames.pages() as u64));
            if start < end {
                frames.zero((start - first) * PAGE_SIZE, ((end - start) * PAGE_SIZE) as usize);
            }
        }
    }
}

/// The missing pages around `page`, unless it is present.
fn hole_around(runs: &BTreeMap<u64, Frames>, page: u64) -> Option<Range<u64>> {
    let start = runs.range(..=page).next_back().map_or(0, |(first, frames)| first + frames.pages() as u64);
    (start <= page).then(|| start..runs.range(page..).next().map_or(u64::MAX, |(first, _)| *first))
}

/// Frees the cached pages of files that nothing maps.
pub fn trim_file_caches() {
    let files: Vec<_> = FILES.lock().values().filter_map(Weak::upgrade).collect();
    for file in files {
        file.runs.lock().retain(|_, frames| !frames.is_exclusive());
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let Some(handle) = self.handle() else { return };
        let mut files = FILES.lock();
        // The file may have been opened again already.
        if files.get(&handle).is_some_and(|object| object.strong_count() == 0) {
            files.remove(&handle);
        }
        host::tell(host::message(UP_CLOSE_FILE, [handle]));
    }
}
