//! Linux's 32-bit boot protocol (Documentation/arch/x86/boot.rst).

use std::fs::File;

use anyhow::{Context, Result, ensure};
use linux_loader::bootparam::{SETUP_RNG_SEED, boot_e820_entry, boot_params};
use linux_loader::loader::{BzImage, KernelLoader};
use skerry_abi::guest::{GUEST_X86_CONSOLE_PORT, GuestStart};
use vm_memory::{Bytes, GuestAddress, GuestMemory, GuestMemoryRegion};

use super::acpi;
use crate::boot::{Machine, seed};

const SETUP_DATA: u64 = 0x6000;
const BOOT_PARAMS: u64 = 0x7000;
const COMMAND_LINE: u64 = 0x8000;
/// A PC has no memory from here to `EXTENDED_MEMORY`.
const BASE_MEMORY_END: u64 = 0xa_0000;
const ACPI_TABLES: u64 = 0xe_0000;
const EXTENDED_MEMORY: u64 = 0x10_0000;
/// Where Linux prefers to be.
const KERNEL: u64 = 0x100_0000;

const E820_RAM: u32 = 1;
const E820_RESERVED: u32 = 2;
const UNREGISTERED_LOADER: u8 = 0xff;
/// The first with `acpi_rsdp_addr`.
const OLDEST_PROTOCOL: u16 = 0x20e;

/// With hardware-reduced ACPI, Linux would ask UEFI or a BIOS to reboot. The two skipped calls would only
/// log errors about PCI and machine checks, which a guest does not have.
pub fn arguments() -> String {
    // With PAT, Linux would map the aperture uncached, as it does all that is not its own memory.
    format!(
        "earlycon=uart8250,io,{GUEST_X86_CONSOLE_PORT:#x} 8250.nr_uarts=0 pci=off tsc=reliable clocksource=tsc \
         no_timer_check nopat reboot=acpi initcall_blacklist=pci_arch_init,mcheck_init_device"
    )
}

pub fn load(machine: &Machine, kernel: &mut File, command_line: &str) -> Result<GuestStart> {
    let memory = machine.memory;
    machine.check_room(KERNEL + kernel.metadata()?.len())?;
    let loaded = BzImage::load(memory, Some(GuestAddress(KERNEL)), kernel, None).ok();
    let mut header = loaded.and_then(|loaded| loaded.setup_header).context("it is not a bzImage")?;
    ensure!({ header.version } >= OLDEST_PROTOCOL, "its boot protocol is too old; use Linux 5.0 or later");
    machine.check_room(KERNEL + u64::from(header.init_size))?;

    header.type_of_loader = UNREGISTERED_LOADER;
    header.cmd_line_ptr = COMMAND_LINE as u32;
    memory.write_slice(&[command_line.as_bytes(), &[0]].concat(), GuestAddress(COMMAND_LINE))?;
    header.setup_data = SETUP_DATA;
    memory.write_slice(&seed_entry()?, GuestAddress(SETUP_DATA))?;

    let acpi_rsdp_addr = acpi::write(machine, ACPI_TABLES)?;
    let mut parameters = boot_params { hdr: header, acpi_rsdp_addr, ..Default::default() };
    let map = memory_map(machine);
    parameters.e820_entries = map.len() as u8;
    parameters.e820_table[..map.len()].copy_from_slice(&map);
    memory.write_obj(parameters, GuestAddress(BOOT_PARAMS))?;
    Ok(GuestStart { entry: KERNEL, argument: BOOT_PARAMS })
}

/// A `setup_data` without a successor.
fn seed_entry() -> Result<Vec<u8>> {
    let seed = seed::<32>()?;
    Ok([&0u64.to_le_bytes()[..], &SETUP_RNG_SEED.to_le_bytes(), &(seed.len() as u32).to_le_bytes(), &seed]
        .concat())
}

fn memory_map(machine: &Machine) -> Vec<boot_e820_entry> {
    let entry = |addr, end: u64, type_| boot_e820_entry { addr, size: end - addr, type_ };
    let mut map =
        vec![entry(0, BASE_MEMORY_END, E820_RAM), entry(ACPI_TABLES, EXTENDED_MEMORY, E820_RESERVED)];
    for region in machine.memory.iter() {
        let start = region.start_addr().0;
        map.push(entry(start.max(EXTENDED_MEMORY), start + region.len(), E820_RAM));
    }
    map
}
