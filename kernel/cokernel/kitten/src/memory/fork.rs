//! Copying an address space. Private pages become copy-on-write, and all others are faulted in anew.
//!
//! A page that Linux may write or has pinned must stay the parent's, so the child gets a copy at once.
//! If there are too many of those, we first take back the ones that Linux is not really using.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use skerry_abi::USER_END;
use skerry_abi::message::{Message, UP_COUNT_PINNED};
use skerry_machine::memory::{Contents, Frames, Leaf, OutOfMemory, usage};

use super::{Access, AddressSpace, OnFork, Region, Space, reclaim};
use crate::host;

/// The pages that one round of questions to Linux covers.
const BATCH: usize = 256;

fn is_exposed(leaf: &Leaf) -> bool {
    leaf.is_lent() && leaf.is_exclusive()
}

impl AddressSpace {
    pub async fn fork(&self) -> Result<Arc<Self>, OutOfMemory> {
        let exposed: u64 =
            self.lock().table.leaves(0..USER_END).filter(is_exposed).map(|leaf| leaf.size()).sum();
        if exposed > usage().available / 8 {
            self.end_loans().await;
        }
        let first_attempt = self.lock().fork();
        first_attempt.or_else(|_| {
            reclaim::drop_what_can_return();
            self.lock().fork()
        })
    }

    /// Takes back from Linux the private pages that it does not really use.
    pub(super) async fn end_loans(&self) {
        let mut next = 0;
        loop {
            let (questions, loans) = {
                let space = self.lock();
                let leaves: Vec<_> =
                    space.table.leaves(next..USER_END).filter(is_exposed).take(BATCH).collect();
                let (Some(first), Some(last)) = (leaves.first(), leaves.last()) else { return };
                next = last.range().end;
                space.revoke(first.address..next);
                let ask = |leaf: &Leaf| {
                    let question = host::message(UP_COUNT_PINNED, [leaf.start().0, leaf.pages() as u64]);
                    host::request(Message { process: space.exports.process, ..question })
                };
                (
                    leaves.iter().map(|leaf| (leaf.address, leaf.start(), ask(leaf))).collect::<Vec<_>>(),
                    space.loans,
                )
            };
            for (address, start, pinned) in questions {
                if pinned.await.is_ok_and(|[pinned, ..]| pinned == 0) {
                    let space = self.lock();
                    let leaf = space
                        .table
                        .leaf(address)
                        .filter(|leaf| leaf.start() == start && space.loans == loans);
                    leaf.iter().for_each(|leaf| leaf.end_loan());
                }
            }
        }
    }
}

impl Space {
    fn fork(&mut self) -> Result<Arc<AddressSpace>, OutOfMemory> {
        let space = AddressSpace::with_regions(self.regions.try_clone()?)?;
        {
            let mut child = space.lock();
            (child.heap, child.limits) = (self.heap.clone(), self.limits);
            (child.large_pages, child.signal_return) = (self.large_pages, self.signal_return);
            child.origin = self.origin.clone();
            child.regions.change(0..USER_END, |region| region.locked = false);
            let mut next = 0;
            while let Some((range, region)) = self.regions.first_from(next) {
                next = range.end;
                match region.on_fork {
                    OnFork::Omit => child.regions.remove(range),
                    OnFork::Copy if !region.is_shared() => self.copy_pages(&mut child, range, &region)?,
                    OnFork::Copy | OnFork::Wipe => {}
                }
            }
        }
        Ok(space)
    }

    fn copy_pages(
        &mut self,
        child: &mut Self,
        range: Range<u64>,
        region: &Region,
    ) -> Result<(), OutOfMemory> {
        // Only the lent part of a large page need be copied.
        let mut next = range.start;
        loop {
            let large = self.table.leaves(next..range.end).find(|leaf| leaf.pages() > 1 && leaf.is_lent());
            let Some(large) = large.map(|leaf| leaf.range()) else { break };
            self.table.split(large.start)?;
            next = large.end;
        }
        self.table.protect(range.clone(), |leaf| {
            if is_exposed(leaf) { leaf.access } else { leaf.access - Access::WRITE }
        });
        let private = self
            .table
            .leaves(range)
            .filter(|leaf| !region.backing.as_ref().is_some_and(|backing| backing.holds(leaf)));
        for leaf in private {
            if is_exposed(&leaf) {
                let copy = Frames::allocate(1, Contents::Any)?;
                copy.copy_from(&leaf);
                child.table.map(leaf.address, &copy, leaf.access)?;
            } else {
                child.table.map(leaf.address, &leaf, leaf.access)?;
            }
        }
        Ok(())
    }
}
