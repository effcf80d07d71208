//! Calls on cores and scheduling. Every thread has the normal policy.

use alloc::sync::Arc;
use core::ops::RangeInclusive;

use linux_raw_sys::general::*;
use skerry_machine::cpu;
use zerocopy::IntoBytes;

use crate::caller::Caller;
use crate::errno::{EINVAL, EPERM, Result, require};
use crate::host::linux;
use crate::process;
use crate::sched::{self, CoreSet, SLICE_NANOSECONDS};
use crate::thread::Thread;
use crate::time::Timespec;

pub const NORMAL: u64 = SCHED_NORMAL as u64;

fn find(caller: &Caller, id: u64) -> Result<Arc<Thread>> {
    match id as u32 {
        0 => Ok(caller.thread.clone()),
        id => caller.process().thread(id).or_else(|_| process::find_thread(id)),
    }
}

/// To all but the calls on affinity, a negative id is invalid rather than unknown.
fn thread(caller: &Caller, id: u64) -> Result<Arc<Thread>> {
    require(id as i32 >= 0, EINVAL)?;
    find(caller, id)
}

pub async fn give_way() -> Result {
    sched::give_way().await;
    Ok(0)
}

pub async fn get_affinity(caller: &Caller, id: u64, size: u64, address: u64) -> Result {
    let (size, needed) = (size as u32 as usize, 8 * sched::core_count().div_ceil(64));
    require(size >= needed && size.is_multiple_of(8), EINVAL)?;
    let set = find(caller, id)?.placement.allowed.lock().existing();
    caller.space.write_bytes(address, &set.as_bytes()[..needed]).await.map(|()| needed as u64)
}

pub async fn set_affinity(caller: &Caller, id: u64, size: u64, address: u64) -> Result {
    let mut set = CoreSet::default();
    let size = size_of::<CoreSet>().min(size as u32 as usize);
    caller.space.read_bytes(address, &mut set.as_mut_bytes()[..size]).await?;
    let thread = find(caller, id)?;
    require(set.iter().next().is_some(), EINVAL)?;
    *thread.placement.allowed.lock() = set;
    // A thread looks at its affinity when its core is alerted.
    thread.notify();
    sched::alert(cpu::current());
    Ok(0)
}

pub async fn get_cpu(caller: &Caller, core: u64, node: u64) -> Result {
    caller.space.write_optional(core, cpu::current() as u32).await?;
    caller.space.write_optional(node, 0_u32).await.map(|()| 0)
}

pub fn priorities(policy: u64) -> Result<RangeInclusive<u64>> {
    match policy as u32 {
        SCHED_FIFO | SCHED_RR => Ok(1..=99),
        SCHED_NORMAL | SCHED_BATCH | SCHED_IDLE | SCHED_DEADLINE => Ok(0..=0),
        _ => Err(EINVAL),
    }
}

pub fn get_policy(caller: &Caller, id: u64) -> Result {
    thread(caller, id).map(|_| NORMAL)
}

pub async fn set_policy(caller: &Caller, id: u64, policy: u64, parameters: u64) -> Result {
    let priority: u32 = caller.space.read_optional(parameters).await?.ok_or(EINVAL)?;
    thread(caller, id)?;
    require(priorities(policy)?.contains(&priority.into()), EINVAL)?;
    require(policy as u32 == SCHED_NORMAL, EPERM).map(|()| 0)
}

pub async fn get_priority(caller: &Caller, id: u64, parameters: u64) -> Result {
    require(parameters != 0, EINVAL)?;
    thread(caller, id)?;
    caller.space.write(parameters, 0_u32).await.map(|()| 0)
}

pub async fn get_slice(caller: &Caller, id: u64, address: u64) -> Result {
    thread(caller, id)?;
    caller.space.write(address, Timespec::new(SLICE_NANOSECONDS)).await.map(|()| 0)
}

/// The first version of `struct sched_attr`: size and policy, flags, niceness and priority, then deadlines.
type Attributes = [u32; 12];

pub async fn get_attributes(caller: &Caller, [id, address, size, flags, ..]: super::Args) -> Result {
    require(address != 0 && flags as u32 == 0 && size as u32 as usize >= size_of::<Attributes>(), EINVAL)?;
    thread(caller, id)?;
    let mut attributes = Attributes::default();
    attributes[0] = size_of::<Attributes>() as u32;
    // Linux keeps the niceness, and answers with its distance from 20.
    attributes[4] = 20_u32.wrapping_sub(linux!(caller, getpriority, PRIO_PROCESS, id).await? as u32);
    caller.space.write(address, attributes).await.map(|()| 0)
}

pub async fn set_attributes(caller: &mut Caller, id: u64, address: u64, flags: u64) -> Result {
    require(flags as u32 == 0, EINVAL)?;
    let [_, policy, _, _, niceness, priority, ..]: Attributes =
        caller.space.read_optional(address).await?.ok_or(EINVAL)?;
    thread(caller, id)?;
    require(priorities(policy.into())?.contains(&priority.into()), EINVAL)?;
    require(policy == SCHED_NORMAL, EPERM)?;
    caller.leave_lineage().await;
    linux!(caller, setpriority, PRIO_PROCESS, id, niceness).await.or(Err(EPERM))
}
