//! Linux's calls to the firmware. Those that name an entry point are rewritten, so that every core comes
//! up in the monitor. A short list of others passes unchanged, and the rest is refused.

use smccc::arch::{SMCCC_ARCH_FEATURES, SMCCC_ARCH_SOC_ID, SMCCC_VERSION};
use smccc::arch::{SMCCC_ARCH_WORKAROUND_1, SMCCC_ARCH_WORKAROUND_2, SMCCC_ARCH_WORKAROUND_3};
use smccc::psci::error::{INVALID_ADDRESS, NOT_SUPPORTED};
use smccc::psci::*;

use crate::arch::Hardware;
use crate::cores::World;
use crate::monitor::Monitor;

pub(crate) const TRNG_VERSION: u32 = 0x8400_0050;
pub(crate) const TRNG_FEATURES: u32 = 0x8400_0051;
pub(crate) const TRNG_RND64: u32 = 0xc400_0053;

/// Calls that ask whether the function in x1 exists.
const QUERIES: [u32; 3] = [PSCI_FEATURES, SMCCC_ARCH_FEATURES, TRNG_FEATURES];
const REWRITTEN: [u32; 3] = [PSCI_CPU_ON_64, PSCI_CPU_OFF, PSCI_CPU_SUSPEND_64];
/// None of these takes an address.
const RELAYED: [u32; 14] = [
    PSCI_VERSION,
    PSCI_AFFINITY_INFO_64,
    PSCI_MIGRATE_INFO_TYPE,
    PSCI_MIGRATE_INFO_UP_CPU_64,
    PSCI_SYSTEM_OFF,
    PSCI_SYSTEM_RESET,
    PSCI_SYSTEM_RESET2_64,
    SMCCC_VERSION,
    SMCCC_ARCH_SOC_ID,
    SMCCC_ARCH_WORKAROUND_1,
    SMCCC_ARCH_WORKAROUND_2,
    SMCCC_ARCH_WORKAROUND_3,
    TRNG_VERSION,
    TRNG_RND64,
];

fn is_offered(function: u32) -> bool {
    RELAYED.contains(&function) || REWRITTEN.contains(&function) || QUERIES.contains(&function)
}

impl<H: Hardware> Monitor<H> {
    pub(crate) fn relay(&self, slot: usize, function: u32, [x1, x2, x3]: [u64; 3]) -> [u64; 4] {
        let status = |status: i32| [i64::from(status) as u64, 0, 0, 0];
        let firmware = |x2, x3| self.hardware.call_firmware([function.into(), x1, x2, x3]);
        match function {
            PSCI_CPU_ON_64 if self.config.reserved.contains(&x2) => status(INVALID_ADDRESS),
            PSCI_CPU_ON_64 => status(self.start_core(&mut self.state.lock().cores, x1, self.in_node(x2, x3))),
            PSCI_CPU_SUSPEND_64 => {
                // The call returns from a shallow state. From a deep one the core arrives anew.
                self.expect_arrival(slot, self.in_node(x2, x3));
                firmware(self.hardware.core_entry(), slot as u64)
            }
            PSCI_CPU_OFF => {
                let affinity = self.state.lock().cores.leave(slot);
                let refusal = firmware(0, 0);
                self.state.lock().cores.enter(slot, affinity, World::Node);
                refusal
            }
            PSCI_SYSTEM_OFF | PSCI_SYSTEM_RESET | PSCI_SYSTEM_RESET2_64 => {
                // The lock stays held, so that no secure guest starts in between.
                let state = &mut *self.state.lock();
                self.reclaim_all(state);
                firmware(x2, x3)
            }
            // QEMU's PSCI calls a core off for a moment after `CPU_ON`, and Linux would then take its memory.
            PSCI_AFFINITY_INFO_64 if x2 == 0 && self.is_on(x1) => status(AffinityState::On as i32),
            _ if QUERIES.contains(&function) && is_offered(x1 as u32) => firmware(0, 0),
            _ if RELAYED.contains(&function) => firmware(x2, x3),
            _ => status(NOT_SUPPORTED),
        }
    }

    fn is_on(&self, affinity: u64) -> bool {
        let cores = &self.state.lock().cores;
        cores.slot_for(affinity).is_some_and(|slot| cores.is_on(slot))
    }
}
