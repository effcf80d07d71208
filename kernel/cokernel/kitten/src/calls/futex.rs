//! The `futex` call.

use alloc::boxed::Box;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use linux_raw_sys::general::*;

use super::{Args, lacking};
use crate::caller::Caller;
use crate::errno::{
    EAGAIN, EDEADLK, EINVAL, ENOSYS, EPERM, ETIMEDOUT, RESTART, RESTART_ALWAYS, RESTART_UNHANDLED, Result,
    require,
};
use crate::futex::{self, ANY_BIT, Futex, Outcome};
use crate::memory::Access;
use crate::time::{Clock, Timespec};

pub async fn futex(caller: &Caller, args: Args) -> Result {
    let [address, operation, value, fourth, second_address, third_value] = args;
    let (operation, value, third_value) = (operation as u32, value as u32, third_value as u32);
    let (private, realtime) = (operation & FUTEX_PRIVATE_FLAG != 0, operation & FUTEX_CLOCK_REALTIME != 0);
    let word = |address| Futex::new(&caller.space, address, private);
    if !private && word(address).is_ok_and(|futex| futex.belongs_to_linux) {
        return caller.delegate(args, RESTART).await;
    }
    // As in Linux, a wake of no waiter or fewer wakes one.
    let at_least_one = |count: u32| (count as i32).max(1) as u32;
    match operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME) {
        FUTEX_WAIT_BITSET => {
            let clock = if realtime { Clock::Realtime } else { Clock::Monotonic };
            wait(caller, word(address)?, value, third_value, clock, read_timeout(caller, fourth).await?).await
        }
        command @ (FUTEX_LOCK_PI | FUTEX_LOCK_PI2) => {
            let clock = if realtime || command == FUTEX_LOCK_PI { Clock::Realtime } else { Clock::Monotonic };
            Box::pin(lock(caller, word(address)?, clock, read_timeout(caller, fourth).await?)).await
        }
        _ if realtime => Err(ENOSYS),
        FUTEX_TRYLOCK_PI => try_lock(caller, word(address)?, false).await?.map_or(Ok(0), |_| Err(EAGAIN)),
        FUTEX_UNLOCK_PI => unlock(caller, word(address)?).await,
        FUTEX_WAIT => {
            let deadline =
                read_timeout(caller, fourth).await?.map(|time| Clock::Monotonic.now().saturating_add(time));
            wait(caller, word(address)?, value, ANY_BIT, Clock::Monotonic, deadline).await
        }
        FUTEX_WAKE => Ok(futex::wake(word(address)?, at_least_one(value), ANY_BIT)),
        FUTEX_WAKE_BITSET => {
            require(third_value != 0, EINVAL)?;
            Ok(futex::wake(word(address)?, at_least_one(value), third_value))
        }
        command @ (FUTEX_REQUEUE | FUTEX_CMP_REQUEUE) => {
            require(value as i32 >= 0 && fourth as i32 >= 0, EINVAL)?;
            let expected = (command == FUTEX_CMP_REQUEUE).then_some(third_value);
            futex::requeue(
                &caller.space,
                word(address)?,
                word(second_address)?,
                [value, fourth as u32],
                expected,
            )
            .await
        }
        FUTEX_WAKE_OP => {
            let (first, second, change) =
                (word(address)?, word(second_address)?, Change::decode(third_value)?);
            let old = update(caller, second, |old| change.apply(old)).await?;
            let woken = futex::wake(first, at_least_one(value), ANY_BIT);
            Ok(woken
                + if change.holds_for(old) {
                    futex::wake(second, at_least_one(fourth as u32), ANY_BIT)
                } else {
                    0
                })
        }
        FUTEX_WAIT_REQUEUE_PI | FUTEX_CMP_REQUEUE_PI => {
            Err(lacking("requeueing to a priority-inheriting futex", "no C library needs it", ENOSYS))
        }
        _ => Err(ENOSYS),
    }
}

async fn read_timeout(caller: &Caller, address: u64) -> Result<Option<u64>> {
    caller.space.read_optional(address).await?.map(Timespec::nanoseconds).transpose()
}

