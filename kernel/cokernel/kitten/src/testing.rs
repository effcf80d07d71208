//! The kernel on the fake machine, with the test in the part of Linux.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use skerry_abi::USER_END;
use skerry_abi::message::*;
use skerry_machine::arch::Machine;

use crate::caller::{Caller, Inherited};
use crate::memory::{AddressSpace, Object};
use crate::process::{self, Process};
use crate::sched::{self, CoreSet};
use crate::thread::Thread;
use crate::{calls, host};

static NEXT_ID: AtomicU32 = AtomicU32::new(100);

pub struct Linux {
    pub machine: Machine,
    files: HashMap<u64, Vec<u8>>,
    /// All that the kernel has sent, apart from reads of files.
    pub received: Vec<Message>,
}

pub fn machine() -> Linux {
    let machine = Machine::acquire();
    sched::add_this_core();
    Linux { machine, files: HashMap::new(), received: Vec::new() }
}

impl Linux {
    /// The only thread of a new process with an empty address space.
    pub fn process(&self) -> Caller {
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let process = Process::create(id, id, AddressSpace::new(USER_END).unwrap());
        Caller::new(Thread::new(id, process, CoreSet::all(), 0), Default::default(), Inherited::default())
    }

    pub fn thread(&self, sibling: &Caller) -> Caller {
        let thread = Thread::new(NEXT_ID.fetch_add(1, Relaxed), sibling.process().clone(), CoreSet::all(), 0);
        Caller::new(thread, Default::default(), Inherited::default())
    }

    pub fn file(&mut self, contents: Vec<u8>) -> Arc<Object> {
        let (handle, size) = (NEXT_ID.fetch_add(1, Relaxed).into(), contents.len() as u64);
        self.files.insert(handle, contents);
        Object::of_file(handle, size)
    }

    /// Runs the kernel's jobs and serves its reads of files, until both sides are idle.
    pub fn settle(&mut self) {
        loop {
            while sched::run_next() {}
            let messages = self.machine.take_messages();
            if messages.is_empty() {
                return;
            }
            for message in messages {
                if u64::from(message.kind) != UP_READ_FILE {
                    self.received.push(message);
                    continue;
                }
                let [handle, offset, length, address, ..] = message.args;
                let bytes = self.files[&handle].get(offset as usize..).unwrap_or_default();
                let bytes = &bytes[..bytes.len().min(length as usize)];
                self.machine.write_physical(address, bytes);
                self.reply(&message, bytes.len() as u64);
            }
        }
    }

    pub fn reply(&self, request: &Message, result: u64) {
        self.machine.send(Message { token: request.token, ..host::message(DOWN_REPLY, [result]) });
    }

    /// Takes the arguments of the received messages of one kind.
    pub fn take(&mut self, kind: u64) -> Vec<[u64; 6]> {
        self.settle();
        self.received
            .extract_if(.., |message| u64::from(message.kind) == kind)
            .map(|message| message.args)
            .collect()
    }

    /// Drives a future as far as it can go while time stands still.
    pub fn poll<F: Future>(&mut self, mut future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
        for _ in 0..200 {
            if let ready @ Poll::Ready(_) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return ready;
            }
            self.settle();
        }
        Poll::Pending
    }

    pub fn run<T>(&mut self, future: impl Future<Output = T>) -> T {
        match self.poll(pin!(future)) {
            Poll::Ready(value) => value,
            Poll::Pending => panic!("the kernel waits for something that never comes"),
        }
    }

    /// Makes a system call that does not block.
    pub fn call(&mut self, caller: &mut Caller, name: &str, args: &[u64]) -> i64 {
        self.run(call(caller, name, args))
    }
}

/// Makes a system call. An interrupted one gives the negated restart code.
pub async fn call(caller: &mut Caller, name: &str, args: &[u64]) -> i64 {
    caller.context.call =
        (calls::number(name), std::array::from_fn(|index| args.get(index).copied().unwrap_or(0)));
    caller.context.result = None;
    if !calls::serve_at_once(caller) {
        calls::serve(caller).await;
    }
    caller.context.result.or(caller.interruption.map(|restart| restart.negated())).unwrap_or(0) as i64
}

impl Drop for Linux {
    /// Ends what the test has left, and returns every frame from quarantine.
    fn drop(&mut self) {
        for process in process::all() {
            process::proxy_has_gone(process.id);
            let threads = std::mem::take(&mut *process.threads.lock());
            drop(threads);
        }
        for recalled in self.take(UP_RECALL) {
            self.machine.send(host::message(DOWN_RETURN, recalled));
            host::poll();
        }
    }
}
