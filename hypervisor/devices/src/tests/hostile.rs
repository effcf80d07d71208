//! A guest that breaks the rules. After each attempt the device must still answer, and work after a reset.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use fastrand::Rng;
use skerry_abi::guest::{ACCESS_READ, ACCESS_WRITE};
use virtio_bindings::virtio_mmio::*;
use vm_memory::{Bytes, GuestAddress};

use super::driver::*;
use super::{block, eventually, net, noise, vsock};

const SEEDS: u64 = 300;
const SCRATCH: u64 = 0x8000;

/// Mostly a number that is nearly right.
fn number(random: &mut Rng, usual: std::ops::Range<u64>) -> u64 {
    match random.u8(..16) {
        0 => random.u64(..),
        1 => u64::MAX - random.u64(..64),
        2 => MEMORY_SIZE - random.u64(..64),
        3 => random.u64(..64),
        _ => random.u64(usual),
    }
}

fn random_registers(driver: &Driver, random: &mut Rng) {
    for _ in 0..random.u8(..8) {
        let access = if random.bool() { ACCESS_READ } else { ACCESS_WRITE };
        let offset = number(random, 0..0x48).wrapping_mul(4);
        let size = random.choice([0, 1, 2, 4, 4, 4, 4, 4, 8, u32::MAX]).unwrap();
        driver.slot.access(access, offset, size, number(random, 0..16));
    }
}

fn random_rings(driver: &mut Driver, random: &mut Rng) {
    driver.memory.write_slice(&noise(random.u64(..), 0x1000), GuestAddress(SCRATCH)).unwrap();
    for table in [SCRATCH, descriptors(0), descriptors(1)] {
        for index in 0..QUEUE_SIZE {
            let (address, size) = (number(random, SCRATCH..SCRATCH + 0x1000), number(random, 0..200) as u32);
            let (flags, next) = (random.u16(..4), number(random, 0..QUEUE_SIZE.into()) as u16);
            let indirect = (SCRATCH, size & !15, INDIRECT, next);
            driver.describe(
                table,
                index,
                if random.u8(..8) == 0 { indirect } else { (address, size, flags, next) },
            );
        }
    }
    for _ in 0..random.u8(..12) {
        driver.offer_head(random.usize(..2), number(random, 0..QUEUE_SIZE.into()) as u16);
    }
}

/// Leaves the device reset. A panic would be contained, so this counts them.
pub fn abuse(driver: &mut Driver) {
    static PANICS: AtomicU32 = AtomicU32::new(0);
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.fetch_add(1, SeqCst);
            report(panic);
        }));
    });
    let mut broken = 0;
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        driver.prepare();
        random_registers(driver, &mut random);
        driver.activate();
        random_rings(driver, &mut random);
        random_registers(driver, &mut random);
        broken += u64::from(driver.is_broken());
        assert_eq!(PANICS.load(SeqCst), 0, "seed {seed}");
    }
    assert!((1..SEEDS).contains(&broken), "{broken} of {SEEDS} seeds broke the device");
    driver.prepare();
}

#[test]
fn each_malformed_request_breaks_the_device_until_a_reset() {
    let (header, status) = ((SCRATCH, 16, NEXT, 1), (SCRATCH + 16, 1, WRITE, 0));
    let cases = [
        ("a loop", [header, (SCRATCH, 1, WRITE | NEXT, 0)]),
        ("a link past the table", [(SCRATCH, 16, NEXT, QUEUE_SIZE), status]),
        ("a buffer past the memory", [header, (MEMORY_SIZE - 1, 2, WRITE, 0)]),
        ("a buffer that wraps", [header, (u64::MAX, 2, WRITE, 0)]),
        ("a short header", [(SCRATCH, 15, NEXT, 1), status]),
        ("no status", [(SCRATCH, 16, 0, 0), status]),
        ("a table within a table", [(descriptors(0), 32, INDIRECT, 0), status]),
        ("an empty table", [(SCRATCH, 0, INDIRECT, 0), status]),
    ];
    let (mut driver, mut bystander) = (block::driver(), block::driver());
    bystander.start();
    for (name, chain) in cases {
        driver.start();
        (0..).zip(chain).for_each(|(index, descriptor)| driver.describe(descriptors(0), index, descriptor));
        driver.offer_head(0, 0);
        eventually(|| driver.is_broken().then_some(()));
        assert!(driver.slot.interrupts().iter().any(|causes| causes & VIRTIO_MMIO_INT_CONFIG != 0), "{name}");
        assert!(driver.collect(0).is_none(), "{name}");
        block::round_trip(&mut bystander);
    }
    driver.start();
    block::round_trip(&mut driver);
}

#[test]
fn a_bad_ring_breaks_the_device() {
    let mut driver = block::driver();
    for (register, value) in [
        (VIRTIO_MMIO_QUEUE_NUM, 0),
        (VIRTIO_MMIO_QUEUE_NUM, 7),
        (VIRTIO_MMIO_QUEUE_NUM, 0x1_0008),
        (VIRTIO_MMIO_QUEUE_READY, 0),
        (VIRTIO_MMIO_QUEUE_DESC_LOW, 0x1001),
        (VIRTIO_MMIO_QUEUE_AVAIL_HIGH, u32::MAX),
        (VIRTIO_MMIO_QUEUE_USED_LOW, MEMORY_SIZE as u32 - 8),
    ] {
        driver.prepare();
        driver.write(register, value);
        driver.activate();
        assert!(driver.is_broken(), "{value:#x} in {register:#x}");
    }
    driver.start();
    driver.store(available(0) + 2, QUEUE_SIZE + 1);
    driver.slot.notify(0);
    eventually(|| driver.is_broken().then_some(()));
}

#[test]
fn the_disk_survives_random_rings() {
    let mut driver = block::driver();
    abuse(&mut driver);
    driver.start();
    block::round_trip(&mut driver);
}

#[test]
fn the_network_survives_random_rings() {
    let mut link = net::Link::new();
    (0..8).for_each(|seed| assert_eq!(link.wire.send(&noise(seed, 100)).unwrap(), 100));
    abuse(&mut link.driver);
    link.driver.start();
    link.wire.set_nonblocking(true).unwrap();
    while link.wire.recv(&mut [0]).is_ok() {}
    link.wire.send(&[0xee; 99]).unwrap();
    while link.driver.call(0, &[], 2000).len() != 99 {}
    link.round_trip();
}

#[test]
fn the_vsock_survives_random_rings_and_packets() {
    let mut guest = vsock::Guest::new();
    abuse(&mut guest.driver);
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        guest.start();
        let mut client = guest.dial(vsock::GREETING);
        guest.accept(&mut client);
        for _ in 0..random.u8(..8) {
            guest.send(random.u16(..9), random.u32(..5), &vec![0; random.usize(..70_000)]);
        }
        assert!(!guest.driver.is_broken(), "seed {seed}");
    }
    guest.start();
    guest.round_trip(guest.dial(vsock::GREETING));
}
