//! Calls on the address space.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::ops::Range;

use linux_raw_sys::general::*;
use skerry_abi::USER_END;
use skerry_abi::message::{FILE_NO_EXEC, FILE_ZERO, UP_OPEN_MAPPED};

use super::{Args, locking, shared};
use crate::caller::Caller;
use crate::errno::{EACCES, EBADF, EBUSY, EINVAL, ENOMEM, EOVERFLOW, EPERM, Errno, Result, require};
use crate::host::{self, linux};
use crate::memory::{
    Access, Backing, Fault, Object, OnFork, PAGE_SIZE, Place, Region, Role, overlap, page_down, page_up,
};

/// The flag that asks for an address in the first 2 GiB, on the architectures that have it.
const MAP_LOW: u32 = 0x40;

/// The whole pages from an aligned `address`. Fails with `too_far` if they leave the address space.
pub fn pages(address: u64, length: u64, too_far: Errno) -> Result<Range<u64>> {
    require(address.is_multiple_of(PAGE_SIZE), EINVAL)?;
    let end = page_up(length).and_then(|length| address.checked_add(length));
    Ok(address..end.filter(|end| *end <= USER_END).ok_or(too_far)?)
}

pub async fn map(caller: &Caller, args: Args) -> Result {
    let [address, length, protection, flags, descriptor, offset] = args;
    let (has, access) = (|flag: u32| flags as u32 & flag != 0, Access::from_bits_truncate(protection as u8));
    require(length != 0 && offset.is_multiple_of(PAGE_SIZE), EINVAL)?;
    let length = page_up(length).filter(|length| *length <= USER_END).ok_or(ENOMEM)?;
    let shared = match flags as u32 & MAP_TYPE {
        MAP_PRIVATE => false,
        MAP_SHARED | MAP_SHARED_VALIDATE => true,
        _ => return Err(EINVAL),
    };
    require(!has(MAP_FIXED | MAP_FIXED_NOREPLACE) || address.is_multiple_of(PAGE_SIZE), EINVAL)?;

    let mut region = Region::anonymous(access);
    region.large_pages = !has(MAP_STACK | MAP_GROWSDOWN);
    region.role = if has(MAP_GROWSDOWN) { Role::Stack } else { Role::Plain };
    let file = if has(MAP_ANONYMOUS) {
        None
    } else {
        open(caller, descriptor, shared.then_some(length), &mut region).await?
    };
    region.locked = has(MAP_LOCKED);
    if region.locked {
        Box::pin(locking::admit(caller)).await?;
    }
    require(file.is_none() || offset.checked_add(length).is_some(), EOVERFLOW)?;
    let object = file.map(|file| (file, offset)).or_else(|| shared.then(|| (Object::anonymous(length), 0)));

    let start = {
        let mut space = caller.space.lock();
        let place = match () {
            () if has(MAP_FIXED_NOREPLACE) => Place::Exactly(address),
            () if has(MAP_FIXED) => Place::Replacing(address),
            () if has(MAP_LOW) => {
                Place::Exactly(space.regions.highest_hole_below(1 << 31, length).ok_or(ENOMEM)? - length)
            }
            () => Place::Near(page_down(address)),
        };
        space.map(place, length, |start| Region {
            backing: object.map(|(object, offset)| Backing::new(object, start, offset, shared)),
            ..region
        })?
    };
    if !caller.space.lock().borrowed_parts(&(start..start + length)).is_empty() {
        Box::pin(shared::map_in_proxy(caller, start..start + length, args)).await?;
    }
    if (has(MAP_POPULATE | MAP_LOCKED) && !has(MAP_NONBLOCK)) || caller.space.lock().fills_new_mappings {
        // As in Linux, the mapping stands even if it cannot be filled.
        let _ = fill(caller, start..start + length).await;
    }
    Ok(start)
}

/// What backs a private mapping of `descriptor`, or a shared one of this length. `None` for `/dev/zero`.
async fn open(
    caller: &Caller,
    descriptor: u64,
    shared: Option<u64>,
    region: &mut Region,
) -> Result<Option<Arc<Object>>> {
    require(descriptor as i32 >= 0, EBADF)?;
    let opened = host::request(caller.for_twin(UP_OPEN_MAPPED, [(descriptor as u32).into()])).await;
    if opened.is_ok_and(|[_, _, flags, ..]| flags & FILE_ZERO != 0) {
        return Ok(None);
    }
    let file = opened.map(|reply @ [_, _, flags, ..]| (Object::of_opened(reply), flags));
    if let Some(length) = shared {
        // Linux can share more kinds of file than it can read, and says itself what it refuses.
        require(!matches!(file, Err(EBADF)), EBADF)?;
        return Ok(Some(Object::of_linux(length)));
    }
    let (object, flags) = file?;
    region.ceiling.set(Access::EXECUTE, flags & FILE_NO_EXEC == 0);
    require(region.ceiling.contains(region.access), EPERM).map(|()| Some(object))
}

