//! Memory policies. An enclave appears as the one node 0, so every policy that names it is met.

use super::Args;
use super::memory::{pages, require_mapped};
use crate::caller::Caller;
use crate::errno::{EFAULT, EINVAL, Result, require};

const DEFAULT: u32 = 0;
const PREFERRED: u32 = 1;
const LOCAL: u32 = 4;
const LAST_MODE: u32 = 6;
const MODE_FLAGS: u32 = 7 << 13;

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
