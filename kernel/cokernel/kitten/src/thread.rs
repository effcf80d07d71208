//! What other threads can see of a thread. The rest is in its `Caller`.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::future::poll_fn;
use core::pin::Pin;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use core::task::Waker;

use skerry_machine::user::ExtendedState;
use skerry_machine::{SpinLock, clock, cpu};
use spin::Once;

use crate::process::Process;
use crate::sched::{self, CoreSet, Placement};
use crate::seccomp::Filters;
use crate::signal::Pending;

/// All that a thread does. It is boxed, since a thread's calls start the lives of others.
pub type Life = Pin<Box<dyn Future<Output = ()> + Send>>;

const NOT_RUNNING: usize = usize::MAX;

#[derive(Default)]
struct Runtime {
    past: u64,
    running_since: Option<u64>,
}

pub struct Thread {
    pub id: u32,
    pub process: Arc<Process>,
    pub placement: Arc<Placement>,
    /// The signals that it blocks, and those that it waits for in `sigtimedwait`.
    pub mask: AtomicU64,
    pub awaited: AtomicU64,
    pub pending: Pending,
    /// Linux has stopped or frozen its twin.
    pub held: AtomicBool,
    pub robust_list: AtomicU64,
    /// Another thread may replace these, and then sets the flag.
    pub filters: SpinLock<Filters>,
    pub filters_changed: AtomicBool,
    waker: Once<Waker>,
    running_on: AtomicUsize,
    runtime: SpinLock<Runtime>,
}

impl Thread {
    pub fn new(id: u32, process: Arc<Process>, allowed: CoreSet, mask: u64) -> Arc<Self> {
        Arc::new(Self {
            id,
            pending: Pending::new(process.id, id),
            held: AtomicBool::new(false),
            process,
            placement: Placement::new(allowed),
            mask: AtomicU64::new(mask),
            awaited: AtomicU64::new(0),
            robust_list: AtomicU64::new(0),
            filters: SpinLock::default(),
            filters_changed: AtomicBool::new(true),
            waker: Once::new(),
            running_on: AtomicUsize::new(NOT_RUNNING),
            runtime: SpinLock::default(),
        })
    }

    /// Runs `life` as this thread. While it runs, the core's registers hold its extended state.
    pub fn start(self: Arc<Self>, mut state: ExtendedState, mut life: Life) {
        let thread = self.clone();
        let on_core = poll_fn(move |context| {
            state.load();
            thread.runtime.lock().running_since = Some(clock::monotonic());
            // Pairs with `notify`: either it sees the core, or the thread sees what it was told.
            thread.running_on.store(cpu::current(), SeqCst);
            let outcome = life.as_mut().poll(context);
            thread.running_on.store(NOT_RUNNING, Relaxed);
            let mut runtime = thread.runtime.lock();
            *runtime = Runtime { past: runtime.total(), running_since: None };
            state.save();
            outcome
        });
        let (waker, start) = sched::create(self.placement.clone(), on_core);
        self.waker.call_once(|| waker);
        start();
    }

    /// Makes the thread look for work, whether it sleeps or runs its program.
    pub fn notify(&self) {
        let core = self.running_on.load(SeqCst);
        if core == cpu::current() {
            // It is the caller, or was interrupted for the caller, and looks before it goes on.
            return;
        }
        if core != NOT_RUNNING {
            sched::alert(core);
        }
        self.wake();
    }

    pub fn is_running(&self) -> bool {
        self.running_on.load(Relaxed) != NOT_RUNNING
    }

    pub fn wake(&self) {
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }

    /// Whether it must take a signal or leave.
    #[inline]
    pub fn has_work(&self) -> bool {
        let pending = self.pending.set() | self.process.pending.set();
        pending & !self.mask.load(Relaxed) != 0 || self.process.is_ending()
    }

    /// Awaits `future`, unless the thread has work first.
    pub async fn interruptible<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        sched::unless(future, sched::until(|| self.has_work())).await
    }

    /// Its CPU time, in nanoseconds.
    pub fn runtime(&self) -> u64 {
        self.runtime.lock().total()
    }
}

impl Runtime {
    fn total(&self) -> u64 {
        self.past + self.running_since.map_or(0, |since| clock::monotonic().saturating_sub(since))
    }
}
