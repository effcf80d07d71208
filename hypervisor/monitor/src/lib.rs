//! The EL2 monitor's logic: who owns which memory and core, and what each call and trap leads to.
//!
//! This library is safe code and runs on any host. It reaches the CPU only through [`arch::Hardware`].
//! The bootable image, in `arch/aarch64`, implements that and holds all the unsafe code.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod arch;
pub mod attestation;
pub mod cores;
pub mod dma;
mod donation;
mod enclaves;
mod firmware_calls;
mod guests;
pub mod monitor;
mod node_map;
pub mod platform;
mod secure_vcpu;
pub mod tables;
#[cfg(test)]
mod tests;
pub mod trap;
pub mod vcpu;
