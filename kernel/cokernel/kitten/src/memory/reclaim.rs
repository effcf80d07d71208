//! What happens when the grant runs out.
//!
//! Nothing is ever swapped. But pages that were mapped ahead and still hold only zeros can be taken back
//! unnoticed, and so can a file's pages, except for code. If that frees nothing, a process is killed.

use alloc::vec::Vec;
use core::ops::Range;

use skerry_abi::message::{Message, UP_OUT_OF_MEMORY};
use skerry_machine::log;
use skerry_machine::memory::{LARGE_PAGE_SIZE, Leaf, OutOfMemory, usage};

use super::{Access, AddressSpace, Fault, PAGE_SIZE, Space, object, window};
use crate::{host, process, sched};

/// Reclaim has succeeded when this much is free. With less, the program would only thrash.
const RELIEF: u64 = 64 * PAGE_SIZE;
/// How long to wait for Linux to return frames from quarantine.
const PATIENCE_MILLISECONDS: u32 = 2000;

/// Calls that make the kernel's heap grow ask this first, so that they cannot eat the reserve.
pub fn ensure_kernel_memory() -> Result<(), OutOfMemory> {
    if usage().reserve_is_intact { Ok(()) } else { Err(OutOfMemory) }
}

fn is_relieved() -> bool {
    host::poll();
    usage().available >= RELIEF
}

/// Takes back pages that a fault can bring back, the cheapest first.
pub fn drop_what_can_return() {
    process::all().iter().for_each(|process| process.space().lock().drop_zero_pages());
    object::trim_file_caches();
    if !is_relieved() {
        process::all().iter().for_each(|process| process.space().lock().drop_file_pages());
        object::trim_file_caches();
    }
}

/// Frees memory for a fault in `space`, or else kills a process. Fails once the space's own have ended.
pub async fn relieve(space: &AddressSpace) -> Result<(), Fault> {
    if !is_relieved() {
        drop_what_can_return();
    }
    // Pages that were mapped ahead in an export are lent, though nobody may ever import them.
    for exporter in process::all().iter().map(|process| process.space()) {
        if !is_relieved() && exporter.has_exports() {
            exporter.end_loans().await;
            exporter.lock().drop_zero_pages();
        }
    }
    for _ in 0..PATIENCE_MILLISECONDS {
        if is_relieved() {
            return Ok(());
        }
        let (ours, processes) = (space.lock().processes(), process::all());
        if processes.iter().filter(|process| ours.contains(&process.id)).all(|process| process.is_ending()) {
            return Err(Fault::OutOfMemory);
        }
        // Memory is on its way while frames are in quarantine, or a process is ending.
        if usage().quarantined == 0 && !processes.iter().any(|process| process.is_ending()) {
            break;
        }
        drop(processes);
        sched::sleep_for(1_000_000).await;
    }
    kill_largest()
}

/// Our caller then tries again, and so waits for the victim's memory.
fn kill_largest() -> Result<(), Fault> {
    let living = process::all().into_iter().filter(|process| !process.is_ending());
    let victim =
        living.max_by_key(|process| process.space().lock().resident_bytes()).ok_or(Fault::OutOfMemory)?;
    if victim.end() {
        log!(
            "out of memory: killed process {}, as the grant of {} MiB is used up",
            victim.pid,
            usage().total >> 20
        );
        host::tell(Message { process: victim.id, ..host::message(UP_OUT_OF_MEMORY, []) });
    }
    Ok(())
}

impl Space {
    fn drop_zero_pages(&mut self) {
        // Linux writes to a lent page without asking, so that one has to stay.
        let is_candidate = |leaf: &Leaf| leaf.is_exclusive() && !leaf.is_lent();
        let mut next = 0;
        loop {
            let has_zeros =
                |leaf: &Leaf| !leaf.is_borrowed() && (0..leaf.pages()).any(|page| leaf.is_page_zero(page));
            let Some(found) =
                self.table.leaves(next..u64::MAX).find(has_zeros).map(|leaf| leaf.address.max(next))
            else {
                return;
            };
            let Some((around, region)) = self.regions.find(found) else { return };
            let range = window(found, LARGE_PAGE_SIZE, &around);
            next = range.end;
            if region.backing.is_some() || region.locked || self.table.split(found).is_err() {
                continue;
            }
            let access = region.effective_access();
            // No thread may write between the test and the removal.
            self.table.protect(range.clone(), |leaf| leaf.access - Access::WRITE);
            self.table.unmap(range.clone(), |leaf| is_candidate(leaf) && leaf.is_page_zero(0));
            self.table.protect(range, |leaf| if leaf.is_exclusive() { access } else { leaf.access });
        }
    }

    fn drop_file_pages(&mut self) {
        let data = self
            .regions
            .iter()
            .filter(|(_, region)| !region.access.contains(Access::EXECUTE) && !region.locked);
        let files = data.filter_map(|(range, region)| Some((range, region.backing.clone()?)));
        let files: Vec<(Range<u64>, _)> =
            files.filter(|(_, backing)| backing.object.handle().is_some()).collect();
        for (range, backing) in files {
            self.revoke(range.clone());
            self.table.unmap(range, |leaf| backing.holds(leaf));
        }
    }
}
