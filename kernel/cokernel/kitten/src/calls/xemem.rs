//! The ioctls of `/dev/xpmem` that bear on the address space. `xemem.ko` judges every one, and so also
//! whether the descriptor is that device at all.

use core::mem::offset_of;
use core::ops::Range;

use skerry_abi::USER_END;
use skerry_abi::xemem::*;

use super::Args;
use crate::caller::Caller;
use crate::errno::{EINVAL, ENOMEM, ENOTTY, RESTART, Result, require};
use crate::host::linux;
use crate::memory::{Access, Backing, Object, OnFork, Place, Region, Role, Scratch, page_up};

#[inline]
pub fn is_concerned(command: u64) -> bool {
    matches!(
        (command as u32).into(),
        XPMEM_IOCTL_MAKE | XEMEM_IOCTL_MAKE | XPMEM_IOCTL_REMOVE | XPMEM_IOCTL_RELEASE..=XPMEM_IOCTL_DETACH
    )
}

pub async fn control(caller: &Caller, args @ [_, command, argument, ..]: Args) -> Result {
    let Ok(first) = caller.space.read::<u64>(argument).await else {
        return caller.delegate(args, RESTART).await;
    };
    match (command as u32).into() {
        XPMEM_IOCTL_REMOVE => {
            caller.delegate(args, RESTART).await.inspect(|_| _ = caller.space.lock().exports.remove(first))
        }
        XPMEM_IOCTL_RELEASE => {
            unmap(caller, 0..USER_END, |region| region.role == Role::Attachment(first))?;
            linux!(caller, ioctl, args[0], command, argument).await
        }
        XPMEM_IOCTL_ATTACH => match attach(caller, args[0], argument).await {
            Err(ENOTTY) => caller.delegate(args, RESTART).await,
            outcome => outcome,
        },
        XPMEM_IOCTL_DETACH => detach(caller, args, first).await,
        _ => make(caller, args, first).await,
    }
}

/// The pages are published first, since a reader may be waiting for the segment's name.
async fn make(caller: &Caller, args @ [_, _, argument, ..]: Args, start: u64) -> Result {
    let field = |offset: usize| caller.space.read::<u64>(argument.wrapping_add(offset as u64));
    // No segment has a negative id.
    let key = !u64::from(caller.thread.id);
    let end = start.saturating_add(field(offset_of!(XpmemMake, size)).await?).min(USER_END);
    let pages = page_up(start.min(end)).unwrap_or(end)..page_up(end).unwrap_or(end);
    caller.space.export(caller.process().id, key, pages).await;
    let outcome = caller.delegate(args, RESTART).await;
    let segment = field(offset_of!(XpmemMake, segment)).await;
    let exports = &mut caller.space.lock().exports;
    if let (Some(range), Ok(_), Ok(segment)) = (exports.remove(key), outcome, segment) {
        exports.insert(segment, range);
    }
    outcome
}

/// Has Linux attach at `address`, with the program's own argument. Returns the kind of access.
async fn attach_within(caller: &Caller, descriptor: u64, argument: u64, address: u64, slack: bool) -> Result {
    let place = argument + offset_of!(XpmemAttach, address) as u64;
    let [wanted, ignored]: [u64; 2] = caller.space.read(place).await?;
    caller.space.write(place, [address, u64::from(slack) << 32]).await?;
    let kind = linux!(caller, ioctl, descriptor, XEMEM_IOCTL_ATTACH_WITHIN, argument).await;
    let address = if kind.is_ok() && address != 0 { caller.space.read(place).await? } else { wanted };
    caller.space.write(place, [address, ignored]).await?;
    kind
}

async fn attach(caller: &Caller, descriptor: u64, argument: u64) -> Result {
    let [id, _, size, wanted]: [u64; 4] = caller.space.read(argument).await?;
    let size = page_up(size).filter(|size| (1..USER_END).contains(size));
    // What lies at a fixed address must survive a bad request.
    if wanted != 0 || size.is_none() {
        attach_within(caller, descriptor, argument, 0, false).await?;
        require(page_up(wanted) == Some(wanted), EINVAL)?;
    }
    let size = size.ok_or(ENOMEM)?;
    let slack = wanted == 0 && size >= XEMEM_SLACK;
    let length = size + if slack { XEMEM_SLACK } else { 0 };
    let place = if wanted == 0 { Place::Near(0) } else { Place::Replacing(wanted) };
    let first = caller.space.lock().map(place, length, |start| Region {
        backing: Some(Backing::new(Object::of_linux(length), start, 0, true)),
        role: Role::Attachment(id),
        ceiling: Access::empty(),
        on_fork: OnFork::Omit,
        ..Region::anonymous(Access::empty())
    })?;
    let reserved = first..first + length;

    let attached = async {
        let kind = attach_within(caller, descriptor, argument, first, slack).await?;
        let start: u64 = caller.space.read(argument + offset_of!(XpmemAttach, address) as u64).await?;
        require(page_up(start) == Some(start) && (first..=reserved.end - size).contains(&start), EINVAL)?;
        let access = Access::READ | if kind == XPMEM_READ_WRITE { Access::WRITE } else { Access::empty() };
        let mut space = caller.space.lock();
        let mut spare =
            [first..start, start + size..reserved.end].into_iter().filter(|part| !part.is_empty());
        spare.try_for_each(|part| space.unmap(part))?;
        space.change(start..start + size, |region| region.ceiling = access)?;
        space.protect(start..start + size, access)
    };
    let outcome = attached.await;
    if outcome.is_err() {
        unmap(caller, reserved, |region| region.role == Role::Attachment(id))?;
    }
    outcome.map(|()| 0)
}

/// Linux unmaps its side of each region when the mirror takes that place, before the twin's next call.
fn unmap(caller: &Caller, mut range: Range<u64>, chosen: impl Fn(&Region) -> bool) -> Result<()> {
    let mut space = caller.space.lock();
    loop {
        let found = space.regions.overlapping(range.clone()).find(|(_, region)| chosen(region));
        let Some((part, _)) = found else { return Ok(()) };
        range.start = part.end;
        space.unmap(part)?;
    }
}

async fn detach(caller: &Caller, [descriptor, command, argument, ..]: Args, address: u64) -> Result {
    let found = caller.space.lock().regions.find(address).map(|(_, region)| region.clone());
    match found {
        Some(Region { role: Role::Attachment(_), backing: Some(backing), .. }) => {
            let whole = backing.base..backing.base + backing.object.size;
            unmap(caller, whole, |region| region.backing.as_ref() == Some(&backing))?
        }
        Some(_) => return linux!(caller, ioctl, descriptor, command, argument).await,
        None => {}
    }
    // The proxy has its mirror there, so it is given an address at which it has nothing.
    let null = Scratch::new(&caller.space, size_of::<u64>())?;
    linux!(caller, ioctl, descriptor, command, null.address).await
}
