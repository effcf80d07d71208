//! The monitor's only way to memory that is not its own: one large page at a time, at the top of its addresses.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use skerry_monitor::tables::{Access, LARGE_PAGE_SIZE, MAX_ADDRESS_BITS, NoRoom, Pool, Tables};
use spin::mutex::SpinMutex;

use crate::registers::synchronize;

const ADDRESS: u64 = (1 << MAX_ADDRESS_BITS) - LARGE_PAGE_SIZE;

/// The address of the window's entry in the monitor's own tables.
pub static ENTRY: AtomicU64 = AtomicU64::new(0);
static IN_USE: SpinMutex<()> = SpinMutex::new(());

/// Gives the window an entry, which is invalid so far.
pub fn prepare(pool: &mut Pool, tables: &mut Tables) -> Result<(), NoRoom> {
    tables.alias_large(pool, ADDRESS, 0, Access::MONITOR_DATA)?;
    let entry = tables.large_entry(pool, ADDRESS).expect("it has just been mapped");
    entry.store(0, Relaxed);
    ENTRY.store(entry.as_ptr() as u64, Relaxed);
    Ok(())
}

/// Calls `action` with the addresses at which `memory` appears. That lies within one large page.
pub fn with(memory: Range<u64>, action: impl FnOnce(Range<u64>)) {
    if memory.is_empty() {
        return;
    }
    let (page, _lock) = (memory.start & !(LARGE_PAGE_SIZE - 1), IN_USE.lock());
    assert!(memory.end - page <= LARGE_PAGE_SIZE, "{memory:#x?} does not fit in the window");
    // SAFETY: `prepare` has found it in tables that last for ever.
    let entry = unsafe { &*(ENTRY.load(Relaxed) as *const AtomicU64) };
    let wanted = Access::MONITOR_DATA.large_page(page);
    if entry.load(Relaxed) != wanted {
        entry.store(0, Relaxed);
        // SAFETY: nobody uses the window. No core may hold the old translation once the new one exists.
        unsafe {
            core::arch::asm!("dsb ishst", "tlbi vae2is, {}", "dsb ish", in(reg) ADDRESS >> 12, options(nostack))
        };
        entry.store(wanted, Relaxed);
        synchronize!("dsb ishst");
    }
    // Whichever core wrote the entry, this one must not have begun a walk before that.
    synchronize!("isb");
    action(memory.start - page + ADDRESS..memory.end - page + ADDRESS);
}
