//! The guest's memory, by the guest's addresses.

use alloc::vec::Vec;

use skerry_abi::BLOCK_SIZE;
use skerry_abi::guest::{GUEST_HIGH_MEMORY, GUEST_LOW_MEMORY, GUEST_WINDOW_SIZE};
use skerry_machine::memory::{Frames, LARGE_PAGE_SIZE, PAGE_SIZE};

pub struct Memory {
    blocks: Vec<u64>,
    /// The bytes at the start of the first block that are not the guest's.
    kept: u64,
}

impl Memory {
    pub fn new(blocks: Vec<u64>, kept: u64) -> Self {
        Self { blocks, kept }
    }

    /// Takes a secure guest's window off the start, and returns its physical address.
    #[cfg_attr(target_arch = "x86_64", allow(dead_code))]
    pub fn take_window(&mut self) -> u64 {
        self.kept += GUEST_WINDOW_SIZE;
        self.blocks[0] + self.kept - GUEST_WINDOW_SIZE
    }

    pub fn size(&self) -> u64 {
        self.blocks.len() as u64 * BLOCK_SIZE - self.kept
    }

    fn physical(&self, address: u64) -> Option<u64> {
        let offset = match address {
            ..GUEST_LOW_MEMORY => address,
            GUEST_HIGH_MEMORY.. => address - (GUEST_HIGH_MEMORY - GUEST_LOW_MEMORY),
            _ => return None,
        } + self.kept;
        Some(self.blocks.get((offset / BLOCK_SIZE) as usize)? + offset % BLOCK_SIZE)
    }

    /// The guest's address and the physical one of each large page, in order.
    pub fn large_pages(&self) -> impl Iterator<Item = (u64, u64)> {
        let (size, hole) = (self.size(), GUEST_HIGH_MEMORY - GUEST_LOW_MEMORY);
        [0..size.min(GUEST_LOW_MEMORY), GUEST_HIGH_MEMORY..size + hole]
            .into_iter()
            .flat_map(|range| range.step_by(LARGE_PAGE_SIZE as usize))
            .filter_map(|address| Some((address, self.physical(address)?)))
    }

    /// The same, joined into the longest runs that lie within one block: both addresses, and the size.
    #[cfg_attr(target_arch = "x86_64", allow(dead_code))]
    pub fn runs(&self) -> impl Iterator<Item = [u64; 3]> {
        let mut pages = self.large_pages().peekable();
        core::iter::from_fn(move || {
            let ((address, physical), mut size) = (pages.next()?, LARGE_PAGE_SIZE);
            while !(physical + size).is_multiple_of(BLOCK_SIZE)
                && pages.next_if_eq(&(address + size, physical + size)).is_some()
            {
                size += LARGE_PAGE_SIZE;
            }
            Some([address, physical, size])
        })
    }

    /// The page that holds `length` bytes at `address`, and their offset in it.
    #[cfg_attr(target_arch = "aarch64", allow(dead_code))]
    pub fn page(&self, address: u64, length: usize) -> Option<(Frames, u64)> {
        let offset = address % PAGE_SIZE;
        let physical = self.physical(address).filter(|_| offset + length as u64 <= PAGE_SIZE)?;
        Some((Frames::borrowed(physical, PAGE_SIZE), offset))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_guest_has_its_blocks_and_nothing_else() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1, 2, 24, 25, 70] {
            let mut blocks: Vec<u64> = (1..200).map(|number| number * BLOCK_SIZE).collect();
            random.shuffle(&mut blocks);
            blocks.truncate(count);
            let kept = 2 * LARGE_PAGE_SIZE;
            let memory = Memory::new(blocks.clone(), kept);
            let pages = blocks.iter().flat_map(|&block| (block..block + BLOCK_SIZE).step_by(2 << 20));
            assert!(memory.large_pages().map(|(_, physical)| physical).eq(pages.skip(2)));

            let split = |[address, physical, size]: [u64; 3]| {
                assert!(physical % BLOCK_SIZE + size <= BLOCK_SIZE);
                (0..size).step_by(2 << 20).map(move |offset| (address + offset, physical + offset))
            };
            assert!(memory.runs().flat_map(split).eq(memory.large_pages()));
            assert!(memory.runs().count() <= count + 1);

            let mapped: BTreeSet<u64> = memory.large_pages().map(|(address, _)| address).collect();
            let probes = (0..6000).map(|page| page * LARGE_PAGE_SIZE).chain([u64::MAX - LARGE_PAGE_SIZE + 1]);
            for address in probes {
                let inside = address + random.u64(..LARGE_PAGE_SIZE);
                assert_eq!(memory.physical(inside).is_some(), mapped.contains(&address), "{inside:#x}");
            }
        }
    }
}
