//! A small virtio driver. Like Linux, it uses indirect descriptors, and notifies only when the device asks.

use std::sync::atomic::Ordering::SeqCst;

use skerry_abi::guest::{ACCESS_READ, ACCESS_WRITE};
use virtio_bindings::virtio_config::*;
use virtio_bindings::virtio_mmio::*;
use virtio_bindings::virtio_ring::{VRING_DESC_F_INDIRECT, VRING_DESC_F_NEXT, VRING_DESC_F_WRITE};
use vm_memory::{Bytes, GuestAddress};

use super::slot::FakeSlot;
use super::{eventually, memory};
use crate::enclave::Memory;
use crate::virtio::{self, Device};

pub const MEMORY_SIZE: u64 = 8 << 20;
pub const QUEUE_SIZE: u16 = 8;
pub const NEXT: u16 = VRING_DESC_F_NEXT as u16;
pub const WRITE: u16 = VRING_DESC_F_WRITE as u16;
pub const INDIRECT: u16 = VRING_DESC_F_INDIRECT as u16;
/// An odd size, so that headers straddle buffers.
const FIRST_PIECE: usize = 7;

pub fn descriptors(queue: usize) -> u64 {
    0x1000 * (queue as u64 + 1)
}

pub fn available(queue: usize) -> u64 {
    descriptors(queue) + 0x400
}

fn used(queue: usize) -> u64 {
    descriptors(queue) + 0x800
}

/// The addresses of a head's indirect table, its readable bytes and its writable bytes.
fn room(queue: usize, head: u16) -> (u64, u64, u64) {
    let start = (1 + queue as u64 * u64::from(QUEUE_SIZE) + u64::from(head)) << 18;
    (start, start + 0x100, start + 0x2_0000)
}

pub struct Driver {
    pub memory: &'static Memory,
    pub slot: FakeSlot,
    offered: [u16; 3],
    collected: [u16; 3],
}

