//! Why a guest ends. The text becomes the enclave's reason.

use alloc::string::String;
use core::fmt;

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// The cause and the fix.
    Unsupported(&'static str),
    PoweredOff,
    Reset,
    Panicked(String),
    #[cfg_attr(target_arch = "aarch64", allow(dead_code))]
    TripleFault,
    OutsideMemory(u64),
    /// It used a device's register with an instruction that no driver uses.
    OddAccess(u64),
    /// The CPU's own code for an exit that has no meaning here.
    Unexpected(u64),
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsupported(why) => write!(out, "this node cannot host a guest: {why}"),
            Self::PoweredOff => write!(out, "the guest turned itself off"),
            Self::Reset => write!(out, "the guest reset itself"),
            Self::Panicked(why) => write!(out, "the guest panicked: {why}"),
            Self::TripleFault => write!(out, "the guest had a triple fault"),
            Self::OutsideMemory(address) => write!(out, "the guest touched {address:#x}, outside its memory"),
            Self::OddAccess(address) => {
                write!(out, "the guest used the device at {address:#x} with neither a plain load nor a store")
            }
            Self::Unexpected(code) => {
                write!(out, "the guest left its vCPU in a state that cannot run (exit {code:#x})")
            }
        }
    }
}
