//! Timers that raise signals: POSIX timers, interval timers, and the limit on CPU time.
//! Each setting of a timer is one task, which ends when the timer is set again or dropped.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use core::task::Waker;

use linux_raw_sys::general::*;
use skerry_machine::SpinLock;

use super::{Clock, SECOND};
use crate::errno::{EINVAL, Result};
use crate::limits::{Limit, UNLIMITED};
use crate::process::Process;
use crate::sched;
use crate::signal::Info;
use crate::thread::Thread;

/// A periodic timer fires no more often than this, and counts the rest as overruns.
const SHORTEST_PERIOD: u64 = 100_000;

#[derive(Default)]
pub struct Timers {
    pub posix: BTreeMap<u32, Timer>,
    pub next_id: u32,
    /// By `ITIMER_` number.
    interval: [Option<Timer>; 3],
    cpu_limits: [Option<Timer>; 2],
}

/// Who gets the signal.
#[derive(Clone)]
pub enum Target {
    Nobody,
    Process(Weak<Process>),
    Thread(Weak<Thread>),
}

/// The time to the next expiry, which is 0 if the timer is off, and the period.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    pub value: u64,
    pub period: u64,
}

#[derive(Default)]
struct State {
    deadline: Option<u64>,
    period: u64,
    /// Tells a task that its setting has been replaced.
    generation: u64,
    task: Option<Waker>,
    /// The overruns of the newest signal, and of the one before it.
    overruns: [u32; 2],
}

struct Shared {
    clock: Clock,
    target: Target,
    info: Info,
    state: SpinLock<State>,
}

pub struct Timer(Arc<Shared>);

impl Timer {
    pub fn new(clock: Clock, target: Target, info: Info) -> Self {
        Self(Arc::new(Shared { clock, target, info, state: SpinLock::default() }))
    }

    pub fn get(&self) -> Setting {
        let (now, state) = (self.0.clock.now(), self.0.state.lock());
        Setting {
            value: state.deadline.map_or(0, |deadline| deadline.saturating_sub(now).max(1)),
            period: state.period,
        }
    }

    pub fn set(&self, setting: Setting, is_absolute: bool) {
        let start = if is_absolute { 0 } else { self.0.clock.now() };
        let deadline = (setting.value != 0).then(|| start.saturating_add(setting.value));
        let mut state = self.0.state.lock();
        let generation = state.generation + 1;
        let task = deadline.map(|_| sched::spawn(self.0.clone().run(generation)));
        let period = deadline.map_or(0, |_| setting.period);
        let old =
            core::mem::replace(&mut *state, State { deadline, period, generation, task, overruns: [0; 2] });
        old.task.into_iter().for_each(Waker::wake);
    }

    /// The overruns of the signal that was delivered last.
    pub fn overruns(&self) -> u32 {
        let state = self.0.state.lock();
        state.overruns[usize::from(self.0.update_waiting(|_| ()))]
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.set(Setting::default(), true);
    }
}

impl Shared {
    async fn run(self: Arc<Self>, generation: u64) {
        let is_replaced = || self.state.lock().generation != generation;
        let mut next = self.state.lock().deadline;
        while let Some(deadline) = next.filter(|_| !is_replaced()) {
            next = match sched::unless(self.clock.reach(deadline), sched::until(is_replaced)).await {
                Some(()) => self.fire(generation),
                None => None,
            };
        }
    }

    /// Raises the signal, and returns when to do so again.
    fn fire(&self, generation: u64) -> Option<u64> {
        let now = self.clock.now();
        let mut state = self.state.lock();
        let deadline = state.deadline.filter(|_| state.generation == generation)?;
        let missed = now.saturating_sub(deadline).checked_div(state.period).unwrap_or(0);
        state.deadline =
            (state.period != 0).then(|| deadline.saturating_add((missed + 1).saturating_mul(state.period)));

        let capped = |overruns: u64| overruns.min(i32::MAX as u64) as u32;
        let [newest, before] = state.overruns;
        let piled_up = capped(u64::from(newest) + missed + 1);
        if self.update_waiting(|info| info.set_overrun(piled_up)) {
            state.overruns = [piled_up, before];
        } else if self.send(capped(missed)) {
            state.overruns = [capped(missed), newest];
        }
        state.deadline.map(|next| next.max(now + SHORTEST_PERIOD))
    }

    fn update_waiting(&self, update: impl FnOnce(&mut Info)) -> bool {
        match (&self.target, self.info.timer_id()) {
            (Target::Process(process), Some(id)) => {
                process.upgrade().is_some_and(|process| process.pending.update_timer(id, update))
            }
            (Target::Thread(thread), Some(id)) => {
                thread.upgrade().is_some_and(|thread| thread.pending.update_timer(id, update))
            }
            _ => false,
        }
    }

    /// Returns false if this expiry is lost, because its signal is ignored or the queue is full.
    fn send(&self, overruns: u32) -> bool {
        let mut info = self.info;
        if info.timer_id().is_some() {
            info.set_overrun(overruns);
        }
        let sent = match &self.target {
            Target::Nobody => None,
            Target::Process(process) => process.upgrade().map(|process| process.send(info)),
            Target::Thread(thread) => thread.upgrade().map(|thread| thread.send(info)),
        };
        matches!(sent, Some(Ok(true)))
    }
}

impl Process {
    /// Reads an interval timer, and then sets it if asked.
    pub fn swap_interval_timer(self: &Arc<Self>, which: u32, setting: Option<Setting>) -> Result<Setting> {
        let process = Arc::downgrade(self);
        let (clock, signal) = match which {
            ITIMER_REAL => (Clock::Monotonic, SIGALRM),
            ITIMER_VIRTUAL => (Clock::Process(process.clone()), SIGVTALRM),
            ITIMER_PROF => (Clock::Process(process.clone()), SIGPROF),
            _ => return Err(EINVAL),
        };
        let mut timers = self.timers.lock();
        let timer = timers.interval[which as usize]
            .get_or_insert_with(|| Timer::new(clock, Target::Process(process), Info::from_kernel(signal)));
        let before = timer.get();
        setting.inspect(|setting| timer.set(*setting, false));
        Ok(before)
    }

    /// `SIGXCPU` at the soft limit and each second after it, and `SIGKILL` at the hard one.
    pub fn limit_cpu_time(self: &Arc<Self>, limit: Limit) {
        let timers = [(limit.soft, SIGXCPU), (limit.hard, SIGKILL)].map(|(seconds, signal)| {
            (seconds != UNLIMITED).then(|| {
                let process = Arc::downgrade(self);
                let timer = Timer::new(
                    Clock::Process(process.clone()),
                    Target::Process(process),
                    Info::from_kernel(signal),
                );
                timer.set(Setting { value: seconds.max(1).saturating_mul(SECOND), period: SECOND }, true);
                timer
            })
        });
        self.timers.lock().cpu_limits = timers;
    }
}
