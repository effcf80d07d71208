//! The kernel's own reads and writes of a program's memory.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;

use skerry_machine::memory::{LARGE_PAGE_SIZE, usage};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Access, AddressSpace, Fault, PAGE_SIZE, Place, Region, Space, page_up};
use crate::errno::{ENOMEM, Errno, Result};

impl Space {
    /// Uses the aligned word at `address`.
    pub fn word<T>(
        &mut self,
        address: u64,
        access: Access,
        work: impl FnOnce(&AtomicU32) -> T,
    ) -> core::result::Result<T, Fault> {
        let leaf = self.page(address, access)?;
        Ok(work(leaf.word(address - leaf.address)))
    }
}

impl AddressSpace {
    pub async fn read_bytes(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let mut done = 0;
        let copied = self.with(|space| {
            while done < buffer.len() {
                let next = address.wrapping_add(done as u64);
                let leaf = space.page(next, Access::READ)?;
                let length = (buffer.len() - done).min(leaf.reach(next - leaf.address));
                leaf.read(next - leaf.address, &mut buffer[done..done + length]);
                done += length;
            }
            Ok(())
        });
        Ok(copied.await?)
    }

    pub async fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let mut done = 0;
        let copied = self.with(|space| {
            while done < bytes.len() {
                let next = address.wrapping_add(done as u64);
                let leaf = space.page(next, Access::WRITE)?;
                let length = (bytes.len() - done).min(leaf.reach(next - leaf.address));
                leaf.write(next - leaf.address, &bytes[done..done + length]);
                done += length;
            }
            Ok(())
        });
        Ok(copied.await?)
    }

    pub async fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<T> {
        let mut value = T::new_zeroed();
        self.read_bytes(address, value.as_mut_bytes()).await?;
        Ok(value)
    }

    pub async fn write<T: IntoBytes + Immutable + Sync>(&self, address: u64, value: T) -> Result<()> {
        self.write_bytes(address, value.as_bytes()).await
    }

    /// Reads an argument that the program may leave out with a null pointer.
    pub async fn read_optional<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<Option<T>> {
        if address == 0 { Ok(None) } else { self.read(address).await.map(Some) }
    }

    /// Writes a result that the program may decline with a null pointer.
    pub async fn write_optional<T: IntoBytes + Immutable + Sync>(
        &self,
        address: u64,
        value: T,
    ) -> Result<()> {
        if address == 0 { Ok(()) } else { self.write(address, value).await }
    }

    /// Reads up to a zero byte, which must come within `limit` bytes.
    pub async fn read_string(&self, address: u64, limit: usize, too_long: Errno) -> Result<Vec<u8>> {
        let mut string = Vec::new();
        while string.len() < limit {
            let next = address.wrapping_add(string.len() as u64);
            let mut buffer = [0; 128];
            let part = &mut buffer[..(PAGE_SIZE - next % PAGE_SIZE).min(128) as usize];
            self.read_bytes(next, part).await?;
            let end = part.iter().position(|byte| *byte == 0);
            string.extend_from_slice(&part[..end.unwrap_or(part.len())]);
            if end.is_some() && string.len() < limit {
                return Ok(string);
            }
        }
        Err(too_long)
    }

    /// Maps every page of a range that allows `access`, unless they could never all be there at once.
    pub async fn populate(
        &self,
        range: core::ops::Range<u64>,
        access: Access,
    ) -> core::result::Result<(), Fault> {
        if range.end - range.start > usage().total {
            return Err(Fault::OutOfMemory);
        }
        let mut next = range.start;
        while next < range.end {
            next = self.with(|space| Ok(space.page(next, access)?.range().end)).await?;
            if next.is_multiple_of(LARGE_PAGE_SIZE) {
                crate::sched::pause().await;
            }
        }
        Ok(())
    }
}

/// Memory that the kernel maps for a moment, to pass arguments of its own to Linux.
pub struct Scratch {
    pub address: u64,
    length: u64,
    space: Arc<AddressSpace>,
}

impl Scratch {
    /// At least `length` bytes of zeros.
    pub fn new(space: &Arc<AddressSpace>, length: usize) -> Result<Self> {
        let length = page_up(length as u64).ok_or(ENOMEM)?;
        let region = Region { large_pages: false, ..Region::anonymous(Access::READ | Access::WRITE) };
        let mut locked = space.lock();
        // It is not the program's, so the program's limits do not apply.
        locked.check_room()?;
        let range = locked.choose(Place::Near(0), length)?;
        locked.add_region(range.clone(), region);
        Ok(Self { address: range.start, length, space: space.clone() })
    }

    /// These bytes, and a zero after them.
    pub async fn holding(space: &Arc<AddressSpace>, bytes: &[u8]) -> Result<Self> {
        let scratch = Self::new(space, bytes.len() + 1)?;
        space.write_bytes(scratch.address, bytes).await?;
        Ok(scratch)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // At the limit of regions, the range stays mapped as part of its neighbours.
        let _ = self.space.lock().unmap(self.address..self.address + self.length);
    }
}
