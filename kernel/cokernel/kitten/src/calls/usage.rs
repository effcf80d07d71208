//! Calls that report what processes have used. All CPU time counts as the program's, none as the system's.

use linux_raw_sys::general::*;
use skerry_machine::clock;
use zerocopy::{Immutable, IntoBytes};

use super::Args;
use crate::caller::Caller;
use crate::errno::{EINVAL, RESTART, Result};
use crate::process::{self, Usage};
use crate::time::{TICK, Timeval};

/// `struct rusage`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct Report {
    user: Timeval,
    system: Timeval,
    peak_resident_kibibytes: u64,
    counters: [u64; 13],
}

fn report(usage: Usage) -> Report {
    Report {
        user: Timeval::new(usage.runtime),
        peak_resident_kibibytes: usage.peak_resident_bytes >> 10,
        ..Report::default()
    }
}

pub async fn get_times(caller: &Caller, address: u64) -> Result {
    let children = caller.process().children.lock().runtime;
    caller.space.write_optional(address, [caller.process().runtime() / TICK, 0, children / TICK, 0]).await?;
    Ok(clock::monotonic() / TICK)
}

pub async fn get_usage(caller: &Caller, who: u64, address: u64) -> Result {
    let usage = match who as i32 {
        RUSAGE_CHILDREN => *caller.process().children.lock(),
        who if who == RUSAGE_SELF as i32 => caller.process().usage(),
        who if who == RUSAGE_THREAD as i32 => {
            Usage { runtime: caller.thread.runtime(), ..caller.process().usage() }
        }
        _ => return Err(EINVAL),
    };
    caller.space.write(address, report(usage)).await.map(|()| 0)
}

/// Linux has reported a child. Its figures are the proxy's, so ours take their place.
async fn account(caller: &Caller, pid: u32, is_reaped: bool, address: u64) -> Result<()> {
    let usage = process::usage_of(pid);
    if is_reaped {
        caller.process().children.lock().add(usage);
    }
    caller.space.write_optional(address, report(usage)).await
}

pub async fn wait(caller: &Caller, args: Args) -> Result {
    let [_, status, options, usage, ..] = args;
    let pid = caller.delegate(args, RESTART).await?;
    if pid != 0 {
        // The low bits of the status are all set for a child that has only stopped or continued.
        let is_reaped = match caller.space.read_optional::<u32>(status).await? {
            Some(status) => status & 0x7f != 0x7f,
            None => options as u32 & (WUNTRACED | WCONTINUED) == 0,
        };
        account(caller, pid as u32, is_reaped, usage).await?;
    }
    Ok(pid)
}

pub async fn wait_for_id(caller: &Caller, args: Args) -> Result {
    let [_, _, info, options, usage, _] = args;
    caller.delegate(args, RESTART).await?;
    if let Some([_, _, code, _, pid @ (1..)]) = caller.space.read_optional::<[u32; 5]>(info).await? {
        let is_reaped = matches!(code, CLD_EXITED | CLD_KILLED | CLD_DUMPED) && options as u32 & WNOWAIT == 0;
        account(caller, pid, is_reaped, usage).await?;
    }
    Ok(0)
}
