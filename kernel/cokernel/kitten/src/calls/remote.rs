//! `process_vm_readv` and `process_vm_writev`, with which MPI ranks pass large messages.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use zerocopy::IntoBytes;

use super::Args;
use crate::caller::Caller;
use crate::errno::{EFAULT, EINVAL, RESTART, Result, require};
use crate::host::linux;
use crate::memory::{AddressSpace, PAGE_SIZE, Scratch};
use crate::process;

const MAX_VECTORS: u64 = 1024;

/// A place in a list of addresses and lengths.
struct Cursor {
    space: Arc<AddressSpace>,
    /// The last comes first.
    parts: Vec<[u64; 2]>,
}

impl Cursor {
    async fn read(caller: &Caller, address: u64, count: u64, space: Arc<AddressSpace>) -> Result<Self> {
        require(count <= MAX_VECTORS, EINVAL)?;
        let mut parts = vec![[0_u64; 2]; count as usize];
        caller.space.read_bytes(address, parts.as_mut_bytes()).await?;
        require(parts.iter().all(|[_, length]| *length as i64 >= 0), EINVAL)?;
        parts.retain(|[_, length]| *length > 0);
        parts.reverse();
        Ok(Self { space, parts })
    }

    /// The next address, and how much follows it in its page.
    fn next(&self) -> Option<(u64, u64)> {
        self.parts.last().map(|&[address, length]| (address, length.min(PAGE_SIZE - address % PAGE_SIZE)))
    }

    fn advance(&mut self, bytes: u64) {
        if let Some([address, length]) = self.parts.pop().filter(|[_, length]| *length > bytes) {
            self.parts.push([address.wrapping_add(bytes), length - bytes]);
        }
    }
}

/// Linux decides, by a copy from address 0 that fails with `EFAULT` only if it is allowed.
async fn check_permission(caller: &Caller, pid: u64) -> Result<()> {
    let probe = Scratch::holding(&caller.space, [0_u64, 1].as_bytes()).await?;
    match linux!(caller, process_vm_readv, pid, probe.address, 1, probe.address, 1, 0).await {
        Ok(_) | Err(EFAULT) => Ok(()),
        Err(errno) => Err(errno),
    }
}

pub async fn copy(caller: &Caller, args: Args, writes: bool) -> Result {
    let [pid, local, local_count, remote, remote_count, flags] = args;
    require(flags == 0, EINVAL)?;
    // Any other process is one of Linux's, in a pod that shares its pids.
    let Ok(thread) = process::find_thread(pid as u32) else { return caller.delegate(args, RESTART).await };
    if !Arc::ptr_eq(&thread.process, caller.process()) {
        check_permission(caller, pid).await?;
    }
    let local = Cursor::read(caller, local, local_count, caller.space.clone()).await?;
    let remote = Cursor::read(caller, remote, remote_count, thread.process.space()).await?;
    let (mut from, mut to) = if writes { (local, remote) } else { (remote, local) };

    let (mut buffer, mut done) = (vec![0; PAGE_SIZE as usize], 0);
    while let (Some((source, available)), Some((target, room))) = (from.next(), to.next()) {
        let part = &mut buffer[..available.min(room) as usize];
        let copied = async {
            from.space.read_bytes(source, part).await?;
            to.space.write_bytes(target, part).await
        };
        if let Err(errno) = copied.await {
            return require(done > 0, errno).map(|()| done);
        }
        from.advance(part.len() as u64);
        to.advance(part.len() as u64);
        done += part.len() as u64;
    }
    Ok(done)
}
