//! Memory policies. An enclave appears as the one node 0, so every policy that names it is met.

use alloc::sync::Arc;

use super::Args;
use super::memory::{pages, require_mapped};
use crate::caller::Caller;
use crate::errno::{EFAULT, EINTR, EINVAL, ENODEV, ENOENT, Result, require};
use crate::host::linux;
use crate::process::{self, Process};
use crate::sched;

const DEFAULT: u32 = 0;
const PREFERRED: u32 = 1;
const BIND: u32 = 2;
const LOCAL: u32 = 4;
const LAST_MODE: u32 = 6;
const MODE_FLAGS: u32 = 7 << 13;

const MOVE_FLAGS: u32 = 6;

const WANTS_NODE: u64 = 1;
const OF_ADDRESS: u64 = 2;
const WANTS_ALLOWED: u64 = 4;

/// Checks a mode against its set of nodes, of which `bits` is one more than the size.
async fn read_mode(caller: &Caller, mode: u64, nodes: u64, bits: u64) -> Result<u32> {
    let first: u64 = if bits > 1 { caller.space.read_optional(nodes).await?.unwrap_or(0) } else { 0 };
    match mode as u32 & !MODE_FLAGS {
        DEFAULT | LOCAL => require(first == 0, EINVAL).map(|()| mode as u32),
        PREFERRED if first == 0 => Ok(LOCAL),
        ..=LAST_MODE => require(first & 1 == 1, EINVAL).map(|()| mode as u32),
        _ => Err(EINVAL),
    }
}

pub async fn set_policy(caller: &mut Caller, mode: u64, nodes: u64, bits: u64) -> Result {
    caller.inherited.memory_policy = read_mode(caller, mode, nodes, bits).await?;
    Ok(0)
}

pub async fn bind(caller: &Caller, [address, length, mode, nodes, bits, flags]: Args) -> Result {
    let (range, policy) = (pages(address, length, EINVAL)?, read_mode(caller, mode, nodes, bits).await?);
    require(flags as u32 <= 7, EINVAL)?;
    require_mapped(caller, &range).or(Err(EFAULT))?;
    caller.space.lock().change(range, |region| region.policy = policy).map(|()| 0)
}

/// `move_pages`. Every page is on node 0 already, so this only reports.
pub async fn locate_pages(caller: &Caller, [pid, count, pages, nodes, statuses, flags]: Args) -> Result {
    require(flags as u32 & !MOVE_FLAGS == 0, EINVAL)?;
    let space = owner(caller, pid).await?.space();
    for index in 0..count {
        if index % 1024 == 1023 {
            sched::pause().await;
            require(!caller.process().is_ending(), EINTR)?;
        }
        let address: u64 = caller.space.read(pages.wrapping_add(8 * index)).await?;
        if nodes != 0 {
            require(caller.space.read::<u32>(nodes.wrapping_add(4 * index)).await? == 0, ENODEV)?;
        }
        let status = match &*space.lock() {
            space if space.regions.find(address).is_none() => EFAULT.negated(),
            space if !space.is_resident(address) => ENOENT.negated(),
            _ => 0,
        };
        caller.space.write(statuses.wrapping_add(4 * index), status as u32).await?;
    }
    Ok(0)
}

/// `migrate_pages`, which likewise has nothing to move.
pub async fn migrate(caller: &Caller, pid: u64, bits: u64, target_nodes: u64) -> Result {
    owner(caller, pid).await?;
    read_mode(caller, BIND.into(), target_nodes, bits).await.map(|_| 0)
}

async fn owner(caller: &Caller, pid: u64) -> Result<Arc<Process>> {
    if pid as u32 == 0 || pid as u32 == caller.process().pid {
        return Ok(caller.process().clone());
    }
    // Linux applies the same check to this call, which does nothing here.
    linux!(caller, move_pages, pid).await?;
    process::by_pid(pid as u32)
}

pub async fn get_policy(caller: &Caller, [result, nodes, bits, address, flags, _]: Args) -> Result {
    require(flags <= WANTS_ALLOWED && (nodes == 0 || (1..=1 << 15).contains(&bits)), EINVAL)?;
    let mode = if flags & OF_ADDRESS != 0 {
        caller.space.lock().regions.find(address).ok_or(EFAULT)?.1.policy
    } else {
        require(address == 0, EINVAL).map(|()| caller.inherited.memory_policy)?
    };
    caller
        .space
        .write_optional(result, if flags & (WANTS_NODE | WANTS_ALLOWED) != 0 { 0 } else { mode })
        .await?;
    if nodes != 0 {
        let mut set = alloc::vec![0; 8 * (bits as usize - 1).div_ceil(64)];
        let names_node = flags == WANTS_ALLOWED || !matches!(mode, DEFAULT | LOCAL);
        set.first_mut().into_iter().for_each(|byte| *byte = names_node.into());
        caller.space.write_bytes(nodes, &set).await?;
    }
    Ok(0)
}
