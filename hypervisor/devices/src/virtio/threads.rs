//! The threads of a device.
//!
//! They are all alike. The one that an event wakes works under the device's lock, and then runs the job that
//! it may get without the lock. So a lone request passes through one thread, and a blocked one holds up no other.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Context, Result};
use vmm_sys_util::epoll::{Epoll, EpollEvent, EventSet};
use vmm_sys_util::eventfd::{EFD_NONBLOCK, EventFd};
use vmm_sys_util::syscall::SyscallReturnCode;

use super::transport::{Finished, Transport, contain};
use super::{Device, Slot, Watcher};
use crate::enclave::Memory;
use crate::ending;

// A device's own tokens have 32 bits.
const SLOT: u64 = 1 << 32;
const UNFINISHED: u64 = SLOT + 1;

struct Shared<S> {
    transport: Mutex<Transport<S>>,
    watcher: Watcher,
    /// Each write wakes a thread for another round.
    unfinished: EventFd,
}

/// Serves `device` until the program ends.
pub fn spawn(mut device: Box<dyn Device>, slot: impl Slot, memory: &'static Memory) -> Result<()> {
    let description = device.describe();
    let start = || -> Result<()> {
        let (watcher, unfinished) = (Watcher(Epoll::new()?), EventFd::new(EFD_NONBLOCK)?);
        watcher.watch(slot.as_raw_fd(), EventSet::IN, SLOT)?;
        watcher.watch(unfinished.as_raw_fd(), EventSet::IN, UNFINISHED)?;
        device.connect(&watcher)?;
        let transport = Mutex::new(Transport::new(device, slot, memory));
        let shared = Arc::new(Shared { transport, watcher, unfinished });
        for _ in 0..description.threads {
            let shared = shared.clone();
            let serve = move || ending::exit(contain(|| shared.run()).context(description.name));
            thread::Builder::new().name(description.name.into()).spawn(serve)?;
        }
        Ok(())
    };
    start().with_context(|| format!("cannot start the {} device", description.name))
}

impl<S: Slot> Shared<S> {
    fn lock(&self) -> MutexGuard<'_, Transport<S>> {
        // A thread that poisons the lock is ending the program.
        self.transport.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self) -> Result<()> {
        // virtiofsd changes the working directory for a moment, and other threads must not notice.
        // SAFETY: the call touches no memory.
        SyscallReturnCode(unsafe { libc::unshare(libc::CLONE_FS) }).into_result()?;
        let mut events = [EpollEvent::default(); 32];
        loop {
            match self.watcher.0.wait(-1, &mut events) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                count => self.work(&events[..count?])?,
            }
        }
    }

    fn work(&self, events: &[EpollEvent]) -> io::Result<()> {
        let mut transport = self.lock();
        for event in events {
            match event.data() {
                SLOT => transport.take_event()?,
                UNFINISHED => {}
                token => transport.device.note(token as u32, event.event_set()),
            }
        }
        let mut finished = None;
        loop {
            let round = transport.round(finished, &self.watcher)?;
            let resets = transport.resets;
            drop(transport);
            if round.unfinished {
                self.unfinished.write(1)?;
            }
            let Some(job) = round.job else { return Ok(()) };
            finished = Some(Finished { resets, queue: job.queue, head: job.head, written: contain(job.run) });
            transport = self.lock();
        }
    }
}
