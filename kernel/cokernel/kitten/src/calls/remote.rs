//! `process_vm_readv` and `process_vm_writev`, with which MPI ranks pass large messages.

use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use zerocopy::IntoBytes;

use super::Args;
use crate::caller::Caller;
use crate::errno::{EFAULT, EINVAL, RESTART, Result, require};
use crate::host::linux;
use crate::memory::{AddressSpace, PAGE_SIZE, Scratch};
use crate::thread::Thread;
use crate::{process, sched};

const MAX_VECTORS: u64 = 1024;
/// Linux's `MAX_RW_COUNT`.
const MAX_BYTES: u64 = 0x7fff_f000;
const MAX_REMEMBERED: usize = 4096;
/// The bytes between two looks at what else the core has to do.
const STRETCH: u64 = 2 << 20;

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

/// Counts the calls, anywhere in the enclave, that may have changed who may inspect whom.
static EPOCH: AtomicU64 = AtomicU64::new(0);

/// Comes after such a call, and before its thread returns to the program.
pub fn forget_permissions() {
    EPOCH.fetch_add(1, SeqCst);
}

/// The processes that Linux has let a thread inspect, so that a message costs no delegated call.
#[derive(Default)]
pub struct Permissions {
    epoch: u64,
    /// By the module's id, which an exec changes.
    granted: BTreeSet<u32>,
}

/// The module compares credentials. Security modules have their say in a copy from address 0, which fails
/// with `EFAULT` only if it is allowed.
async fn check_permission(caller: &mut Caller, target: &Thread) -> Result<()> {
    let epoch = EPOCH.load(SeqCst);
    if caller.permissions.epoch != epoch || caller.permissions.granted.len() == MAX_REMEMBERED {
        caller.permissions = Permissions { epoch, granted: BTreeSet::new() };
    }
    if !caller.permissions.granted.contains(&target.process.id) {
        caller.may_inspect(target.process.id, true).await?;
        let probe = Scratch::holding(&caller.space, [0_u64, 1].as_bytes()).await?;
        match linux!(caller, process_vm_readv, target.id, probe.address, 1, probe.address, 1, 0).await {
            Ok(_) | Err(EFAULT) => caller.permissions.granted.insert(target.process.id),
            Err(errno) => return Err(errno),
        };
    }
    Ok(())
}

pub async fn copy(caller: &mut Caller, args: Args, writes: bool) -> Result {
    let [pid, local, local_count, remote, remote_count, flags] = args;
    require(flags == 0, EINVAL)?;
    // Any other process is one of Linux's, in a pod that shares its pids.
    let Ok(thread) = process::find_thread(pid as u32) else { return caller.delegate(args, RESTART).await };
    if !Arc::ptr_eq(&thread.process, caller.process()) {
        check_permission(caller, &thread).await?;
    }
    let local = Cursor::read(caller, local, local_count, caller.space.clone()).await?;
    let remote = Cursor::read(caller, remote, remote_count, thread.process.space()).await?;
    let (mut from, mut to) = if writes { (local, remote) } else { (remote, local) };

    let (mut buffer, mut done) = (vec![0; PAGE_SIZE as usize], 0);
    while let (Some((source, available)), Some((target, room))) = (from.next(), to.next())
        && done < MAX_BYTES
        && !caller.process().is_ending()
    {
        let part = &mut buffer[..available.min(room).min(MAX_BYTES - done) as usize];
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
        if done % STRETCH < part.len() as u64 {
            sched::pause().await;
        }
    }
    Ok(done)
}
