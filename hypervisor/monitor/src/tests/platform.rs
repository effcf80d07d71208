use dtoolkit::Node;
use dtoolkit::fdt::Fdt;
use dtoolkit::model::{DeviceTree, DeviceTreeNode, DeviceTreeProperty};
use fastrand::Rng;

use crate::arch::fake::Machine;
use crate::arch::fake::devices::SMMU;
use crate::platform::protection::{Protection, hide_devices};
use crate::platform::{Ranges, acpi, device_tree};

fn node(name: &str, texts: &[(&str, &str)], cells: &[(&str, &[u32])]) -> DeviceTreeNode {
    let mut node = DeviceTreeNode::new(name).unwrap();
    texts.iter().for_each(|&(name, text)| node.add_property(DeviceTreeProperty::new(name, text).unwrap()));
    cells.iter().for_each(|&(name, cells)| node.add_property(DeviceTreeProperty::new(name, cells).unwrap()));
    node
}

/// A board whose devices lie behind a bus with a window, and whose console has an alias.
fn board(gic: &str) -> Vec<u8> {
    let mut tree = DeviceTree::new();
    let window: &[u32] = &[0x1000_0000, 5, 0, 0x100_0000];
    let mut bus = node("soc", &[], &[("#address-cells", &[1]), ("#size-cells", &[1]), ("ranges", window)]);
    bus.add_child(node("gic@10100000", &[("compatible", gic)], &[("reg", &[0x1010_0000, 0x1_0000])]));
    bus.add_child(node("uart@10001000", &[("compatible", "arm,pl011")], &[("reg", &[0x1000_1000, 0x1000])]));
    bus.add_child(node("uart@10002000", &[("compatible", "arm,pl011")], &[("reg", &[0x1000_2000, 0x1000])]));
    for child in [
        bus,
        node("memory@0", &[("device_type", "memory")], &[("reg", &[0, 0x1000, 0x1000, 8, 0, 0x4000])]),
        node("memory@2000", &[("device_type", "memory")], &[("reg", &[0, 0x2000, 0x1000])]),
        node(
            "secure@9000",
            &[("device_type", "memory"), ("status", "disabled")],
            &[("reg", &[0, 0x9000, 1])],
        ),
        node("aliases", &[("serial1", "/soc/uart@10002000")], &[]),
        node("chosen", &[("stdout-path", "serial1:115200n8")], &[]),
    ] {
        tree.root.add_child(child);
    }
    tree.to_dtb()
}

#[test]
fn a_device_tree_gives_the_platform() {
    let blob = board("arm,gic-v3");
    let tree = Fdt::new(&blob).unwrap();
    let platform = device_tree::describe(tree, device_tree::memory(tree).unwrap()).unwrap();
    assert_eq!((platform.distributor, platform.console), (0x5_0010_0000, Some(0x5_0000_2000)));
    assert_eq!(platform.memory.iter().collect::<Vec<_>>(), [0x1000..0x3000, 8 << 32..(8 << 32) + 0x4000]);

    let blob = board("arm,gic-400");
    assert!(
        device_tree::describe(Fdt::new(&blob).unwrap(), Ranges::default()).err().unwrap().contains("GICv3")
    );
}

#[test]
fn a_reservation_changes_nothing_else() {
    let mut blob = board("arm,gic-v3");
    let original = DeviceTree::from_fdt(&Fdt::new(&blob).unwrap());
    for reserved in [0x1000..0x1800, 0x2000..0x3000] {
        let mut copy = vec![0xff; blob.len() + 16];
        let tree = Fdt::new(&blob).unwrap();
        assert!(device_tree::copy_with_reservation(tree, reserved.clone(), &mut copy[1..]).is_err());
        device_tree::copy_with_reservation(tree, reserved, &mut copy).unwrap();
        blob = copy;
    }
    let tree = Fdt::new(&blob).unwrap();
    let reservations: Vec<_> =
        tree.memory_reservations().map(|entry| (entry.address(), entry.size())).collect();
    assert_eq!(reservations, [(0x2000, 0x1000), (0x1000, 0x800)]);
    assert_eq!(DeviceTree::from_fdt(&tree).root, original.root);
}

