//! Calls that start and end threads.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use linux_raw_sys::general::*;
use skerry_machine::arch::ArchitectureCall;
use skerry_machine::user::{CloneArguments, Context, ExtendedState};
use zerocopy::IntoBytes;

use super::lacking;
use crate::caller::Caller;
use crate::errno::{E2BIG, EAGAIN, EINVAL, EPERM, NO_RESULT, Result, require};
use crate::memory::{PAGE_SIZE, ensure_kernel_memory};
use crate::thread::Thread;

/// What every thread shares with its process, as its twin does with the proxy.
const SHARED: u32 = CLONE_THREAD | CLONE_VM | CLONE_SIGHAND | CLONE_FS | CLONE_FILES;
const OPTIONAL: u32 = CLONE_SYSVSEM
    | CLONE_SETTLS
    | CLONE_PARENT_SETTID
    | CLONE_CHILD_SETTID
    | CLONE_CHILD_CLEARTID
    | CLONE_DETACHED
    | CLONE_UNTRACED
    | CLONE_IO
    | CSIGNAL;
const ROBUST_LIST_HEAD_SIZE: u64 = 24;

/// `pidfd` is where a new process's descriptor goes, if it has a place of its own.
pub async fn clone(caller: &Caller, arguments: CloneArguments, pidfd: Option<u64>) -> Result {
    let has = |flag: u32| arguments.flags & u64::from(flag) != 0;
    require((has(CLONE_SIGHAND) || !has(CLONE_THREAD)) && (has(CLONE_VM) || !has(CLONE_SIGHAND)), EINVAL)?;
    if !has(CLONE_THREAD) {
        require(pidfd.is_some() || !has(CLONE_PIDFD) || !has(CLONE_PARENT_SETTID), EINVAL)?;
        let pidfd = pidfd.unwrap_or(arguments.parent_tid);
        return super::fork::fork(caller, arguments, pidfd).await;
    }
    if arguments.flags & !u64::from(OPTIONAL) != SHARED.into() {
        return Err(lacking(
            "a thread with its own files or namespaces",
            "use `unshare` in the new thread",
            EINVAL,
        ));
    }
    ensure_kernel_memory().or(Err(EAGAIN))?;
    let id = caller.take_twin().await?;

    let (context, state) = registers_of_child(caller, &arguments);
    for (flag, address) in
        [(CLONE_PARENT_SETTID, arguments.parent_tid), (CLONE_CHILD_SETTID, arguments.child_tid)]
    {
        if has(flag) {
            // As in Linux, the thread starts even if its id cannot be stored.
            let _ = caller.space.write(address, id).await;
        }
    }
    let allowed = *caller.thread.placement.allowed.lock();
    let thread = Thread::new(id, caller.process().clone(), allowed, caller.thread.mask.load(Relaxed));
    let mut child = Caller::new(thread, context, caller.inherited.clone());
    child.inherit_filters(caller);
    // A hold of the whole process may have come just before the child joined it.
    child.thread.held.fetch_or(caller.thread.held.load(SeqCst), SeqCst);
    child.clear_on_exit = if has(CLONE_CHILD_CLEARTID) { arguments.child_tid } else { 0 };
    child.start(state);
    Ok(id.into())
}

/// How the thread or process that `clone` makes starts.
pub fn registers_of_child(caller: &Caller, arguments: &CloneArguments) -> (Context, ExtendedState) {
    let mut context = caller.context.clone();
    context.set_result(0);
    if arguments.stack != 0 {
        context.set_stack_pointer(arguments.stack);
    }
    let sets_pointer = arguments.flags & u64::from(CLONE_SETTLS) != 0;
    (context, ExtendedState::inherited(sets_pointer.then_some(arguments.thread_pointer)))
}

pub async fn clone3(caller: &Caller, address: u64, size: u64) -> Result {
    require(size >= CLONE_ARGS_SIZE_VER0.into(), EINVAL)?;
    require(size <= PAGE_SIZE, E2BIG)?;
    let mut words = alloc::vec![0_u64; size.max(CLONE_ARGS_SIZE_VER2.into()).div_ceil(8) as usize];
    caller.space.read_bytes(address, &mut words.as_mut_bytes()[..size as usize]).await?;
    let [
        flags,
        pidfd,
        child_tid,
        parent_tid,
        exit_signal,
        stack,
        stack_size,
        thread_pointer,
        _,
        chosen_ids,
        _,
        ref unknown @ ..,
    ] = words[..]
    else {
        return Err(EINVAL);
    };
    require(unknown.iter().all(|word| *word == 0), E2BIG)?;
    require(flags & u64::from(CSIGNAL) == 0 && exit_signal <= crate::signal::LAST.into(), EINVAL)?;
    require(
        (stack == 0) == (stack_size == 0) && (exit_signal == 0 || flags & u64::from(CLONE_THREAD) == 0),
        EINVAL,
    )?;
    require(chosen_ids == 0, EPERM)?;
    let (flags, stack) = (flags | exit_signal, stack.wrapping_add(stack_size));
    clone(caller, CloneArguments { flags, stack, parent_tid, child_tid, thread_pointer }, Some(pidfd)).await
}

pub fn exit(caller: &mut Caller, code: u64) -> Result {
    caller.exit_code = Some(code as u8);
    Err(NO_RESULT)
}

pub fn exit_group(caller: &mut Caller, code: u64) -> Result {
    caller.exit_process(code as u8);
    Err(NO_RESULT)
}

pub fn set_tid_address(caller: &mut Caller, address: u64) -> Result {
    caller.clear_on_exit = address;
    Ok(caller.thread.id.into())
}

pub fn set_robust_list(caller: &Caller, head: u64, size: u64) -> Result {
    require(size == ROBUST_LIST_HEAD_SIZE, EINVAL)?;
    caller.thread.robust_list.store(head, Relaxed);
    Ok(0)
}

pub async fn get_robust_list(caller: &Caller, id: u64, head: u64, size: u64) -> Result {
    let thread = if id as u32 == 0 { caller.thread.clone() } else { caller.process().thread(id as u32)? };
    caller.space.write(size, ROBUST_LIST_HEAD_SIZE).await?;
    caller.space.write(head, thread.robust_list.load(Relaxed)).await.map(|()| 0)
}

pub async fn conclude(caller: &Caller, outcome: ArchitectureCall) -> Result {
    match outcome {
        ArchitectureCall::Value(value) => Ok(value),
        ArchitectureCall::Store { address, value } => caller.space.write(address, value).await.map(|()| 0),
        ArchitectureCall::NotPermitted => Err(EPERM),
        ArchitectureCall::Invalid => Err(EINVAL),
    }
}
