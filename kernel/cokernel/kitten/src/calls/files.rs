//! Delegated calls on files in which the co-kernel has a part.

use linux_raw_sys::general::{O_ACCMODE, O_PATH};

use super::Args;
use crate::caller::Caller;
use crate::errno::{EINVAL, ENAMETOOLONG, RESTART, RESTART_ALWAYS, RESTART_UNHANDLED, Result, require};
use crate::host::linux;
use crate::memory::Scratch;
use crate::procfs;

/// Longer than any path that `procfs` knows.
const SHORT_PATH: usize = 64;

pub async fn open(caller: &Caller, args: Args, path: u64, flags: u64) -> Result {
    let descriptor = caller.delegate(args, RESTART).await?;
    if flags & u64::from(O_ACCMODE | O_PATH) == 0
        && let Ok(path) = caller.space.read_string(path, SHORT_PATH, ENAMETOOLONG).await
        && procfs::may_be_ours(&path)
        && let Err(errno) = procfs::substitute(caller, descriptor, flags).await
    {
        linux!(caller, close, descriptor).await?;
        return Err(errno);
    }
    Ok(descriptor)
}

/// Delegates a wait whose argument `index` points at a signal mask, with the mask's size after it.
pub async fn wait_under_mask(caller: &mut Caller, mut args: Args, index: usize) -> Result {
    let mask = core::mem::take(&mut args[index]);
    delegate_under_mask(caller, args, mask, args[index + 1]).await
}

pub async fn select_under_mask(caller: &mut Caller, mut args: Args) -> Result {
    let [mask, size] = caller.space.read_optional(core::mem::take(&mut args[5])).await?.unwrap_or([0_u64; 2]);
    delegate_under_mask(caller, args, mask, size).await
}

pub async fn enter_ring(caller: &mut Caller, mut args: Args) -> Result {
    /// The fifth argument points at a structure that starts with the mask and its size.
    const EXTENDED: u64 = 1 << 3;

    if args[3] & EXTENDED == 0 || args[5] != 24 {
        let mask = core::mem::take(&mut args[4]);
        return delegate_under_mask(caller, args, mask, args[5]).await;
    }
    let [mask, sizes, timeout]: [u64; 3] = caller.space.read(args[4]).await?;
    if mask == 0 {
        return caller.delegate(args, RESTART_UNHANDLED).await;
    }
    let without_mask = Scratch::new(&caller.space, 24)?;
    caller.space.write(without_mask.address, [0, sizes, timeout]).await?;
    args[4] = without_mask.address;
    delegate_under_mask(caller, args, mask, (sizes as u32).into()).await
}

/// Signals are the co-kernel's, so the mask applies here, and Linux waits without one.
async fn delegate_under_mask(caller: &mut Caller, args: Args, mask: u64, size: u64) -> Result {
    if mask == 0 {
        return caller.delegate(args, RESTART_UNHANDLED).await;
    }
    require(size == 8, EINVAL)?;
    caller.saved_mask = Some(caller.thread.set_mask(caller.space.read(mask).await?));
    match caller.delegate(args, RESTART_UNHANDLED).await {
        // Even if the wait had not begun: to repeat it after the handler would lose the wake-up.
        Err(RESTART_ALWAYS | RESTART_UNHANDLED) => Err(RESTART_UNHANDLED),
        result => {
            caller.restore_mask();
            result
        }
    }
}
