//! Each architecture provides the same two things, and keeps its unsafe code in `hardware`.
//!
//! - `Board`: the guest, with what its vCPUs share of their interrupt controllers.
//! - `enable`: readies this core, or says why it cannot host. Its result can `map` the guest's memory and
//!   `run` a vCPU.
//!
//! Host tests compile both, without `hardware`.

#[cfg(any(test, target_arch = "aarch64"))]
mod aarch64;
#[cfg(any(test, target_arch = "x86_64"))]
mod x86_64;

#[cfg(all(target_os = "none", target_arch = "aarch64"))]
pub use aarch64::{Board, hardware::enable};
#[cfg(all(target_os = "none", target_arch = "x86_64"))]
pub use x86_64::{Board, hardware::enable};
