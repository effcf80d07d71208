//! The co-kernel's end of the two rings that it shares with `skerry.ko`.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use skerry_abi::boot::{CONTROL_OFFSET, Control};
use skerry_abi::message::{DOWN_ADD_BLOCK, DOWN_RETURN, Message, RING_SLOTS, Ring, Slot};
use spin::Once;

use crate::memory::{self, Frames, Physical};
use crate::{SpinLock, arch, cpu, hosting};

static CONTROL: Once<(&'static Control, Physical)> = Once::new();
static SENDING: SpinLock<()> = SpinLock::new(());

pub(crate) fn connect(control: &'static Control, address: Physical) {
    CONTROL.call_once(|| (control, address));
}

#[inline]
pub fn control() -> &'static Control {
    CONTROL.get().expect("the first core has connected").0
}

pub fn first_block() -> Physical {
    Physical(CONTROL.wait().1.0 - CONTROL_OFFSET)
}

/// Makes Linux look at the control area. It sees all that the caller wrote before.
pub fn ring() {
    arch::ring_linux();
}

/// The frame that holds Linux's clocks, for the vDSO.
pub fn clock_frame() -> Frames {
    // SAFETY: the clock page starts the control area, which lies in the first block and is never freed.
    unsafe { Frames::permanent(CONTROL.wait().1) }
}

/// Queues a message for Linux. It waits only if the module has a whole ring left to read.
pub fn send(mut message: Message) {
    message.core = cpu::current() as u32;
    {
        let _sending = SENDING.lock();
        while !push(&control().up, &message) {
            arch::ring_linux();
            for _ in 0..1000 {
                cpu::relax();
            }
        }
    }
    arch::ring_linux();
}

/// Hands each waiting message to `handle`, in order, and on one core at a time.
pub fn receive(mut handle: impl FnMut(Message)) {
    static RECEIVING: SpinLock<()> = SpinLock::new(());

    let ring = &control().down;
    if ring.read.load(Relaxed) == ring.written.load(Relaxed) {
        return;
    }
    let _receiving = RECEIVING.lock();
    while let Some(message) = pop(ring) {
        let address = Physical(message.args[0]);
        match u64::from(message.kind) {
            // SAFETY: the module owns the pool, and vouches that the block is ours and zero.
            DOWN_ADD_BLOCK if !hosting::hosts_guest() => unsafe { memory::add_block(address) },
            // SAFETY: the module returns only frames that we recalled, once nothing references them.
            DOWN_RETURN => unsafe { memory::frames::end_quarantine(address, message.args[1] as usize) },
            _ => handle(message),
        }
    }
}

pub(crate) fn push(ring: &Ring, message: &Message) -> bool {
    let written = ring.written.load(Relaxed);
    if written.wrapping_sub(ring.read.load(Acquire)) >= RING_SLOTS {
        return false;
    }
    let header = [
        u64::from(message.kind) | u64::from(message.flags) << 16 | u64::from(message.core) << 32,
        u64::from(message.process) | u64::from(message.thread) << 32,
        message.token,
        message.number,
    ];
    for (word, value) in slot(ring, written).words.iter().zip(header.iter().chain(&message.args)) {
        word.store(*value, Relaxed);
    }
    ring.written.store(written + 1, Release);
    true
}

pub(crate) fn pop(ring: &Ring) -> Option<Message> {
    let read = ring.read.load(Relaxed);
    if read == ring.written.load(Acquire) {
        return None;
    }
    let [first, ids, token, number, args @ ..] =
        slot(ring, read).words.each_ref().map(|word| word.load(Relaxed));
    ring.read.store(read + 1, Release);
    let (kind, flags, core) = (first as u16, (first >> 16) as u16, (first >> 32) as u32);
    Some(Message { kind, flags, core, process: ids as u32, thread: (ids >> 32) as u32, token, number, args })
}

fn slot(ring: &Ring, count: u64) -> &Slot {
    &ring.slots[(count % RING_SLOTS) as usize]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_cross_threads_whole_and_in_order() {
        // SAFETY: a ring is integers only, and empty when they are zero.
        let ring = unsafe { Box::<Ring>::new_zeroed().assume_init() };
        let message = |n: u64| Message {
            kind: n as u16,
            flags: !n as u16,
            core: 7,
            process: n as u32,
            thread: !n as u32,
            token: n << 20,
            number: n + 1,
            args: [n, 1, 2, 3, 4, !n],
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for n in 0..20_000 {
                    while !push(&ring, &message(n)) {
                        std::thread::yield_now();
                    }
                }
            });
            let received = std::iter::repeat_with(|| pop(&ring)).flatten();
            assert!(received.take(20_000).eq((0..20_000).map(message)));
        });
    }
}
