//! Calls that make processes and run programs.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;
use skerry_abi::message::{UP_EXEC, UP_FORK};
use skerry_machine::user::{CloneArguments, Context, ExtendedState};
use spin::Once;

use super::{lacking, threads};
use crate::birth::Heritage;
use crate::caller::Caller;
use crate::errno::{E2BIG, EAGAIN, EINVAL, ENAMETOOLONG, ENOENT, ESRCH, NO_RESULT, Result, require};
use crate::exec::Strings;
use crate::host::linux;
use crate::memory::{PAGE_SIZE, ensure_kernel_memory};
use crate::sched;

pub const HERE: u64 = AT_FDCWD as u64;

/// The flags that Linux applies to the proxy.
const FOR_LINUX: u32 = CSIGNAL
    | CLONE_FS
    | CLONE_PIDFD
    | CLONE_PARENT
    | CLONE_SYSVSEM
    | CLONE_IO
    | CLONE_UNTRACED
    | CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWUTS
    | CLONE_NEWIPC
    | CLONE_NEWNET;
const LOCAL: u64 = (CLONE_VM
    | CLONE_VFORK
    | CLONE_SETTLS
    | CLONE_PARENT_SETTID
    | CLONE_CHILD_SETTID
    | CLONE_CHILD_CLEARTID
    | CLONE_DETACHED) as u64
    | CLONE_CLEAR_SIGHAND;
const LONGEST_STRING: usize = 32 * PAGE_SIZE as usize;

/// `fork` and `vfork`.
pub async fn plain(caller: &Caller, borrows_memory: bool) -> Result {
    let flags = SIGCHLD | if borrows_memory { CLONE_VM | CLONE_VFORK } else { 0 };
    fork(
        caller,
        CloneArguments { flags: flags.into(), stack: 0, parent_tid: 0, child_tid: 0, thread_pointer: 0 },
        0,
    )
    .await
}

pub async fn fork(caller: &Caller, arguments: CloneArguments, pidfd: u64) -> Result {
    let CloneArguments { flags, parent_tid, child_tid, .. } = arguments;
    let has = move |flag: u32| flags & u64::from(flag) != 0;
    if flags & !(u64::from(FOR_LINUX) | LOCAL) != 0 {
        let what = "a process with shared descriptors or handlers, or in a new user, pid or time namespace or cgroup";
        return Err(lacking(what, "its proxy could not follow", EINVAL));
    }
    ensure_kernel_memory()?;
    caller.space.lock().has_been_shared |= has(CLONE_VM);
    let space = if has(CLONE_VM) { caller.space.clone() } else { caller.space.fork().await? };
    let (context, state) = threads::registers_of_child(caller, &arguments);
    let mut heritage = Heritage::of(caller);
    if flags & CLONE_CLEAR_SIGHAND != 0 {
        heritage.actions = heritage.actions.without_handlers();
    }
    let (parent, signal_stack, outcome) = (caller.thread.clone(), caller.signal_stack, Arc::new(Once::new()));
    let delivered = outcome.clone();
    let delivery = move |ids: Option<_>| {
        delivered.call_once(|| {
            let mut child = heritage.bestow(ids?, space, context);
            let process = child.process().clone();
            child.space.lock().note_forked(process.id);
            *process.lender.lock() = has(CLONE_VFORK).then(|| parent.clone());
            child.signal_stack =
                if has(CLONE_VM) && !has(CLONE_VFORK) { Default::default() } else { signal_stack };
            child.clear_on_exit = if has(CLONE_CHILD_CLEARTID) { child_tid } else { 0 };
            child.thread.clone().start(
                state,
                Box::pin(async move {
                    if has(CLONE_CHILD_SETTID) {
                        // As in Linux, the child starts even if its id cannot be stored.
                        let _ = child.space.write(child_tid, child.thread.id).await;
                    }
                    child.live().await;
                }),
            );
            Some(process)
        });
        parent.wake();
    };

    let pid = caller.beget(UP_FORK, [flags & u64::from(FOR_LINUX), pidfd], Box::new(delivery)).await?;
    if has(CLONE_PARENT_SETTID) {
        let _ = caller.space.write(parent_tid, pid as u32).await;
    }
    // The child must exist here before the program can name it. After `vfork` it must be gone, too.
    let is_settled = |child: &Option<Arc<crate::process::Process>>| {
        !has(CLONE_VFORK) || child.as_ref().is_none_or(|child| child.is_ending())
    };
    sched::until(|| outcome.get().is_some_and(is_settled) || caller.process().is_ending()).await;
    if outcome.get().is_some_and(Option::is_none) {
        return bury(caller, pid, has(CLONE_PIDFD).then_some(pidfd)).await;
    }
    Ok(pid)
}

