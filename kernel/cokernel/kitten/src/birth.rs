//! The process that a fork or an exec makes.
//!
//! Linux forks or executes the proxy, and so does all that concerns descriptors, credentials and pids.
//! The new proxy then announces itself. An exec thus ends one `Process` and starts another with its pid.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use skerry_abi::message::{DOWN_LAUNCH, Message};
use skerry_machine::SpinLock;
use skerry_machine::user::Context;

use crate::caller::{Caller, Inherited};
use crate::errno::{ESRCH, Result};
use crate::limits::Limits;
use crate::memory::AddressSpace;
use crate::process::Process;
use crate::sched::{self, CoreSet};
use crate::seccomp::Filters;
use crate::signal::Actions;
use crate::thread::Thread;

/// Is given the module's id and the pid of the new process, or `None` if there will be none.
type Delivery = Box<dyn FnOnce(Option<(u32, u32)>) + Send>;

static EXPECTED: SpinLock<BTreeMap<u64, Delivery>> = SpinLock::new(BTreeMap::new());

/// What a new process takes over from the thread that makes it.
pub struct Heritage {
    pub actions: Actions,
    limits: Limits,
    allowed: CoreSet,
    mask: u64,
    filters: Filters,
    inherited: Inherited,
}

impl Heritage {
    pub fn of(caller: &Caller) -> Self {
        let (thread, process) = (&caller.thread, caller.process());
        let (actions, limits) = (process.actions.lock().clone(), process.limits.lock().clone());
        let (allowed, filters) = (*thread.placement.allowed.lock(), thread.filters.lock().clone());
        Self {
            actions,
            limits,
            allowed,
            mask: thread.mask.load(Relaxed),
            filters,
            inherited: caller.inherited.clone(),
        }
    }

    /// The new process's only thread, not yet started.
    pub fn bestow(self, (id, pid): (u32, u32), space: Arc<AddressSpace>, context: Context) -> Caller {
        let process = Process::create(id, pid, space);
        process.set_actions(self.actions);
        *process.limits.lock() = self.limits;
        process.apply_limits();
        let thread = Thread::new(pid, process, self.allowed, self.mask);
        *thread.filters.lock() = self.filters;
        Caller::new(thread, context, self.inherited)
    }
}

impl Caller {
    /// Sends `UP_FORK` or `UP_EXEC`. `delivery` runs before any message for the new process is read.
    pub async fn beget(&self, kind: u64, [first, second]: [u64; 2], delivery: Delivery) -> Result {
        static TOKENS: AtomicU64 = AtomicU64::new(1);

        // One at a time, or a child would inherit its sibling's descriptor, and hide that sibling's failure.
        while self.process().is_begetting.swap(true, Acquire) {
            sched::sleep_for(100_000).await;
        }
        // An exec must not carry a process past its fatal signal.
        if self.process().is_ending() {
            self.process().is_begetting.store(false, Release);
            return Err(ESRCH);
        }
        let token = TOKENS.fetch_add(1, Relaxed);
        EXPECTED.lock().insert(token, delivery);
        let mut reply = self.ask_twin(self.for_twin(kind, [token, first, second]));
        let answer = (&mut reply).await;
        self.process().is_begetting.store(false, Release);
        // If the proxy has ended, it may have left a successor, and the module will say.
        if answer.is_err_and(|errno| errno != ESRCH || reply.was_never_begun()) {
            let refused = EXPECTED.lock().remove(&token);
            drop(refused);
        }
        Ok(answer?[0])
    }
}

/// Serves a `DOWN_LAUNCH` with a token, or a `DOWN_STILLBORN`.
pub fn conclude(message: &Message) {
    let delivery = EXPECTED.lock().remove(&message.token);
    if let Some(delivery) = delivery {
        delivery((u64::from(message.kind) == DOWN_LAUNCH).then_some((message.process, message.thread)));
    }
}
