//! Calls on what a process is and may do. Linux knows most of that, and the co-kernel the rest.

use core::mem::offset_of;

use linux_raw_sys::general::{_LINUX_CAPABILITY_VERSION_3, CAP_SYS_RESOURCE};
use linux_raw_sys::prctl::*;
use linux_raw_sys::ptrace::{
    SECCOMP_MODE_FILTER, SECCOMP_MODE_STRICT, SECCOMP_SET_MODE_FILTER, SECCOMP_SET_MODE_STRICT,
};
use skerry_machine::arch;
use skerry_machine::memory::usage;

use super::{Args, lacking, remote, seccomp, threads};
use crate::caller::Caller;
use crate::errno::{EINVAL, EPERM, RESTART, Result, require};
use crate::host::linux;
use crate::limits::{Limit, Limits};
use crate::memory::Scratch;
use crate::{VERSION, process};

const ADDR_NO_RANDOMIZE: u32 = 0x4_0000;

/// Delegates a call that changes the twin's credentials, namespaces or the like.
pub async fn change_inherited(caller: &mut Caller, args: Args) -> Result {
    caller.leave_lineage().await;
    let result = caller.delegate(args, RESTART).await?;
    remote::forget_permissions();
    let ids = [
        linux!(caller, getuid).await,
        linux!(caller, geteuid).await,
        linux!(caller, getgid).await,
        linux!(caller, getegid).await,
    ];
    for (cached, id) in caller.inherited.ids.iter_mut().zip(ids) {
        // If the container's filter denies the call, the program cannot make it either.
        *cached = id.map_or(*cached, |id| id as u32);
    }
    Ok(result)
}

/// Linux keeps the personality. Of all its flags, the co-kernel heeds the one that `setarch -R` sets.
pub async fn set_personality(caller: &mut Caller, args: Args) -> Result {
    if args[0] as u32 == u32::MAX {
        return caller.delegate(args, RESTART).await;
    }
    let before = change_inherited(caller, args).await?;
    caller.inherited.fixed_layout = args[0] as u32 & ADDR_NO_RANDOMIZE != 0;
    Ok(before)
}

/// Whether the twin has a capability in effect.
pub async fn is_capable(caller: &Caller, capability: u32) -> Result<bool> {
    let scratch = Scratch::holding(&caller.space, &_LINUX_CAPABILITY_VERSION_3.to_le_bytes()).await?;
    let sets = scratch.address + 8;
    if linux!(caller, capget, scratch.address, sets).await.is_err() {
        return Ok(false);
    }
    let [low, _, _, high]: [u32; 4] = caller.space.read(sets).await?;
    Ok((u64::from(high) << 32 | u64::from(low)) >> capability & 1 == 1)
}

