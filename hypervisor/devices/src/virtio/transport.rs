//! Joins a device to its slot: the device's life cycle, and its interrupts.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow};
use skerry_abi::guest::{ACCESS_READ, ACCESS_WRITE};
use virtio_bindings::virtio_config::VIRTIO_CONFIG_S_NEEDS_RESET;
use virtio_bindings::virtio_mmio::{VIRTIO_MMIO_INT_CONFIG, VIRTIO_MMIO_INT_VRING};
use virtio_bindings::virtio_ring::VIRTIO_RING_F_EVENT_IDX;

use super::registers::{Change, Registers};
use super::{Description, Device, Queue, Round, Slot, Watcher};
use crate::enclave::{Memory, has_window};
use crate::ending::complain;

/// Turns a panic into an error, since the libraries below a device see hostile input too.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("its back end has panicked")))
}

/// The outcome of a `Job`.
pub struct Finished {
    /// `Transport::resets` when the job began.
    pub resets: u64,
    pub queue: usize,
    pub head: u16,
    pub written: Result<usize>,
}

/// Its methods fail only if the slot does.
pub struct Transport<S> {
    pub device: Box<dyn Device>,
    pub resets: u64,
    description: Description,
    slot: S,
    memory: &'static Memory,
    registers: Registers,
    /// Empty unless the device is working.
    queues: Vec<Queue>,
}

impl<S: Slot> Transport<S> {
    pub fn new(device: Box<dyn Device>, slot: S, memory: &'static Memory) -> Self {
        let description =
            if has_window(memory) { device.describe().through_window() } else { device.describe() };
        let registers = Registers::new(&description);
        Self { device, resets: 0, description, slot, memory, registers, queues: Vec::new() }
    }

    /// Answers the slot's event. It ignores which queues were notified, since a round looks at all.
    pub fn take_event(&mut self) -> io::Result<()> {
        let event = self.slot.event()?;
        match event.access.into() {
            ACCESS_READ => self.slot.answer(self.registers.read(&self.description, event.offset, event.size)),
            ACCESS_WRITE => {
                match self.registers.write(&self.description, event.offset, event.size, event.value as u32) {
                    Some(Change::Reset) => self.stop(),
                    Some(Change::Activate) => self.activate().or_else(|error| self.break_down(&error))?,
                    None => {}
                }
                self.slot.answer(0)
            }
            _ => Ok(()),
        }
    }

    /// Lets the device work, and then interrupts the guest at most once.
    pub fn round(&mut self, finished: Option<Finished>, watcher: &Watcher) -> io::Result<Round> {
        if self.queues.is_empty() {
            return Ok(Round::default());
        }
        match contain(|| self.serve(finished, watcher)) {
            Ok((round, false)) => Ok(round),
            Ok((round, true)) => self.slot.interrupt(VIRTIO_MMIO_INT_VRING).map(|()| round),
            Err(error) => self.break_down(&error).map(|()| Round::default()),
        }
    }

    fn serve(&mut self, finished: Option<Finished>, watcher: &Watcher) -> Result<(Round, bool)> {
        if let Some(job) = finished.filter(|job| job.resets == self.resets) {
            self.queues[job.queue].complete(job.head, job.written?)?;
        }
        let round = self.device.serve(&mut self.queues, watcher)?;
        let mut interrupt = false;
        for queue in &mut self.queues {
            interrupt |= queue.wants_interrupt()?;
        }
        Ok((round, interrupt))
    }

    fn activate(&mut self) -> Result<()> {
        let features = self.registers.accepted_features;
        let event_index = features & 1 << VIRTIO_RING_F_EVENT_IDX != 0;
        for (index, &layout) in self.registers.layouts.iter().enumerate() {
            let queue = Queue::new(self.memory, layout, self.description.queue_sizes[index], event_index);
            self.queues.push(queue.with_context(|| format!("queue {index}"))?);
        }
        self.device.activate(features)
    }

    fn stop(&mut self) {
        self.resets += 1;
        self.queues.clear();
        self.device.reset();
    }

    /// Section 2.1.2.
    fn break_down(&mut self, error: &anyhow::Error) -> io::Result<()> {
        self.stop();
        self.registers.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
        // If the cause is that the enclave has stopped, this fails and nothing is said.
        self.slot.interrupt(VIRTIO_MMIO_INT_CONFIG | VIRTIO_MMIO_INT_VRING)?;
        complain(format_args!("the guest's {} device needs a reset: {error:#}", self.description.name));
        Ok(())
    }
}
