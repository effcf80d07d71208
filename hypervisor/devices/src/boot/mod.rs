//! Puts a kernel and a description of the machine into the guest's memory.

pub mod arch;

use std::fs::File;

use anyhow::{Context, Result, ensure};
use skerry_abi::bridge::BRIDGE_SLOT;
use skerry_abi::guest::{GUEST_DEVICE_SIZE, GUEST_DEVICES, GUEST_FIRST_INTERRUPT, GuestStart};
use vm_memory::{GuestAddress, GuestMemory};

use crate::enclave::{Memory, has_window};

/// The early console is the only one. No device does DMA, so none needs bounce buffers.
const ARGUMENTS: &str = "root=/dev/vda ro rootfstype=squashfs init=/sbin/agent quiet panic=-1 keep_bootcon \
                         printk.devkmsg=on swiotlb=noforce";
/// Linux's limit on both CPUs, with the final zero.
const COMMAND_LINE_SIZE: usize = 2048;

pub struct Machine {
    pub memory: &'static Memory,
    pub cores: u64,
    /// How many slots have a device, from the first on.
    pub slots: u64,
}

struct Device {
    slot: u64,
    address: u64,
    interrupt: u32,
}

impl Device {
    fn is_bridge(&self) -> bool {
        self.slot == BRIDGE_SLOT
    }
}

impl Machine {
    fn is_secure(&self) -> bool {
        has_window(self.memory)
    }

    /// The bridge is listed wherever it can come, at any time. No driver touches it before then.
    fn devices(&self) -> impl Iterator<Item = Device> {
        (0..self.slots).chain((!self.is_secure()).then_some(BRIDGE_SLOT)).map(|slot| Device {
            slot,
            address: GUEST_DEVICES + slot * GUEST_DEVICE_SIZE,
            interrupt: (GUEST_FIRST_INTERRUPT + slot) as u32,
        })
    }

    fn check_room(&self, kernel_end: u64) -> Result<()> {
        let fits = self.memory.check_range(GuestAddress(0), kernel_end as usize);
        ensure!(
            fits,
            "the kernel needs {} MiB to start; give the guest more memory",
            kernel_end.div_ceil(1 << 20)
        );
        Ok(())
    }
}

/// `append` is empty, or starts with a space. It is all of a secure guest's command line, which a release fixes.
pub fn load(machine: &Machine, mut kernel: File, append: &str) -> Result<GuestStart> {
    let usual =
        if machine.is_secure() { String::new() } else { format!("{ARGUMENTS} {}", arch::arguments()) };
    let command_line = (usual + append).trim_start().to_owned();
    let excess = (command_line.len() + 1).saturating_sub(COMMAND_LINE_SIZE);
    ensure!(excess == 0, "the kernel's command line is too long; shorten --append by {excess} bytes");
    arch::load(machine, &mut kernel, &command_line)
}

/// A guest has few sources of entropy, and would wait for them.
fn seed<const SIZE: usize>() -> Result<[u8; SIZE]> {
    let mut seed = [0; SIZE];
    // SAFETY: the buffer has that size.
    if unsafe { libc::getrandom(seed.as_mut_ptr().cast(), SIZE, 0) } != SIZE as isize {
        return Err(std::io::Error::last_os_error()).context("cannot get a random seed");
    }
    Ok(seed)
}
