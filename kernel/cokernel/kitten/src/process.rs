//! Processes. Linux owns their ids: each has a proxy, which lives and ends with it.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use skerry_machine::SpinLock;

use crate::dump::Crash;
use crate::errno::{ESRCH, Result};
use crate::host::Spares;
use crate::limits::Limits;
use crate::memory::{AddressSpace, Scratch};
use crate::signal::{Actions, Pending};
use crate::thread::Thread;
use crate::time::Timers;

/// The processes whose proxies are alive, by the module's id.
static PROCESSES: SpinLock<BTreeMap<u32, Arc<Process>>> = SpinLock::new(BTreeMap::new());

/// What ended processes have used, by pid, until their parents ask.
static REMAINS: SpinLock<VecDeque<(u32, Usage)>> = SpinLock::new(VecDeque::new());
/// Nobody asks for a child that is reaped without a wait, so the oldest records give way.
const MAX_REMAINS: usize = 1024;

/// Linux knows only what the proxy has used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub runtime: u64,
    pub peak_resident_bytes: u64,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        self.runtime += other.runtime;
        self.peak_resident_bytes = self.peak_resident_bytes.max(other.peak_resident_bytes);
    }
}

pub struct Process {
    /// The module's id, which is never used twice.
    pub id: u32,
    /// The id that the program sees.
    pub pid: u32,
    space: SpinLock<Arc<AddressSpace>>,
    pub threads: SpinLock<BTreeMap<u32, Arc<Thread>>>,
    /// Each thread holds a reference until it has done all that it does at its end.
    pub presence: Arc<()>,
    /// The CPU time of the threads that have ended, in nanoseconds. It changes under `threads`.
    pub past_runtime: AtomicU64,
    /// What the children that it has waited for have used.
    pub children: SpinLock<Usage>,
    /// The thread that waits in `vfork` for it to end.
    pub lender: SpinLock<Option<Arc<Thread>>>,
    pub spares: SpinLock<Spares>,
    pub actions: SpinLock<Actions>,
    /// Which of the signals of terminals it does not ignore.
    pub heeded_stops: AtomicU64,
    pub pending: Pending,
    pub timers: SpinLock<Timers>,
    pub limits: SpinLock<Limits>,
    /// Set if a signal is ending it. Its lock comes before `threads`.
    pub crash: SpinLock<Option<Crash>>,
    /// Linux reads this after the last thread has gone.
    pub core_plan: SpinLock<Option<Scratch>>,
    /// A fork or an exec is on its way to Linux.
    pub is_begetting: AtomicBool,
    ending: AtomicBool,
}

impl Process {
    /// A process without threads, whose proxy mirrors `space`.
    pub fn create(id: u32, pid: u32, space: Arc<AddressSpace>) -> Arc<Self> {
        space.lock().add_mirror(id);
        let process = Arc::new(Self {
            id,
            pid,
            space: SpinLock::new(space),
            threads: SpinLock::default(),
            presence: Arc::default(),
            past_runtime: AtomicU64::new(0),
            children: SpinLock::default(),
            lender: SpinLock::default(),
            spares: SpinLock::default(),
            actions: SpinLock::default(),
            heeded_stops: AtomicU64::new(0),
            pending: Pending::new(id, 0),
            timers: SpinLock::default(),
            limits: SpinLock::default(),
            crash: SpinLock::default(),
            core_plan: SpinLock::default(),
            is_begetting: AtomicBool::new(false),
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

    pub fn usage(&self) -> Usage {
        Usage { runtime: self.runtime(), peak_resident_bytes: self.space().lock().peak_resident_bytes() }
    }

    fn usage_with_children(&self) -> Usage {
        let mut usage = self.usage();
        usage.add(*self.children.lock());
        usage
    }

    /// Keeps one thread, or all if `id` is 0, from the program until its twin runs again.
    pub fn hold(&self, id: u32) {
        for (_, thread) in self.threads.lock().range(id..=if id == 0 { u32::MAX } else { id }) {
            thread.held.store(true, SeqCst);
            thread.notify();
        }
        // This returns only when they have left user mode.
        self.space().translation.shoot_down(0..0);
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
        let (timers, lender) = (core::mem::take(&mut *self.timers.lock()), self.lender.lock().take());
        drop(timers);
        lender.iter().for_each(|thread| thread.wake());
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
    let main = by_pid(id).and_then(|process| process.thread(id));
    main.or_else(|_| all().iter().find_map(|process| process.thread(id).ok()).ok_or(ESRCH))
}

pub fn all() -> Vec<Arc<Process>> {
    PROCESSES.lock().values().cloned().collect()
}

pub fn proxy_has_gone(id: u32) {
    let Some(process) = by_id(id) else { return };
    process.end();
    let record = (process.pid, process.usage_with_children());
    {
        let mut remains = REMAINS.lock();
        remains.retain(|(pid, _)| *pid != process.pid);
        remains.truncate(MAX_REMAINS);
        remains.push_front(record);
    }
    PROCESSES.lock().remove(&id);
    process.space().lock().forget_mirror(id);
    let plan = process.core_plan.lock().take();
    drop(plan);
}

/// What a child and its own children have used. Linux may report its end before the module has.
pub fn usage_of(pid: u32) -> Usage {
    let recorded = || REMAINS.lock().iter().find(|(ended, _)| *ended == pid).map(|(_, usage)| *usage);
    by_pid(pid).map(|process| process.usage_with_children()).ok().or_else(recorded).unwrap_or_default()
}