/// Maps the pages of `range` as their first use would.
pub async fn fill(caller: &Caller, range: Range<u64>) -> Result<()> {
    let mut next = range.start;
    while next < range.end {
        let (around, access) = {
            let space = caller.space.lock();
            let (around, region) = space.regions.find(next).ok_or(ENOMEM)?;
            // Filling a shared file for writing would dirty it.
            let writes = region.is_writable() && !region.is_borrowed();
            (around, if writes { Access::WRITE } else { region.effective_access() - Access::WRITE })
        };
        if !access.is_empty() {
            caller.space.populate(next..around.end.min(range.end), access).await.or(Err(ENOMEM))?;
        }
        next = around.end;
    }
    Ok(())
}

pub fn unmap(caller: &Caller, address: u64, length: u64) -> Result {
    require(length != 0, EINVAL)?;
    caller.space.lock().unmap(pages(address, length, EINVAL)?).map(|()| 0)
}

pub async fn protect(caller: &Caller, address: u64, length: u64, protection: u64) -> Result {
    let mut range = pages(address, length, ENOMEM)?;
    require(
        protection & !u64::from(PROT_READ | PROT_WRITE | PROT_EXEC | PROT_SEM | PROT_GROWSDOWN) == 0,
        EINVAL,
    )?;
    let borrowed = caller.space.lock().borrowed_parts(&range);
    for part in borrowed {
        linux!(caller, mprotect, part.start, part.end - part.start, protection).await?;
    }
    let mut space = caller.space.lock();
    if protection & u64::from(PROT_GROWSDOWN) != 0 {
        let (stack, region) = space.regions.find(address).ok_or(ENOMEM)?;
        require(region.role == Role::Stack, EINVAL)?;
        range.start = stack.start;
    }
    if !range.is_empty() {
        space.protect(range, Access::from_bits_truncate(protection as u8))?;
    }
    Ok(0)
}

pub async fn remap(caller: &Caller, [address, old_length, length, flags, target, _]: Args) -> Result {
    let has = |flag: u32| flags & u64::from(flag) != 0;
    let (mut old, length) = (pages(address, old_length, EINVAL)?, pages(0, length, EINVAL)?.end);
    let (must_move, keeps_old) = (has(MREMAP_FIXED | MREMAP_DONTUNMAP), has(MREMAP_DONTUNMAP));
    require(flags <= 7 && length != 0 && (has(MREMAP_MAYMOVE) || !must_move), EINVAL)?;
    require(!keeps_old || length == old.end - old.start, EINVAL)?;
    let mut place = Place::Near(if keeps_old { page_down(target) } else { 0 });
    if has(MREMAP_FIXED) {
        require(overlap(&pages(target, length, EINVAL)?, &old).is_empty(), EINVAL)?;
        place = Place::Replacing(target);
    }

    let region = caller.space.lock().region_holding(&(address..old.end.min(address + length)))?;
    if region.is_borrowed() && (must_move || address + length > old.end) {
        require(!keeps_old && region.in_proxy(old.clone()) == old && !region.is_attachment(), EINVAL)?;
        return Box::pin(shared::remap(caller, old, region, length, has(MREMAP_MAYMOVE).then_some(place)))
            .await;
    }
    let mut space = caller.space.lock();
    // An old length of 0 asks for a second mapping of the same shared pages.
    require(!old.is_empty() || region.is_shared(), EINVAL)?;
    if address + length < old.end {
        space.unmap(address + length..old.end)?;
        old.end = address + length;
    }
    if !must_move && (address + length == old.end || space.extend(&old, length).is_ok()) {
        return Ok(address);
    }
    require(has(MREMAP_MAYMOVE), ENOMEM)?;
    let start = space.relocate(old.clone(), place, length)?;
    if !keeps_old && !old.is_empty() {
        space.regions.remove(old);
    }
    Ok(start)
}

