//! System calls: from the trap to the code that serves each.

#[cfg(feature = "faults")]
mod faults;
mod files;
mod fork;
mod futex;
mod locking;
mod memory;
mod numa;
mod process;
mod remote;
mod scheduling;
mod seccomp;
mod shared;
mod signals;
mod table;
mod threads;
mod time;
mod usage;
mod xemem;

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;

pub(crate) use remote::Permissions;
use skerry_machine::arch::{self, CALL_NAMES};
use skerry_machine::{SpinLock, log};
pub(crate) use table::number;
pub use table::{Handling, TABLE};
use table::{Immediate, Local};

use crate::caller::Caller;
use crate::errno::{EINTR, ENOSYS, Errno, NO_RESULT, RESTART, RESTART_ALWAYS, RESTART_UNHANDLED, Result};
use crate::procfs;

type Args = [u64; 6];

/// A program that tries numbers at random must not fill the heap with their names.
const MAX_NAMED: usize = 256;

/// Serves the call that the thread has just made, unless that may block. Returns whether it did.
#[inline]
pub(crate) fn serve_at_once(caller: &mut Caller) -> bool {
    let (number, args) = caller.context.call();
    let result = match (caller.filter_call(number, args), table::handling(number)) {
        (Some(verdict), _) => verdict,
        (None, Handling::Immediate(call)) => immediate(caller, call, args),
        (None, _) => return false,
    };
    finish(caller, result);
    true
}

/// Serves a call that the filters have allowed.
pub(crate) async fn serve(caller: &mut Caller) {
    let (number, args) = caller.context.call();
    let result = match table::handling(number) {
        Handling::Immediate(_) => unreachable!("`serve_at_once` has served it"),
        Handling::Local(call) | Handling::Assisted(call) => local(caller, call, args).await,
        Handling::Delegated => caller.delegate(args, RESTART).await,
        Handling::DelegatedWait => caller.delegate(args, RESTART_UNHANDLED).await,
        Handling::DelegatedInherited => Box::pin(process::change_inherited(caller, args)).await,
        #[cfg(feature = "faults")]
        Handling::Refused(_) if number == faults::NUMBER => faults::provoke(args[0]),
        Handling::Refused(reason) => {
            Err(match CALL_NAMES.get(number as usize).filter(|name| !name.is_empty()) {
                Some(name) => lacking(format!("system call {name}"), reason, ENOSYS),
                None => lacking(format!("system call {number}"), reason, ENOSYS),
            })
        }
    };
    finish(caller, result);
}

#[inline]
fn finish(caller: &mut Caller, result: Result) {
    match result {
        Ok(value) => caller.context.set_result(value),
        Err(NO_RESULT) => {}
        Err(restart @ (RESTART | RESTART_ALWAYS | RESTART_UNHANDLED)) => caller.interruption = Some(restart),
        Err(errno) => caller.context.set_result(errno.negated()),
    }
}

/// Names something that the co-kernel does not offer in the log, once, and returns `errno`.
fn lacking(what: impl Into<String>, reason: &str, errno: Errno) -> Errno {
    static NAMED: SpinLock<BTreeSet<String>> = SpinLock::new(BTreeSet::new());

    let (what, mut named) = (what.into(), NAMED.lock());
    if named.len() < MAX_NAMED && !named.contains(&what) {
        log!("{what} is not available: {reason}");
        named.insert(what);
    }
    errno
}

