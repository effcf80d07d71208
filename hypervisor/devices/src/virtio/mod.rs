//! Virtio 1.2 devices on the MMIO transport.
//!
//! The guest is hostile. Its memory never becomes a Rust reference, and every walk of it is bounded. An error
//! from a device means that the guest has broken it: it then needs a reset, and the others go on.

mod block;
mod buffers;
mod fs;
mod net;
mod queue;
mod registers;
mod threads;
mod transport;
pub mod vsock;

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use anyhow::Result;
use skerry_abi::guest::DeviceEvent;
use virtio_bindings::virtio_config::VIRTIO_F_ACCESS_PLATFORM;
use virtio_bindings::virtio_ids::VIRTIO_ID_NET;
use virtio_bindings::virtio_net::{VIRTIO_NET_F_GUEST_TSO4, VIRTIO_NET_F_GUEST_TSO6};
use vmm_sys_util::epoll::{ControlOperation, Epoll, EpollEvent, EventSet};

pub use block::Block;
pub use fs::FileSystem;
pub use net::Net;
#[cfg(test)]
pub use net::Tap;
use queue::Queue;
pub use threads::spawn;
pub use vsock::Vsock;

/// A device descriptor, as `skerry_abi::guest` describes it.
pub trait Slot: AsRawFd + Send + 'static {
    fn event(&self) -> io::Result<DeviceEvent>;
    fn answer(&self, value: u64) -> io::Result<()>;
    fn interrupt(&self, causes: u32) -> io::Result<()>;
}

/// What never changes about a device.
pub struct Description {
    pub name: &'static str,
    pub id: u32,
    /// Without those of the transport.
    pub features: u64,
    pub queue_sizes: &'static [u16],
    pub configuration: Vec<u8>,
    /// More than one is of use only to a device that returns jobs.
    pub threads: usize,
}

impl Description {
    /// For a guest that must copy each buffer through its window. Large receive buffers would fill that.
    fn through_window(mut self) -> Self {
        self.features |= feature_mask(&[VIRTIO_F_ACCESS_PLATFORM]);
        if self.id == VIRTIO_ID_NET {
            self.features &= !feature_mask(&[VIRTIO_NET_F_GUEST_TSO4, VIRTIO_NET_F_GUEST_TSO6]);
        }
        self
    }
}

pub trait Device: Send {
    fn describe(&self) -> Description;

    /// Prepares the device's descriptors on the node, once.
    fn connect(&mut self, _watcher: &Watcher) -> Result<()> {
        Ok(())
    }

    /// Notes an event of a descriptor that the device watches. It comes only once, and at any time.
    fn note(&mut self, _token: u32, _events: EventSet) {}

    /// The driver is ready, and has accepted these features.
    fn activate(&mut self, _features: u64) -> Result<()> {
        Ok(())
    }

    /// Forgets the driver.
    fn reset(&mut self) {}

    /// Does a bounded amount of work. There are as many queues as the description says.
    fn serve(&mut self, queues: &mut [Queue], watcher: &Watcher) -> Result<Round>;
}

/// What is left after `Device::serve`.
#[derive(Default)]
pub struct Round {
    /// There may be work that no event will announce.
    pub unfinished: bool,
    pub job: Option<Job>,
}

/// A request that may block. The device's other threads go on while it runs.
pub struct Job {
    pub queue: usize,
    pub head: u16,
    /// Returns how many bytes it has written.
    pub run: Box<dyn FnOnce() -> Result<usize>>,
}

/// What a device's threads wait for. An event wakes one of them.
pub struct Watcher(Epoll);

impl Watcher {
    /// Reports each rising edge of `events` until the descriptor is closed.
    pub fn watch(&self, fd: RawFd, events: EventSet, token: impl Into<u64>) -> io::Result<()> {
        self.0.ctl(
            ControlOperation::Add,
            fd,
            EpollEvent::new(events | EventSet::EDGE_TRIGGERED, token.into()),
        )
    }
}

fn feature_mask(features: &[u32]) -> u64 {
    features.iter().fold(0, |mask, bit| mask | 1 << bit)
}
