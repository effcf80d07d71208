//! The `futex` call.

use core::sync::atomic::Ordering::SeqCst;

use linux_raw_sys::general::*;

use super::{Args, lacking};
use crate::caller::Caller;
use crate::errno::{EINVAL, ENOSYS, ETIMEDOUT, RESTART, RESTART_UNHANDLED, Result, require};
use crate::futex::{self, ANY_BIT, Futex, Outcome};
use crate::memory::Access;
use crate::time::{Clock, Timespec};

pub async fn futex(
    caller: &Caller,
    [address, operation, value, fourth, second_address, third_value]: Args,
) -> Result {
    let (operation, value, third_value) = (operation as u32, value as u32, third_value as u32);
    let (private, realtime) = (operation & FUTEX_PRIVATE_FLAG != 0, operation & FUTEX_CLOCK_REALTIME != 0);
    let word = |address| Futex::new(&caller.space, address, private);
    // As in Linux, a wake of no waiter or fewer wakes one.
    let at_least_one = |count: u32| (count as i32).max(1) as u32;
    match operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME) {
        FUTEX_WAIT_BITSET => {
            let clock = if realtime { Clock::Realtime } else { Clock::Monotonic };
            wait(caller, word(address)?, value, third_value, clock, read_timeout(caller, fourth).await?).await
        }
        _ if realtime => Err(ENOSYS),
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
            let update = |word: &core::sync::atomic::AtomicU32| {
                word.fetch_update(SeqCst, SeqCst, |old| Some(change.apply(old)))
            };
            let (Ok(old) | Err(old)) =
                caller.space.with(|space| space.word(second.address, Access::WRITE, update)).await?;
            let woken = futex::wake(first, at_least_one(value), ANY_BIT);
            Ok(woken
                + if change.holds_for(old) {
                    futex::wake(second, at_least_one(fourth as u32), ANY_BIT)
                } else {
                    0
                })
        }
        FUTEX_LOCK_PI..=FUTEX_LOCK_PI2 => {
            Err(lacking("a priority-inheriting futex", "threads have no priorities", ENOSYS))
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
