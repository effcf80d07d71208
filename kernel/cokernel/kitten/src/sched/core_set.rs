//! A set of the enclave's cores, laid out as Linux's CPU mask.

use skerry_machine::cpu::MAX_CORES;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::core_count;

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct CoreSet([u64; MAX_CORES / 64]);

impl CoreSet {
    /// Every core, those that join later too.
    pub fn all() -> Self {
        Self([!0; _])
    }

    pub fn contains(&self, core: usize) -> bool {
        self.0[core / 64] >> (core % 64) & 1 == 1
    }

    /// The members that exist.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..core_count()).filter(|core| self.contains(*core))
    }

    pub fn existing(&self) -> Self {
        let mut set = Self::default();
        self.iter().for_each(|core| set.0[core / 64] |= 1 << (core % 64));
        set
    }
}
