//! The allowed system calls that only one CPU has, or that it names differently.

use syscalls::Sysno;

#[cfg(target_arch = "x86_64")]
pub const CALLS: &[Sysno] = &[Sysno::epoll_wait, Sysno::newfstatat, Sysno::poll, Sysno::renameat];

#[cfg(target_arch = "aarch64")]
pub const CALLS: &[Sysno] = &[Sysno::fstatat, Sysno::renameat];