#[inline(always)]
fn immediate(caller: &mut Caller, call: Immediate, [a, b, ..]: Args) -> Result {
    use Immediate::*;

    match call {
        brk => Ok(caller.space.lock().set_break(a)),
        munmap => memory::unmap(caller, a, b),
        munlock => locking::unlock(caller, a, b),
        munlockall => locking::unlock_all(caller),
        membarrier => memory::barrier(caller, a, b),
        shmdt => shared::detach(caller, a),
        exit => threads::exit(caller, a),
        exit_group => threads::exit_group(caller, a),
        set_tid_address => threads::set_tid_address(caller, a),
        set_robust_list => threads::set_robust_list(caller, a, b),
        getpid => Ok(caller.process().pid.into()),
        gettid => Ok(caller.thread.id.into()),
        getuid => Ok(caller.inherited.ids[0].into()),
        geteuid => Ok(caller.inherited.ids[1].into()),
        getgid => Ok(caller.inherited.ids[2].into()),
        getegid => Ok(caller.inherited.ids[3].into()),
        sched_getscheduler => scheduling::get_policy(caller, a),
        sched_get_priority_min => scheduling::priorities(a).map(|range| *range.start()),
        sched_get_priority_max => scheduling::priorities(a).map(|range| *range.end()),
        alarm => self::time::alarm(caller, a),
        timer_getoverrun => self::time::get_overruns(caller, a),
        timer_delete => self::time::delete_timer(caller, a),
    }
}