impl Driver {
    pub fn new<D: Device + 'static>(device: impl FnOnce(&'static Memory) -> D) -> Self {
        let (memory, slot) = (memory(&[(0, MEMORY_SIZE as usize)]), FakeSlot::new());
        virtio::spawn(Box::new(device(memory)), slot.clone(), memory).unwrap();
        Self { memory, slot, offered: [0; 3], collected: [0; 3] }
    }

    pub fn read(&self, register: u32) -> u32 {
        self.slot.access(ACCESS_READ, register.into(), 4, 0) as u32
    }

    pub fn write(&self, register: u32, value: u32) {
        self.slot.access(ACCESS_WRITE, register.into(), 4, value.into());
    }

    pub fn configuration(&self, offset: u32, size: u32) -> u64 {
        self.slot.access(ACCESS_READ, (VIRTIO_MMIO_CONFIG + offset).into(), size, 0)
    }

    pub fn is_broken(&self) -> bool {
        self.read(VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET != 0
    }

    /// Resets the device, accepts all its features and lays out its queues.
    pub fn prepare(&mut self) {
        self.write(VIRTIO_MMIO_STATUS, 0);
        (self.offered, self.collected) = ([0; 3], [0; 3]);
        for half in 0..2 {
            self.write(VIRTIO_MMIO_DEVICE_FEATURES_SEL, half);
            self.write(VIRTIO_MMIO_DRIVER_FEATURES_SEL, half);
            self.write(VIRTIO_MMIO_DRIVER_FEATURES, self.read(VIRTIO_MMIO_DEVICE_FEATURES));
        }
        self.write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);
        for queue in (0..3).rev() {
            self.memory.write_slice(&[0; 0x1000], GuestAddress(descriptors(queue))).unwrap();
            self.write(VIRTIO_MMIO_QUEUE_SEL, queue as u32);
            self.write(VIRTIO_MMIO_QUEUE_NUM, QUEUE_SIZE.into());
            self.write(VIRTIO_MMIO_QUEUE_DESC_LOW, descriptors(queue) as u32);
            self.write(VIRTIO_MMIO_QUEUE_AVAIL_LOW, available(queue) as u32);
            self.write(VIRTIO_MMIO_QUEUE_USED_LOW, used(queue) as u32);
            self.write(VIRTIO_MMIO_QUEUE_READY, 1);
        }
    }

    pub fn activate(&self) {
        self.write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK);
    }

    pub fn start(&mut self) {
        self.prepare();
        self.activate();
        assert!(!self.is_broken());
    }

    pub fn describe(&self, table: u64, index: u16, (address, size, flags, next): (u64, u32, u16, u16)) {
        let bytes =
            [&address.to_le_bytes()[..], &size.to_le_bytes(), &flags.to_le_bytes(), &next.to_le_bytes()];
        self.memory.write_slice(&bytes.concat(), GuestAddress(table + 16 * u64::from(index))).unwrap();
    }

    pub fn store(&self, address: u64, value: u16) {
        self.memory.store(value, GuestAddress(address), SeqCst).unwrap();
    }

    fn load(&self, address: u64) -> u16 {
        self.memory.load(GuestAddress(address), SeqCst).unwrap()
    }

    pub fn offer_head(&mut self, queue: usize, head: u16) {
        let index = self.offered[queue];
        self.store(available(queue) + 4 + 2 * u64::from(index % QUEUE_SIZE), head);
        self.offered[queue] = index.wrapping_add(1);
        self.store(available(queue) + 2, self.offered[queue]);
        if self.load(used(queue) + 4 + 8 * u64::from(QUEUE_SIZE)) == index {
            self.slot.notify(queue);
        }
    }

    /// Offers `request`, and `reply_size` bytes to write to.
    pub fn offer(&mut self, queue: usize, request: &[u8], reply_size: usize) {
        let head = self.offered[queue] % QUEUE_SIZE;
        let (table, readable, writable) = room(queue, head);
        self.memory.write_slice(request, GuestAddress(readable)).unwrap();
        let mut pieces = Vec::new();
        for (address, size, flags) in [(readable, request.len(), 0), (writable, reply_size, WRITE)] {
            let first = size.min(FIRST_PIECE);
            pieces.extend([(address, first, flags), (address + first as u64, size - first, flags)]);
        }
        pieces.retain(|&(_, size, _)| size > 0);
        for (index, &(address, size, flags)) in (0..).zip(&pieces) {
            let next = if usize::from(index) + 1 < pieces.len() { NEXT } else { 0 };
            self.describe(table, index, (address, size as u32, flags | next, index + 1));
        }
        self.describe(descriptors(queue), head, (table, 16 * pieces.len() as u32, INDIRECT, 0));
        self.offer_head(queue, head);
    }

    /// What the device has written for the next request that it has completed.
    pub fn collect(&mut self, queue: usize) -> Option<Vec<u8>> {
        let index = self.collected[queue];
        if self.load(used(queue) + 2) == index {
            return None;
        }
        self.collected[queue] = index.wrapping_add(1);
        let entry = GuestAddress(used(queue) + 4 + 8 * u64::from(index % QUEUE_SIZE));
        let [head, size]: [u32; 2] = self.memory.read_obj(entry).unwrap();
        let mut reply = vec![0; size as usize];
        self.memory.read_slice(&mut reply, GuestAddress(room(queue, head as u16).2)).unwrap();
        Some(reply)
    }

    pub fn ask_for_interrupt(&self, queue: usize) {
        self.store(available(queue) + 4 + 2 * u64::from(QUEUE_SIZE), self.collected[queue]);
    }

    #[track_caller]
    pub fn call(&mut self, queue: usize, request: &[u8], reply_size: usize) -> Vec<u8> {
        self.offer(queue, request, reply_size);
        eventually(|| self.collect(queue))
    }
}
