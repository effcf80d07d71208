//! Sleeping. Each core keeps the deadlines of the tasks that went to sleep on it.

use alloc::collections::BTreeMap;
use core::pin::Pin;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll, Waker};

use skerry_machine::{SpinLock, clock, cpu};

use super::NEVER;

/// Set as the armed deadline when the hardware's state is not known.
const UNKNOWN: u64 = 0;

#[derive(Default)]
pub struct Timers {
    /// By deadline, and by the sleeper's address to tell equal ones apart.
    sleepers: SpinLock<BTreeMap<(u64, usize), Waker>>,
    armed: AtomicU64,
}

impl Timers {
    pub fn expire(&self) {
        if self.armed.load(Relaxed) == NEVER && self.sleepers.lock().is_empty() {
            return;
        }
        // The hardware may have fired a little early, so it is always set again.
        self.armed.store(UNKNOWN, Relaxed);
        let now = clock::monotonic();
        while let Some(waker) = self.take_due(now) {
            waker.wake();
        }
    }

    fn take_due(&self, now: u64) -> Option<Waker> {
        self.sleepers.lock().first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }

    /// Sets the core's timer for the first sleeper, or for `latest` if that is sooner.
    pub fn arm(&self, latest: u64) {
        let deadline = self.sleepers.lock().first_key_value().map_or(NEVER, |(key, _)| key.0).min(latest);
        if self.armed.swap(deadline, Relaxed) != deadline {
            cpu::set_timer((deadline != NEVER).then(|| deadline.saturating_sub(clock::monotonic())));
        }
    }
}

pub struct Sleep {
    deadline: u64,
    /// The timers that hold this sleeper, and its key there.
    entry: Option<(&'static Timers, (u64, usize))>,
}

/// Sleeps until the monotonic clock has reached `deadline`.
fn sleep_until(deadline: u64) -> Sleep {
    Sleep { deadline, entry: None }
}

pub fn sleep_for(nanoseconds: u64) -> Sleep {
    sleep_until(clock::monotonic().saturating_add(nanoseconds))
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if self.deadline == NEVER {
            return Poll::Pending;
        }
        if clock::monotonic() >= self.deadline {
            return Poll::Ready(());
        }
        // Another core's counter may run a little ahead, and have woken us too soon for this one.
        self.cancel();
        let (timers, key) = (&super::core(cpu::current()).timers, (self.deadline, &raw const *self as usize));
        timers.sleepers.lock().insert(key, context.waker().clone());
        self.entry = Some((timers, key));
        Poll::Pending
    }
}

impl Sleep {
    fn cancel(&mut self) {
        if let Some((timers, key)) = self.entry.take() {
            timers.sleepers.lock().remove(&key);
        }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.cancel();
    }
}
