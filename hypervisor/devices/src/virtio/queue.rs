//! A split virtqueue (section 2.7) that hands out only well-formed requests.

use anyhow::{Context, Result, ensure};
use virtio_queue::{DescriptorChain, QueueOwnedT, QueueT};
use vm_memory::{GuestAddress, GuestMemory};

use super::buffers::Buffers;
use crate::enclave::Memory;

/// As many as one `readv` takes.
const MAX_DESCRIPTORS: usize = libc::UIO_MAXIOV as usize;

/// Where the driver says that a queue is.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub size: u32,
    pub ready: bool,
    pub descriptors: u64,
    pub available: u64,
    pub used: u64,
}

pub struct Request {
    pub head: u16,
    pub readable: Buffers,
    pub writable: Buffers,
    pub chain: DescriptorChain<&'static Memory>,
}

pub struct Queue {
    ring: virtio_queue::Queue,
    memory: &'static Memory,
    /// Whether a request has been completed since `wants_interrupt`.
    completed: bool,
}

impl Queue {
    pub fn new(memory: &'static Memory, layout: Layout, max_size: u16, event_index: bool) -> Result<Self> {
        ensure!(layout.ready, "it is not ready");
        let mut ring = virtio_queue::Queue::new(max_size)?;
        ring.try_set_size(layout.size.try_into().unwrap_or(0))?;
        ring.try_set_desc_table_address(GuestAddress(layout.descriptors))?;
        ring.try_set_avail_ring_address(GuestAddress(layout.available))?;
        ring.try_set_used_ring_address(GuestAddress(layout.used))?;
        ring.set_event_idx(event_index);
        ring.set_ready(true);
        ensure!(ring.is_valid(memory), "it lies outside the guest's memory");
        Ok(Self { ring, memory, completed: false })
    }

    /// Takes the next request. A driver notifies only after this has found none, or after `has_more`.
    pub fn pop(&mut self) -> Result<Option<Request>> {
        let mut chain = self.ring.iter(self.memory)?.next();
        if chain.is_none() && self.has_more()? {
            chain = Some(self.ring.iter(self.memory)?.next().context("a request cannot be read")?);
        }
        chain.map(|chain| self.walk(chain)).transpose()
    }

    /// Asks to be notified of the next request, and says whether it is there already.
    pub fn has_more(&mut self) -> Result<bool> {
        Ok(self.ring.enable_notification(self.memory)?)
    }

    fn walk(&self, chain: DescriptorChain<&'static Memory>) -> Result<Request> {
        let (mut readable, mut writable) = (Buffers::default(), Buffers::default());
        let mut ended = false;
        // The iterator just stops at a loop or a bad link.
        for descriptor in chain.clone().take(MAX_DESCRIPTORS) {
            let slice = self.memory.get_slice(descriptor.addr(), descriptor.len() as usize).ok();
            let buffers = if descriptor.is_write_only() { &mut writable } else { &mut readable };
            buffers.push(slice.context("a buffer lies outside the guest's memory")?);
            ended = !descriptor.has_next();
        }
        ensure!(ended, "a chain of descriptors is broken, loops or is too long");
        Ok(Request { head: chain.head_index(), readable, writable, chain })
    }

    pub fn complete(&mut self, head: u16, written: usize) -> Result<()> {
        self.completed = true;
        Ok(self.ring.add_used(self.memory, head, written.try_into()?)?)
    }

    /// Completes requests with `serve`, which says how much it wrote. Returns whether more may be waiting.
    pub fn drain(&mut self, mut serve: impl FnMut(Request) -> Result<usize>) -> Result<bool> {
        self.fill(|request| serve(request).map(Some))
    }

    /// Like `drain`, but stops when `serve` has no use for a request.
    pub fn fill(&mut self, mut serve: impl FnMut(Request) -> Result<Option<usize>>) -> Result<bool> {
        for _ in 0..self.ring.size() {
            let Some(request) = self.pop()? else { return Ok(false) };
            let head = request.head;
            let Some(written) = serve(request)? else {
                self.ring.go_to_previous_position();
                return Ok(false);
            };
            self.complete(head, written)?;
        }
        Ok(true)
    }

    /// Whether the driver wants to hear of what has been completed since the last call.
    pub fn wants_interrupt(&mut self) -> Result<bool> {
        Ok(std::mem::take(&mut self.completed) && self.ring.needs_notification(self.memory)?)
    }
}
