//! Clocks, and the time structures of Linux's ABI. Inside the kernel, time is nanoseconds in a `u64`.

mod timer;

use alloc::sync::{Arc, Weak};

use linux_raw_sys::general::*;
use skerry_machine::clock;
pub use timer::{Setting, Target, Timer, Timers};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::caller::Caller;
use crate::errno::{EINVAL, Result, require};
use crate::process::{self, Process};
use crate::sched;
use crate::thread::Thread;

pub const SECOND: u64 = 1_000_000_000;
/// The unit of `times` and of `/proc`.
pub const TICK: u64 = SECOND / 100;
/// How closely a wait follows a CPU clock.
const CPU_CLOCK_STEP: u64 = 500_000;

/// A `timespec`, or a `timeval` if the fraction counts microseconds.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Time<const UNIT: u64>([u64; 2]);

pub type Timespec = Time<1>;
pub type Timeval = Time<1000>;

impl<const UNIT: u64> Time<UNIT> {
    pub fn new(nanoseconds: u64) -> Self {
        Self([nanoseconds / SECOND, nanoseconds % SECOND / UNIT])
    }

    pub fn nanoseconds(self) -> Result {
        let [seconds, fraction] = self.0;
        require(seconds as i64 >= 0 && fraction < SECOND / UNIT, EINVAL)?;
        Ok(seconds.saturating_mul(SECOND).saturating_add(fraction * UNIT))
    }
}

#[derive(Clone)]
pub enum Clock {
    Realtime,
    Monotonic,
    Boottime,
    Tai,
    Process(Weak<Process>),
    Thread(Weak<Thread>),
}

impl Clock {
    pub fn from_id(caller: &Caller, id: u64) -> Result<Self> {
        /// A negative id holds a process or thread id, this flag, and the kind of CPU time.
        const OF_THREAD: i32 = 4;

        let (process, id) = (caller.process(), id as i32);
        if id < 0 {
            require(id & 3 != 3, EINVAL)?;
            return match (!(id >> 3) as u32, id & OF_THREAD != 0) {
                (0, true) => Ok(Self::Thread(Arc::downgrade(&caller.thread))),
                (0, false) => Ok(Self::Process(Arc::downgrade(process))),
                (thread, true) => process.thread(thread).map(|thread| Self::Thread(Arc::downgrade(&thread))),
                (pid, false) => process::by_pid(pid).map(|process| Self::Process(Arc::downgrade(&process))),
            }
            .or(Err(EINVAL));
        }
        Ok(match id as u32 {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE => Self::Realtime,
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE => Self::Monotonic,
            CLOCK_BOOTTIME => Self::Boottime,
            CLOCK_TAI => Self::Tai,
            CLOCK_PROCESS_CPUTIME_ID => Self::Process(Arc::downgrade(process)),
            CLOCK_THREAD_CPUTIME_ID => Self::Thread(Arc::downgrade(&caller.thread)),
            _ => return Err(EINVAL),
        })
    }

    /// The clock of something that has ended reads 0.
    pub fn now(&self) -> u64 {
        match self {
            Self::Realtime => clock::realtime(),
            Self::Monotonic => clock::monotonic(),
            Self::Boottime => clock::boottime(),
            Self::Tai => clock::tai(),
            Self::Process(process) => process.upgrade().map_or(0, |process| process.runtime()),
            Self::Thread(thread) => thread.upgrade().map_or(0, |thread| thread.runtime()),
        }
    }

    /// Sleeps for as long as the clock needs at least, and then looks again.
    pub async fn reach(&self, deadline: u64) {
        while let Some(left @ 1..) = deadline.checked_sub(self.now()) {
            sched::sleep_for(match self {
                _ if deadline == u64::MAX => u64::MAX,
                Self::Process(_) => (left / sched::core_count() as u64).max(CPU_CLOCK_STEP),
                Self::Thread(_) => left.max(CPU_CLOCK_STEP),
                _ => left,
            })
            .await;
        }
    }
}