/// A forked proxy has ended before the program ran, most likely as the pids limit had no room for its second thread.
async fn bury(caller: &Caller, pid: u64, pidfd: Option<u64>) -> Result {
    // It may have been reaped without a wait.
    let _ = linux!(caller, wait4, pid, 0, __WALL).await;
    if let Some(address) = pidfd {
        linux!(caller, close, caller.space.read::<u32>(address).await?).await?;
    }
    Err(EAGAIN)
}

async fn read_strings(caller: &Caller, mut array: u64) -> Result<Strings> {
    let mut strings = Strings::default();
    while let Some(address @ 1..) = caller.space.read_optional::<u64>(array).await? {
        strings.push(&caller.space.read_string(address, LONGEST_STRING, E2BIG).await?)?;
        array += 8;
    }
    Ok(strings)
}

/// The path under which Linux finds what `execveat` names.
async fn read_path(caller: &Caller, directory: u64, address: u64, flags: u32) -> Result<Vec<u8>> {
    require(flags & !AT_EMPTY_PATH == 0, EINVAL)?;
    let path = caller.space.read_string(address, PATH_MAX as usize, ENAMETOOLONG).await?;
    require(!path.is_empty() || flags & AT_EMPTY_PATH != 0, ENOENT)?;
    if path.starts_with(b"/") || directory as i32 == AT_FDCWD {
        return Ok(path);
    }
    let separator = if path.is_empty() { "" } else { "/" };
    Ok([format!("/proc/self/fd/{}{separator}", directory as i32).into_bytes(), path].concat())
}

pub async fn execute(
    caller: &Caller,
    directory: u64,
    path: u64,
    arguments: u64,
    environment: u64,
    flags: u64,
) -> Result {
    let path = read_path(caller, directory, path, flags as u32).await?;
    let (mut arguments, environment) =
        (read_strings(caller, arguments).await?, read_strings(caller, environment).await?);
    if arguments.is_empty() {
        arguments.push(b"")?;
    }
    let stack_limit = caller.process().limits.lock().get(RLIMIT_STACK).soft;
    require(arguments.size() + environment.size() <= LONGEST_STRING.max((stack_limit / 4) as usize), E2BIG)?;
    let program =
        caller.load_program(&path, arguments, environment).await.map_err(|refusal| refusal.errno)?;

    let mut heritage = Heritage::of(caller);
    heritage.actions = heritage.actions.without_handlers();
    let timers = [ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF]
        .map(|which| (which, caller.process().swap_interval_timer(which, None)));
    let old_thread = caller.thread.clone();
    let delivery = move |ids| {
        let Some(ids) = ids else { return };
        let mut heir = heritage.bestow(ids, program.space.clone(), Context::default());
        let (old, new) = (&old_thread.process, heir.process());
        new.pending.absorb(&old.pending);
        heir.thread.pending.absorb(&old_thread.pending);
        // Another thread may have taken a fatal signal while the exec was on its way.
        let fatal = old.crash.lock().as_ref().map(|crash| crash.info);
        let _ = fatal.map(|info| new.send(info));
        new.past_runtime.store(old.runtime(), Relaxed);
        *new.children.lock() = *old.children.lock();
        for (which, setting) in timers {
            let _ = new.swap_interval_timer(which, setting.ok());
        }
        heir.thread.clone().start(
            ExtendedState::initial(),
            Box::pin(async move {
                heir.begin(program);
                heir.live().await;
            }),
        );
    };
    match caller.beget(UP_EXEC, [0, 0], Box::new(delivery)).await {
        // The proxy has gone, as it should.
        Err(ESRCH) => {
            caller.process().end();
            Err(NO_RESULT)
        }
        refusal => refusal,
    }
}
