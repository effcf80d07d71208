//! The device tree of an arm64 guest. `skerry verify` knows every property of a secure guest's.

use anyhow::Result;
use skerry_abi::guest::{
    GUEST_ARM64_DISTRIBUTOR, GUEST_ARM64_REDISTRIBUTORS, GUEST_DEVICE_SIZE, GUEST_WINDOW, GUEST_WINDOW_SIZE,
};
use vm_fdt::{FdtWriter, FdtWriterResult};
use vm_memory::{GuestMemory, GuestMemoryRegion};

use crate::boot::{Machine, seed};

const GIC_HANDLE: u32 = 1;
/// A secure guest's window has two pools, so that a burst of file I/O cannot cut it off from the shim.
const POOL_HANDLES: [u32; 2] = [2, 3];
const POOL_SIZE: u64 = GUEST_WINDOW_SIZE / 2;
const DISTRIBUTOR_SIZE: u64 = 64 << 10;
const REDISTRIBUTOR_SIZE: u64 = 128 << 10;

// The first and last cells of a GIC's interrupt.
const SPI: u32 = 0;
const PPI: u32 = 1;
const RISING_EDGE: u32 = 1;
const HIGH_LEVEL: u32 = 4;
/// The secure, physical, virtual and hypervisor timers.
const TIMER_PPIS: [u32; 4] = [13, 14, 11, 10];

fn node(
    tree: &mut FdtWriter,
    name: &str,
    fill: impl FnOnce(&mut FdtWriter) -> FdtWriterResult<()>,
) -> FdtWriterResult<()> {
    let node = tree.begin_node(name)?;
    fill(tree)?;
    tree.end_node(node)
}

pub fn build(machine: &Machine, command_line: &str) -> Result<Vec<u8>> {
    let (random_seed, layout_seed) = (seed::<32>()?, seed::<8>()?);
    let mut tree = FdtWriter::new()?;
    node(&mut tree, "", |tree| {
        tree.property_string("compatible", "linux,dummy-virt")?;
        tree.property_u32("#address-cells", 2)?;
        tree.property_u32("#size-cells", 2)?;
        tree.property_u32("interrupt-parent", GIC_HANDLE)?;
        node(tree, "chosen", |tree| {
            tree.property_string("bootargs", command_line)?;
            // A secure guest's entropy comes from the monitor.
            if machine.is_secure() {
                return Ok(());
            }
            tree.property("rng-seed", &random_seed)?;
            tree.property("kaslr-seed", &layout_seed)
        })?;
        add_memory(tree, machine)?;
        if machine.is_secure() {
            add_pools(tree)?;
        }
        add_cores(tree, machine)?;
        add_interrupts(tree, machine)?;
        add_devices(tree, machine)
    })?;
    Ok(tree.finish()?)
}

fn add_memory(tree: &mut FdtWriter, machine: &Machine) -> FdtWriterResult<()> {
    let ranges: Vec<_> =
        machine.memory.iter().flat_map(|region| [region.start_addr().0, region.len()]).collect();
    node(tree, "memory@0", |tree| {
        tree.property_string("device_type", "memory")?;
        tree.property_array_u64("reg", &ranges)
    })
}

fn add_pools(tree: &mut FdtWriter) -> FdtWriterResult<()> {
    node(tree, "reserved-memory", |tree| {
        tree.property_u32("#address-cells", 2)?;
        tree.property_u32("#size-cells", 2)?;
        tree.property_null("ranges")?;
        POOL_HANDLES.into_iter().zip([GUEST_WINDOW, GUEST_WINDOW + POOL_SIZE]).try_for_each(
            |(handle, start)| {
                node(tree, &format!("pool@{start:x}"), |tree| {
                    tree.property_string("compatible", "restricted-dma-pool")?;
                    tree.property_array_u64("reg", &[start, POOL_SIZE])?;
                    tree.property_phandle(handle)
                })
            },
        )
    })
}

fn add_cores(tree: &mut FdtWriter, machine: &Machine) -> FdtWriterResult<()> {
    node(tree, "psci", |tree| {
        tree.property_string("compatible", "arm,psci-0.2")?;
        tree.property_string("method", "hvc")
    })?;
    node(tree, "cpus", |tree| {
        tree.property_u32("#address-cells", 1)?;
        tree.property_u32("#size-cells", 0)?;
        (0..machine.cores as u32).try_for_each(|core| {
            let affinity = ((core / 16) << 8) | (core % 16);
            node(tree, &format!("cpu@{affinity:x}"), |tree| {
                tree.property_string("device_type", "cpu")?;
                tree.property_string("compatible", "arm,armv8")?;
                tree.property_string("enable-method", "psci")?;
                tree.property_u32("reg", affinity)
            })
        })
    })
}

fn add_interrupts(tree: &mut FdtWriter, machine: &Machine) -> FdtWriterResult<()> {
    node(tree, &format!("interrupt-controller@{GUEST_ARM64_DISTRIBUTOR:x}"), |tree| {
        let distributor = [GUEST_ARM64_DISTRIBUTOR, DISTRIBUTOR_SIZE];
        let redistributors = [GUEST_ARM64_REDISTRIBUTORS, machine.cores * REDISTRIBUTOR_SIZE];
        tree.property_string("compatible", "arm,gic-v3")?;
        tree.property_null("interrupt-controller")?;
        tree.property_u32("#interrupt-cells", 3)?;
        tree.property_u32("#address-cells", 0)?;
        tree.property_array_u64("reg", [distributor, redistributors].as_flattened())?;
        tree.property_phandle(GIC_HANDLE)
    })?;
    node(tree, "timer", |tree| {
        tree.property_string("compatible", "arm,armv8-timer")?;
        tree.property_null("always-on")?;
        tree.property_array_u32("interrupts", TIMER_PPIS.map(|ppi| [PPI, ppi, HIGH_LEVEL]).as_flattened())
    })
}

fn add_devices(tree: &mut FdtWriter, machine: &Machine) -> FdtWriterResult<()> {
    machine.devices().try_for_each(|device| {
        node(tree, &format!("device@{:x}", device.address), |tree| {
            tree.property_string(
                "compatible",
                if device.is_bridge() { "skerry,bridge" } else { "virtio,mmio" },
            )?;
            tree.property_null("dma-coherent")?;
            if machine.is_secure() {
                // The disk comes first, and the file system last.
                let holds_files = [0, machine.slots - 1].contains(&device.slot);
                tree.property_u32("memory-region", POOL_HANDLES[usize::from(holds_files)])?;
            }
            tree.property_array_u64("reg", &[device.address, GUEST_DEVICE_SIZE])?;
            tree.property_array_u32("interrupts", &[SPI, device.interrupt, RISING_EDGE])
        })
    })
}
