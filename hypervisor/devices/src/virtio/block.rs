//! A read-only disk (section 5.2).

use std::fs::File;

use anyhow::{Context, Result, ensure};
use virtio_bindings::virtio_blk::*;
use virtio_bindings::virtio_ids::VIRTIO_ID_BLOCK;

use super::buffers::Buffers;
use super::queue::Request;
use super::{Description, Device, Queue, Round, Watcher, feature_mask};

const SECTOR_SIZE: u64 = 512;
const QUEUE_SIZE: u16 = 128;
/// A full queue must leave room in a secure guest's window.
const LARGEST_BUFFER: u32 = 32 << 10;

pub struct Block {
    image: File,
    size: u64,
}

impl Block {
    pub fn new(image: File) -> Result<Self> {
        let size = image.metadata()?.len();
        let whole = size > 0 && size.is_multiple_of(SECTOR_SIZE);
        ensure!(whole, "it has {size} bytes; pad it to a positive multiple of {SECTOR_SIZE}");
        Ok(Self { image, size })
    }

    fn read(&self, sector: u64, data: &Buffers) -> bool {
        let offset = sector.saturating_mul(SECTOR_SIZE);
        offset.saturating_add(data.len() as u64) <= self.size
            && data.read_from_at(&self.image, offset).is_ok_and(|count| count == data.len())
    }

    fn answer(&self, Request { mut readable, mut writable, .. }: Request) -> Result<usize> {
        let ([kind, _reserved], sector): ([u32; 2], u64) = (readable.get()?, readable.get()?);
        let data =
            writable.take(writable.len().checked_sub(1).context("a request has no room for its status")?)?;
        let (status, written) = match kind {
            VIRTIO_BLK_T_IN if self.read(sector, &data) => (VIRTIO_BLK_S_OK, data.len()),
            VIRTIO_BLK_T_IN | VIRTIO_BLK_T_OUT => (VIRTIO_BLK_S_IOERR, 0),
            _ => (VIRTIO_BLK_S_UNSUPP, 0),
        };
        writable.put(status as u8)?;
        Ok(written + 1)
    }
}

impl Device for Block {
    fn describe(&self) -> Description {
        // A request's header and status take a descriptor each.
        let (capacity, size_max, seg_max) =
            (self.size / SECTOR_SIZE, LARGEST_BUFFER, u32::from(QUEUE_SIZE) - 2);
        Description {
            name: "block",
            id: VIRTIO_ID_BLOCK,
            features: feature_mask(&[VIRTIO_BLK_F_RO, VIRTIO_BLK_F_SIZE_MAX, VIRTIO_BLK_F_SEG_MAX]),
            queue_sizes: &[QUEUE_SIZE],
            configuration: [&capacity.to_le_bytes()[..], &size_max.to_le_bytes(), &seg_max.to_le_bytes()]
                .concat(),
            threads: 1,
        }
    }

    fn serve(&mut self, queues: &mut [Queue], _: &Watcher) -> Result<Round> {
        Ok(Round { unfinished: queues[0].drain(|request| self.answer(request))?, job: None })
    }
}
