//! The proxy's view of an address space.
//!
//! Linux faults pages in one extent at a time, and we *lend* it their frames. Any change to a lent page
//! revokes it first. Linux refuses long-term pins in a mapping that tracks writes page by page, so the
//! mirror knows protection only by range: it is writable, apart from the ranges that are read-only here.
//! In a writable range we therefore lend only pages that may really be written.

use alloc::vec::Vec;
use core::ops::Range;

use skerry_abi::message::{Message, UP_LEND, UP_PROTECT, UP_REVOKE, UP_UNMAP};
use skerry_abi::{USER_END, USER_START};
use skerry_machine::memory::LARGE_PAGE_SIZE;

use super::regions::Regions;
use super::{Access, Fault, PAGE_SIZE, Space, page_down, window};
use crate::{host, process};

/// What one fault lends, unless it continues the last one. Lent frames are slow to free.
const FIRST_LOAN: u64 = 16 * PAGE_SIZE;
/// Linux never merges the mirror's mappings, so after this many cuts we lay them all anew.
const MAX_CUTS: usize = 1024;

pub struct Mirror {
    process: u32,
    /// Where the mirror turns from writable to read-only and back, in order.
    edges: Vec<u64>,
    /// `edges` is wrong for some region.
    stale: bool,
    cuts: usize,
    last_loan_end: u64,
}

impl Mirror {
    fn tell<const N: usize>(&self, kind: u64, args: [u64; N]) {
        host::tell(Message { process: self.process, ..host::message(kind, args) });
    }

    /// Maps `range` anew, around the proxy's own shared mappings.
    fn protect(&self, range: Range<u64>, writable: bool, regions: &Regions) {
        let kept = regions
            .overlapping(range.clone())
            .filter(|(kept, region)| region.is_borrowed() && region.in_proxy(kept.clone()) == *kept);
        let mut start = range.start;
        for kept in kept.map(|(kept, _)| kept).chain(core::iter::once(range.end..range.end)) {
            if start < kept.start {
                self.tell(UP_PROTECT, [start, kept.start, writable.into()]);
            }
            start = kept.end;
        }
    }

    /// Whether the mirror is writable at `start`, and how far it stays so before `end`.
    fn run(&self, start: u64, end: u64) -> (bool, u64) {
        let passed = self.edges.partition_point(|edge| *edge <= start);
        (passed.is_multiple_of(2), self.edges.get(passed).map_or(end, |edge| end.min(*edge)))
    }

    fn lay_out(&mut self, edges: Vec<u64>, regions: &Regions) {
        let anew = self.cuts > MAX_CUTS;
        self.cuts = if anew { 0 } else { self.cuts };
        let mut start = USER_START;
        for (index, end) in edges.iter().copied().chain([USER_END]).enumerate() {
            let writable = index.is_multiple_of(2);
            // Only the parts that differ are replaced, since that unmaps what Linux has there.
            while start < end {
                let (was_writable, next) = if anew { (!writable, end) } else { self.run(start, end) };
                if was_writable != writable {
                    self.protect(start..next, writable, regions);
                }
                start = next;
            }
        }
        self.cuts += self.edges.iter().filter(|edge| !anew && edges.binary_search(edge).is_err()).count();
        (self.edges, self.stale) = (edges, false);
    }
}

impl Space {
    /// Gives this space to the proxy of `process`, whose mirror is empty and writable.
    pub fn add_mirror(&mut self, process: u32) {
        self.mirrors.push(Mirror { process, edges: Vec::new(), stale: true, cuts: 0, last_loan_end: 0 });
    }

    /// Notes that the mirror of `process`, whose proxy is a fork, maps nothing at all.
    pub fn note_forked(&mut self, process: u32) {
        self.mirrors
            .iter_mut()
            .filter(|mirror| mirror.process == process)
            .for_each(|mirror| mirror.cuts = usize::MAX);
    }

    /// Unmaps a shared mapping of the proxy's, and puts the mirror in its place if it lay there.
    pub(super) fn restore_mirrors(&mut self, range: Range<u64>) {
        if range.start >= USER_END {
            return self.mirrors.iter().for_each(|mirror| mirror.tell(UP_UNMAP, [range.start, range.end]));
        }
        for mirror in &mut self.mirrors {
            let mut start = range.start;
            while start < range.end {
                let (writable, next) = mirror.run(start, range.end);
                mirror.protect(start..next, writable, &self.regions);
                start = next;
            }
            mirror.cuts = mirror.cuts.saturating_add(2);
        }
        self.note_withdrawal(&range);
    }