/// Calls that are rare and have large futures are boxed, which keeps every thread small.
async fn local(caller: &mut Caller, call: Local, args: Args) -> Result {
    use Local::*;

    let [a, b, c, d, ..] = args;
    match call {
        mmap => memory::map(caller, args).await,
        mprotect => memory::protect(caller, a, b, c).await,
        mremap => memory::remap(caller, args).await,
        madvise => memory::advise(caller, a, b, c).await,
        mincore => Box::pin(memory::residency(caller, a, b, c)).await,
        msync => memory::synchronize(caller, a, b, c).await,
        mlock => Box::pin(locking::lock(caller, a, b, 0)).await,
        mlock2 => Box::pin(locking::lock(caller, a, b, c)).await,
        mlockall => Box::pin(locking::lock_all(caller, a)).await,
        mbind => Box::pin(numa::bind(caller, args)).await,
        set_mempolicy => Box::pin(numa::set_policy(caller, a, b, c)).await,
        get_mempolicy => Box::pin(numa::get_policy(caller, args)).await,
        move_pages => Box::pin(numa::locate_pages(caller, args)).await,
        migrate_pages => Box::pin(numa::migrate(caller, a, b, d)).await,
        shmat => Box::pin(shared::attach(caller, a, b, c)).await,
        process_vm_readv | process_vm_writev => {
            Box::pin(remote::copy(caller, args, call == process_vm_writev)).await
        }

        fork | vfork => Box::pin(self::fork::plain(caller, call == vfork)).await,
        execve => Box::pin(self::fork::execute(caller, self::fork::HERE, a, b, c, 0)).await,
        execveat => Box::pin(self::fork::execute(caller, a, b, c, d, args[4])).await,
        wait4 => Box::pin(usage::wait(caller, args)).await,
        waitid => Box::pin(usage::wait_for_id(caller, args)).await,

        clone => Box::pin(threads::clone(caller, arch::clone_arguments(args), None)).await,
        clone3 => Box::pin(threads::clone3(caller, a, b)).await,
        get_robust_list => threads::get_robust_list(caller, a, b, c).await,
        arch_prctl => threads::conclude(caller, arch::architecture_call(args)).await,
        futex => self::futex::futex(caller, args).await,

        // Linux finds orphans new parents. That of process 1 is outside the container.
        getppid if caller.process().pid == 1 => Ok(0),
        getppid => caller.delegate(args, RESTART).await,
        seccomp => Box::pin(self::seccomp::seccomp(caller, a, b, c)).await,
        prctl => Box::pin(process::control(caller, args)).await,
        getrlimit => Box::pin(process::limit(caller, args, [0, a, 0, b])).await,
        setrlimit => Box::pin(process::limit(caller, args, [0, a, b, 0])).await,
        prlimit64 => Box::pin(process::limit(caller, args, [a, b, c, d])).await,
        personality => Box::pin(process::set_personality(caller, args)).await,
        uname => Box::pin(process::uname(caller, args)).await,
        sysinfo => Box::pin(process::sysinfo(caller, args)).await,

        sched_yield => scheduling::give_way().await,
        sched_getaffinity => scheduling::get_affinity(caller, a, b, c).await,
        sched_setaffinity => scheduling::set_affinity(caller, a, b, c).await,
        getcpu => scheduling::get_cpu(caller, a, b).await,
        sched_setscheduler => scheduling::set_policy(caller, a, b, c).await,
        sched_getparam => scheduling::get_priority(caller, a, b).await,
        sched_setparam => scheduling::set_policy(caller, a, scheduling::NORMAL, b).await,
        sched_getattr => Box::pin(scheduling::get_attributes(caller, args)).await,
        sched_setattr => Box::pin(scheduling::set_attributes(caller, a, b, c)).await,
        sched_rr_get_interval => scheduling::get_slice(caller, a, b).await,

        rt_sigaction => Box::pin(signals::action(caller, a, b, c, d)).await,
        rt_sigprocmask => signals::mask(caller, a, b, c, d).await,
        rt_sigreturn => signals::restore(caller).await,
        rt_sigpending => signals::pending(caller, a, b).await,
        rt_sigsuspend => signals::suspend(caller, a, b).await,
        rt_sigtimedwait => Box::pin(signals::wait(caller, a, b, c, d)).await,
        sigaltstack => signals::stack(caller, a, b).await,
        signalfd => Box::pin(signals::descriptor(caller, a, b, c, 0)).await,
        signalfd4 => Box::pin(signals::descriptor(caller, a, b, c, d)).await,
        pause => signals::pause(caller).await,
        kill => signals::kill(caller, args).await,
        tkill => signals::kill_thread(caller, None, a, b).await,
        tgkill => signals::kill_thread(caller, Some(a), b, c).await,
        rt_sigqueueinfo => Box::pin(signals::queue(caller, args)).await,
        rt_tgsigqueueinfo => Box::pin(signals::queue_to_thread(caller, a, b, c, d)).await,

        clock_gettime => self::time::get_time(caller, a, b).await,
        clock_getres => self::time::get_resolution(caller, a, b).await,
        gettimeofday => self::time::get_time_of_day(caller, a, b).await,
        time => self::time::get_seconds(caller, a).await,
        nanosleep => self::time::sleep(caller, self::time::MONOTONIC, 0, a, b).await,
        clock_nanosleep => self::time::sleep(caller, a, b, c, d).await,
        times => usage::get_times(caller, a).await,
        getrusage => Box::pin(usage::get_usage(caller, a, b)).await,
        getitimer => self::time::get_interval_timer(caller, a, b).await,
        setitimer => self::time::set_interval_timer(caller, a, b, c).await,
        timer_create => Box::pin(self::time::create_timer(caller, a, b, c)).await,
        timer_settime => self::time::set_timer(caller, a, b, c, d).await,
        timer_gettime => self::time::get_timer(caller, a, b).await,

        open => Box::pin(files::open(caller, args, a, b)).await,
        openat => Box::pin(files::open(caller, args, b, c)).await,
        getdents64 => Box::pin(procfs::list_directory(caller, args)).await,
        // The descriptor is gone even if the call was interrupted, so it must not be repeated.
        close => caller.delegate(args, EINTR).await,
        ioctl if xemem::is_concerned(b) => Box::pin(xemem::control(caller, args)).await,
        ioctl => caller.delegate(args, RESTART).await,
        ppoll => files::wait_under_mask(caller, args, 3).await,
        epoll_pwait | epoll_pwait2 => files::wait_under_mask(caller, args, 4).await,
        pselect6 => Box::pin(files::select_under_mask(caller, args)).await,
        io_uring_enter => Box::pin(files::enter_ring(caller, args)).await,
    }
}