/// `prctl`. An option that is not named here could concern memory or CPUs, and is refused.
pub async fn control(caller: &mut Caller, args: Args) -> Result {
    let [option, value, rest @ .., _] = args;
    if let Some(outcome) = arch::architecture_control(option as u32, value) {
        return threads::conclude(caller, outcome).await;
    }
    match option as u32 {
        PR_GET_SECCOMP => Ok(if caller.filters.is_empty() { 0 } else { SECCOMP_MODE_FILTER.into() }),
        PR_SET_SECCOMP => match value as u32 {
            SECCOMP_MODE_STRICT => seccomp::seccomp(caller, SECCOMP_SET_MODE_STRICT.into(), 0, 0).await,
            SECCOMP_MODE_FILTER => seccomp::seccomp(caller, SECCOMP_SET_MODE_FILTER.into(), 0, rest[0]).await,
            _ => Err(EINVAL),
        },
        PR_GET_NO_NEW_PRIVS => {
            require(value == 0 && rest == [0; 3], EINVAL).map(|()| caller.inherited.no_new_privileges.into())
        }
        PR_SET_NO_NEW_PRIVS => {
            change_inherited(caller, args).await.inspect(|_| caller.inherited.no_new_privileges = true)
        }
        PR_GET_THP_DISABLE => Ok((!caller.space.lock().large_pages).into()),
        PR_SET_THP_DISABLE => {
            caller.space.lock().large_pages = value == 0;
            Ok(0)
        }
        PR_GET_TID_ADDRESS => caller.space.write(value, caller.clear_on_exit).await.map(|()| 0),
        PR_SET_NAME | PR_SET_KEEPCAPS | PR_CAPBSET_DROP | PR_SET_SECUREBITS | PR_CAP_AMBIENT
        | PR_SET_TIMERSLACK => {
            caller.leave_lineage().await;
            caller.delegate(args, RESTART).await
        }
        PR_GET_NAME
        | PR_GET_KEEPCAPS
        | PR_CAPBSET_READ
        | PR_GET_SECUREBITS
        | PR_GET_TIMERSLACK
        | PR_GET_DUMPABLE
        | PR_GET_PDEATHSIG
        | PR_SET_PDEATHSIG
        | PR_GET_CHILD_SUBREAPER
        | PR_SET_CHILD_SUBREAPER => caller.delegate(args, RESTART).await,
        PR_SET_DUMPABLE | PR_SET_PTRACER => {
            caller.delegate(args, RESTART).await.inspect(|_| remote::forget_permissions())
        }
        other => Err(lacking(alloc::format!("prctl option {other}"), "it would act on the proxy", EINVAL)),
    }
}

/// Serves the three calls on limits, given the arguments that `prlimit64` would have.
pub async fn limit(caller: &Caller, args: Args, [pid, resource, new, old]: [u64; 4]) -> Result {
    let (pid, resource) = (pid as u32, resource as u32);
    if !Limits::is_local(resource) {
        let limit = caller.space.read_optional::<Limit>(new).await?.filter(|_| Limits::is_shared(resource));
        let result = caller.delegate(args, RESTART).await?;
        if let (Some(limit), Ok(process)) =
            (limit, process::by_pid(if pid == 0 { caller.process().pid } else { pid }))
        {
            process.limits.lock().set(resource, limit);
        }
        return Ok(result);
    }
    let process = if pid == 0 || pid == caller.process().pid {
        caller.process().clone()
    } else {
        // Linux decides whether the caller may touch the other process.
        linux!(caller, prlimit64, pid, resource, 0, 0).await?;
        process::by_pid(pid)?
    };
    let before = process.limits.lock().get(resource);
    if let Some(limit) = caller.space.read_optional::<Limit>(new).await? {
        require(limit.soft <= limit.hard, EINVAL)?;
        require(limit.hard <= before.hard || is_capable(caller, CAP_SYS_RESOURCE).await?, EPERM)?;
        process.limits.lock().set(resource, limit);
        process.apply_limits();
    }
    caller.space.write_optional(old, before).await.map(|()| 0)
}

/// Everything but the version is Linux's, since programs choose their calls by the release.
pub async fn uname(caller: &Caller, args: Args) -> Result {
    const FIELD: usize = 65;

    caller.delegate(args, RESTART).await?;
    let mut version = [0; FIELD];
    version[..VERSION.len()].copy_from_slice(VERSION.as_bytes());
    caller.space.write_bytes(args[0] + 3 * FIELD as u64, &version).await.map(|()| 0)
}

pub async fn sysinfo(caller: &Caller, args: Args) -> Result {
    /// The start of `struct sysinfo`.
    #[repr(C)]
    struct Start {
        uptime_and_loads: [u64; 4],
        /// Total, free, shared and buffer memory, then total and free swap. The unit is the byte.
        memory: [u64; 6],
    }

    caller.delegate(args, RESTART).await?;
    let usage = usage();
    let address = args[0] + offset_of!(Start, memory) as u64;
    caller.space.write(address, [usage.total, usage.available, 0, 0, 0, 0]).await.map(|()| 0)
}