    /// Takes this space from the proxy of `process`, and leaves its mirror empty and writable.
    pub fn remove_mirror(&mut self, process: u32) {
        for mirror in self.mirrors.extract_if(.., |mirror| mirror.process == process) {
            mirror.tell(UP_REVOKE, [USER_START, USER_END]);
            mirror.tell(UP_PROTECT, [USER_START, USER_END, 1]);
        }
    }

    /// Forgets the mirror of a proxy that has ended.
    pub fn forget_mirror(&mut self, process: u32) {
        self.mirrors.retain(|mirror| mirror.process != process);
    }

    /// The processes that live in this space.
    pub fn processes(&self) -> Vec<u32> {
        self.mirrors.iter().map(|mirror| mirror.process).collect()
    }

    /// Comes before any change to the pages of `range`.
    pub(super) fn revoke(&self, range: Range<u64>) {
        if self.table.leaves(range.clone()).any(|leaf| leaf.is_lent()) {
            self.mirrors
                .iter()
                .for_each(|mirror| mirror.tell(UP_REVOKE, [range.start.max(USER_START), range.end]));
            self.note_withdrawal(&range);
        }
    }

    pub(super) fn note_access(&mut self, range: &Range<u64>, access: Access) {
        for mirror in &mut self.mirrors {
            mirror.stale |= !access.is_empty()
                && mirror.run(range.start, range.end) != (access.contains(Access::WRITE), range.end);
        }
    }

    /// Comes before each delegated call, so that a program that only computes never disturbs Linux.
    #[inline]
    pub fn update_mirrors(&mut self) {
        for mirror in self.mirrors.iter_mut().filter(|mirror| mirror.stale) {
            let mut edges = Vec::new();
            if edges.try_reserve_exact(self.regions.count() + 1).is_err() {
                // Until there is room, calls on the regions that have changed may fail with EFAULT.
                return;
            }
            let mut in_read_only_run = false;
            for (range, region) in self.regions.iter().filter(|(_, region)| !region.access.is_empty()) {
                match (region.is_writable(), edges.last_mut()) {
                    (true, _) => {}
                    (false, Some(end)) if in_read_only_run => *end = range.end,
                    (false, _) => edges.extend([range.start, range.end]),
                }
                in_read_only_run = !region.is_writable();
            }
            mirror.lay_out(edges, &self.regions);
        }
    }

    /// Answers a `DOWN_FAULT` with the adjacent frames from its page on.
    fn lend(&mut self, fault: &Message) -> Result<(), Fault> {
        let (page, writes) = (page_down(fault.args[0]), fault.args[1] == 1);
        let index =
            self.mirrors.iter().position(|mirror| mirror.process == fault.process).ok_or(Fault::Unmapped)?;
        // Only a stack that is about to grow has no region yet.
        let writable = writes || self.regions.find(page).is_none_or(|(_, region)| region.is_writable());
        let access = if writable { Access::WRITE } else { Access::READ };
        if self.regions.find(page).is_some_and(|(_, region)| region.is_borrowed()) {
            return Err(Fault::Denied);
        }
        self.page(page, access)?;
        if fault.args[2] == 1 {
            self.publish(fault.process, window(page, LARGE_PAGE_SIZE, &(0..USER_END)));
        }

        let (region, _) = self.regions.find(page).ok_or(Fault::Unmapped)?;
        let most = if self.mirrors[index].last_loan_end == page { LARGE_PAGE_SIZE } else { FIRST_LOAN };
        let range = page..region.end.min(page + most);
        let mut leaves = self.table.leaves(range.clone());
        let mut loan = leaves.next().ok_or(Fault::Unmapped)?.share_range(&range);
        for leaf in leaves {
            let follows = leaf.address == page + loan.size() && leaf.access.contains(access);
            if !follows || loan.append(leaf.share_range(&range)).is_some() {
                break;
            }
        }
        loan.lend();
        self.loans += 1;
        self.mirrors[index].last_loan_end = page + loan.size();
        answer(fault, [page, loan.start().0, loan.pages() as u64, writable.into()]);
        Ok(())
    }
}

fn answer(fault: &Message, args: [u64; 4]) {
    host::tell(Message { process: fault.process, token: fault.token, ..host::message(UP_LEND, args) });
}

pub async fn serve_mirror_fault(fault: Message) {
    let lent = match process::by_id(fault.process).map(|process| process.space()) {
        Some(space) => space.with(|space| space.lend(&fault)).await.is_ok(),
        None => false,
    };
    if !lent {
        answer(&fault, [0; 4]);
    }
}
