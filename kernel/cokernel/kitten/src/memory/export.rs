//! Memory that the program exports with XEMEM.
//!
//! Each page is *published* to Linux when it is mapped, so that importers find it without interrupting us.
//! That is a loan like the mirror's, and ends in the same way. But an importer must never see a page that
//! has been replaced, so after such a change every thread *settles* with Linux before it computes on.

use alloc::collections::BTreeMap;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use skerry_abi::USER_END;
use skerry_abi::message::{Message, UP_PUBLISH, UP_SETTLE};

use super::{Access, AddressSpace, PAGE_SIZE, Space, overlap};
use crate::caller::Caller;
use crate::{host, sched};

/// We do not learn of segments that end with their descriptor. Past this many, all count as one.
const MAX_EXPORTS: usize = 4096;

#[derive(Default)]
pub struct Exports {
    /// The process whose proxy owns the segments, or 0 if there has never been one.
    pub process: u32,
    /// By segment id, or by another key while that is not known.
    ranges: BTreeMap<u64, Range<u64>>,
}

impl Exports {
    /// The least part of `range` that holds all that is exported of it.
    fn part_of(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let parts = self.ranges.values().map(|export| overlap(export, range)).filter(|part| !part.is_empty());
        parts.reduce(|all, part| all.start.min(part.start)..all.end.max(part.end))
    }

    pub fn insert(&mut self, key: u64, range: Range<u64>) {
        if self.ranges.len() >= MAX_EXPORTS {
            self.ranges = self.part_of(&(0..USER_END)).into_iter().map(|all| (0, all)).collect();
        }
        self.ranges.insert(key, range);
    }

    pub fn remove(&mut self, key: u64) -> Option<Range<u64>> {
        self.ranges.remove(&key)
    }
}

impl Space {
    /// Comes after pages have been mapped in `range`.
    #[inline]
    pub(super) fn publish_exported(&mut self, range: Range<u64>) {
        if let Some(part) = self.exports.part_of(&range) {
            self.publish(self.exports.process, part);
        }
    }

    /// Leaves out a page that a write would replace, which importers would not notice at once.
    pub(super) fn publish(&mut self, process: u32, range: Range<u64>) {
        let send = |run: Option<[u64; 4]>| {
            run.into_iter().for_each(|run| host::tell(Message { process, ..host::message(UP_PUBLISH, run) }))
        };
        let regions = self.regions.overlapping(range.clone());
        for (around, region) in
            regions.filter(|(_, region)| !region.access.is_empty() && !region.is_borrowed())
        {
            let (writable, mut run) = (region.is_writable(), None::<[u64; 4]>);
            let leaves = self.table.leaves(overlap(&around, &range));
            for leaf in leaves.filter(|leaf| leaf.access.contains(Access::WRITE) == writable) {
                let Range { start, end } = overlap(&leaf.range(), &range);
                let (frame, pages) = (leaf.start().0 + (start - leaf.address), (end - start) / PAGE_SIZE);
                leaf.lend();
                match &mut run {
                    Some([first, frames, count, _])
                        if [*first, *frames].map(|base| base + *count * PAGE_SIZE) == [start, frame] =>
                    {
                        *count += pages
                    }
                    _ => send(run.replace([start, frame, pages, writable.into()])),
                }
            }
            send(run);
        }
        self.loans += 1;
    }

    /// Comes after Linux has been told to take away what it has of `range`.
    pub(super) fn note_withdrawal(&self, range: &Range<u64>) {
        static CHANGES: AtomicU64 = AtomicU64::new(1);

        if self.exports.part_of(range).is_some() {
            self.unsettled.store(CHANGES.fetch_add(1, Relaxed), SeqCst);
        }
    }
}

impl AddressSpace {
    pub async fn export(&self, process: u32, key: u64, mut range: Range<u64>) {
        const STEP: u64 = 256 << 20;

        {
            let exports = &mut self.lock().exports;
            exports.process = process;
            exports.insert(key, range.clone());
        }
        loop {
            {
                let mut space = self.lock();
                let Some(first) = space.table.leaves(range.clone()).next().map(|leaf| leaf.address) else {
                    return;
                };
                let part = overlap(&(first..first + STEP), &range);
                range.start = part.end;
                space.publish(process, part);
            }
            sched::serve_events();
        }
    }

    pub(super) fn has_exports(&self) -> bool {
        !self.lock().exports.ranges.is_empty()
    }

    #[inline]
    pub fn is_unsettled(&self) -> bool {
        self.unsettled.load(Relaxed) != 0
    }
}

impl Caller {
    /// Waits until importers have lost all that has been revoked so far.
    pub async fn settle(&self) {
        let change = self.space.unsettled.load(SeqCst);
        // This fails only if the proxy has ended, and its segments with it.
        let _ = host::request(self.for_twin(UP_SETTLE, [])).await;
        let _ = self.space.unsettled.compare_exchange(change, 0, SeqCst, SeqCst);
    }
}
