//! The parts of hosting a guest that the rest of the machine must know about.
//!
//! The virtual timer is the guest's. Its interrupt stays active here until the guest has ended it.

pub use super::gic::acknowledge as accept_interrupts;
use super::gic::deactivate;
use skerry_abi::boot::ARM64_TIMER_PPI;

/// Silences the timer of a vCPU that will not end its interrupt.
pub fn release_timer() {
    super::set_timer(None);
    deactivate(ARM64_TIMER_PPI);
}
