//! The one table of system calls: each is local, delegated or refused. `docs/syscalls.md` is made from it.

use skerry_machine::arch::CALL_NAMES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handling {
    /// The co-kernel serves it, and it never blocks.
    Immediate(Immediate),
    /// The co-kernel serves it.
    Local(Local),
    /// Linux makes it, and the co-kernel adds what Linux cannot know.
    Assisted(Local),
    /// Linux makes it. After a signal, it is repeated as `SA_RESTART` says.
    Delegated,
    /// Linux makes it. After a handler, it fails with `EINTR`.
    DelegatedWait,
    /// Linux makes it, and it changes what new threads inherit.
    DelegatedInherited,
    /// It fails with `ENOSYS`, for this reason.
    Refused(&'static str),
}

macro_rules! table {
    (
        immediate: $($immediate:ident)*;
        local: $($local:ident)*;
        assisted: $($assisted:ident)*;
        $($handling:expr => $($name:ident)*;)*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(non_camel_case_types)]
        pub enum Immediate { $($immediate,)* }

        /// The other calls for which the co-kernel has code.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(non_camel_case_types)]
        pub enum Local { $($local,)* $($assisted,)* }

        pub const TABLE: &[(&str, Handling)] = &[
            $((stringify!($immediate), Handling::Immediate(Immediate::$immediate)),)*
            $((stringify!($local), Handling::Local(Local::$local)),)*
            $((stringify!($assisted), Handling::Assisted(Local::$assisted)),)*
            $($((stringify!($name), $handling),)*)*
        ];
    };
}

use Handling::{Delegated, DelegatedInherited, DelegatedWait, Refused};

table! {
    immediate:
        brk munmap munlock munlockall membarrier shmdt exit exit_group set_tid_address set_robust_list
        getpid gettid getuid geteuid getgid getegid sched_getscheduler sched_get_priority_min
        sched_get_priority_max alarm timer_getoverrun timer_delete;

    local:
        mmap mprotect mremap madvise mincore msync mlock mlock2 mlockall
        mbind set_mempolicy get_mempolicy move_pages migrate_pages
        clone clone3 get_robust_list futex arch_prctl seccomp
        sched_yield sched_getaffinity sched_setaffinity getcpu sched_setscheduler
        sched_getparam sched_setparam sched_rr_get_interval sched_getattr sched_setattr
        rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack pause
        tkill tgkill rt_tgsigqueueinfo
        clock_gettime clock_getres gettimeofday time nanosleep clock_nanosleep times getrusage
        getitimer setitimer timer_create timer_settime timer_gettime;

    assisted:
        open openat getdents64 close ioctl personality uname sysinfo prctl getrlimit setrlimit prlimit64 kill rt_sigqueueinfo
        ppoll pselect6 epoll_pwait epoll_pwait2 io_uring_enter signalfd signalfd4
        fork vfork execve execveat wait4 waitid getppid shmat process_vm_readv process_vm_writev;

    Delegated =>
        read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee
        vmsplice copy_file_range creat openat2 close_range dup dup2 dup3 pipe pipe2 fcntl flock
        fsync fdatasync sync syncfs sync_file_range fallocate fadvise64 readahead cachestat truncate ftruncate
        stat fstat lstat newfstatat statx statfs fstatfs ustat sysfs access faccessat faccessat2
        getdents getcwd chdir fchdir chroot umask mkdir mkdirat rmdir mknod mknodat
        link linkat unlink unlinkat symlink symlinkat readlink readlinkat rename renameat renameat2
        chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat
        setxattr lsetxattr fsetxattr getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
        removexattr lremovexattr fremovexattr name_to_handle_at open_by_handle_at
        mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr
        statmount listmount quotactl quotactl_fd
        socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername
        setsockopt getsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg
        epoll_create epoll_create1 epoll_ctl eventfd eventfd2 timerfd_create timerfd_settime timerfd_gettime
        inotify_init inotify_init1 inotify_add_watch inotify_rm_watch fanotify_init fanotify_mark
        memfd_create io_uring_setup io_uring_register getrandom
        shmget shmctl msgget msgctl semget semctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr
        getpgid setpgid getpgrp getsid setsid pidfd_open pidfd_send_signal pidfd_getfd
        getresuid getresgid getgroups capget getpriority ioprio_get
        add_key request_key landlock_create_ruleset landlock_add_rule lsm_get_self_attr lsm_list_modules
        sethostname setdomainname syslog settimeofday clock_settime clock_adjtime adjtimex
        acct reboot vhangup swapon swapoff bpf init_module finit_module delete_module kexec_load kexec_file_load;

    DelegatedWait => poll select epoll_wait msgsnd msgrcv semop semtimedop;

    DelegatedInherited =>
        setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capset
        unshare setns keyctl landlock_restrict_self lsm_set_self_attr setpriority ioprio_set;

    Refused("it would act on the proxy's memory") =>
        process_madvise process_mrelease
        io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents
        userfaultfd memfd_secret remap_file_pages mseal pkey_alloc pkey_free pkey_mprotect map_shadow_stack;
    Refused("an enclave appears as one NUMA node") =>
        set_mempolicy_home_node;
    Refused("it would act on the proxy's threads") =>
        ptrace kcmp perf_event_open;
    Refused("programs fall back to an older call") => rseq futex_waitv futex_wake futex_wait futex_requeue;
    Refused("it needs segments or ports of the CPU") => modify_ldt set_thread_area get_thread_area iopl ioperm;
    Refused("it is obsolete, or internal to Linux") =>
        restart_syscall uretprobe uselib _sysctl create_module get_kernel_syms query_module nfsservctl getpmsg
        putpmsg afs_syscall tuxcall security lookup_dcookie epoll_ctl_old epoll_wait_old vserver;
}

const UNKNOWN: Handling = Refused("Linux 6.12 has no such call");

const fn same(left: &str, right: &str) -> bool {
    let (left, right) = (left.as_bytes(), right.as_bytes());
    let mut index = 0;
    while left.len() == right.len() && index < left.len() && left[index] == right[index] {
        index += 1;
    }
    index == left.len() && index == right.len()
}

/// The number of a call on this architecture, if it has the call.
const fn find(name: &str) -> Option<usize> {
    let mut number = 0;
    while number < CALL_NAMES.len() {
        if CALL_NAMES[number].len() == name.len() && same(CALL_NAMES[number], name) {
            return Some(number);
        }
        number += 1;
    }
    None
}

/// For use at compile time.
pub const fn number(name: &str) -> u32 {
    find(name).expect("this architecture has no such call") as u32
}

#[allow(long_running_const_eval)]
static BY_NUMBER: [Handling; CALL_NAMES.len()] = {
    let (mut table, mut index) = ([UNKNOWN; _], 0);
    while index < TABLE.len() {
        if let Some(number) = find(TABLE[index].0) {
            table[number] = TABLE[index].1;
        }
        index += 1;
    }
    table
};

#[inline]
pub fn handling(number: u32) -> Handling {
    BY_NUMBER.get(number as usize).copied().unwrap_or(UNKNOWN)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use skerry_machine::call_numbers::{AARCH64, X86_64};

    use super::TABLE;

    #[test]
    fn lists_every_call_of_every_architecture_once() {
        let listed: BTreeSet<_> = TABLE.iter().map(|(name, _)| *name).collect();
        let known: BTreeSet<_> =
            X86_64.iter().chain(AARCH64).copied().filter(|name| !name.is_empty()).collect();
        assert_eq!(listed.symmetric_difference(&known).next(), None);
        assert_eq!(listed.len(), TABLE.len());
    }
}
