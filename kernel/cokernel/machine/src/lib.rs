//! The co-kernel's CPU-specific and unsafe layer. The kernel above it forbids unsafe code.
//!
//! Two rules keep this layer small. The kernel always runs with interrupts masked, and takes them only
//! in user mode or while halted. And it reaches a program's memory through the page table, never
//! through the program's addresses, so it takes no fault of its own.

#![cfg_attr(target_os = "none", no_std)]

extern crate alloc;

pub mod arch;
#[cfg(target_os = "none")]
mod backtrace;
#[cfg(target_os = "none")]
mod boot;
pub mod call_numbers;
pub mod clock;
pub mod cpu;
pub mod hosting;
pub mod link;
mod lock;
pub mod log;
pub mod memory;
pub mod user;

pub use lock::{Guard, SpinLock};
