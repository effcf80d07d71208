//! The EL2 monitor's logic: who owns which memory and core, and what each call and trap leads to.
//!
//! This library is safe code and runs on any host. It reaches the CPU only through [`arch::Hardware`].
//! The bootable image, in `arch/aarch64`, implements that and holds all the unsafe code.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod arch;
pub mod cores;
mod enclaves;
mod firmware_calls;
pub mod monitor;
pub mod platform;
pub mod tables;
#[cfg(test)]
mod tests;
pub mod trap;
pub mod vcpu;
