//! Threads, futexes, signals and timers together, on the fake machine.

use std::pin::pin;
use std::task::Poll::{Pending, Ready};

use linux_raw_sys::general::*;
use skerry_abi::boot::FilterInstruction;
use skerry_abi::message::{UP_CALL, UP_EXIT, UP_INTERRUPT};

use crate::caller::Caller;
use crate::errno::{EAGAIN, EINTR, ENOSYS, EPERM, ETIMEDOUT, Errno, RESTART};
use crate::memory::Scratch;
use crate::signal::{Action, Info, bit};
use crate::testing::{Linux, call, machine};
use crate::time::SECOND;

const HANDLER: u64 = 0x4000;
const RESUME: u64 = 0x8000;

fn failure(errno: Errno) -> i64 {
    errno.negated() as i64
}

/// A process with a stack, whose lowest bytes serve the test.
fn program(linux: &Linux) -> (Caller, Scratch) {
    let mut caller = linux.process();
    let memory = Scratch::new(&caller.space, 8192).unwrap();
    caller.context = skerry_machine::user::Context::new(RESUME, memory.address + 8192);
    (caller, memory)
}

fn handle(caller: &Caller, signal: u32, flags: u32) {
    caller
        .process()
        .set_action(signal, Action { handler: HANDLER, flags: flags.into(), ..Action::default() });
}

#[test]
fn a_futex_wait_ends_by_a_wake_on_the_word_that_it_was_moved_to() {
    let mut linux = machine();
    let (mut waiter, memory) = program(&linux);
    let mut waker = linux.thread(&waiter);
    let (first, second) = (memory.address, memory.address + 4);
    assert_eq!(linux.call(&mut waiter, "futex", &[first, FUTEX_WAIT.into(), 1]), failure(EAGAIN));

    let args = [first, FUTEX_WAIT.into(), 0];
    let mut waiting = pin!(call(&mut waiter, "futex", &args));
    assert_eq!(linux.poll(waiting.as_mut()), Pending);
    assert_eq!(linux.call(&mut waker, "futex", &[first, FUTEX_CMP_REQUEUE.into(), 0, 1, second, 0]), 1);
    assert_eq!(linux.call(&mut waker, "futex", &[first, FUTEX_WAKE.into(), 1]), 0);
    assert_eq!(linux.poll(waiting.as_mut()), Pending);
    assert_eq!(linux.call(&mut waker, "futex", &[second, FUTEX_WAKE.into(), 1]), 1);
    assert_eq!(linux.poll(waiting), Ready(0));
}

#[test]
fn a_futex_wait_times_out_no_sooner_than_asked_and_leaves_its_queue() {
    let mut linux = machine();
    let (mut waiter, memory) = program(&linux);
    let mut waker = linux.thread(&waiter);
    linux.run(waiter.space.write(memory.address + 8, [1_u64, 0])).unwrap();
    let args = [memory.address, FUTEX_WAIT.into(), 0, memory.address + 8];
    let mut waiting = pin!(call(&mut waiter, "futex", &args));
    for (time, expected) in [(0, Pending), (SECOND - 1, Pending), (1, Ready(failure(ETIMEDOUT)))] {
        linux.machine.advance(time);
        assert_eq!(linux.poll(waiting.as_mut()), expected);
    }
    assert_eq!(linux.call(&mut waker, "futex", &[memory.address, FUTEX_WAKE.into(), 1]), 0);
}

