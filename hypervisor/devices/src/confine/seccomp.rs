//! The system calls that remain once the guest runs. None starts a thread or a program, makes a socket or
//! changes a mount.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    apply_filter_all_threads,
};
use skerry_abi::guest::{IOCTL_DEVICE_ANSWER, IOCTL_DEVICE_EVENT, IOCTL_DEVICE_INTERRUPT, IOCTL_START_GUEST};
use syscalls::Sysno::{self, *};
use vmm_sys_util::signal::register_signal_handler;

use super::arch;
use crate::ending;

/// For the C and Rust libraries. A thread may still be starting when the filter arrives.
#[rustfmt::skip]
const RUNTIME: &[Sysno] = &[
    brk, clock_gettime, exit, exit_group, futex, getpid, getrandom, gettid, madvise, mremap, munmap,
    restart_syscall, rseq, rt_sigaction, rt_sigprocmask, rt_sigreturn, sched_getaffinity, sched_yield,
    set_robust_list, sigaltstack, tgkill,
];

#[rustfmt::skip]
const DEVICES: &[Sysno] = &[
    accept4, close, epoll_ctl, epoll_pwait, fcntl, ppoll, preadv, read, readv, recvfrom, sendto, shutdown,
    write, writev,
];

#[rustfmt::skip]
const FILE_SERVER: &[Sysno] = &[
    capget, capset, copy_file_range, dup, fallocate, fchdir, fchmod, fchmodat, fchownat, fdatasync, fgetxattr,
    flistxattr, fremovexattr, fsetxattr, fstat, fstatfs, fsync, ftruncate, getdents64, getegid, geteuid,
    getxattr, linkat, listxattr, lseek, mkdirat, mknodat, openat, openat2, preadv2, pwritev, pwritev2,
    readlinkat, removexattr, renameat2, setgroups, setresgid, setresuid, setxattr, statfs, statx, symlinkat,
    syncfs, umask, unlinkat, utimensat,
];

const IOCTLS: &[u64] = &[
    IOCTL_START_GUEST,
    IOCTL_DEVICE_EVENT,
    IOCTL_DEVICE_ANSWER,
    IOCTL_DEVICE_INTERRUPT,
    libc::FIONBIO,
    libc::TUNSETOFFLOAD,
];

/// A thread names itself, and libcap-ng asks what it may do.
const PRCTLS: &[i32] = &[
    libc::PR_SET_NAME,
    libc::PR_CAPBSET_READ,
    libc::PR_CAP_AMBIENT,
    libc::PR_GET_NO_NEW_PRIVS,
    libc::PR_GET_SECUREBITS,
];

fn program() -> Result<BpfProgram> {
    let rule = |argument, comparison, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?])
    };
    let not_executable = || rule(2, MaskedEq(libc::PROT_EXEC as u64), 0);
    let restricted = [
        (ioctl, IOCTLS.iter().map(|&request| rule(1, Eq, request)).collect::<Result<_, _>>()?),
        (prctl, PRCTLS.iter().map(|&option| rule(0, Eq, option as u64)).collect::<Result<_, _>>()?),
        (mmap, vec![not_executable()?]),
        (mprotect, vec![not_executable()?]),
        (unshare, vec![rule(0, Eq, libc::CLONE_FS as u64)?]),
    ];
    let free =
        [RUNTIME, DEVICES, FILE_SERVER, arch::CALLS].concat().into_iter().map(|call| (call, Vec::new()));
    let rules: BTreeMap<_, _> =
        free.chain(restricted).map(|(call, rules)| (call.id().into(), rules)).collect();
    let cpu = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(rules, SeccompAction::Trap, SeccompAction::Allow, cpu)?.try_into()?)
}

extern "C" fn on_forbidden_call(_: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    const SI_SYSCALL_OFFSET: usize = 24;
    // SAFETY: Linux passes a whole `siginfo_t`, of which libc does not expose this field.
    let number = unsafe { info.byte_add(SI_SYSCALL_OFFSET).cast::<i32>().read() };
    let name = Sysno::new(number as usize).map_or("unknown", |call| call.name());
    ending::fail(format_args!("the seccomp filter forbids system call {number} ({name})"))
}

/// Sets `no_new_privs` and installs the filter, for every thread.
pub fn filter_system_calls() -> Result<()> {
    register_signal_handler(libc::SIGSYS, on_forbidden_call).context("cannot handle SIGSYS")?;
    apply_filter_all_threads(&program()?).context("cannot install the seccomp filter")
}
