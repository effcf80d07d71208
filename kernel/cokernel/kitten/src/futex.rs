//! Futexes.
//!
//! A waiter compares the word and joins its bucket under that bucket's lock, so it cannot miss a wake
//! that follows a change of the word. A waiter is woken exactly when it is taken out by someone else.
//!
//! Lock order: the address space, then buckets by index, then a waiter's key.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use linux_raw_sys::general::{
    FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS, FUTEX_WAKE, ROBUST_LIST_LIMIT,
};
use skerry_machine::{Guard, SpinLock};

use crate::caller::Caller;
use crate::errno::{EAGAIN, EFAULT, EINVAL, Result, require};
use crate::host::linux;
use crate::memory::{Access, AddressSpace, Backing};
use crate::sched;
use crate::thread::Thread;

const BUCKET_BITS: u32 = 8;
pub const ANY_BIT: u32 = !0;

#[repr(align(64))]
struct Bucket(SpinLock<Queue>);
type Queue = VecDeque<Arc<Waiter>>;

static BUCKETS: [Bucket; 1 << BUCKET_BITS] = [const { Bucket(SpinLock::new(VecDeque::new())) }; _];

/// Names a word by the address space or the shared object that holds it.
#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    holder: usize,
    offset: u64,
}

/// A futex word as the program names it.
#[derive(Clone, Copy)]
pub struct Futex {
    pub address: u64,
    key: Key,
    /// The word lies in a page of Linux's, where other processes than ours may wait on it.
    pub belongs_to_linux: bool,
}

impl Futex {
    pub fn new(space: &Arc<AddressSpace>, address: u64, private: bool) -> Result<Self> {
        require(address.is_multiple_of(4), EINVAL)?;
        let mut key = Key { holder: Arc::as_ptr(space) as usize, offset: address };
        let mut belongs_to_linux = false;
        if !private {
            let space = space.lock();
            let (_, region) =
                space.regions.find(address).filter(|(_, region)| !region.access.is_empty()).ok_or(EFAULT)?;
            belongs_to_linux = region.is_borrowed();
            if let Some(backing @ Backing { shared: true, .. }) = &region.backing {
                key = Key { holder: Arc::as_ptr(&backing.object) as usize, offset: backing.offset(address) };
            }
        }
        Ok(Self { address, key, belongs_to_linux })
    }
}

impl Key {
    fn bucket(self) -> usize {
        ((self.holder as u64 ^ self.offset).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS))
            as usize
    }

    fn lock(self) -> Guard<'static, Queue> {
        BUCKETS[self.bucket()].0.lock()
    }
}

struct Waiter {
    /// Changes only under the locks of both the old and the new bucket.
    key: SpinLock<Key>,
    bits: u32,
    woken: AtomicBool,
    thread: Arc<Thread>,
}

impl Waiter {
    fn key(&self) -> Key {
        *self.key.lock()
    }

    /// Leaves the queue. Returns whether it was woken first.
    fn withdraw(self: &Arc<Self>) -> bool {
        while !self.woken.load(Acquire) {
            let mut queue = self.key().lock();
            if let Some(position) = queue.iter().position(|waiter| Arc::ptr_eq(waiter, self)) {
                queue.remove(position);
                return false;
            }
        }
        true
    }
}

pub enum Outcome {
    Woken,
    TimedOut,
    Interrupted,
}

/// Sleeps while the word holds `expected`, until a wake with one of `bits`.
pub async fn wait(
    caller: &Caller,
    futex: Futex,
    expected: u32,
    bits: u32,
    timeout: impl Future<Output = ()>,
) -> Result<Outcome> {
    let thread = caller.thread.clone();
    let waiter =
        Arc::new(Waiter { key: SpinLock::new(futex.key), bits, woken: AtomicBool::new(false), thread });
    let joined = caller.space.with(|space| {
        space.word(futex.address, Access::READ, |word| {
            let mut queue = futex.key.lock();
            (word.load(SeqCst) == expected).then(|| queue.push_back(waiter.clone()))
        })
    });
    joined.await?.ok_or(EAGAIN)?;
    let woken = sched::until(|| waiter.woken.load(Acquire));
    let ended = caller.thread.interruptible(sched::unless(woken, timeout)).await;
    Ok(match ended {
        _ if waiter.withdraw() => Outcome::Woken,
        Some(_) => Outcome::TimedOut,
        None => Outcome::Interrupted,
    })
}