#[test]
fn a_signal_interrupts_a_delegated_call_which_is_repeated_only_with_sa_restart() {
    for (flags, result, resumes_at) in [(0, Some(EINTR.negated()), RESUME), (SA_RESTART, None, RESUME - 1)] {
        let mut linux = machine();
        let (mut caller, _memory) = program(&linux);
        handle(&caller, SIGUSR1, flags);
        let process = caller.process().clone();
        {
            let mut reading = pin!(call(&mut caller, "read", &[0, 0, 1]));
            assert_eq!(linux.poll(reading.as_mut()), Pending);
            let request = linux.received.pop().filter(|message| u64::from(message.kind) == UP_CALL).unwrap();
            process.send(Info::from_kernel(SIGUSR1)).unwrap();
            assert_eq!(linux.poll(reading.as_mut()), Pending);
            assert_eq!(linux.take(UP_INTERRUPT).len(), 1);
            linux.reply(&request, EINTR.negated());
            assert_eq!(linux.poll(reading), Ready(failure(RESTART)));
        }
        linux.run(caller.take_signals());
        assert_eq!((caller.context.instruction_pointer(), caller.context.result), (HANDLER, result));
        assert_eq!(caller.thread.set_mask(bit(SIGUSR1)), bit(SIGUSR1));
        linux.call(&mut caller, "rt_sigreturn", &[]);
        assert_eq!((caller.context.instruction_pointer(), caller.thread.set_mask(0)), (resumes_at, 0));
    }
}

#[test]
fn a_signal_without_a_handler_kills_unless_it_is_blocked() {
    let mut linux = machine();
    let (caller, _memory) = program(&linux);
    caller.thread.set_mask(bit(SIGTERM));
    caller.process().send(Info::from_kernel(SIGTERM)).unwrap();
    assert!(!caller.thread.has_work());
    caller.thread.set_mask(0);
    linux.run(caller.live());
    assert_eq!(linux.take(UP_EXIT), [[128 + u64::from(SIGTERM), SIGTERM.into(), 0, 0, 0, 0]]);
}

#[test]
fn a_periodic_timer_queues_one_signal_and_counts_the_rest() {
    let mut linux = machine();
    let (mut caller, memory) = program(&linux);
    caller.thread.set_mask(bit(SIGALRM));
    assert_eq!(linux.call(&mut caller, "timer_create", &[CLOCK_MONOTONIC.into(), 0, memory.address]), 0);
    linux.run(caller.space.write(memory.address, [1_u64, 0, 1, 0])).unwrap();
    assert_eq!(linux.call(&mut caller, "timer_settime", &[0, 0, memory.address]), 0);
    for time in [0, SECOND, 3 * SECOND, SECOND] {
        linux.machine.advance(time);
        linux.settle();
    }
    assert!(caller.thread.take_signal(!0).is_some() && caller.thread.take_signal(!0).is_none());
    assert_eq!(linux.call(&mut caller, "timer_getoverrun", &[0]), 4);
}

#[test]
fn filters_judge_local_calls_on_every_thread_that_they_were_added_to() {
    let mut linux = machine();
    let (mut first, _memory) = program(&linux);
    let mut second = linux.thread(&first);
    let deny = |name: &str| {
        let code = [
            (0x20, 0, 0),
            (0x15, 1, crate::calls::number(name)),
            (0x06, 0, 0x5_0001),
            (0x06, 0, 0x7fff_0000),
        ];
        code.map(|(code, if_false, operand)| FilterInstruction { code, if_true: 0, if_false, operand })
    };
    assert_eq!(first.add_filter(&deny("getpid"), true), Ok(None));
    assert_eq!(second.add_filter(&deny("gettid"), false), Ok(None));
    assert_eq!(linux.call(&mut second, "getpid", &[]), failure(EPERM));
    assert_eq!(linux.call(&mut second, "gettid", &[]), failure(EPERM));
    assert_eq!(linux.call(&mut first, "gettid", &[]), first.thread.id.into());
    assert_eq!(first.add_filter(&deny("read"), true), Ok(Some(second.thread.id)));
}

#[test]
fn a_missing_call_is_named_in_the_log_once() {
    let mut linux = machine();
    let mut caller = linux.process();
    assert_eq!([(); 2].map(|()| linux.call(&mut caller, "kcmp", &[])), [failure(ENOSYS); 2]);
    let log = skerry_machine::link::control()
        .log
        .iter()
        .map(|byte| char::from(byte.load(std::sync::atomic::Ordering::Relaxed)));
    assert_eq!(log.collect::<String>().matches("system call kcmp ").count(), 1);
}
