//! A network interface on a tap (section 5.1).
//!
//! A tap takes virtio's header, so frames pass through unread and the node does the offloaded work. Receive
//! buffers are not mergeable: each holds the largest frame, so a frame can be read straight into the next one.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use virtio_bindings::virtio_ids::VIRTIO_ID_NET;
use virtio_bindings::virtio_net::*;
use vmm_sys_util::epoll::EventSet;
use vmm_sys_util::syscall::SyscallReturnCode;

use super::queue::Request;
use super::{Description, Device, Queue, Round, Watcher, feature_mask};

const RECEIVE: usize = 0;
const TRANSMIT: usize = 1;
/// A receive buffer takes 68 KiB of the guest's memory, and a burst can wait in the tap.
const QUEUE_SIZES: &[u16] = &[64, 256];
const HEADER_SIZE: usize = size_of::<virtio_net_hdr_v1>();
/// A tap drops a frame that it cannot describe, and fails that read. This gets past a whole queue of them.
const MAX_READS: usize = 1024;

/// What the guest can take, and how the tap is told.
const RECEIVE_OFFLOADS: [(u32, u32); 3] = [
    (VIRTIO_NET_F_GUEST_CSUM, libc::TUN_F_CSUM),
    (VIRTIO_NET_F_GUEST_TSO4, libc::TUN_F_TSO4),
    (VIRTIO_NET_F_GUEST_TSO6, libc::TUN_F_TSO6),
];
const OTHER_FEATURES: &[u32] =
    &[VIRTIO_NET_F_MAC, VIRTIO_NET_F_MTU, VIRTIO_NET_F_CSUM, VIRTIO_NET_F_HOST_TSO4, VIRTIO_NET_F_HOST_TSO6];

/// Carries one frame in each read or write.
pub trait Tap: AsRawFd + Send {
    /// Makes it non-blocking, with virtio's header before each frame.
    fn prepare(&self) -> io::Result<()>;
    fn set_offloads(&self, flags: u32) -> io::Result<()>;
}

impl Tap for File {
    fn prepare(&self) -> io::Result<()> {
        for (request, value) in [(libc::TUNSETVNETHDRSZ, HEADER_SIZE as i32), (libc::FIONBIO, 1)] {
            // SAFETY: both requests read one `int`.
            SyscallReturnCode(unsafe { libc::ioctl(self.as_raw_fd(), request, &value) }).into_result()?;
        }
        Ok(())
    }

    fn set_offloads(&self, flags: u32) -> io::Result<()> {
        // SAFETY: the request takes a value, not a pointer.
        let result = unsafe { libc::ioctl(self.as_raw_fd(), libc::TUNSETOFFLOAD, u64::from(flags)) };
        SyscallReturnCode(result).into_empty_result()
    }
}

pub struct Net<T> {
    tap: T,
    mac: [u8; 6],
    mtu: u16,
    tap_readable: bool,
}

impl<T: Tap> Net<T> {
    pub fn new(tap: T, mac: [u8; 6], mtu: u16) -> Self {
        Self { tap, mac, mtu, tap_readable: false }
    }

    fn receive(&mut self, Request { mut writable, .. }: Request) -> Result<Option<usize>> {
        // No further event announces the frames behind a failed read.
        let result = (0..MAX_READS).find_map(|_| match writable.read_from(&self.tap) {
            Ok(size) => Some(Some(size)),
            Err(error) => (error.kind() == io::ErrorKind::WouldBlock).then_some(None),
        });
        let mut header = writable.take(HEADER_SIZE)?;
        let Some(size) = result.flatten() else {
            self.tap_readable = false;
            return Ok(None);
        };
        // The tap leaves the last field, `num_buffers`, alone.
        header.take(HEADER_SIZE - size_of::<u16>())?;
        header.put(1u16)?;
        Ok(Some(size))
    }
}

impl<T: Tap> Device for Net<T> {
    fn describe(&self) -> Description {
        let unused_status_and_queue_pairs = [0; 4];
        Description {
            name: "network",
            id: VIRTIO_ID_NET,
            features: feature_mask(OTHER_FEATURES)
                | feature_mask(&RECEIVE_OFFLOADS.map(|(feature, _)| feature)),
            queue_sizes: QUEUE_SIZES,
            configuration: [&self.mac[..], &unused_status_and_queue_pairs, &self.mtu.to_le_bytes()].concat(),
            threads: 1,
        }
    }

    fn connect(&mut self, watcher: &Watcher) -> Result<()> {
        self.tap.prepare().context("--tap does not name a tap")?;
        Ok(watcher.watch(self.tap.as_raw_fd(), EventSet::IN, 0u32)?)
    }

    fn note(&mut self, _: u32, _: EventSet) {
        self.tap_readable = true;
    }

    fn activate(&mut self, features: u64) -> Result<()> {
        let accepted = RECEIVE_OFFLOADS.iter().filter(|(feature, _)| features & 1 << feature != 0);
        self.tap.set_offloads(accepted.map(|(_, flag)| flag).sum()).context("the tap refuses its offloads")
    }

    fn serve(&mut self, queues: &mut [Queue], _: &Watcher) -> Result<Round> {
        let mut unfinished = queues[TRANSMIT].drain(|request| {
            // A frame that the tap refuses is lost, as on a wire.
            let _ = request.readable.write_to(&self.tap);
            Ok(0)
        })?;
        if self.tap_readable {
            unfinished |= queues[RECEIVE].fill(|request| self.receive(request))?;
        }
        Ok(Round { unfinished, job: None })
    }
}
