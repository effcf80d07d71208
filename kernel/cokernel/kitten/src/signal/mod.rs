//! Signals: what they carry, what a process does with each, and sending them.
//!
//! A sender queues the signal and notifies one thread that accepts it. A thread that stops accepting a
//! pending signal passes that duty on. Sets are bit masks, with signal 1 in the lowest bit.

mod deliver;
mod descriptor;
mod info;
mod pending;

use core::sync::atomic::Ordering::SeqCst;

pub use info::Info;
use linux_raw_sys::general::*;
pub use pending::Pending;
use skerry_abi::message::HANDLER_FORWARDS;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::errno::Result;
use crate::process::Process;
use crate::thread::Thread;

pub const LAST: u32 = 64;
pub const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
const STOPPING: u64 = bit(SIGSTOP) | bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);
const FROM_TERMINALS: [u32; 2] = [SIGTTIN, SIGTTOU];
const IGNORED_BY_DEFAULT: u64 = bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH);

const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;

pub const fn bit(signal: u32) -> u64 {
    1 << (signal - 1)
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

impl Action {
    /// As much of the action as Linux must know. It reaps children, and stops those who misuse a terminal.
    pub fn for_linux(&self, signal: u32) -> [u64; 2] {
        match signal {
            SIGCHLD => {
                [u64::from(self.handler == IGNORE), self.flags & u64::from(SA_NOCLDSTOP | SA_NOCLDWAIT)]
            }
            SIGTTIN | SIGTTOU if self.handler > IGNORE => [HANDLER_FORWARDS, 0],
            _ => [DEFAULT, 0],
        }
    }

    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }
}

#[derive(Clone)]
pub struct Actions([Action; LAST as usize]);

impl Default for Actions {
    fn default() -> Self {
        Self::ignoring(0)
    }
}

impl Actions {
    pub fn ignoring(set: u64) -> Self {
        Self(core::array::from_fn(|index| Action { handler: set >> index & IGNORE, ..Action::default() }))
    }

    /// What is left after an exec.
    pub fn without_handlers(&self) -> Self {
        Self::ignoring(self.ignored_and_caught().0)
    }

    pub fn ignored_and_caught(&self) -> (u64, u64) {
        let set = |chosen: fn(u64) -> bool| {
            (1..)
                .zip(&self.0)
                .filter(|(_, action)| chosen(action.handler))
                .map(|(signal, _)| bit(signal))
                .sum()
        };
        (set(|handler| handler == IGNORE), set(|handler| handler > IGNORE))
    }

    pub fn of(&mut self, signal: u32) -> &mut Action {
        &mut self.0[signal as usize - 1]
    }
}

impl Process {
    /// Whether delivering the signal would do nothing. Only a handler makes a signal matter to process 1.
    fn ignores(&self, signal: u32, action: &Action) -> bool {
        action.handler == IGNORE
            || (action.handler == DEFAULT && (self.pid == 1 || IGNORED_BY_DEFAULT & bit(signal) != 0))
    }

    pub fn set_actions(&self, actions: Actions) {
        *self.actions.lock() = actions;
        self.note_stops();
    }

    fn note_stops(&self) {
        let mut actions = self.actions.lock();
        let stops = FROM_TERMINALS.into_iter().filter(|signal| actions.of(*signal).handler != IGNORE);
        self.heeded_stops.store(stops.map(bit).sum(), SeqCst);
    }

    /// Installs an action, and returns the one before.
    pub fn set_action(&self, signal: u32, action: Action) -> Action {
        let action = Action { mask: action.mask & !UNBLOCKABLE, ..action };
        let old = core::mem::replace(self.actions.lock().of(signal), action);
        self.note_stops();
        if action.handler == IGNORE || (action.handler == DEFAULT && IGNORED_BY_DEFAULT & bit(signal) != 0) {
            self.discard(bit(signal));
        }
        old
    }

    fn discard(&self, set: u64) {
        self.pending.discard(set);
        self.threads.lock().values().for_each(|thread| thread.pending.discard(set));
    }

    /// Queues a signal in `pending`, unless it would do nothing. Returns whether it did.
    fn queue(&self, pending: &Pending, info: Info, is_held: bool) -> Result<bool> {
        let signal = info.signal();
        match signal {
            SIGCONT => self.discard(STOPPING),
            _ if STOPPING & bit(signal) != 0 => self.discard(bit(SIGCONT)),
            _ => {}
        }
        let action = *self.actions.lock().of(signal);
        // A blocked signal waits, since the action may change before it is unblocked.
        if !is_held && !info.is_irresistible() && self.ignores(signal, &action) {
            return Ok(false);
        }
        let limit = self.limits.lock().get(RLIMIT_SIGPENDING).soft;
        pending.add(info, limit).map(|()| true)
    }

    /// Returns whether the signal was queued, which an ignored one is not.
    pub fn send(&self, info: Info) -> Result<bool> {
        let signal = info.signal();
        let (is_held, profiled) = {
            let threads = self.threads.lock();
            // The main thread's mask decides, as in Linux, unless another thread waits for the signal.
            let main = threads.get(&self.pid).or(threads.values().next());
            let is_awaited = threads.values().any(|thread| thread.awaited.load(SeqCst) & bit(signal) != 0);
            // A profiler wants to interrupt a thread that is using the time.
            let running = threads.values().find(|thread| {
                matches!(signal, SIGPROF | SIGVTALRM) && thread.is_running() && !thread.holds(signal)
            });
            (is_awaited || main.is_none_or(|thread| thread.holds(signal)), running.cloned())
        };
        if let Some(thread) = profiled {
            return thread.send(info);
        }
        let is_queued = self.queue(&self.pending, info, is_held)?;
        if is_queued {
            self.retarget(bit(signal));
        }
        Ok(is_queued)
    }

    /// Notifies a thread for each of these pending signals: the main thread, if it accepts the signal.
    pub fn retarget(&self, mut set: u64) {
        let threads = self.threads.lock();
        for thread in threads.get(&self.pid).into_iter().chain(threads.values()) {
            let accepted = set & (!thread.mask.load(SeqCst) | thread.awaited.load(SeqCst));
            if accepted != 0 {
                thread.notify();
                set &= !accepted;
            }
        }
    }
}

impl Thread {
    fn holds(&self, signal: u32) -> bool {
        self.mask.load(SeqCst) & bit(signal) != 0
    }

    pub fn send(&self, info: Info) -> Result<bool> {
        let is_queued = self.process.queue(&self.pending, info, self.holds(info.signal()))?;
        if is_queued {
            self.notify();
        }
        Ok(is_queued)
    }

    /// Only the thread itself calls this. It returns the mask before.
    pub fn set_mask(&self, mask: u64) -> u64 {
        let old = self.mask.swap(mask & !UNBLOCKABLE, SeqCst);
        let declined = self.process.pending.set() & mask & !old;
        if declined != 0 {
            self.process.retarget(declined);
        }
        old
    }

    /// Takes the next pending signal of `set`.
    pub fn take_signal(&self, set: u64) -> Option<Info> {
        self.pending.take(set).or_else(|| self.process.pending.take(set))
    }
}
