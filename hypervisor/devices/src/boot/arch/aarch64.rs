//! Linux's boot protocol for arm64 (Documentation/arch/arm64/booting.rst).

use std::arch::asm;
use std::fs::File;

use anyhow::{Context, Result};
use linux_loader::loader::{KernelLoader, PE};
use skerry_abi::guest::{
    GUEST_ARM64_CONSOLE, GUEST_ARM64_KERNEL as KERNEL, GUEST_ARM64_TREE as DEVICE_TREE, GuestStart,
};
use vm_memory::{Bytes, GuestAddress, GuestMemory};

use super::device_tree;
use crate::boot::Machine;

/// In the Image's header: its size in memory.
const IMAGE_SIZE_OFFSET: u64 = 16;

pub fn arguments() -> String {
    // The CPU announces memory tags, but the monitor withholds them.
    format!("earlycon=pl011,{GUEST_ARM64_CONSOLE:#x} arm64.nomte")
}

pub fn load(machine: &Machine, kernel: &mut File, command_line: &str) -> Result<GuestStart> {
    let memory = machine.memory;
    machine.check_room(KERNEL + kernel.metadata()?.len())?;
    let loaded = PE::load(memory, Some(GuestAddress(KERNEL)), kernel, None).ok();
    let loaded = loaded.context("it is not an uncompressed arm64 Image")?;
    let entry = loaded.kernel_load.0;
    let size: u64 = memory.read_obj(GuestAddress(entry + IMAGE_SIZE_OFFSET))?;
    machine.check_room(entry.saturating_add(size))?;
    clean_cache(machine, entry, size as usize)?;

    let tree = device_tree::build(machine, command_line)?;
    memory.write_slice(&tree, GuestAddress(DEVICE_TREE))?;
    clean_cache(machine, DEVICE_TREE, tree.len())?;
    Ok(GuestStart { entry, argument: DEVICE_TREE })
}

/// The guest starts with its MMU off, and so reads past the caches. `address` is aligned to a page.
fn clean_cache(machine: &Machine, address: u64, size: usize) -> Result<()> {
    let start = machine.memory.get_slice(GuestAddress(address), size)?.ptr_guard().as_ptr() as usize;
    // SAFETY: Linux lets programs use these instructions, the range is mapped, and its contents stay.
    unsafe {
        let cache_type: u64;
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack));
        for line in (start..start + size).step_by(4 << (cache_type >> 16 & 0xf)) {
            asm!("dc civac, {}", in(reg) line, options(nostack));
        }
        asm!("dsb sy", options(nostack));
    }
    Ok(())
}
