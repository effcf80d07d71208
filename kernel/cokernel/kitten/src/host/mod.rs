//! Talking to Linux: requests and their replies, and the messages that Linux starts.

mod delegate;
mod spares;

use alloc::collections::BTreeMap;
use core::pin::Pin;
use core::sync::atomic::Ordering::Release;
use core::task::{Context, Poll, Waker};

pub(crate) use delegate::linux;
use skerry_abi::message::*;
pub use skerry_machine::link::send as tell;
use skerry_machine::{SpinLock, link, log};
pub use spares::Spares;

use crate::errno::{Errno, Result};
use crate::signal::Info;
use crate::{birth, exec, memory, process, sched};

enum Answer {
    Awaited(Option<Waker>),
    Given([u64; 6]),
}

struct Requests {
    last_token: u64,
    open: BTreeMap<u64, Answer>,
}

static REQUESTS: SpinLock<Requests> = SpinLock::new(Requests { last_token: 0, open: BTreeMap::new() });

pub fn message<const N: usize>(kind: u64, given: [u64; N]) -> Message {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    Message { kind: kind as u16, args, ..Message::default() }
}

/// Sends a request. Linux answers every one, so a task may wait for that without a way out.
pub fn request(mut message: Message) -> Reply {
    {
        let mut requests = REQUESTS.lock();
        requests.last_token += 1;
        message.token = requests.last_token;
        requests.open.insert(message.token, Answer::Awaited(None));
    }
    tell(message);
    Reply { token: message.token }
}

pub struct Reply {
    token: u64,
}

impl Reply {
    /// All of the answer, even if it is an error.
    fn answer(&self) -> Option<[u64; 6]> {
        match REQUESTS.lock().open.get(&self.token) {
            Some(Answer::Given(args)) => Some(*args),
            _ => None,
        }
    }

    /// Whether the request has failed because its process ended before the twin had taken it.
    pub fn was_never_begun(&self) -> bool {
        self.answer().is_some_and(|[_, mark, ..]| mark == NEVER_BEGUN)
    }

    fn has_come(&self) -> bool {
        self.answer().is_some()
    }
}

impl Future for Reply {
    type Output = Result<[u64; 6]>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        match REQUESTS.lock().open.get_mut(&self.token).expect("a request stays open while its reply lives") {
            Answer::Given(args) => Poll::Ready(Errno::check(args[0]).map(|_| *args)),
            Answer::Awaited(waker) => {
                waker.get_or_insert_with(|| context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        REQUESTS.lock().open.remove(&self.token);
    }
}

fn acknowledge(command: &Message) {
    link::control().acknowledged.store(command.token, Release);
}

/// Serves all that Linux has queued.
pub fn poll() {
    link::receive(|message| match u64::from(message.kind) {
        DOWN_REPLY => {
            let given = Answer::Given(message.args);
            let before =
                REQUESTS.lock().open.get_mut(&message.token).map(|answer| core::mem::replace(answer, given));
            if let Some(Answer::Awaited(Some(waker))) = before {
                waker.wake();
            }
        }
        DOWN_LAUNCH if message.token == 0 => exec::launch(&message),
        DOWN_LAUNCH | DOWN_STILLBORN => birth::conclude(&message),
        DOWN_HOLD => {
            if let Some(process) = process::by_id(message.process) {
                process.hold(message.thread);
            }
            acknowledge(&message);
        }
        DOWN_WITHDRAW => {
            memory::serve_withdrawal(&message);
            acknowledge(&message);
        }
        DOWN_FAULT => drop(sched::spawn(memory::serve_mirror_fault(message))),
        DOWN_SIGNAL => {
            if let (Some(process), Some(info)) =
                (process::by_id(message.process), Info::from_words(message.args))
            {
                // As in Linux, a signal is lost if the queue is full or its thread has ended.
                let _ = match message.thread {
                    0 => process.send(info),
                    thread => process.thread(thread).and_then(|thread| thread.send(info)),
                };
            }
        }
        DOWN_PROCESS_GONE => process::proxy_has_gone(message.process),
        kind => log!("ignored a message of unknown kind {kind}"),
    });
}
