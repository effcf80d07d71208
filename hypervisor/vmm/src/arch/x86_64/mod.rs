//! x86-64. All but `hardware` serves SVM and VMX alike.

mod apic;
mod clock;
mod cpuid;
mod decode;
#[cfg(target_os = "none")]
#[allow(unsafe_code)]
pub mod hardware;
mod io_apic;
mod msr;
mod ports;
mod processor;
#[cfg(test)]
mod tests;
mod vcpu;

use alloc::boxed::Box;

use skerry_machine::SpinLock;

use self::apic::Inbox;
use self::clock::Clock;
use self::io_apic::IoApic;
use crate::devices::Access;
use crate::guest::{Guest, kick};

pub struct Board {
    pub guest: Guest,
    inboxes: Box<[Inbox]>,
    io_apic: SpinLock<IoApic>,
    clock: Clock,
}

impl Board {
    pub fn new(guest: Guest) -> Self {
        let inboxes = (0..guest.cores()).map(|_| Inbox::default()).collect();
        Self { guest, inboxes, io_apic: SpinLock::default(), clock: Clock::starting_now() }
    }

    /// An interrupt for a vCPU that does not exist is lost, as on hardware.
    fn interrupt(&self, core: usize, vector: u8) {
        if self.inboxes.get(core).is_some_and(|inbox| inbox.request(vector)) {
            kick(core);
        }
    }

    fn raise(&self, pin: usize) {
        self.io_apic.lock().raise(pin, self);
    }

    fn has_device_at(&self, address: u64) -> bool {
        IoApic::is_at(address) || self.guest.devices.slot_at(address).is_some()
    }

    fn access(&self, access: Access) -> u64 {
        match self.guest.devices.slot_at(access.address) {
            Some(slot) => self.guest.devices.access(slot, access),
            None => self.io_apic.lock().access(access, self),
        }
    }
}
