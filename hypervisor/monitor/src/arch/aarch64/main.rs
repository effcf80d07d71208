//! The bootable monitor.
//!
//! `direct` or `uefi` runs where the file was loaded, learns the platform and calls `install`. That copies
//! the monitor to its own memory, where every core then comes through `core_entry` to the functions below.

#![no_std]
#![no_main]

mod console;
mod controls;
mod direct;
mod el1;
mod guest;
mod hardware;
mod install;
mod layout;
mod ledger;
mod registers;
mod uefi;
mod window;
mod world;

use core::panic::PanicInfo;

use skerry_monitor::attestation::Keys;
use skerry_monitor::cores::AFFINITY_MASK;
use skerry_monitor::monitor::{Config, Monitor};
use skerry_monitor::tables::{Access, MAX_ADDRESS_BITS};
use skerry_monitor::trap::Registers;
use spin::Once;

use crate::hardware::Cpu;
use crate::install::Handoff;
use crate::registers::{read, synchronize};

/// The RES1 bits, cached walks, and the size of the address space. `core_entry` adds the physical size.
const TCR_EL2: u64 = 1 << 31 | 1 << 23 | controls::CACHED_WALKS | (64 - MAX_ADDRESS_BITS as u64);
/// The RES1 bits, the MMU, both caches, stack alignment checks, and no execution of writable pages.
const SCTLR_EL2: u64 = 0x30c5_0830 | 1 << 0 | 1 << 2 | 1 << 12 | 1 << 3 | 1 << 19;

core::arch::global_asm!(
    include_str!("header.s"),
    include_str!("switch.s"),
    include_str!("boot.s"),
    direct_size = const layout::DIRECT_SIZE,
    linux_offset = const layout::LINUX_OFFSET,
    stacks_offset = const layout::STACKS_OFFSET,
    stack_size = const layout::STACK_SIZE,
    mair = const Access::MAIR,
    tcr = const TCR_EL2,
    sctlr = const SCTLR_EL2,
    pc = const core::mem::offset_of!(Registers, pc),
    root = sym install::ROOT,
    direct_main = sym direct::main,
    efi_main = sym uefi::main,
    boot_core_main = sym boot_core_main,
    core_main = sym core_main,
    unexpected = sym unexpected,
);

static MONITOR: Once<Monitor<Cpu>> = Once::new();

extern "C" fn boot_core_main() -> ! {
    let Handoff { platform, entry, context, stage1 } = install::handoff();
    let base = layout::image().start;
    let initrd = platform.protection.as_ref().map(|protection| protection.initrd.clone());
    let monitor = MONITOR.call_once(|| {
        let cpu = Cpu { distributor: platform.distributor };
        let config = Config {
            keys: platform.protection.as_ref().map(|protection| {
                let is_emulated = protection.key.device().is_some();
                Keys::new(&protection.key.take(&cpu), &protection.seed, is_emulated)
            }),
            platform,
            reserved: base..base + layout::RESERVED_SIZE,
            address_bits: controls::address_bits(),
            boot_affinity: read!("mpidr_el1") & AFFINITY_MASK,
        };
        // SAFETY: this part of the monitor's memory has no other use.
        let pool = unsafe { layout::pool(base, layout::STAGE2_TABLES) };
        Monitor::new(cpu, config, pool).expect("Linux's stage 2 fits in the pool")
    });
    if let Some(initrd) = initrd {
        monitor.wipe_after_reset(ledger::read(), &initrd);
    }
    console::say(format_args!("{} MiB at {base:#x}, starting Linux at EL1", layout::RESERVED_SIZE >> 20));
    world::run(monitor, 0, monitor.in_node(entry, context), stage1)
}

extern "C" fn core_main(slot: usize) -> ! {
    let monitor = MONITOR.wait();
    world::run(monitor, slot, monitor.arrive(slot), None)
}

extern "C" fn unexpected() -> ! {
    let (syndrome, address) = (read!("esr_el2"), read!("far_el2"));
    let offset = read!("elr_el2").wrapping_sub(layout::image().start);
    panic!("exception at offset {offset:#x}: syndrome {syndrome:#x}, address {address:#x}");
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    console::say(format_args!("{info}"));
    halt()
}

fn halt() -> ! {
    loop {
        synchronize!("wfi");
    }
}
