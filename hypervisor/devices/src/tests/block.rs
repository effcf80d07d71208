//! The disk, and with it the transport.

use virtio_bindings::virtio_blk::*;
use virtio_bindings::virtio_config::VIRTIO_CONFIG_S_FEATURES_OK;
use virtio_bindings::virtio_mmio::*;

use super::driver::Driver;
use super::{eventually, file_with, noise};
use crate::virtio::Block;

const SIZE: usize = 8 * 512;

pub fn driver() -> Driver {
    Driver::new(|_| Block::new(file_with(&noise(1, SIZE))).unwrap())
}

fn request(kind: u32, sector: u64) -> Vec<u8> {
    [u64::from(kind).to_le_bytes(), sector.to_le_bytes()].concat()
}

pub fn round_trip(driver: &mut Driver) {
    let reply = driver.call(0, &request(VIRTIO_BLK_T_IN, 6), 1025);
    assert_eq!(reply, [&noise(1, SIZE)[6 * 512..], &[VIRTIO_BLK_S_OK as u8]].concat());
}

#[test]
fn describes_itself() {
    let driver = driver();
    let identity = [VIRTIO_MMIO_MAGIC_VALUE, VIRTIO_MMIO_VERSION, VIRTIO_MMIO_DEVICE_ID];
    assert_eq!(identity.map(|register| driver.read(register)), [0x7472_6976, 2, 2]);
    assert_ne!(driver.read(VIRTIO_MMIO_DEVICE_FEATURES) & 1 << VIRTIO_BLK_F_RO, 0);
    assert_eq!(driver.configuration(0, 8), 8);
    assert_eq!(driver.configuration(12, 4), 126);
    assert_eq!(driver.configuration(0xe00, 4), 0);
}

#[test]
fn refuses_a_legacy_driver() {
    let driver = driver();
    driver.write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);
    assert_eq!(driver.read(VIRTIO_MMIO_STATUS), 0);
}

#[test]
fn refuses_writes_and_reads_past_the_end() {
    let mut driver = driver();
    driver.start();
    for (kind, sector, status) in [
        (VIRTIO_BLK_T_OUT, 0, VIRTIO_BLK_S_IOERR),
        (VIRTIO_BLK_T_IN, 9, VIRTIO_BLK_S_IOERR),
        (VIRTIO_BLK_T_IN, u64::MAX, VIRTIO_BLK_S_IOERR),
        (99, 0, VIRTIO_BLK_S_UNSUPP),
    ] {
        assert_eq!(driver.call(0, &request(kind, sector), 1), [status as u8]);
    }
    round_trip(&mut driver);
}

#[test]
fn refuses_an_image_with_a_partial_sector() {
    let error = Block::new(file_with(&[0; 513])).err().unwrap();
    assert!(error.to_string().contains("513 bytes"), "{error}");
}

#[test]
fn interrupts_once_for_a_batch_and_only_on_request() {
    let mut driver = driver();
    driver.prepare();
    (0..4).for_each(|sector| driver.offer(0, &request(VIRTIO_BLK_T_IN, sector), 513));
    driver.activate();
    (0..4).for_each(|_| drop(eventually(|| driver.collect(0))));
    round_trip(&mut driver);
    // An access waits for the end of the round before it.
    assert!(!driver.is_broken());
    assert_eq!(driver.slot.interrupts(), [VIRTIO_MMIO_INT_VRING]);

    driver.ask_for_interrupt(0);
    round_trip(&mut driver);
    assert!(!driver.is_broken());
    assert_eq!(driver.slot.interrupts(), [VIRTIO_MMIO_INT_VRING]);
}
