//! The kernel's half of every address space: its image, its stacks, and the grant. Nothing else of the
//! machine is mapped, so a stray pointer cannot reach Linux or another enclave.

use core::sync::atomic::Ordering::{Relaxed, Release};

use skerry_abi::BLOCK_SIZE;
use skerry_abi::boot::{IMAGE_OFFSET, PLATFORM_MONITOR};
use spin::Once;

use super::table::{Table, span};
use super::{Access, Frames, LARGE_PAGE_SIZE, PAGE_SIZE, Physical};
use crate::arch::{self, entry};
use crate::{SpinLock, link};

const STACK_SIZE: u64 = 64 << 10;
/// Each stack has as much unmapped space below it, to catch an overflow.
const STACKS: u64 = arch::IMAGE_MAP + (1 << 30);
const DATA: Access = Access::READ.union(Access::WRITE);

static ROOT: Once<Table> = Once::new();

unsafe extern "C" {
    safe static image_start: [u8; 0];
    safe static text_end: [u8; 0];
    safe static read_only_end: [u8; 0];
    safe static image_end: [u8; 0];
}

pub(crate) fn image_size() -> u64 {
    image_end.as_ptr() as u64 - image_start.as_ptr() as u64
}

pub(crate) fn root() -> Physical {
    ROOT.wait().0
}

pub(crate) fn build(first_block: Physical, size: u64) {
    ROOT.call_once(|| Table::allocate().expect("the first block has room for tables"));
    for offset in (IMAGE_OFFSET..IMAGE_OFFSET + image_size()).step_by(PAGE_SIZE as usize) {
        let address = arch::IMAGE_MAP + offset;
        let access = if address < text_end.as_ptr() as u64 {
            Access::READ | Access::EXECUTE
        } else if address < read_only_end.as_ptr() as u64 {
            Access::READ
        } else {
            DATA
        };
        map(address, 0, entry::kernel(first_block + offset, access, 0));
    }
    map_memory(first_block, size);
    map_device(Physical(link::control().interrupt_controller));
}

pub(crate) fn map_memory(block: Physical, size: u64) {
    for offset in (0..size).step_by(LARGE_PAGE_SIZE as usize) {
        map((block + offset).pointer() as u64, 1, entry::kernel(block + offset, DATA, 1));
    }
}

/// Maps one page of device registers, where `Physical::pointer` expects it.
pub(crate) fn map_device(page: Physical) {
    map(page.pointer() as u64, 0, entry::device(page));
}

/// Shows a page that is not ours to this core, until its next call. The window is the lowest page of the
/// space below the core's stack, so its table exists.
pub(super) fn window(page: Physical) -> *mut u8 {
    let address = STACKS + crate::cpu::current() as u64 * 2 * STACK_SIZE;
    let (slot, _) = ROOT.wait().find(address);
    let value = entry::kernel(page, DATA, 0);
    if slot.load(Relaxed) != value {
        // No TLB may hold both pages at once. No other core uses this address.
        slot.store(0, Relaxed);
        arch::publish_entries();
        arch::flush_page(address);
        slot.store(value, Relaxed);
        arch::publish_entries();
    }
    address as *mut u8
}

/// Maps a stack for a core, and returns its top.
pub(crate) fn new_stack(core: usize) -> u64 {
    let top = STACKS + (core as u64 + 1) * 2 * STACK_SIZE;
    for address in (top - STACK_SIZE..top).step_by(PAGE_SIZE as usize) {
        let (frame, _) = Frames::allocate_for_kernel(1..=1).expect("the grant has room for a stack");
        map(address, 0, entry::kernel(frame, DATA, 0));
    }
    top
}

/// Whether `address` lies among the cores' stacks, or in the image, which has those for booting and failing.
pub(crate) fn is_on_a_stack(address: u64) -> bool {
    (STACKS..STACKS + crate::cpu::MAX_CORES as u64 * 2 * STACK_SIZE).contains(&address)
        || (read_only_end.as_ptr() as u64..image_end.as_ptr() as u64).contains(&address)
}

/// Writes to the nearest memory below the first block that is not ours, for tests of the monitor. Without
/// a monitor to stop that, it does nothing.
pub fn trespass() {
    if link::control().platform_flags & PLATFORM_MONITOR == 0 {
        return;
    }
    let is_ours = |page: &Physical| ROOT.wait().find(page.pointer() as u64).0.load(Relaxed) != 0;
    let mut below = (0..root().0 / BLOCK_SIZE).rev().map(|block| Physical(block * BLOCK_SIZE));
    if let Some(page) = below.find(|page| !is_ours(page)) {
        map(page.pointer() as u64, 0, entry::kernel(page, DATA, 0));
        // SAFETY: the monitor's stage 2 has no such page, so the write never happens.
        unsafe { page.pointer().write_volatile(0xff) };
    }
}

fn map(address: u64, level: u32, value: u64) {
    static MAPPING: SpinLock<()> = SpinLock::new(());

    debug_assert!(address.is_multiple_of(span(level)));
    let _mapping = MAPPING.lock();
    let slot =
        ROOT.wait().reach(address, level, |_| Table::allocate()).expect("the grant has room for tables");
    slot.store(value, Release);
    arch::publish_entries();
}
