//! Locked memory. The grant is never swapped, so to lock pages is to map them now and keep them from `reclaim`.

use linux_raw_sys::general::*;
use skerry_abi::USER_END;
use skerry_machine::memory::usage;

use super::memory::{fill, pages, require_mapped};
use super::process::is_capable;
use crate::caller::Caller;
use crate::errno::{EINVAL, ENOMEM, EPERM, Result, require};
use crate::limits::UNLIMITED;
use crate::memory::{PAGE_SIZE, page_down};

/// Checks that the caller may lock memory at all, and returns how much.
pub async fn admit(caller: &Caller) -> Result {
    let soft = caller.process().limits.lock().get(RLIMIT_MEMLOCK).soft;
    let limit = if soft == UNLIMITED || is_capable(caller, CAP_IPC_LOCK).await? { UNLIMITED } else { soft };
    caller.space.lock().limits.locked = limit;
    require(limit > 0, EPERM).map(|()| limit)
}

pub async fn lock(caller: &Caller, address: u64, length: u64, flags: u64) -> Result {
    require(flags & !u64::from(MLOCK_ONFAULT) == 0, EINVAL)?;
    let limit = admit(caller).await?;
    let range = pages(page_down(address), length.saturating_add(address % PAGE_SIZE), ENOMEM)?;
    require_mapped(caller, &range)?;
    require(flags != 0 || range.end - range.start <= usage().total, ENOMEM)?;
    {
        let mut space = caller.space.lock();
        let added = space.mapped_bytes_in(&range, |region| !region.locked);
        require(limit == UNLIMITED || space.mapped_bytes(|region| region.locked) + added <= limit, ENOMEM)?;
        space.change(range.clone(), |region| region.locked = true)?;
    }
    if flags == 0 {
        fill(caller, range).await?;
    }
    Ok(0)
}

pub fn unlock(caller: &Caller, address: u64, length: u64) -> Result {
    let range = pages(page_down(address), length.saturating_add(address % PAGE_SIZE), ENOMEM)?;
    require_mapped(caller, &range)?;
    caller.space.lock().change(range, |region| region.locked = false).map(|()| 0)
}

pub async fn lock_all(caller: &Caller, flags: u64) -> Result {
    let has = |flag: u32| flags as u32 & flag != 0;
    require(has(MCL_CURRENT | MCL_FUTURE) && !has(!(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)), EINVAL)?;
    let limit = admit(caller).await?;
    {
        let mut space = caller.space.lock();
        if has(MCL_CURRENT) {
            require(space.mapped_bytes(|_| true) <= limit, ENOMEM)?;
            space.change(0..USER_END, |region| region.locked = true)?;
        }
        space.locks_new_mappings = has(MCL_FUTURE);
        space.fills_new_mappings = has(MCL_FUTURE) && !has(MCL_ONFAULT);
    }
    let mut next = if has(MCL_CURRENT) && !has(MCL_ONFAULT) { 0 } else { USER_END };
    loop {
        let Some((range, _)) = caller.space.lock().regions.first_from(next) else { return Ok(0) };
        next = range.end;
        // As in Linux, a mapping that cannot be filled is no reason to fail.
        let _ = fill(caller, range).await;
    }
}

pub fn unlock_all(caller: &Caller) -> Result {
    let mut space = caller.space.lock();
    (space.locks_new_mappings, space.fills_new_mappings) = (false, false);
    space.change(0..USER_END, |region| region.locked = false).map(|()| 0)
}
