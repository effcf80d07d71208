//! The network interface, on a pair of datagram sockets.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::driver::Driver;
use super::{PATIENCE, eventually, file_with, noise};
use crate::virtio::{Net, Tap};

struct FakeTap {
    socket: UnixDatagram,
    offloads: Arc<AtomicU32>,
    /// How many of the next reads and writes fail.
    failures: Arc<AtomicU32>,
}

impl AsRawFd for FakeTap {
    fn as_raw_fd(&self) -> RawFd {
        let fails = self.failures.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        if fails { -1 } else { self.socket.as_raw_fd() }
    }
}

impl Tap for FakeTap {
    fn prepare(&self) -> io::Result<()> {
        self.socket.set_nonblocking(true)
    }

    fn set_offloads(&self, flags: u32) -> io::Result<()> {
        self.offloads.store(flags, SeqCst);
        Ok(())
    }
}

pub struct Link {
    pub driver: Driver,
    pub wire: UnixDatagram,
    offloads: Arc<AtomicU32>,
    failures: Arc<AtomicU32>,
}

impl Link {
    pub fn new() -> Self {
        let (socket, wire) = UnixDatagram::pair().unwrap();
        let (offloads, failures) = <(Arc<AtomicU32>, Arc<AtomicU32>)>::default();
        let tap = FakeTap { socket, offloads: offloads.clone(), failures: failures.clone() };
        wire.set_read_timeout(Some(PATIENCE)).unwrap();
        let driver = Driver::new(|_| Net::new(tap, [2, 0, 0, 0, 0, 7], 1450));
        Self { driver, wire, offloads, failures }
    }

    pub fn round_trip(&mut self) {
        let mut frame = noise(2, 65_000);
        self.driver.call(1, &frame, 0);
        let mut received = vec![0; 70_000];
        let size = self.wire.recv(&mut received).unwrap();
        assert!(received[..size] == frame);

        self.wire.send(&frame).unwrap();
        frame[10..12].copy_from_slice(&1u16.to_le_bytes());
        assert!(self.driver.call(0, &[], 70_000) == frame);
    }
}

#[test]
fn carries_large_frames_with_offloads() {
    let mut link = Link::new();
    link.driver.start();
    assert_eq!([(0, 1), (5, 1), (10, 2)].map(|(at, size)| link.driver.configuration(at, size)), [2, 7, 1450]);
    assert_eq!(link.offloads.load(SeqCst), libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6);
    link.round_trip();
}

#[test]
fn frames_and_buffers_wait_for_each_other() {
    let Link { mut driver, wire, .. } = Link::new();
    (0..3).for_each(|number| assert_eq!(wire.send(&[number; 60]).unwrap(), 60));
    driver.start();
    (0..3).for_each(|number| assert_eq!(driver.call(0, &[], 2000)[12..], [number; 48]));

    driver.offer(0, &[], 2000);
    assert!(!driver.is_broken());
    wire.send(&[9; 60]).unwrap();
    assert_eq!(eventually(|| driver.collect(0))[12..], [9; 48]);
}

#[test]
fn a_frame_does_not_wait_behind_failed_reads() {
    let Link { mut driver, wire, failures, .. } = Link::new();
    driver.start();
    failures.store(20, SeqCst);
    wire.send(&[9; 60]).unwrap();
    assert_eq!(driver.call(0, &[], 2000)[12..], [9; 48]);
}

#[test]
fn a_plain_file_is_no_tap() {
    assert_eq!(file_with(b"").prepare().unwrap_err().raw_os_error(), Some(libc::ENOTTY));
}