/// Wakes at most `count` waiters that share one of `bits`, and returns how many.
pub fn wake(futex: Futex, count: u32, bits: u32) -> u64 {
    take(&mut futex.key.lock(), futex.key, count, bits, rouse)
}

/// Wakes one waiter on a word that a thread gives up as it ends.
pub async fn wake_one(caller: &Caller, address: u64) {
    // Nobody is left to hear of a failure.
    let _ = match Futex::new(&caller.space, address, false) {
        Ok(futex) if futex.belongs_to_linux => linux!(caller, futex, address, FUTEX_WAKE, 1).await,
        futex => futex.map(|futex| wake(futex, 1, ANY_BIT)),
    };
}

fn rouse(waiter: Arc<Waiter>) {
    waiter.woken.store(true, Release);
    waiter.thread.wake();
}

fn take(queue: &mut Queue, key: Key, count: u32, bits: u32, mut each: impl FnMut(Arc<Waiter>)) -> u64 {
    let (mut taken, mut index) = (0, 0);
    while taken < count && index < queue.len() {
        if queue[index].key() == key && queue[index].bits & bits != 0 {
            queue.remove(index).map(&mut each);
            taken += 1;
        } else {
            index += 1;
        }
    }
    taken.into()
}

/// Wakes some waiters of `from` and moves some more to `to`, if the word still holds `expected`.
pub async fn requeue(
    space: &AddressSpace,
    from: Futex,
    to: Futex,
    counts: [u32; 2],
    expected: Option<u32>,
) -> Result {
    let moved = space.with(|space| {
        space.word(from.address, Access::READ, |word| {
            let (source, target) = (from.key.bucket(), to.key.bucket());
            let early_target = (target < source).then(|| to.key.lock());
            let mut source_queue = from.key.lock();
            let mut target_queue = early_target.or_else(|| (target > source).then(|| to.key.lock()));
            require(expected.is_none_or(|expected| word.load(SeqCst) == expected), EAGAIN)?;

            let mut moved = Queue::new();
            let woken = take(&mut source_queue, from.key, counts[0], ANY_BIT, rouse);
            let requeued =
                take(&mut source_queue, from.key, counts[1], ANY_BIT, |waiter| moved.push_back(waiter));
            moved.iter().for_each(|waiter| *waiter.key.lock() = to.key);
            target_queue.as_mut().unwrap_or(&mut source_queue).append(&mut moved);
            Ok(woken + requeued)
        })
    });
    moved.await?
}

/// Marks the robust mutexes that an ending thread holds, and wakes a waiter on each.
pub async fn release_robust_list(caller: &Caller) {
    let head = caller.thread.robust_list.swap(0, Relaxed);
    let Ok(Some([mut entry, offset, in_progress])) = caller.space.read_optional::<[u64; 3]>(head).await
    else {
        return;
    };
    // The lowest bit of a link marks a priority-inheriting mutex.
    let word_of = |entry: u64| (entry & !1).wrapping_add(offset);
    for _ in 0..ROBUST_LIST_LIMIT {
        if entry & !1 == head {
            break;
        }
        let Ok(next) = caller.space.read(entry & !1).await else { break };
        if entry != in_progress {
            release_robust(caller, word_of(entry)).await;
        }
        entry = next;
    }
    if in_progress != 0 {
        release_robust(caller, word_of(in_progress)).await;
    }
}

async fn release_robust(caller: &Caller, address: u64) {
    if !address.is_multiple_of(4) {
        return;
    }
    let abandon = |value: u32| {
        (value & FUTEX_TID_MASK == caller.thread.id).then_some(value & FUTEX_WAITERS | FUTEX_OWNER_DIED)
    };
    let update = caller
        .space
        .with(|space| space.word(address, Access::WRITE, |word| word.fetch_update(SeqCst, SeqCst, abandon)));
    // A word of 0: the thread had unlocked it, but may not have woken the next owner yet.
    if let Ok(Ok(_) | Err(0)) = update.await {
        wake_one(caller, address).await;
    }
}
