//! Reads the platform from a device tree, and hides the monitor's memory in the copy that Linux gets.

use core::ops::Range;

use dtoolkit::fdt::{Fdt, FdtNode};
use dtoolkit::standard::{NodeStandard, Status};
use dtoolkit::{Node, Property};

use super::{Error, NO_GIC, Platform, Ranges};

pub(super) const MALFORMED: Error = "a node of the device tree has a malformed `reg` or `ranges`";

pub(super) fn text<'a>(node: FdtNode<'a>, name: &str) -> Option<&'a str> {
    node.property(name)?.value_as().ok()
}

pub(super) fn is_enabled(node: FdtNode) -> bool {
    node.status() == Ok(Status::Okay)
}

/// The memory nodes. UEFI has a map of its own instead.
pub fn memory(tree: Fdt) -> Result<Ranges, Error> {
    let mut memory = Ranges::default();
    for node in tree.root().children() {
        if text(node, "device_type") == Some("memory") && is_enabled(node) {
            add_registers(&mut memory, node)?;
        }
    }
    Ok(memory)
}

/// Adds what a node's `reg` lists.
pub(super) fn add_registers(ranges: &mut Ranges, node: FdtNode) -> Result<(), Error> {
    node.reg()
        .or(Err(MALFORMED))?
        .into_iter()
        .flatten()
        .try_for_each(|bank| ranges.add(bank.address().or(Err(MALFORMED))?, bank.size().or(Err(MALFORMED))?))
}

pub fn describe(tree: Fdt, memory: Ranges) -> Result<Platform, Error> {
    let distributor = locate(tree.root(), &|node| node.is_compatible("arm,gic-v3")).ok_or(NO_GIC)?;
    Ok(Platform { memory, distributor, console: console(tree), protection: None })
}

pub fn console(tree: Fdt) -> Option<u64> {
    let name = text(tree.find_node("/chosen")?, "stdout-path")?.split(':').next()?;
    let path = if name.starts_with('/') { name } else { text(tree.find_node("/aliases")?, name)? };
    let chosen = tree.find_node(path)?;
    let supported = chosen.is_compatible("arm,pl011") || chosen.is_compatible("arm,sbsa-uart");
    // A node's name lies in the blob, so its place tells two nodes of one name apart.
    locate(tree.root(), &|node| supported && core::ptr::eq(node.name(), chosen.name()))
}

/// The address of the first wanted device below `bus`, in that bus's address space.
fn locate(bus: FdtNode, wanted: &dyn Fn(FdtNode) -> bool) -> Option<u64> {
    bus.children().filter(|&node| is_enabled(node)).find_map(|node| {
        if wanted(node) {
            node.reg().ok()??.next()?.address().ok()
        } else {
            to_parent(node, locate(node, wanted)?)
        }
    })
}

fn to_parent(bus: FdtNode, address: u64) -> Option<u64> {
    let mut windows = bus.ranges().ok()??.peekable();
    if windows.peek().is_none() {
        return Some(address);
    }
    windows.find_map(|window| {
        let offset = address.checked_sub(window.child_bus_address().ok()?)?;
        let (start, length): (u64, u64) = (window.parent_bus_address().ok()?, window.length().ok()?);
        start.checked_add(offset).filter(|_| offset < length)
    })
}

/// Copies `tree` to `copy`, with one more entry in its memory reservation block. Returns the part that it fills.
pub fn copy_with_reservation<'a>(
    tree: Fdt,
    reserved: Range<u64>,
    copy: &'a mut [u8],
) -> Result<&'a mut [u8], Error> {
    // Offsets in the header.
    const TOTAL_SIZE: usize = 4;
    const STRUCTURE: usize = 8;
    const STRINGS: usize = 12;
    const RESERVATIONS: usize = 16;
    const ENTRY_SIZE: usize = 16;

    let old = tree.data();
    let field = |at: usize| u32::from_be_bytes([old[at], old[at + 1], old[at + 2], old[at + 3]]) as usize;
    let gap = field(RESERVATIONS);
    let copy =
        copy.get_mut(..old.len() + ENTRY_SIZE).ok_or("the device tree is over 2 MiB, Linux's limit")?;
    copy[..gap].copy_from_slice(&old[..gap]);
    copy[gap..][..8].copy_from_slice(&reserved.start.to_be_bytes());
    copy[gap + 8..][..8].copy_from_slice(&(reserved.end - reserved.start).to_be_bytes());
    copy[gap + ENTRY_SIZE..].copy_from_slice(&old[gap..]);
    for at in [TOTAL_SIZE, STRUCTURE, STRINGS].into_iter().filter(|&at| field(at) > gap) {
        copy[at..][..4].copy_from_slice(&((field(at) + ENTRY_SIZE) as u32).to_be_bytes());
    }
    Ok(copy)
}
