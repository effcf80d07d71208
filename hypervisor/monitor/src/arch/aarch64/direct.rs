//! Booting as an arm64 Image: at EL2 with the MMU off, and with a device tree.

use core::convert::Infallible;

use dtoolkit::fdt::Fdt;
use skerry_monitor::platform::protection::{Protection, hide_devices};
use skerry_monitor::platform::{Error, device_tree};

use crate::hardware::Cpu;
use crate::install::{Handoff, install};
use crate::layout::{self, DEVICE_TREE_SIZE, LINUX_ROOM, RESERVED_SIZE};
use crate::registers::clean_and_invalidate;
use crate::{console, controls, halt};

pub extern "C" fn main(tree: *const u8) -> ! {
    // SAFETY: the boot protocol passes a device tree. Without one there is no console to complain on.
    if let Ok(tree) = unsafe { Fdt::from_raw(tree) } {
        // SAFETY: the firmware says so, and `install` maps it.
        unsafe { console::attach(device_tree::console(tree)) };
        let Err(error) = boot(tree);
        console::say(format_args!("cannot boot: {error}."));
    }
    halt()
}

fn boot(tree: Fdt) -> Result<Infallible, Error> {
    controls::check()?;
    let mut platform = device_tree::describe(tree, device_tree::memory(tree)?)?;
    let linux = layout::linux()?.start;
    // SAFETY: join.sh checked that this is an Image, whose header has its size in memory here.
    let linux_size = unsafe { *((linux + 16) as *const u64) };
    if linux_size > LINUX_ROOM {
        return Err("Linux needs more than 96 MiB. Build more of it as modules");
    }
    let copy = linux + LINUX_ROOM;
    let base = copy + DEVICE_TREE_SIZE;
    let ours = layout::image().start..base + RESERVED_SIZE;
    let original = tree.data().as_ptr_range();
    let overlaps = (original.start as u64) < ours.end && ours.start < original.end as u64;
    if overlaps || !platform.memory.covers(&ours) {
        return Err("the boot loader left less room than the header's image_size. Load the image elsewhere");
    }

    let cpu = Cpu { distributor: platform.distributor };
    platform.protection = Protection::survey(tree, &cpu, ours.clone(), controls::address_bits())
        .inspect_err(|why| console::say(format_args!("no guest can be secure: {why}.")))
        .ok();

    // We write past the caches and Linux reads through them, so they must hold nothing before or after.
    clean_and_invalidate(copy..base);
    // SAFETY: this memory lies within the size that our header asked for, and nothing else uses it.
    let bytes = unsafe { core::slice::from_raw_parts_mut(copy as *mut u8, DEVICE_TREE_SIZE as usize) };
    let bytes = device_tree::copy_with_reservation(tree, base..ours.end, bytes)?;
    if platform.protection.is_some() {
        hide_devices(tree, bytes);
    }
    clean_and_invalidate(copy..base);
    // SAFETY: likewise, and the device tree now keeps Linux away from it.
    unsafe { install(base, Handoff { platform, entry: linux, context: copy, stage1: None }) }
}
