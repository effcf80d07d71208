//! Shared mappings of files and System V memory. Linux makes each in the proxy, at the same address.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::{MAP_FIXED, MAP_FIXED_NOREPLACE, MREMAP_FIXED, MREMAP_MAYMOVE};

use super::Args;
use super::memory::pages;
use crate::caller::Caller;
use crate::errno::{EINVAL, ENOMEM, Result, require};
use crate::host::linux;
use crate::memory::{Access, Backing, Object, Place, Region, Role, Scratch, page_down};

/// Gives up a range that was reserved for a mapping, if Linux has refused that.
fn keep_if(caller: &Caller, range: Range<u64>, outcome: Result) -> Result {
    if outcome.is_err() {
        caller.space.lock().unmap(range)?;
    }
    outcome
}

pub async fn map_in_proxy(
    caller: &Caller,
    range: Range<u64>,
    [_, _, protection, flags, descriptor, offset]: Args,
) -> Result {
    let (length, flags) = (range.end - range.start, flags & !u64::from(MAP_FIXED | MAP_FIXED_NOREPLACE));
    let mut mapped = linux!(
        caller,
        mmap,
        range.start,
        length,
        protection,
        flags | u64::from(MAP_FIXED),
        descriptor,
        offset
    )
    .await;
    // Some files, such as io_uring's, insist on choosing the address. Linux then cannot follow pointers there.
    if mapped == Err(EINVAL) {
        mapped = linux!(caller, mmap, 0, length, protection, flags, descriptor, offset).await;
        let backing = caller.space.lock().region_holding(&range)?.backing;
        if let (Ok(address), Some(backing)) = (mapped, backing) {
            backing.object.displacement.store(address.saturating_sub(range.start), Relaxed);
        }
    }
    keep_if(caller, range, mapped)
}

/// Moves a mapping to `place`. Without one it fails, since the mirror takes up the addresses after it.
pub async fn remap(
    caller: &Caller,
    old: Range<u64>,
    mut region: Region,
    length: u64,
    place: Option<Place>,
) -> Result {
    let start = caller.space.lock().map(place.ok_or(ENOMEM)?, length, |start| {
        region.move_by(start.wrapping_sub(old.start));
        region
    })?;
    let moved =
        linux!(caller, mremap, old.start, old.end - old.start, length, MREMAP_MAYMOVE | MREMAP_FIXED, start)
            .await;
    keep_if(caller, start..start + length, moved)?;
    if !old.is_empty() {
        caller.space.lock().unmap(old)?;
    }
    Ok(start)
}

pub async fn attach(caller: &Caller, id: u64, address: u64, flags: u64) -> Result {
    const STATUS: u32 = 2;
    /// Where `struct shmid64_ds` has the size.
    const SIZE_FIELD: u64 = 48;
    const READ_ONLY: u64 = 0o10000;
    const ROUND: u64 = 0o20000;
    const REPLACE: u64 = 0o40000;
    const EXECUTE: u64 = 0o100000;

    let size = {
        let status = Scratch::new(&caller.space, 128)?;
        linux!(caller, shmctl, id, STATUS, status.address).await?;
        caller.space.read(status.address + SIZE_FIELD).await?
    };
    let range = pages(if flags & ROUND != 0 { page_down(address) } else { address }, size, EINVAL)?;
    let (place, length) = match (range.start, flags & REPLACE != 0) {
        (0, true) => return Err(EINVAL),
        (0, false) => (Place::Near(0), range.end),
        (start, true) => (Place::Replacing(start), range.end - start),
        (start, false) => (Place::Exactly(start), range.end - start),
    };
    let mut access = Access::READ;
    access.set(Access::WRITE, flags & READ_ONLY == 0);
    access.set(Access::EXECUTE, flags & EXECUTE != 0);
    let reserved = caller.space.lock().map(place, length, |start| Region {
        backing: Some(Backing::new(Object::of_linux(length), start, 0, true)),
        role: Role::Segment,
        ..Region::anonymous(access)
    });
    let start = reserved.map_err(|errno| if errno == ENOMEM { errno } else { EINVAL })?;
    keep_if(caller, start..start + length, linux!(caller, shmat, id, start, flags | REPLACE).await)
}

/// Linux detaches the segment when the mirror takes its place.
pub fn detach(caller: &Caller, address: u64) -> Result {
    let mut space = caller.space.lock();
    let (_, region) = space.regions.find(address).ok_or(EINVAL)?;
    let segment = region.backing.clone().filter(|_| region.role == Role::Segment).ok_or(EINVAL)?;
    require(segment.base == address, EINVAL)?;
    let parts = space.regions.overlapping(address..address + segment.object.size);
    let parts: alloc::vec::Vec<_> =
        parts.filter(|(_, part)| part.backing.as_ref() == Some(&segment)).map(|(part, _)| part).collect();
    parts.into_iter().try_for_each(|part| space.unmap(part)).map(|()| 0)
}