pub async fn advise(caller: &Caller, address: u64, length: u64, advice: u64) -> Result {
    let range = pages(address, length, ENOMEM)?;
    let borrowed = caller.space.lock().borrowed_parts(&range);
    for part in borrowed {
        linux!(caller, madvise, part.start, part.end - part.start, advice).await?;
    }
    match advice as u32 {
        // Hints about paging, which an enclave does not do.
        MADV_NORMAL | MADV_RANDOM | MADV_SEQUENTIAL | MADV_WILLNEED | MADV_COLD | MADV_PAGEOUT => {}
        advice @ (MADV_DONTDUMP | MADV_DODUMP) => {
            change(caller, &range, |region| region.in_core_file = advice == MADV_DODUMP)?
        }
        MADV_DONTFORK => change(caller, &range, |region| region.on_fork = OnFork::Omit)?,
        MADV_DOFORK | MADV_KEEPONFORK => change(caller, &range, |region| region.on_fork = OnFork::Copy)?,
        MADV_WIPEONFORK => {
            require_anonymous(caller, &range)?;
            change(caller, &range, |region| region.on_fork = OnFork::Wipe)?;
        }
        MADV_DONTNEED
            if caller.space.lock().regions.overlapping(range.clone()).any(|(_, region)| region.locked) =>
        {
            return Err(EINVAL);
        }
        MADV_DONTNEED | MADV_DONTNEED_LOCKED => caller.space.lock().discard(range.clone())?,
        MADV_FREE => {
            require_anonymous(caller, &range)?;
            caller.space.lock().discard(range.clone())?;
        }
        MADV_REMOVE => {
            for (around, region) in caller.space.lock().regions.overlapping(range.clone()) {
                let (backing, part) = (region.backing.as_ref().ok_or(EINVAL)?, overlap(&around, &range));
                require(backing.shared, EACCES)?;
                backing.object.clear(backing.page(part.start)..backing.page(part.end));
            }
        }
        advice @ (MADV_HUGEPAGE | MADV_NOHUGEPAGE) => {
            change(caller, &range, |region| region.large_pages = advice == MADV_HUGEPAGE)?
        }
        advice @ (MADV_POPULATE_READ | MADV_POPULATE_WRITE) => {
            let access = if advice == MADV_POPULATE_READ { Access::READ } else { Access::WRITE };
            caller.space.populate(range.clone(), access).await.map_err(|fault| match fault {
                Fault::Unmapped => ENOMEM,
                Fault::Denied => EINVAL,
                other => other.into(),
            })?;
        }
        _ => return Err(EINVAL),
    }
    require_mapped(caller, &range)
}

fn change(caller: &Caller, range: &Range<u64>, change: impl Fn(&mut Region)) -> Result<()> {
    caller.space.lock().change(range.clone(), change)
}

fn require_anonymous(caller: &Caller, range: &Range<u64>) -> Result<()> {
    require(
        caller.space.lock().regions.overlapping(range.clone()).all(|(_, region)| region.backing.is_none()),
        EINVAL,
    )
}

pub fn require_mapped(caller: &Caller, range: &Range<u64>) -> Result {
    require(range.is_empty() || caller.space.lock().regions.covers(range), ENOMEM).map(|()| 0)
}

pub async fn residency(caller: &Caller, address: u64, length: u64, vector: u64) -> Result {
    const BATCH: usize = 256;

    let range = pages(address, length, ENOMEM)?;
    require_mapped(caller, &range)?;
    for start in range.clone().step_by(BATCH * PAGE_SIZE as usize) {
        let flags: [u8; BATCH] = {
            let space = caller.space.lock();
            core::array::from_fn(|page| space.is_resident(start + page as u64 * PAGE_SIZE).into())
        };
        let count = BATCH.min(((range.end - start) / PAGE_SIZE) as usize);
        caller.space.write_bytes(vector.wrapping_add((start - address) / PAGE_SIZE), &flags[..count]).await?;
    }
    Ok(0)
}

pub async fn synchronize(caller: &Caller, address: u64, length: u64, flags: u64) -> Result {
    require(flags <= 7 && flags as u32 & (MS_SYNC | MS_ASYNC) != MS_SYNC | MS_ASYNC, EINVAL)?;
    let range = pages(address, length, ENOMEM)?;
    let is_locked = caller.space.lock().regions.overlapping(range.clone()).any(|(_, region)| region.locked);
    require(!is_locked || flags as u32 & MS_INVALIDATE == 0, EBUSY)?;
    let borrowed = caller.space.lock().borrowed_parts(&range);
    for part in borrowed {
        linux!(caller, msync, part.start, part.end - part.start, flags).await?;
    }
    require_mapped(caller, &range)
}

pub fn barrier(caller: &Caller, command: u64, flags: u64) -> Result {
    const QUERY: u32 = 0;
    const PRIVATE: u32 = 1 << 3;
    const REGISTER_PRIVATE: u32 = 1 << 4;

    require(flags as u32 == 0, EINVAL)?;
    match command as u32 {
        QUERY => return Ok((PRIVATE | REGISTER_PRIVATE).into()),
        REGISTER_PRIVATE => {}
        PRIVATE => caller.space.translation.shoot_down(0..0),
        _ => return Err(EINVAL),
    }
    Ok(0)
}
