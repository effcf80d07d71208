//! Copies the monitor from where it was loaded into its own memory, and starts it there.
//!
//! This runs with the MMU off or on UEFI's identity map, so it uses no lock or other atomic update.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use skerry_monitor::platform::Platform;
use skerry_monitor::tables::{Access, MAX_ADDRESS_BITS, NoRoom, PAGE_SIZE, Pool, Tables};

use crate::layout::{self, OWN_TABLES, RESERVED_SIZE};
use crate::registers::clean_and_invalidate;
use crate::window;

/// What the loaded copy tells the installed one.
#[derive(Clone)]
pub struct Handoff {
    pub platform: Platform,
    /// Where the boot core enters EL1, and its x0 there.
    pub entry: u64,
    pub context: u64,
    /// The tables with which it enters, if its MMU is to be on.
    pub stage1: Option<u64>,
}

static mut HANDOFF: Option<Handoff> = None;
/// The root of the monitor's own tables.
pub static ROOT: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    fn apply_relocations(_: u64, _: u64, copy: u64);
    fn enter_copy(copy: u64) -> !;
}

/// # Safety
/// `RESERVED_SIZE` bytes at `base` are the monitor's for ever, and no other core runs.
pub unsafe fn install(base: u64, handoff: Handoff) -> ! {
    let (image, reserved) = (layout::image(), base..base + RESERVED_SIZE);
    // If the MMU is off, a dirty line left by the loader could later overwrite what we store.
    clean_and_invalidate(reserved.clone());
    // SAFETY: the caller's promise.
    let mut pool = unsafe { layout::pool(base, OWN_TABLES) };
    let tables = own_tables(&mut pool, base, &handoff.platform).expect("the devices fit in these tables");
    ROOT.store(tables.root(), Relaxed);
    // SAFETY: one core runs, and the copy is complete and relocated before it is entered.
    unsafe {
        HANDOFF = Some(handoff);
        // The compiler cannot see that the copy reads these three, and might otherwise drop the stores.
        core::arch::asm!(
            "/* {} {} {} */",
            in(reg) &raw const HANDOFF, in(reg) &raw const ROOT, in(reg) &raw const window::ENTRY,
            options(nostack),
        );
        core::ptr::copy_nonoverlapping(
            image.start as *const u8,
            base as *mut u8,
            (image.end - image.start) as usize,
        );
        apply_relocations(0, 0, base);
        // Every core starts in the copy with its MMU off, and then reads it through the caches.
        clean_and_invalidate(reserved);
        // The last instructions of this copy are fetched with the MMU off, too.
        clean_and_invalidate(image.start..image.start + layout::code_size());
        // The copy's addresses may have held other code. The `dsb` completes that, and the `isb` refetches.
        core::arch::asm!("ic iallu", "dsb nsh", "isb", options(nostack));
        enter_copy(base)
    }
}

/// For the installed copy.
pub fn handoff() -> Handoff {
    // SAFETY: only `install` writes it, and that is over.
    unsafe { (&raw const HANDOFF).read() }.expect("`install` wrote it")
}

/// The monitor maps itself, its devices and its window.
fn own_tables(pool: &mut Pool, base: u64, platform: &Platform) -> Result<Tables, NoRoom> {
    let mut tables = Tables::new(pool, MAX_ADDRESS_BITS)?;
    let code_end = base + layout::code_size();
    tables.map(pool, base..code_end, Access::MONITOR_CODE)?;
    tables.map(pool, code_end..base + RESERVED_SIZE, Access::MONITOR_DATA)?;
    let protection = platform.protection.as_ref();
    let key = protection.and_then(|protection| protection.key.device());
    for device in [platform.console, Some(platform.distributor), key].into_iter().flatten() {
        let page = device & !(PAGE_SIZE - 1);
        tables.map(pool, page..page + PAGE_SIZE, Access::MONITOR_DEVICE)?;
    }
    for registers in protection.iter().flat_map(|protection| protection.masters.registers()) {
        tables.map(pool, registers, Access::MONITOR_DEVICE)?;
    }
    window::prepare(pool, &mut tables)?;
    Ok(tables)
}
