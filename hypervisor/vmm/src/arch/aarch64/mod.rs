//! arm64. The monitor switches worlds, and this serves the exits.

mod gic;
#[cfg(target_os = "none")]
#[allow(unsafe_code)]
pub mod hardware;
#[cfg(all(target_os = "none", feature = "faults"))]
#[allow(unsafe_code)]
mod misdeeds;
mod psci;
#[cfg(test)]
mod tests;
mod vcpu;

use skerry_abi::guest::GUEST_ARM64_CONSOLE;

use self::gic::Gic;
use crate::devices::Access;
use crate::guest::Guest;

pub struct Board {
    pub guest: Guest,
    gic: Gic,
}

impl Board {
    pub fn new(guest: Guest) -> Self {
        Self { gic: Gic::new(guest.cores()), guest }
    }

    /// `None` if there is no device.
    fn access(&self, access: Access) -> Option<u64> {
        if let Some(slot) = self.guest.devices.slot_at(access.address) {
            return Some(self.guest.devices.access(slot, access));
        }
        if access.address >> 12 != GUEST_ARM64_CONSOLE >> 12 {
            return self.gic.access(access, &self.guest);
        }
        if let (GUEST_ARM64_CONSOLE, Some(byte)) = (access.address, access.written) {
            self.guest.console.lock().put(byte as u8);
        }
        // No flag is set, so it is ready to send.
        Some(0)
    }
}

/// One SGI reaches 16 cores that differ only in their lowest level.
fn affinity(core: usize) -> u64 {
    ((core / 16) << 8 | (core % 16)) as u64
}

fn core_with(guest: &Guest, wanted: u64) -> Option<usize> {
    let core = (wanted >> 8 & 0xff) as usize * 16 + wanted as usize % 16;
    (core < guest.cores() && affinity(core) == wanted).then_some(core)
}
