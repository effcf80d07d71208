//! Whether a machine can have secure guests, and which of its devices Linux then keeps.
//!
//! Linux keeps those that cannot reach memory, the GIC, and PCI behind an SMMU. It loses all others.

use core::ops::Range;

use dtoolkit::fdt::{Fdt, FdtNode};
use dtoolkit::standard::NodeStandard;
use dtoolkit::{Node, Property};

use super::device_tree::{MALFORMED, add_registers, is_enabled, text};
use super::key::KeySource;
use super::{Error, Ranges};
use crate::arch::Bus;
use crate::dma::{Places, smmu};
use crate::tables::PAGE_SIZE;

const WITHOUT_DMA: [&str; 4] = ["arm,pl011", "arm,sbsa-uart", "arm,pl031", "arm,pl061"];
const GIC: &str = "arm,gic-v3";
const SMMU: &str = "arm,smmu-v3";

#[derive(Clone)]
pub struct Protection {
    pub key: KeySource,
    /// It differs at each boot.
    pub seed: [u8; 32],
    /// The registers that Linux uses freely, in whole pages.
    pub devices: Ranges,
    pub masters: Places,
    /// Memory that is in use when the monitor boots, where it could not wipe what a guest has left.
    pub occupied: Ranges,
    pub initrd: Range<u64>,
}

/// A property of one or two cells.
pub(super) fn number(node: FdtNode, name: &str) -> Option<u64> {
    let property = node.property(name)?;
    Some(property.value().iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn register(node: FdtNode, index: usize) -> Result<Range<u64>, Error> {
    let found = node.reg().ok().flatten().and_then(|mut all| all.nth(index)).ok_or(MALFORMED)?;
    let (start, size): (u64, u64) = (found.address().or(Err(MALFORMED))?, found.size().or(Err(MALFORMED))?);
    Ok(start..start.saturating_add(size))
}

pub(super) fn first_register(node: FdtNode) -> Result<Range<u64>, Error> {
    register(node, 0)
}

fn is_pci(node: FdtNode) -> bool {
    text(node, "device_type") == Some("pci")
}

fn is_harmless(node: FdtNode) -> bool {
    WITHOUT_DMA.iter().any(|name| node.is_compatible(name))
}

/// Whether all the requesters of a PCI host have streams in one SMMU.
fn is_behind_smmu(tree: Fdt, host: FdtNode) -> bool {
    let Some(map) = host.property("iommu-map") else { return false };
    let (&[[0, 0, 0, 0], handle, _, [0, 1, 0, 0]], []) = map.value().as_chunks() else { return false };
    let is_named = |node: FdtNode| node.phandle() == Ok(Some(u32::from_be_bytes(handle)));
    tree.root().children().any(|node| is_enabled(node) && node.is_compatible(SMMU) && is_named(node))
}

fn push(places: &mut [Option<u64>], node: FdtNode) -> Result<u64, Error> {
    let place = places.iter_mut().find(|place| place.is_none());
    let place =
        place.ok_or("the machine has too many SMMUs or ITSs. Raise the limits and rebuild the monitor")?;
    Ok(*place.insert(first_register(node)?.start))
}

impl Protection {
    /// `loaded` holds the monitor, Linux and its device tree.
    pub fn survey(tree: Fdt, bus: &impl Bus, loaded: Range<u64>, address_bits: u32) -> Result<Self, Error> {
        let key = KeySource::find(tree, bus).ok_or("the platform has given it no key")?;
        let chosen = tree.find_node("/chosen").ok_or(MALFORMED)?;
        let seed = chosen.property("rng-seed").and_then(|seed| seed.value().first_chunk().copied());
        let [start, end] =
            ["linux,initrd-start", "linux,initrd-end"].map(|name| number(chosen, name).unwrap_or(0));
        let mut found = Self {
            key,
            seed: seed.ok_or("the device tree has no rng-seed of 32 bytes")?,
            devices: Ranges::default(),
            masters: Places { address_bits, ..Places::default() },
            occupied: Ranges::default(),
            initrd: start..end,
        };
        found.occupied.add(loaded.start, loaded.end - loaded.start)?;
        tree.memory_reservations().try_for_each(|entry| found.occupied.add(entry.address(), entry.size()))?;
        for region in tree.find_node("/reserved-memory").iter().flat_map(|regions| regions.children()) {
            add_registers(&mut found.occupied, region)?;
        }
        tree.root()
            .children()
            .filter(|&node| is_enabled(node))
            .try_for_each(|node| found.add(tree, bus, node))?;
        if found.masters.redistributors.is_empty() {
            return Err("the GIC is not at the top of the device tree");
        }
        Ok(found)
    }

    fn add(&mut self, tree: Fdt, bus: &impl Bus, node: FdtNode) -> Result<(), Error> {
        if is_harmless(node) {
            self.allow(first_register(node)?)?;
        } else if node.is_compatible(SMMU) {
            smmu::check(bus, push(&mut self.masters.smmus, node)?, self.masters.address_bits)?;
        } else if node.is_compatible(GIC) {
            if number(node, "#redistributor-regions").is_some_and(|regions| regions != 1) {
                return Err("the GIC has more than one region of redistributors");
            }
            self.allow(first_register(node)?)?;
            self.masters.redistributors = register(node, 1)?;
            self.masters.redistributor_stride = number(node, "redistributor-stride").unwrap_or(0);
            for its in node.children().filter(|&its| is_enabled(its) && its.is_compatible("arm,gic-v3-its")) {
                push(&mut self.masters.translators, its)?;
            }
        } else if is_pci(node) {
            if !is_behind_smmu(tree, node) {
                return Err("a PCI host is not wholly behind an SMMU");
            }
            self.allow(first_register(node)?)?;
            for window in node.ranges().or(Err(MALFORMED))?.into_iter().flatten() {
                let start: u64 = window.parent_bus_address().or(Err(MALFORMED))?;
                self.allow(start..start.saturating_add(window.length().or(Err(MALFORMED))?))?;
            }
        }
        Ok(())
    }

    fn allow(&mut self, registers: Range<u64>) -> Result<(), Error> {
        let start = registers.start & !(PAGE_SIZE - 1);
        self.devices.add(start, (registers.end - start).next_multiple_of(PAGE_SIZE))
    }
}

/// Erases from `copy`, which has `tree` at its end, what would lead Linux to a device that it has lost.
pub fn hide_devices(tree: Fdt, copy: &mut [u8]) {
    /// A property's token, length and name precede its value.
    const HEADER_SIZE: usize = 12;
    const NO_OPERATION: [u8; 4] = [0, 0, 0, 4];

    let shift = copy.len() - tree.data().len();
    for node in tree.root().children() {
        let is_device = node.property("reg").or(node.property("ranges")).is_some();
        let is_kept = is_harmless(node) || node.is_compatible(GIC) || is_pci(node);
        // Without `compatible`, no driver takes a node.
        if let Some(property) = node.property(if is_device && !is_kept { "compatible" } else { "iommu-map" })
        {
            let start = property.value().as_ptr() as usize - tree.data().as_ptr() as usize + shift;
            let erased = &mut copy[start - HEADER_SIZE..start + property.value().len().next_multiple_of(4)];
            erased.as_chunks_mut().0.fill(NO_OPERATION);
        }
    }
}
