//! A program's address space.
//!
//! One lock covers a space's regions, page table and mirrors. Nothing waits under it: work that needs a
//! file's contents or free memory fails with a `Fault`, which `AddressSpace::with` mends before it retries.
//!
//! Lock order: a space, then an object or a futex bucket.

mod access;
mod borrowed;
mod census;
mod export;
#[cfg(test)]
mod export_tests;
mod fault;
mod fork;
mod mapping;
mod mirror;
mod object;
mod reclaim;
mod regions;
#[cfg(test)]
mod tests;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::AtomicU64;

pub use access::Scratch;
pub use borrowed::serve_withdrawal;
pub use census::Census;
pub use mapping::{Place, overlap};
pub use mirror::serve_mirror_fault;
pub use object::{Object, Source};
pub use reclaim::ensure_kernel_memory;
pub use regions::{Backing, OnFork, Region, Regions, Role};
pub use skerry_machine::memory::{Access, PAGE_SIZE};
use skerry_machine::memory::{OutOfMemory, PageTable, Translation};
use skerry_machine::{Guard, SpinLock};

use crate::errno::{EFAULT, ENOMEM, Errno};
use crate::exec::Origin;
use crate::limits::UNLIMITED;

/// Why an access did not work.
pub enum Fault {
    Unmapped,
    Denied,
    /// The page lies past the end of its file, or could not be read.
    NoContents,
    OutOfMemory,
    /// This page of the object must be read first.
    NotCached(Arc<Object>, u64),
    /// This page must be borrowed from Linux first, for this access.
    NotBorrowed(u64, Access),
}

impl From<OutOfMemory> for Fault {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

impl From<Fault> for Errno {
    fn from(fault: Fault) -> Self {
        if matches!(fault, Fault::OutOfMemory) { ENOMEM } else { EFAULT }
    }
}

/// The resource limits that bear on an address space, in bytes.
#[derive(Clone, Copy)]
pub struct SpaceLimits {
    pub stack: u64,
    pub total: u64,
    pub data: u64,
    pub locked: u64,
}

pub struct Space {
    table: PageTable,
    pub regions: regions::Regions,
    /// From the start of the `brk` heap to the present break.
    pub heap: Range<u64>,
    pub limits: SpaceLimits,
    /// Cleared by `PR_SET_THP_DISABLE`.
    pub large_pages: bool,
    /// Where a signal handler returns, if its action does not say.
    pub signal_return: u64,
    pub origin: Arc<Origin>,
    /// Set by `MCL_FUTURE`. The second says whether such mappings are also filled at once.
    pub locks_new_mappings: bool,
    pub fills_new_mappings: bool,
    /// Another process has been started in it, as by `vfork`.
    pub has_been_shared: bool,
    pub exports: export::Exports,
    /// Names the last change to exported memory, until importers are known to have followed. Otherwise 0.
    unsettled: Arc<AtomicU64>,
    mirrors: Vec<mirror::Mirror>,
    /// Counts the loans to Linux and the withdrawals by it, for work that drops the lock meanwhile.
    loans: u64,
    withdrawals: u64,
    peak_resident_bytes: u64,
}

pub struct AddressSpace {
    pub translation: Arc<Translation>,
    unsettled: Arc<AtomicU64>,
    space: SpinLock<Space>,
}

impl AddressSpace {
    /// An empty space, in which `mmap` chooses addresses below `top`.
    pub fn new(top: u64) -> Result<Arc<Self>, OutOfMemory> {
        Self::with_regions(regions::Regions::new(top))
    }

    fn with_regions(regions: regions::Regions) -> Result<Arc<Self>, OutOfMemory> {
        let space = Space {
            table: PageTable::new()?,
            regions,
            heap: 0..0,
            limits: SpaceLimits { stack: UNLIMITED, total: UNLIMITED, data: UNLIMITED, locked: UNLIMITED },
            large_pages: true,
            signal_return: 0,
            origin: Arc::default(),
            locks_new_mappings: false,
            fills_new_mappings: false,
            has_been_shared: false,
            exports: export::Exports::default(),
            unsettled: Arc::default(),
            mirrors: Vec::new(),
            loans: 0,
            withdrawals: 0,
            peak_resident_bytes: 0,
        };
        let (translation, unsettled) = (space.table.translation().clone(), space.unsettled.clone());
        Ok(Arc::new(Self { translation, unsettled, space: SpinLock::new(space) }))
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, Space> {
        self.space.lock()
    }

    /// Runs `work` under the lock, again and again until it meets no fault that can be mended.
    pub async fn with<T>(&self, mut work: impl FnMut(&mut Space) -> Result<T, Fault>) -> Result<T, Fault> {
        loop {
            let outcome = work(&mut self.lock());
            match outcome {
                Ok(value) => return Ok(value),
                Err(fault @ (Fault::NotCached(..) | Fault::NotBorrowed(..) | Fault::OutOfMemory)) => {
                    // Boxed, so that the rare case does not swell every future that touches memory.
                    alloc::boxed::Box::pin(self.mend(fault)).await?;
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    async fn mend(&self, fault: Fault) -> Result<(), Fault> {
        let outcome = match fault {
            Fault::NotCached(object, page) => object.fetch(page).await,
            Fault::NotBorrowed(page, access) => self.borrow(page, access).await,
            other => Err(other),
        };
        match outcome {
            Err(Fault::OutOfMemory) => reclaim::relieve(self).await,
            other => other,
        }
    }
}

pub fn page_down(address: u64) -> u64 {
    address & !(PAGE_SIZE - 1)
}

pub fn page_up(address: u64) -> Option<u64> {
    address.checked_next_multiple_of(PAGE_SIZE)
}

/// The part of `range` that lies in the aligned window of `size` around `address`.
fn window(address: u64, size: u64, range: &Range<u64>) -> Range<u64> {
    let start = address - address % size;
    start.max(range.start)..(start + size).min(range.end)
}
