//! Processes. Linux owns their ids: each has a proxy, which lives and ends with it.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use skerry_machine::SpinLock;

use crate::errno::{ESRCH, Result};
use crate::host::Spares;
use crate::limits::Limits;
use crate::memory::AddressSpace;
use crate::signal::{Actions, Pending};
use crate::thread::Thread;
use crate::time::Timers;

/// The processes whose proxies are alive, by the module's id.
static PROCESSES: SpinLock<BTreeMap<u32, Arc<Process>>> = SpinLock::new(BTreeMap::new());

pub struct Process {
    /// The module's id, which is never used twice.
    pub id: u32,
    /// The id that the program sees.
    pub pid: u32,
    pub parent: AtomicU32,
    space: SpinLock<Arc<AddressSpace>>,
    pub threads: SpinLock<BTreeMap<u32, Arc<Thread>>>,
    /// The CPU time of the threads that have ended, in nanoseconds. It changes under `threads`.
    pub past_runtime: AtomicU64,
    pub spares: SpinLock<Spares>,
    pub actions: SpinLock<Actions>,
    pub pending: Pending,
    pub timers: SpinLock<Timers>,
    pub limits: SpinLock<Limits>,
    ending: AtomicBool,
}

impl Process {
    /// A process without threads, whose proxy mirrors `space`.
    pub fn create(id: u32, pid: u32, space: Arc<AddressSpace>) -> Arc<Self> {
        space.lock().add_mirror(id);
        let process = Arc::new(Self {
            id,
            pid,
            parent: AtomicU32::new(0),
            space: SpinLock::new(space),
            threads: SpinLock::default(),
            past_runtime: AtomicU64::new(0),
            spares: SpinLock::default(),
            actions: SpinLock::default(),
            pending: Pending::default(),
            timers: SpinLock::default(),
            limits: SpinLock::default(),
            ending: AtomicBool::new(false),
        });
        PROCESSES.lock().insert(id, process.clone());
        process
    }

    pub fn space(&self) -> Arc<AddressSpace> {
        self.space.lock().clone()
    }

    /// Moves the process and its mirror to another address space.
    pub fn move_to(&self, space: &Arc<AddressSpace>) {
        let old = core::mem::replace(&mut *self.space.lock(), space.clone());
        old.lock().remove_mirror(self.id);
        space.lock().add_mirror(self.id);
    }

    pub fn thread(&self, id: u32) -> Result<Arc<Thread>> {
        self.threads.lock().get(&id).cloned().ok_or(ESRCH)
    }

    /// The CPU time of all its threads, in nanoseconds.
    pub fn runtime(&self) -> u64 {
        let threads = self.threads.lock();
        self.past_runtime.load(Relaxed) + threads.values().map(|thread| thread.runtime()).sum::<u64>()
    }

    #[inline]
    pub fn is_ending(&self) -> bool {
        self.ending.load(SeqCst)
    }

    /// Makes every thread leave. Returns whether this call began that, and so decides the exit status.
    pub fn end(&self) -> bool {
        if self.ending.swap(true, SeqCst) {
            return false;
        }
        self.threads.lock().values().for_each(|thread| thread.notify());
        let timers = core::mem::take(&mut *self.timers.lock());
        drop(timers);
        true
    }
}

pub fn by_id(id: u32) -> Option<Arc<Process>> {
    PROCESSES.lock().get(&id).cloned()
}

pub fn by_pid(pid: u32) -> Result<Arc<Process>> {
    PROCESSES.lock().values().rev().find(|process| process.pid == pid).cloned().ok_or(ESRCH)
}

/// A thread of any process.
pub fn find_thread(id: u32) -> Result<Arc<Thread>> {
    all().iter().find_map(|process| process.thread(id).ok()).ok_or(ESRCH)
}

pub fn all() -> Vec<Arc<Process>> {
    PROCESSES.lock().values().cloned().collect()
}

pub fn proxy_has_gone(id: u32) {
    let gone = PROCESSES.lock().remove(&id);
    if let Some(process) = gone {
        process.end();
        process.space().lock().forget_mirror(id);
    }
}
