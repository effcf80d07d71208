//! The virtio-mmio slots. What a running driver does costs no wait for Linux. Setting a device up does.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use skerry_abi::guest::*;
use skerry_machine::{SpinLock, cpu, link};

// Virtio 1.2, section 4.2.2.
const QUEUE_NOTIFY: u64 = 0x50;
const INTERRUPT_STATUS: u64 = 0x60;
const INTERRUPT_ACK: u64 = 0x64;
const STATUS: u64 = 0x70;

/// A load or a store that the guest has made outside its memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub address: u64,
    pub size: u8,
    pub written: Option<u64>,
}

/// One lock for each slot, held by the vCPU that waits for its back end.
#[derive(Default)]
pub struct Devices([SpinLock<()>; MAX_GUEST_DEVICES as usize]);

fn control() -> &'static GuestControl {
    &link::control().guest
}

impl Devices {
    /// The slot at `address`, if it has a back end.
    pub fn slot_at(&self, address: u64) -> Option<usize> {
        let slot = address.checked_sub(GUEST_DEVICES)? / GUEST_DEVICE_SIZE;
        (slot < MAX_GUEST_DEVICES && control().present.load(Relaxed) >> slot & 1 == 1)
            .then_some(slot as usize)
    }

    /// Returns what a load reads.
    pub fn access(&self, slot: usize, access: Access) -> u64 {
        let line = &control().devices[slot];
        match (access.address % GUEST_DEVICE_SIZE, access.written) {
            (QUEUE_NOTIFY, Some(queue)) => {
                let bit = 1 << queue.min(63);
                if line.queues.fetch_or(bit, SeqCst) & bit == 0 {
                    link::ring();
                }
            }
            (INTERRUPT_STATUS, None) => return line.causes.load(SeqCst).into(),
            (INTERRUPT_ACK, Some(causes)) => {
                // The module raises no cause that is set already, so one that stays needs a new edge.
                if line.causes.fetch_and(!causes as u32, SeqCst) & !causes as u32 != 0 {
                    control().raised.fetch_or(1 << slot, SeqCst);
                }
            }
            (STATUS, Some(0)) => {
                self.ask_back_end(slot, access);
                line.causes.store(0, SeqCst);
            }
            _ => return self.ask_back_end(slot, access),
        }
        0
    }

    fn ask_back_end(&self, slot: usize, access: Access) -> u64 {
        let (line, _turn) = (&control().devices[slot], self.0[slot].lock());
        line.asker.store(cpu::current() as u32, Relaxed);
        line.size.store(access.size.into(), Relaxed);
        line.offset.store((access.address % GUEST_DEVICE_SIZE) as u32, Relaxed);
        line.value.store(access.written.unwrap_or(0), Relaxed);
        line.access.store(if access.written.is_some() { ACCESS_WRITE } else { ACCESS_READ } as u32, Release);
        link::ring();
        while u64::from(line.access.load(Acquire)) != ACCESS_NONE {
            cpu::halt();
        }
        line.value.load(Relaxed)
    }

    /// Calls `raise` with the pin, or the SPI, of each slot that wants to interrupt.
    #[inline]
    pub fn take_raised(&self, raise: impl Fn(usize)) {
        if control().raised.load(Relaxed) != 0 {
            let raised = control().raised.swap(0, SeqCst);
            let slots = (0..MAX_GUEST_DEVICES).filter(|slot| raised >> slot & 1 == 1);
            slots.for_each(|slot| raise((GUEST_FIRST_INTERRUPT + slot) as usize));
        }
    }

    /// Tells Linux which core to interrupt for a pin or an SPI, so that no other is disturbed.
    pub fn route(&self, interrupt: usize, core: usize) {
        if let Some(line) = control().devices.get(interrupt.wrapping_sub(GUEST_FIRST_INTERRUPT as usize)) {
            line.target.store(core as u32, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::testing::Rig;

    fn at(offset: u64, written: Option<u64>) -> Access {
        Access { address: GUEST_DEVICES + 2 * GUEST_DEVICE_SIZE + offset, size: 4, written }
    }

    #[test]
    fn a_running_driver_waits_for_nobody() {
        let (_rig, devices, line) = (Rig::new(), Devices::default(), &control().devices[2]);
        for queue in [1, 64, u64::MAX] {
            devices.access(2, at(QUEUE_NOTIFY, Some(queue)));
        }
        assert_eq!(line.queues.load(Relaxed), 1 << 63 | 2);

        line.causes.store(3, Relaxed);
        assert_eq!(devices.access(2, at(INTERRUPT_STATUS, None)), 3);
        let raised = RefCell::new(Vec::new());
        for cause in [1, 2] {
            devices.access(2, at(INTERRUPT_ACK, Some(cause)));
            devices.take_raised(|pin| raised.borrow_mut().push((cause, pin)));
        }
        assert_eq!((raised.take(), line.causes.load(Relaxed)), (vec![(1, 10)], 0));
    }

    #[test]
    fn other_registers_are_the_back_ends() {
        let (_rig, devices, line) = (Rig::new(), Devices::default(), &control().devices[2]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while u64::from(line.access.load(Acquire)) != ACCESS_READ {}
                line.value.store(u64::from(line.offset.load(Relaxed) + line.size.load(Relaxed)), Relaxed);
                line.access.store(0, Release);
            });
            assert_eq!(devices.access(2, at(0x100, None)), 0x104);
        });
    }

    #[test]
    fn a_slot_without_a_back_end_is_no_device() {
        let (_rig, devices) = (Rig::new(), Devices::default());
        control().present.store(0b100, Relaxed);
        let addresses = [0, GUEST_DEVICES, at(0xfff, None).address, at(34 << 12, None).address, u64::MAX];
        assert_eq!(addresses.map(|address| devices.slot_at(address)), [None, None, Some(2), None, None]);
    }
}
