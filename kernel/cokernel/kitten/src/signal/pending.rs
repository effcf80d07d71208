//! The signals that wait for a thread or a process.

use alloc::collections::VecDeque;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use linux_raw_sys::general::{SI_USER, SIGBUS, SIGFPE, SIGILL, SIGRTMIN, SIGSEGV, SIGSYS, SIGTRAP};
use skerry_abi::message::{Message, UP_PENDING};
use skerry_machine::SpinLock;

use super::{Info, bit};
use crate::errno::{EAGAIN, Result, require};
use crate::host;
use crate::memory::ensure_kernel_memory;

/// Faults come first, so that their handlers see the registers of the faulting instruction.
const FAULTS: u64 = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGTRAP) | bit(SIGFPE) | bit(SIGSYS);
/// The queue is one allocation, so it is bounded whatever `RLIMIT_SIGPENDING` says.
const MAX_QUEUED: u64 = 16_000;

/// The signals that any signal descriptor in the enclave has been opened for.
pub(super) static WATCHED: AtomicU64 = AtomicU64::new(0);

pub struct Pending {
    /// The module's id of the process, and the thread or 0.
    owner: (u32, u32),
    /// The signals in the queue. It changes under the queue's lock.
    set: AtomicU64,
    queue: SpinLock<VecDeque<Info>>,
}

impl Pending {
    pub fn new(process: u32, thread: u32) -> Self {
        Self { owner: (process, thread), set: AtomicU64::new(0), queue: SpinLock::default() }
    }

    /// The caller holds the queue's lock, so that Linux hears of changes in their order.
    fn change_set(&self, set: u64) {
        if (self.set.swap(set, SeqCst) ^ set) & WATCHED.load(SeqCst) != 0 {
            self.tell_linux();
        }
    }

    fn tell_linux(&self) {
        let (process, thread) = self.owner;
        host::tell(Message { process, thread, ..host::message(UP_PENDING, [self.set()]) });
    }

    pub(super) fn publish(&self) {
        let _queue = self.queue.lock();
        self.tell_linux();
    }

    /// Takes over the signals of `other`.
    pub fn absorb(&self, other: &Self) {
        while let Some(info) = other.take(!0) {
            // They had room where they were.
            let _ = self.add(info, MAX_QUEUED);
        }
    }

    #[inline]
    pub fn set(&self) -> u64 {
        self.set.load(SeqCst)
    }

    /// A standard signal is pending once at most. Real-time signals queue, up to `limit`.
    pub fn add(&self, info: Info, limit: u64) -> Result<()> {
        let mut queue = self.queue.lock();
        let (signal, is_timer) = (info.signal(), info.timer_id().is_some());
        let is_repeat = self.set() & bit(signal) != 0;
        let has_room = (queue.len() as u64) < limit.min(MAX_QUEUED) && ensure_kernel_memory().is_ok();
        if is_repeat && ((signal < SIGRTMIN && !is_timer) || (!has_room && info.code() == SI_USER as i32)) {
            return Ok(());
        }
        require(has_room || signal < SIGRTMIN || info.code() == SI_USER as i32, EAGAIN)?;
        queue.try_reserve(1).or(Err(EAGAIN))?;
        queue.push_back(info);
        self.change_set(self.set() | bit(signal));
        Ok(())
    }

    /// Takes the lowest signal of `wanted`, and the oldest of that number.
    pub fn take(&self, wanted: u64) -> Option<Info> {
        if self.set() & wanted == 0 {
            return None;
        }
        let mut queue = self.queue.lock();
        let ready = self.set() & wanted;
        let signal = if ready & FAULTS != 0 { ready & FAULTS } else { ready }.trailing_zeros() + 1;
        let position = queue.iter().position(|info| info.signal() == signal)?;
        let taken = queue.remove(position);
        if !queue.range(position..).any(|info| info.signal() == signal) {
            self.change_set(self.set() & !bit(signal));
        }
        taken
    }

    pub fn discard(&self, set: u64) {
        let mut queue = self.queue.lock();
        queue.retain(|info| bit(info.signal()) & set == 0);
        self.change_set(self.set() & !set);
    }

    /// Changes the waiting signal of a timer. Returns whether there is one.
    pub fn update_timer(&self, id: u32, update: impl FnOnce(&mut Info)) -> bool {
        self.queue.lock().iter_mut().find(|info| info.timer_id() == Some(id)).map(update).is_some()
    }
}

#[cfg(test)]
mod tests {
    use linux_raw_sys::general::{SI_QUEUE, SIGHUP, SIGUSR1};

    use super::*;

    fn queued(signal: u32, sender: u32) -> Info {
        Info::from_process(signal, SI_QUEUE, sender, 0)
    }

    #[test]
    fn faults_come_first_then_low_numbers_and_only_real_time_signals_repeat() {
        let _machine = crate::testing::machine();
        let pending = Pending::new(0, 0);
        let sent = [(40, 1), (SIGUSR1, 2), (SIGUSR1, 3), (40, 4), (SIGHUP, 5), (SIGSEGV, 6)];
        sent.into_iter().for_each(|(signal, sender)| pending.add(queued(signal, sender), 10).unwrap());
        assert_eq!(pending.take(bit(41)), None);
        let expected = [(SIGSEGV, 6), (SIGHUP, 5), (SIGUSR1, 2), (40, 1), (40, 4)];
        assert!(
            std::iter::from_fn(|| pending.take(!0))
                .eq(expected.map(|(signal, sender)| queued(signal, sender)))
        );
        assert_eq!(pending.set(), 0);
    }

    #[test]
    fn a_full_queue_refuses_real_time_signals_only() {
        let _machine = crate::testing::machine();
        let pending = Pending::new(0, 0);
        assert_eq!(
            [40, 40, SIGHUP].map(|signal| pending.add(queued(signal, 1), 1)),
            [Ok(()), Err(EAGAIN), Ok(())]
        );
    }
}
