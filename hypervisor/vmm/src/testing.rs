//! A guest for host tests, on the fake machine.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use skerry_abi::BLOCK_SIZE;
use skerry_machine::arch::Machine;
use skerry_machine::link;

use crate::guest::Guest;
use crate::memory::Memory;

/// The fake machine's physical addresses are the test's pointers.
static BLOCK: LazyLock<u64> = LazyLock::new(|| {
    (Vec::leak(vec![0_u8; BLOCK_SIZE as usize + 4096]).as_mut_ptr() as u64).next_multiple_of(4096)
});

pub struct Rig(pub Machine);

impl Rig {
    /// No device is present.
    pub fn new() -> Self {
        let (machine, control) = (Machine::acquire(), &link::control().guest);
        control.present.store(0, Relaxed);
        control.raised.store(0, Relaxed);
        for line in &control.devices {
            line.queues.store(0, Relaxed);
            line.causes.store(0, Relaxed);
        }
        Self(machine)
    }

    /// Its memory holds what earlier tests have left.
    pub fn guest(&self, cores: usize) -> Guest {
        Guest::new(Memory::new(vec![*BLOCK], 0), cores)
    }
}
