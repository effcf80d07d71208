//! The registers of virtio-mmio, version 2 (section 4.2.2). Unknown ones read as zero and ignore writes.

use virtio_bindings::virtio_config::*;
use virtio_bindings::virtio_mmio::*;
use virtio_bindings::virtio_ring::{VIRTIO_RING_F_EVENT_IDX, VIRTIO_RING_F_INDIRECT_DESC};

use super::Description;
use super::queue::Layout;

const MAGIC: u32 = u32::from_le_bytes(*b"virt");
const VENDOR: u32 = u32::from_le_bytes(*b"SKRY");

/// Without indirect descriptors, the queues cannot hold more than a guest's window does. Linux waits
/// for room in a queue, but fails a file's request that finds none in the window.
fn offered_by(device: &Description) -> u64 {
    let indirect = device.features & 1 << VIRTIO_F_ACCESS_PLATFORM == 0;
    let transport = 1 << VIRTIO_F_VERSION_1 | 1 << VIRTIO_RING_F_EVENT_IDX;
    device.features | transport | u64::from(indirect) << VIRTIO_RING_F_INDIRECT_DESC
}

/// What a write asks of the device.
pub enum Change {
    Reset,
    Activate,
}

#[derive(Default)]
pub struct Registers {
    pub status: u32,
    pub accepted_features: u64,
    pub layouts: Vec<Layout>,
    offered_half: u32,
    accepted_half: u32,
    selected_queue: usize,
}

fn set_half(register: &mut u64, high: bool, value: u32) {
    let shift = if high { 32 } else { 0 };
    *register = *register & !(0xffff_ffff << shift) | u64::from(value) << shift;
}

impl Registers {
    pub fn new(device: &Description) -> Self {
        Self { layouts: vec![Layout::default(); device.queue_sizes.len()], ..Self::default() }
    }

    pub fn read(&self, device: &Description, offset: u64, size: u32) -> u64 {
        if let Some(start) = offset.checked_sub(VIRTIO_MMIO_CONFIG.into()) {
            let bytes = device.configuration.iter().skip(start as usize).take(size.min(8) as usize);
            return bytes.rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        }
        let offered = offered_by(device);
        let queue = self.selected_queue;
        u64::from(match offset as u32 {
            _ if size != 4 => 0,
            VIRTIO_MMIO_MAGIC_VALUE => MAGIC,
            VIRTIO_MMIO_VERSION => 2,
            VIRTIO_MMIO_DEVICE_ID => device.id,
            VIRTIO_MMIO_VENDOR_ID => VENDOR,
            VIRTIO_MMIO_DEVICE_FEATURES if self.offered_half < 2 => {
                (offered >> (32 * self.offered_half)) as u32
            }
            VIRTIO_MMIO_QUEUE_NUM_MAX => device.queue_sizes.get(queue).map_or(0, |&size| size.into()),
            VIRTIO_MMIO_QUEUE_READY => self.layouts.get(queue).is_some_and(|layout| layout.ready).into(),
            VIRTIO_MMIO_STATUS => self.status,
            // There is no shared memory region.
            VIRTIO_MMIO_SHM_LEN_LOW..=VIRTIO_MMIO_SHM_BASE_HIGH => u32::MAX,
            _ => 0,
        })
    }

    pub fn write(&mut self, device: &Description, offset: u64, size: u32, value: u32) -> Option<Change> {
        match u32::try_from(offset).ok().filter(|_| size == 4)? {
            VIRTIO_MMIO_DEVICE_FEATURES_SEL => self.offered_half = value,
            VIRTIO_MMIO_DRIVER_FEATURES_SEL => self.accepted_half = value,
            VIRTIO_MMIO_DRIVER_FEATURES
                if self.accepted_half < 2 && !self.has(VIRTIO_CONFIG_S_FEATURES_OK) =>
            {
                set_half(&mut self.accepted_features, self.accepted_half == 1, value);
            }
            VIRTIO_MMIO_QUEUE_SEL => self.selected_queue = value as usize,
            VIRTIO_MMIO_STATUS => return self.set_status(device, value),
            register => write_layout(self.layouts.get_mut(self.selected_queue)?, register, value),
        }
        None
    }

    fn has(&self, status: u32) -> bool {
        self.status & status == status
    }

    /// Only a reset clears a bit (section 2.1.1).
    fn set_status(&mut self, device: &Description, value: u32) -> Option<Change> {
        if value == 0 {
            *self = Self::new(device);
            return Some(Change::Reset);
        }
        let ready = VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
        let was_ready = self.has(ready);
        self.status |= value & !VIRTIO_CONFIG_S_NEEDS_RESET;
        let unknown = self.accepted_features & !offered_by(device);
        if unknown != 0 || self.accepted_features & 1 << VIRTIO_F_VERSION_1 == 0 {
            self.status &= !VIRTIO_CONFIG_S_FEATURES_OK;
        }
        (self.has(ready) && !was_ready).then_some(Change::Activate)
    }
}

fn write_layout(layout: &mut Layout, register: u32, value: u32) {
    match register {
        VIRTIO_MMIO_QUEUE_NUM => layout.size = value,
        VIRTIO_MMIO_QUEUE_READY => layout.ready = value == 1,
        VIRTIO_MMIO_QUEUE_DESC_LOW => set_half(&mut layout.descriptors, false, value),
        VIRTIO_MMIO_QUEUE_DESC_HIGH => set_half(&mut layout.descriptors, true, value),
        VIRTIO_MMIO_QUEUE_AVAIL_LOW => set_half(&mut layout.available, false, value),
        VIRTIO_MMIO_QUEUE_AVAIL_HIGH => set_half(&mut layout.available, true, value),
        VIRTIO_MMIO_QUEUE_USED_LOW => set_half(&mut layout.used, false, value),
        VIRTIO_MMIO_QUEUE_USED_HIGH => set_half(&mut layout.used, true, value),
        _ => {}
    }
}