#[test]
fn acpi_gives_the_platform() {
    let describe = |gic_version: u8, first_entry_length: u8| {
        let mut memory = [0; 0x400];
        let fields: [(usize, &[u8]); 12] = [
            (24, &[0, 1]),
            (0x100, b"XSDT\x34"),
            (0x124, &[0, 3]),
            (0x12c, &[0, 2]),
            (0x200, b"APIC\x94"),
            (0x22c, &[0x0b, first_entry_length]),
            (0x27c, &[0x0c, 24]),
            (0x284, &0x1_3000_0000u64.to_le_bytes()),
            (0x290, &[gic_version]),
            (0x300, b"SPCR\x50"),
            (0x324, &[0x0e]),
            (0x32c, &0x2a40_0000u64.to_le_bytes()),
        ];
        fields.iter().for_each(|&(at, bytes)| memory[at..][..bytes.len()].copy_from_slice(bytes));
        let platform = acpi::describe(0, |at, length| &memory[at as usize..][..length], Ranges::default());
        platform.ok().map(|platform| (platform.distributor, platform.console))
    };
    assert_eq!(describe(3, 80), Some((0x1_3000_0000, Some(0x2a40_0000))));
    assert_eq!([describe(2, 80), describe(3, 0), describe(3, 200)], [None; 3]);
}

#[test]
fn ranges_merge_in_any_order() {
    for seed in 0..200 {
        let (mut random, mut ranges, mut present) = (Rng::with_seed(seed), Ranges::default(), [false; 80]);
        for _ in 0..20 {
            let (start, size) = (random.usize(..70), random.usize(..6));
            ranges.add(start as u64, size as u64).unwrap();
            present[start..start + size].fill(true);
        }
        for (start, end) in (0..70).flat_map(|start| (start + 1..start + 10).map(move |end| (start, end))) {
            assert_eq!(
                ranges.covers(&(start as u64..end as u64)),
                !present[start..end].contains(&false),
                "{seed}"
            );
        }
    }
}

/// Like QEMU's `virt`. The first `streams` requesters of its PCI host lie behind the SMMU.
fn protectable_board(streams: u32, chosen: &[(&str, &[u32])]) -> Vec<u8> {
    let mut tree = DeviceTree::new();
    let device = |name, kind, address: u64, more: (&str, &[u32])| {
        node(name, &[("compatible", kind)], &[("reg", &[0, address as u32, 0x1000]), more])
    };
    let host: [(&str, &[u32]); 2] = [("reg", &[0x40, 0, 0x1000_0000]), ("iommu-map", &[0, 7, 0, streams])];
    for child in [
        node(
            "gic",
            &[("compatible", "arm,gic-v3")],
            &[("reg", &[0, 0x800_0000, 0x1_0000, 0, 0x80a_0000, 0x4_0000])],
        ),
        device("smmu", "arm,smmu-v3", SMMU, ("phandle", &[7])),
        device("uart", "arm,pl011", 0x900_0000, ("interrupts", &[1])),
        device("virtio", "virtio,mmio", 0xa00_0000, ("interrupts", &[2])),
        node("pcie", &[("compatible", "pci-host-ecam-generic"), ("device_type", "pci")], &host),
        node("chosen", &[], chosen),
    ] {
        tree.root.add_child(child);
    }
    tree.to_dtb()
}

#[test]
fn linux_keeps_only_devices_that_cannot_reach_a_guest() {
    const CHOSEN: [(&str, &[u32]); 2] = [("skerry,platform-key", &[0x4000_0000]), ("rng-seed", &[1; 8])];
    let machine = Machine::new(&[], 0, 44);
    let survey = |blob: &[u8]| Protection::survey(Fdt::new(blob).unwrap(), &machine, 0..1, 44);
    let blob = protectable_board(0x1_0000, &CHOSEN);
    let mut kept: Vec<_> = survey(&blob).unwrap().devices.iter().map(|range| range.start).collect();
    kept.sort_unstable();
    assert_eq!(kept, [0x800_0000, 0x900_0000, 0x40 << 32]);

    let mut copy = blob.clone();
    hide_devices(Fdt::new(&blob).unwrap(), &mut copy);
    let tree = DeviceTree::from_fdt(&Fdt::new(&copy).unwrap());
    let has = |name, property| tree.root.child(name).unwrap().property(property).is_some();
    assert_eq!(
        ["gic", "uart", "pcie", "smmu", "virtio"].map(|name| has(name, "compatible")),
        [true, true, true, false, false]
    );
    assert!(!has("pcie", "iommu-map"));

    for (streams, chosen, reason) in [
        (0x100, &CHOSEN[..], "behind an SMMU"),
        (0x1_0000, &CHOSEN[1..], "no key"),
        (0x1_0000, &CHOSEN[..1], "rng-seed"),
    ] {
        assert!(survey(&protectable_board(streams, chosen)).err().unwrap().contains(reason), "{reason}");
    }
}
