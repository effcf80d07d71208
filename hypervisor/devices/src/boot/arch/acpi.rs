//! The tables of an x86-64 guest, whose ACPI is hardware-reduced (ACPI 6.5, section 4.1).

use acpi_tables::Aml;
use acpi_tables::aml::{Device, Interrupt, Memory32Fixed, Name, Package, ResourceTemplate};
use acpi_tables::fadt::{FADT, FADTBuilder, Flags};
use acpi_tables::gas::{AccessSize, AddressSpace, GAS};
use acpi_tables::madt::{EnabledStatus, IoApic, LocalInterruptController, MADT, ProcessorLocalApic};
use acpi_tables::rsdp::Rsdp;
use acpi_tables::sdt::Sdt;
use acpi_tables::xsdt::XSDT;
use anyhow::Result;
use skerry_abi::guest::{GUEST_DEVICE_SIZE, GUEST_X86_IO_APIC, GUEST_X86_RESET_PORT, GUEST_X86_SLEEP_PORT};
use vm_memory::{Bytes, GuestAddress};

use crate::boot::Machine;

const OEM: [u8; 6] = *b"SKERRY";
const OEM_TABLE: [u8; 8] = *b"PALACIOS";
const OEM_REVISION: u32 = 1;
const HEADER_SIZE: u32 = 36;
const LOCAL_APIC: u32 = 0xfee0_0000;
const SOFT_OFF: u8 = 5;

// In IAPC_BOOT_ARCH. The bits for an 8042 and other legacy devices stay clear.
const NO_VGA: u16 = 1 << 2;
const NO_CMOS_RTC: u16 = 1 << 5;

/// Writes the tables from `address` on, and returns the address of the RSDP.
pub fn write(machine: &Machine, mut address: u64) -> Result<u64> {
    let mut place = |table: &dyn Aml| {
        let (start, mut bytes) = (address, Vec::new());
        table.to_aml_bytes(&mut bytes);
        address = (start + bytes.len() as u64).next_multiple_of(16);
        machine.memory.write_slice(&bytes, GuestAddress(start)).map(|()| start)
    };
    let dsdt = place(&dsdt(machine))?;
    let mut xsdt = XSDT::new(OEM, OEM_TABLE, OEM_REVISION);
    xsdt.add_entry(place(&fadt(dsdt))?);
    xsdt.add_entry(place(&madt(machine))?);
    let xsdt = place(&xsdt)?;
    Ok(place(&Rsdp::new(OEM, xsdt))?)
}

fn fadt(dsdt: u64) -> FADT {
    let port = |number| GAS::new(AddressSpace::SystemIo, 8, 0, AccessSize::ByteAccess, number);
    let mut fadt = FADTBuilder::new(OEM, OEM_TABLE, OEM_REVISION)
        .dsdt_64(dsdt)
        .flag(Flags::HwReducedAcpi)
        .flag(Flags::ResetRegSup)
        // These two say that there is no fixed button.
        .flag(Flags::PwrButton)
        .flag(Flags::SlpButton);
    fadt.iapc_boot_arch = (NO_VGA | NO_CMOS_RTC).into();
    fadt.sleep_control_reg = port(GUEST_X86_SLEEP_PORT);
    fadt.sleep_status_reg = port(GUEST_X86_SLEEP_PORT);
    fadt.reset_reg = port(GUEST_X86_RESET_PORT);
    fadt.reset_value = 1;
    fadt.finalize()
}

fn madt(machine: &Machine) -> MADT {
    let mut madt = MADT::new(OEM, OEM_TABLE, OEM_REVISION, LocalInterruptController::Address(LOCAL_APIC));
    // An id below 255 takes this kind of entry in x2APIC mode too.
    for id in 0..machine.cores as u8 {
        madt.add_structure(ProcessorLocalApic::new(id, id, EnabledStatus::Enabled));
    }
    madt.add_structure(IoApic::new(0, GUEST_X86_IO_APIC as u32, 0));
    madt
}

fn dsdt(machine: &Machine) -> Sdt {
    let mut body = Vec::new();
    Name::new("_S5_".into(), &Package::new(vec![&SOFT_OFF, &0u8])).to_aml_bytes(&mut body);
    for device in machine.devices() {
        let registers = Memory32Fixed::new(true, device.address as u32, GUEST_DEVICE_SIZE as u32);
        let (consumer, edge_triggered, active_low, shared) = (true, true, false, false);
        let interrupt = Interrupt::new(consumer, edge_triggered, active_low, shared, device.interrupt);
        Device::new(
            format!("\\_SB_.VI{:02X}", device.slot).as_str().into(),
            vec![
                &Name::new("_HID".into(), &if device.is_bridge() { "SKRY0001" } else { "LNRO0005" }),
                &Name::new("_UID".into(), &device.slot),
                &Name::new("_CRS".into(), &ResourceTemplate::new(vec![&registers, &interrupt])),
            ],
        )
        .to_aml_bytes(&mut body);
    }
    let mut dsdt = Sdt::new(*b"DSDT", HEADER_SIZE, 2, OEM, OEM_TABLE, OEM_REVISION);
    dsdt.append_slice(&body);
    dsdt
}
