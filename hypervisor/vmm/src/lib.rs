//! The VMM: it runs one Linux guest, with a vCPU on each of the enclave's cores.
//!
//! The guest's memory is mapped before it starts, and its timers and the interrupts between its vCPUs are
//! served here. Linux takes part only in its virtio devices. `skerry_abi::guest` describes the machine.
//!
//! The guest is hostile. What it does either has the effect that it has on hardware, or ends it with a reason.

#![cfg(any(test, target_os = "none"))]
#![cfg_attr(target_os = "none", no_std)]
#![cfg_attr(test, allow(dead_code))]
#![deny(unsafe_code)]

extern crate alloc;

mod arch;
#[cfg(target_os = "none")]
mod boot;
mod console;
mod devices;
mod ending;
mod guest;
mod memory;
#[cfg(test)]
mod testing;

#[cfg(target_os = "none")]
pub use boot::run;
