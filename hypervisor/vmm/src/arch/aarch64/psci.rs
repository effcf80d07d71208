//! PSCI 1.0, the guest's only calls (Arm DEN 0022).

use skerry_abi::guest::GuestStart;

use super::core_with;
use crate::ending::Ending;
use crate::guest::{Guest, Launch};

const VERSION: u32 = 0x8400_0000;
const CPU_SUSPEND: u32 = 0xc400_0001;
const CPU_OFF: u32 = 0x8400_0002;
const CPU_ON: u32 = 0xc400_0003;
const AFFINITY_INFO: u32 = 0xc400_0004;
const SYSTEM_OFF: u32 = 0x8400_0008;
const SYSTEM_RESET: u32 = 0x8400_0009;
const FEATURES: u32 = 0x8400_000a;
const OFFERED: [u32; 8] =
    [VERSION, CPU_SUSPEND, CPU_OFF, CPU_ON, AFFINITY_INFO, SYSTEM_OFF, SYSTEM_RESET, FEATURES];

const NOT_SUPPORTED: i64 = -1;
const INVALID_PARAMETERS: i64 = -2;
const ALREADY_ON: i64 = -4;

pub fn call(guest: &Guest, caller: usize, [function, x1, x2, x3]: [u64; 4]) -> Result<i64, Ending> {
    Ok(match (function as u32, core_with(guest, x1)) {
        (VERSION, _) => 1 << 16,
        (FEATURES, _) if OFFERED.contains(&(x1 as u32)) => 0,
        // Like any wait for an interrupt, it may end at once.
        (CPU_SUSPEND, _) => 0,
        (CPU_OFF, _) => {
            guest.turn_off(caller);
            0
        }
        (CPU_ON | AFFINITY_INFO, None) => INVALID_PARAMETERS,
        (CPU_ON, Some(core))
            if guest.launch(core, Launch::Kernel(GuestStart { entry: x2, argument: x3 })) =>
        {
            0
        }
        (CPU_ON, _) => ALREADY_ON,
        (AFFINITY_INFO, Some(core)) => (!guest.is_running(core)).into(),
        (SYSTEM_OFF, _) => return Err(Ending::PoweredOff),
        (SYSTEM_RESET, _) => return Err(guest.console.lock().reset()),
        _ => NOT_SUPPORTED,
    })
}
