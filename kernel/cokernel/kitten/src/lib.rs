//! Kitten: a lightweight kernel that runs unmodified Linux programs on cores taken from Linux.
//!
//! Memory, threads, futexes, signals, clocks and scheduling are served here. Files and sockets are
//! delegated to the program's proxy in Linux.
//!
//! Each thread is an asynchronous task that loops: run the program until it traps, then serve the trap.
//! To block is to `await`, so there is one kernel stack for each core, and no context switch to write.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod birth;
mod caller;
pub mod calls;
mod dump;
mod errno;
mod exec;
mod futex;
mod host;
mod limits;
mod memory;
mod process;
mod procfs;
mod random;
mod sched;
mod seccomp;
mod signal;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod thread;
mod time;

use skerry_abi::message::UP_CORE_READY;
use skerry_machine::{arch, cpu, log};

/// What `uname -v` says.
const VERSION: &str = concat!("Skerry ", env!("CARGO_PKG_VERSION"), " kitten co-kernel");

/// What every core does once it has booted.
pub fn run() -> ! {
    if cpu::current() == 0 {
        log!("{VERSION} on {}", arch::NAME);
    }
    sched::add_this_core();
    host::tell(host::message(UP_CORE_READY, []));
    loop {
        if !sched::run_next() {
            sched::idle();
        }
    }
}