async fn wait(
    caller: &Caller,
    futex: Futex,
    expected: u32,
    bits: u32,
    clock: Clock,
    deadline: Option<u64>,
) -> Result {
    require(bits != 0, EINVAL)?;
    match futex::wait(caller, futex, expected, bits, clock.reach(deadline.unwrap_or(u64::MAX))).await? {
        Outcome::Woken => Ok(0),
        Outcome::TimedOut => Err(ETIMEDOUT),
        Outcome::Interrupted => Err(if deadline.is_some() { RESTART_UNHANDLED } else { RESTART }),
    }
}

/// Changes the word atomically, and returns what it held.
async fn update(caller: &Caller, futex: Futex, change: impl Fn(u32) -> u32) -> Result<u32> {
    let update = |word: &AtomicU32| word.fetch_update(SeqCst, SeqCst, |old| Some(change(old)));
    let (Ok(old) | Err(old)) =
        caller.space.with(|space| space.word(futex.address, Access::WRITE, update)).await?;
    Ok(old)
}

/// Takes a priority-inheriting lock if it has no owner. Otherwise it returns the word, marked as contended.
/// All threads have one priority, so there is nothing to inherit.
async fn try_lock(caller: &Caller, futex: Futex, has_waited: bool) -> Result<Option<u32>> {
    // A thread that has waited cannot tell whether others still do.
    let taken = caller.thread.id | if has_waited { FUTEX_WAITERS } else { 0 };
    let old =
        update(caller, futex, |old| old | if old & FUTEX_TID_MASK == 0 { taken } else { FUTEX_WAITERS })
            .await?;
    require(old & FUTEX_TID_MASK != caller.thread.id, EDEADLK)?;
    Ok((old & FUTEX_TID_MASK != 0).then_some(old | FUTEX_WAITERS))
}

async fn lock(caller: &Caller, futex: Futex, clock: Clock, deadline: Option<u64>) -> Result {
    let mut has_waited = false;
    while let Some(value) = try_lock(caller, futex, has_waited).await? {
        has_waited = true;
        match wait(caller, futex, value, ANY_BIT, clock.clone(), deadline).await {
            Ok(_) | Err(EAGAIN) => {}
            Err(RESTART | RESTART_UNHANDLED) => return Err(RESTART_ALWAYS),
            failure => return failure,
        }
    }
    Ok(0)
}

async fn unlock(caller: &Caller, futex: Futex) -> Result {
    let is_ours = |value| value & FUTEX_TID_MASK == caller.thread.id;
    require(is_ours(update(caller, futex, |old| if is_ours(old) { 0 } else { old }).await?), EPERM)?;
    futex::wake(futex, 1, ANY_BIT);
    Ok(0)
}

/// What `FUTEX_WAKE_OP` does to its second word, and the test of the old value.
struct Change {
    operation: u32,
    operand: u32,
    comparison: u32,
    reference: i32,
}

impl Change {
    fn decode(encoded: u32) -> Result<Self> {
        let (operation, comparison) = (encoded >> 28 & 7, encoded >> 24 & 15);
        require(operation <= FUTEX_OP_XOR && comparison <= FUTEX_OP_CMP_GE, ENOSYS)?;
        let (operand, reference) = (((encoded << 8) as i32 >> 20) as u32, (encoded << 20) as i32 >> 20);
        let is_shift = encoded >> 28 & FUTEX_OP_OPARG_SHIFT != 0;
        Ok(Self {
            operation,
            operand: if is_shift { 1_u32.wrapping_shl(operand) } else { operand },
            comparison,
            reference,
        })
    }

    fn apply(&self, old: u32) -> u32 {
        match self.operation {
            FUTEX_OP_SET => self.operand,
            FUTEX_OP_ADD => old.wrapping_add(self.operand),
            FUTEX_OP_OR => old | self.operand,
            FUTEX_OP_ANDN => old & !self.operand,
            _ => old ^ self.operand,
        }
    }

    fn holds_for(&self, old: u32) -> bool {
        let order = (old as i32).cmp(&self.reference);
        match self.comparison {
            FUTEX_OP_CMP_EQ => order.is_eq(),
            FUTEX_OP_CMP_NE => order.is_ne(),
            FUTEX_OP_CMP_LT => order.is_lt(),
            FUTEX_OP_CMP_LE => order.is_le(),
            FUTEX_OP_CMP_GT => order.is_gt(),
            _ => order.is_ge(),
        }
    }
}
