//! The scheduler: a queue for each core, and no tick.
//!
//! A task that wakes goes to an idle core if it may use one. A core's timer runs only while a task
//! sleeps on it or waits in its queue, so a core with one runnable thread takes no interrupt.

mod core_set;
mod timer;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use core::task::{Poll, Waker};

use async_task::{Builder, Runnable, ScheduleInfo, WithInfo};
pub use core_set::CoreSet;
use skerry_machine::cpu::{self, MAX_CORES};
use skerry_machine::{SpinLock, clock, link};
use spin::Once;
pub use timer::sleep_for;

use crate::host;

/// How long a thread may keep a core for which others wait.
pub const SLICE_NANOSECONDS: u64 = 3_000_000;
/// After this many of the kernel's jobs in a row, the next ones wait their turn behind the threads.
const MAX_URGENT_STREAK: usize = 32;
/// How long a thread runs at least before one of those jobs takes its core.
const LEAST_RUN_NANOSECONDS: u64 = 100_000;
const NEVER: u64 = u64::MAX;

static CORES: [Once<Box<Core>>; MAX_CORES] = [const { Once::new() }; MAX_CORES];
static CORE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Where a task may run.
pub struct Placement {
    pub allowed: SpinLock<CoreSet>,
    last_core: AtomicUsize,
    is_queued: AtomicBool,
    /// The kernel's own short jobs do not wait for a thread's slice to end.
    urgent: bool,
}

impl Placement {
    pub fn new(allowed: CoreSet) -> Arc<Self> {
        Arc::new(Self {
            allowed: SpinLock::new(allowed),
            last_core: cpu::current().into(),
            is_queued: false.into(),
            urgent: false,
        })
    }

    pub fn last_core(&self) -> usize {
        self.last_core.load(Relaxed)
    }

    /// Whether the task waits for a core.
    pub fn is_queued(&self) -> bool {
        self.is_queued.load(Relaxed)
    }
}

type Job = Runnable<Arc<Placement>>;

#[derive(Default)]
#[repr(align(128))]
struct Core {
    queue: SpinLock<VecDeque<Job>>,
    /// The jobs that are queued or running here.
    load: AtomicUsize,
    /// Something has changed since the running thread last asked `must_yield`.
    attention: AtomicBool,
    urgent_streak: AtomicUsize,
    slice_start: AtomicU64,
    busy_nanoseconds: AtomicU64,
    timers: timer::Timers,
}

fn core(index: usize) -> &'static Core {
    CORES[index].get().expect("the core has joined")
}

pub fn core_count() -> usize {
    CORE_COUNT.load(Acquire)
}

/// The nanoseconds that each core has spent on jobs that have since blocked or yielded.
pub fn busy_times() -> Vec<u64> {
    (0..core_count()).map(|index| core(index).busy_nanoseconds.load(Relaxed)).collect()
}

/// Cores join one at a time, in order.
pub fn add_this_core() {
    CORES[cpu::current()].call_once(Box::default);
    CORE_COUNT.store(cpu::current() + 1, Release);
}

/// Makes a task, and returns its waker and the function that starts it.
pub fn create(
    placement: Arc<Placement>,
    future: impl Future<Output = ()> + Send + 'static,
) -> (Waker, impl FnOnce()) {
    let (job, task) = Builder::new().metadata(placement).spawn(|_| future, WithInfo(enqueue));
    task.detach();
    (job.waker(), || job.schedule())
}

/// Starts a short job of the kernel's own.
pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Waker {
    let allowed = SpinLock::new(CoreSet::all());
    let (waker, start) = create(
        Arc::new(Placement {
            allowed,
            last_core: cpu::current().into(),
            is_queued: false.into(),
            urgent: true,
        }),
        future,
    );
    start();
    waker
}

fn enqueue(job: Job, info: ScheduleInfo) {
    let (here, placement) = (cpu::current(), job.metadata());
    let last = placement.last_core.load(Relaxed);
    // A job that yields still counts in the load of its core.
    let load = |index: usize| {
        core(index).load.load(Relaxed) - usize::from(info.woken_while_running && index == here)
    };
    let target = {
        let allowed = placement.allowed.lock();
        if allowed.contains(last) && load(last) == 0 {
            last
        } else if placement.urgent {
            // This core has been interrupted anyway, and another busy one must not be.
            allowed.iter().find(|&index| load(index) == 0).unwrap_or(here)
        } else {
            allowed.iter().min_by_key(|&index| (load(index), index != last)).unwrap_or(here)
        }
    };
    placement.is_queued.store(true, Relaxed);
    let core = core(target);
    core.load.fetch_add(1, Relaxed);
    if placement.urgent && core.urgent_streak.load(Relaxed) < MAX_URGENT_STREAK {
        core.queue.lock().push_front(job);
    } else {
        core.queue.lock().push_back(job);
    }
    alert(target);
}

