//! Calls that send, block and wait for signals.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use linux_raw_sys::general::*;
use skerry_abi::message::UP_SIGNAL_ACTION;
use skerry_machine::user::SignalStack;

use super::Args;
use crate::caller::Caller;
use crate::errno::{EAGAIN, EINVAL, EPERM, ESRCH, NO_RESULT, RESTART, RESTART_UNHANDLED, Result, require};
use crate::host::{self, linux};
use crate::signal::{self, Action, Info, UNBLOCKABLE, bit};
use crate::thread::Thread;
use crate::time::Timespec;
use crate::{process, sched};

const SET_SIZE: u64 = 8;

pub async fn action(caller: &Caller, signal: u64, new: u64, old: u64, set_size: u64) -> Result {
    let signal = signal as u32;
    require(set_size == SET_SIZE && (1..=signal::LAST).contains(&signal), EINVAL)?;
    let before = match caller.space.read_optional::<Action>(new).await? {
        Some(_) if bit(signal) & UNBLOCKABLE != 0 => return Err(EINVAL),
        Some(action) => {
            let before = caller.process().set_action(signal, action);
            if before.for_linux(signal) != action.for_linux(signal) {
                let [handler, flags] = action.for_linux(signal);
                host::request(caller.for_twin(UP_SIGNAL_ACTION, [signal.into(), handler, flags])).await?;
            }
            before
        }
        None => *caller.process().actions.lock().of(signal),
    };
    caller.space.write_optional(old, before).await.map(|()| 0)
}

pub async fn mask(caller: &Caller, how: u64, new: u64, old: u64, set_size: u64) -> Result {
    require(set_size == SET_SIZE, EINVAL)?;
    let before = caller.thread.mask.load(Relaxed);
    if let Some(set) = caller.space.read_optional::<u64>(new).await? {
        caller.thread.set_mask(match how as u32 {
            SIG_BLOCK => before | set,
            SIG_UNBLOCK => before & !set,
            SIG_SETMASK => set,
            _ => return Err(EINVAL),
        });
    }
    caller.space.write_optional(old, before).await.map(|()| 0)
}

pub async fn restore(caller: &mut Caller) -> Result {
    if caller.return_from_handler().await.is_err() {
        caller.force(Info::from_kernel(SIGSEGV));
    }
    Err(NO_RESULT)
}

pub async fn pending(caller: &Caller, address: u64, set_size: u64) -> Result {
    require(set_size <= SET_SIZE, EINVAL)?;
    let set =
        (caller.thread.pending.set() | caller.process().pending.set()) & caller.thread.mask.load(Relaxed);
    caller.space.write_bytes(address, &set.to_le_bytes()[..set_size as usize]).await.map(|()| 0)
}

pub async fn pause(caller: &Caller) -> Result {
    sched::until(|| caller.thread.has_work()).await;
    Err(RESTART_UNHANDLED)
}

pub async fn suspend(caller: &mut Caller, mask: u64, set_size: u64) -> Result {
    require(set_size == SET_SIZE, EINVAL)?;
    caller.saved_mask = Some(caller.thread.set_mask(caller.space.read(mask).await?));
    pause(caller).await
}

pub async fn wait(caller: &Caller, set: u64, info: u64, timeout: u64, set_size: u64) -> Result {
    require(set_size == SET_SIZE, EINVAL)?;
    let (thread, set) = (&caller.thread, caller.space.read::<u64>(set).await? & !UNBLOCKABLE);
    let timeout = caller.space.read_optional(timeout).await?.map_or(Ok(u64::MAX), Timespec::nanoseconds)?;
    let mut taken = None;
    let arrival = sched::until(|| {
        taken = thread.take_signal(set);
        taken.is_some()
    });
    thread.awaited.store(set, SeqCst);
    let ended = thread.interruptible(sched::unless(arrival, sched::sleep_for(timeout))).await;
    thread.awaited.store(0, SeqCst);
    // This thread may have been the one that was told of another signal of the set.
    caller.process().retarget(caller.process().pending.set() & set);
    let taken = taken.ok_or(if ended.is_some() { EAGAIN } else { RESTART_UNHANDLED })?;
    caller.space.write_optional(info, taken.expanded()).await.map(|()| taken.signal().into())
}

