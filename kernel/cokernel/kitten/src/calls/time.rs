//! Calls on clocks and timers. All CPU time counts as the program's own, none as the system's.

use alloc::sync::Arc;

use linux_raw_sys::general::*;
use skerry_machine::clock;
use zerocopy::{FromBytes, IntoBytes};

use crate::caller::Caller;
use crate::errno::{EAGAIN, EINVAL, RESTART_UNHANDLED, Result, require};
use crate::memory::ensure_kernel_memory;
use crate::signal::{self, Info};
use crate::time::{Clock, SECOND, Setting, Target, Time, Timer, Timespec, Timeval};

pub const MONOTONIC: u64 = CLOCK_MONOTONIC as u64;

pub async fn get_time(caller: &Caller, clock: u64, address: u64) -> Result {
    caller.space.write(address, Timespec::new(Clock::from_id(caller, clock)?.now())).await.map(|()| 0)
}

pub async fn get_resolution(caller: &Caller, clock: u64, address: u64) -> Result {
    Clock::from_id(caller, clock)?;
    caller.space.write_optional(address, Timespec::new(1)).await.map(|()| 0)
}

pub async fn get_time_of_day(caller: &Caller, time: u64, zone: u64) -> Result {
    caller.space.write_optional(time, Timeval::new(clock::realtime())).await?;
    caller.space.write_optional(zone, [0_u32; 2]).await.map(|()| 0)
}

pub async fn get_seconds(caller: &Caller, address: u64) -> Result {
    let seconds = clock::realtime() / SECOND;
    caller.space.write_optional(address, seconds).await.map(|()| seconds)
}

pub async fn sleep(caller: &mut Caller, id: u64, flags: u64, time: u64, remaining: u64) -> Result {
    let (is_absolute, resumed) = (flags & u64::from(TIMER_ABSTIME) != 0, caller.sleep_deadline.take());
    let clock = match Clock::from_id(caller, id)? {
        Clock::Thread(_) => return Err(EINVAL),
        // Setting the time of day does not change the length of a sleep.
        Clock::Realtime if !is_absolute => Clock::Monotonic,
        clock => clock,
    };
    let time = caller.space.read::<Timespec>(time).await?.nanoseconds()?;
    let deadline =
        resumed.unwrap_or_else(|| if is_absolute { time } else { clock.now().saturating_add(time) });
    if caller.thread.interruptible(clock.reach(deadline)).await.is_some() {
        return Ok(0);
    }
    if !is_absolute {
        caller.space.write_optional(remaining, Timespec::new(deadline.saturating_sub(clock.now()))).await?;
    }
    caller.sleep_deadline = Some(deadline);
    Err(RESTART_UNHANDLED)
}

/// An `itimerspec` or an `itimerval`: the period, then the value.
type Pair<const UNIT: u64> = [Time<UNIT>; 2];

fn decode<const UNIT: u64>([period, value]: Pair<UNIT>) -> Result<Setting> {
    Ok(Setting { value: value.nanoseconds()?, period: period.nanoseconds()? })
}

/// Rounds up, so that a running timer never reads as off.
fn encode<const UNIT: u64>(setting: Setting) -> Pair<UNIT> {
    [setting.period, setting.value.saturating_add(UNIT - 1)].map(Time::new)
}

pub fn alarm(caller: &Caller, seconds: u64) -> Result {
    let setting = Setting { value: u64::from(seconds as u32) * SECOND, period: 0 };
    let left = caller.process().swap_interval_timer(ITIMER_REAL, Some(setting))?.value;
    Ok((left.saturating_add(SECOND / 2) / SECOND).max((left != 0).into()))
}

pub async fn get_interval_timer(caller: &Caller, which: u64, address: u64) -> Result {
    caller
        .space
        .write(address, encode::<1000>(caller.process().swap_interval_timer(which as u32, None)?))
        .await
        .map(|()| 0)
}

pub async fn set_interval_timer(caller: &Caller, which: u64, new: u64, old: u64) -> Result {
    let setting = decode::<1000>(caller.space.read_optional(new).await?.unwrap_or_default())?;
    caller
        .space
        .write_optional(
            old,
            encode::<1000>(caller.process().swap_interval_timer(which as u32, Some(setting))?),
        )
        .await
        .map(|()| 0)
}

/// The start of a `sigevent`.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Event {
    value: u64,
    signal: u32,
    kind: u32,
    thread: u32,
    padding: u32,
}

pub async fn create_timer(caller: &Caller, clock: u64, event: u64, id_address: u64) -> Result {
    let (process, clock) = (caller.process(), Clock::from_id(caller, clock)?);
    let event: Option<Event> = caller.space.read_optional(event).await?;
    let (kind, signal) = event.as_ref().map_or((SIGEV_SIGNAL, SIGALRM), |event| (event.kind, event.signal));
    let target = match (kind, &event) {
        (SIGEV_NONE, _) => Target::Nobody,
        _ if !(1..=signal::LAST).contains(&signal) => return Err(EINVAL),
        (SIGEV_SIGNAL | SIGEV_THREAD, _) => Target::Process(Arc::downgrade(process)),
        (SIGEV_THREAD_ID, Some(event)) => {
            Target::Thread(Arc::downgrade(&process.thread(event.thread).or(Err(EINVAL))?))
        }
        _ => return Err(EINVAL),
    };
    let most = process.limits.lock().get(RLIMIT_SIGPENDING).soft;
    let id = {
        let mut timers = process.timers.lock();
        require(
            (timers.posix.len() as u64) < most
                && timers.next_id < i32::MAX as u32
                && ensure_kernel_memory().is_ok(),
            EAGAIN,
        )?;
        let id = timers.next_id;
        timers.next_id += 1;
        let info = Info::timer(signal, id, event.map_or(id.into(), |event| event.value));
        timers.posix.insert(id, Timer::new(clock, target, info));
        id
    };
    let stored = caller.space.write(id_address, id).await;
    if stored.is_err() {
        delete_timer(caller, id.into())?;
    }
    stored.map(|()| 0)
}

fn with_timer<T>(caller: &Caller, id: u64, work: impl FnOnce(&Timer) -> T) -> Result<T> {
    caller.process().timers.lock().posix.get(&(id as u32)).map(work).ok_or(EINVAL)
}

pub async fn set_timer(caller: &Caller, id: u64, flags: u64, new: u64, old: u64) -> Result {
    let setting = decode::<1>(caller.space.read_optional(new).await?.ok_or(EINVAL)?)?;
    let before = with_timer(caller, id, |timer| {
        let before = timer.get();
        timer.set(setting, flags & u64::from(TIMER_ABSTIME) != 0);
        before
    })?;
    caller.space.write_optional(old, encode::<1>(before)).await.map(|()| 0)
}

pub async fn get_timer(caller: &Caller, id: u64, address: u64) -> Result {
    caller.space.write(address, encode::<1>(with_timer(caller, id, Timer::get)?)).await.map(|()| 0)
}

pub fn get_overruns(caller: &Caller, id: u64) -> Result {
    with_timer(caller, id, |timer| timer.overruns().into())
}

pub fn delete_timer(caller: &Caller, id: u64) -> Result {
    caller.process().timers.lock().posix.remove(&(id as u32)).map(|_| 0).ok_or(EINVAL)
}