/// Makes a core look at its queue and at its thread's affinity.
pub fn alert(index: usize) {
    core(index).attention.store(true, SeqCst);
    if index != cpu::current() {
        cpu::interrupt(index);
    }
}

/// Serves whatever may have interrupted this core.
pub fn serve_events() {
    let core = core(cpu::current());
    cpu::relax();
    host::poll();
    core.timers.expire();
    core.attention.store(true, Relaxed);
}

/// Runs one job until it blocks. Returns whether there was one.
pub fn run_next() -> bool {
    serve_events();
    let here = cpu::current();
    let (core, published) = (core(here), &link::control().busy[here]);
    let own = core.queue.lock().pop_front();
    let Some(job) = own.or_else(|| steal(here)) else { return false };
    job.metadata().last_core.store(here, Relaxed);
    job.metadata().is_queued.store(false, Relaxed);
    core.urgent_streak
        .store(if job.metadata().urgent { core.urgent_streak.load(Relaxed) + 1 } else { 0 }, Relaxed);
    let (start, busy) = (clock::monotonic(), core.busy_nanoseconds.load(Relaxed));
    core.slice_start.store(start, Relaxed);
    published.store((start - busy) << 1 | 1, Relaxed);
    job.run();
    let busy = busy + clock::monotonic().saturating_sub(start);
    core.busy_nanoseconds.store(busy, Relaxed);
    published.store(busy << 1, Relaxed);
    core.load.fetch_sub(1, Relaxed);
    true
}

fn steal(here: usize) -> Option<Job> {
    (0..core_count()).map(core).filter(|other| other.load.load(Relaxed) > 1).find_map(|other| {
        let mut queue = other.queue.lock();
        let position = queue.iter().position(|job| job.metadata().allowed.lock().contains(here))?;
        other.load.fetch_sub(1, Relaxed);
        core(here).load.fetch_add(1, Relaxed);
        queue.remove(position)
    })
}

pub fn idle() {
    core(cpu::current()).timers.arm(NEVER);
    cpu::halt();
}

/// A thread asks this before it returns to its program. If it may go on, the core's timer is set.
#[inline]
pub fn must_yield(placement: &Placement) -> bool {
    let here = cpu::current();
    let core = core(here);
    core.attention.load(Relaxed) && reconsider(core, here, placement)
}

#[cold]
fn reconsider(core: &Core, here: usize, placement: &Placement) -> bool {
    // A swap, so that what was announced with the flag is seen below.
    core.attention.swap(false, SeqCst);
    let slice_end = match core.queue.lock().front() {
        None => NEVER,
        Some(job) if job.metadata().urgent => core.slice_start.load(Relaxed) + LEAST_RUN_NANOSECONDS,
        Some(_) => core.slice_start.load(Relaxed) + SLICE_NANOSECONDS,
    };
    if (slice_end != NEVER && slice_end <= clock::monotonic()) || !placement.allowed.lock().contains(here) {
        return true;
    }
    core.timers.arm(slice_end);
    false
}

/// Lets the other jobs of this core run, if there are any.
pub async fn give_way() {
    if core(cpu::current()).load.load(Relaxed) > 1 {
        yield_now().await;
    }
}

pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        if core::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Long work in the kernel calls this now and then, so that it keeps nobody waiting.
pub async fn pause() {
    serve_events();
    give_way().await;
}

/// Awaits `future`, unless `other` is ready first.
pub async fn unless<T>(future: impl Future<Output = T>, other: impl Future<Output = ()>) -> Option<T> {
    let (mut future, mut other) = (core::pin::pin!(future), core::pin::pin!(other));
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending => other.as_mut().poll(context).map(|()| None),
    })
    .await
}

/// Waits for a condition. Whoever makes it true must wake the task.
pub fn until(mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    poll_fn(move |_| if condition() { Poll::Ready(()) } else { Poll::Pending })
}
