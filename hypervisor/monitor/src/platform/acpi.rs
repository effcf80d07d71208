//! The distributor from ACPI's MADT, and the console from its SPCR. UEFI reports the memory.

use super::{Error, NO_GIC, Platform, Ranges};

/// Every table starts with a header of this size, which has the table's length at offset 4.
const HEADER_SIZE: usize = 36;

/// A little-endian field, or `None` if the table is too short for it.
fn field(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(bytes.get(offset..offset + size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// `read` gives the bytes at a physical address, and `root` is the address of the RSDP.
pub fn describe<'a>(
    root: u64,
    read: impl Fn(u64, usize) -> &'a [u8],
    memory: Ranges,
) -> Result<Platform, Error> {
    let table = |address| Some(read(address, field(read(address, HEADER_SIZE), 4, 4)? as usize));
    let find = |signature: &[u8]| {
        let xsdt = table(field(read(root, 36), 24, 8)?)?;
        let addresses = xsdt.get(HEADER_SIZE..)?.chunks(8).filter_map(|entry| field(entry, 0, 8));
        addresses.filter(|&address| address != 0).filter_map(table).find(|table| table.starts_with(signature))
    };
    let distributor = find(b"APIC").and_then(distributor).ok_or(NO_GIC)?;
    Ok(Platform { memory, distributor, console: find(b"SPCR").and_then(console), protection: None })
}

fn distributor(madt: &[u8]) -> Option<u64> {
    const DISTRIBUTOR: u8 = 0x0c;
    let mut entries = madt.get(HEADER_SIZE + 8..)?;
    while let &[kind, length @ 2..=u8::MAX, ..] = entries {
        let (entry, rest) = entries.split_at_checked(length.into())?;
        // Version 0 leaves it to the hardware to say.
        if kind == DISTRIBUTOR && matches!(field(entry, 20, 1)?, 0 | 3..) {
            return field(entry, 8, 8);
        }
        entries = rest;
    }
    None
}

fn console(spcr: &[u8]) -> Option<u64> {
    const PL011_AND_SBSA: [u64; 3] = [0x03, 0x0d, 0x0e];
    let address = field(spcr, 44, 8)?;
    (PL011_AND_SBSA.contains(&field(spcr, 36, 1)?) && address != 0).then_some(address)
}