pub async fn descriptor(caller: &Caller, descriptor: u64, set: u64, set_size: u64, flags: u64) -> Result {
    require(set_size == SET_SIZE, EINVAL)?;
    caller
        .open_signal_descriptor(descriptor, caller.space.read::<u64>(set).await? & !UNBLOCKABLE, flags)
        .await
}

pub async fn stack(caller: &mut Caller, new: u64, old: u64) -> Result {
    let before = caller.describe_signal_stack();
    if let Some(stack) = caller.space.read_optional::<SignalStack>(new).await? {
        caller.set_signal_stack(stack)?;
    }
    caller.space.write_optional(old, before).await.map(|()| 0)
}

/// What the caller sends, or `None` for signal 0, which only tests.
fn from_caller(caller: &Caller, signal: u64, code: i32) -> Result<Option<Info>> {
    let signal = signal as u32;
    require(signal <= signal::LAST, EINVAL)?;
    Ok((signal != 0).then(|| Info::from_process(signal, code, caller.process().pid, caller.inherited.ids[0])))
}

/// A signal for another process goes through Linux, which checks the permission, to that process's proxy.
pub async fn kill(caller: &Caller, args: Args) -> Result {
    if args[0] as u32 != caller.process().pid {
        return caller.delegate(args, RESTART).await;
    }
    from_caller(caller, args[1], SI_USER as i32)?
        .map_or(Ok(false), |info| caller.process().send(info))
        .map(|_| 0)
}

async fn find_thread(caller: &Caller, pid: Option<u64>, id: u64) -> Result<Arc<Thread>> {
    require(id as i32 > 0 && pid.is_none_or(|pid| pid as i32 > 0), EINVAL)?;
    let thread = caller.process().thread(id as u32).or_else(|_| process::find_thread(id as u32))?;
    require(pid.is_none_or(|pid| pid as u32 == thread.process.pid), ESRCH)?;
    if !Arc::ptr_eq(&thread.process, caller.process()) {
        linux!(caller, tgkill, thread.process.pid, thread.id, 0).await?;
    }
    Ok(thread)
}

pub async fn kill_thread(caller: &Caller, pid: Option<u64>, id: u64, signal: u64) -> Result {
    let thread = find_thread(caller, pid, id).await?;
    from_caller(caller, signal, SI_TKILL)?.map_or(Ok(false), |info| thread.send(info)).map(|_| 0)
}

/// Reads a `siginfo_t` for `target`. Only to itself may a thread send one that claims to be the kernel's.
async fn read_info(caller: &Caller, target: u64, signal: u64, address: u64) -> Result<Option<Info>> {
    let mut words: [u64; 6] = caller.space.read(address).await?;
    let code = words[1] as i32;
    require((code < 0 && code != SI_TKILL) || target as u32 == caller.thread.id, EPERM)?;
    require(signal as u32 <= signal::LAST, EINVAL)?;
    words[0] = words[0] >> 32 << 32 | u64::from(signal as u32);
    Ok(Info::from_words(words))
}

pub async fn queue(caller: &Caller, args: Args) -> Result {
    let [pid, signal, address, ..] = args;
    if pid as u32 != caller.process().pid {
        return caller.delegate(args, RESTART).await;
    }
    read_info(caller, pid, signal, address)
        .await?
        .map_or(Ok(false), |info| caller.process().send(info))
        .map(|_| 0)
}

pub async fn queue_to_thread(caller: &Caller, pid: u64, id: u64, signal: u64, address: u64) -> Result {
    let info = read_info(caller, id, signal, address).await?;
    let thread = find_thread(caller, Some(pid), id).await?;
    info.map_or(Ok(false), |info| thread.send(info)).map(|_| 0)
}
