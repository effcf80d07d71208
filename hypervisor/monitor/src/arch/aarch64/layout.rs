//! Where things lie, in the joined file and in the monitor's own memory.
//!
//! ```text
//! The file, as loaded:  | monitor | Linux | then, without UEFI: | device tree | the monitor's memory |
//! The monitor's memory: | monitor | stacks | its own tables | stage 2 tables | the ledger |
//! ```

use core::ops::Range;
use core::sync::atomic::AtomicU64;

use skerry_monitor::cores::MAX_CORES;
use skerry_monitor::tables::{PAGE_SIZE, Pool};

/// Linux's Image must lie at a multiple of this.
pub const LINUX_OFFSET: u64 = 2 << 20;
pub const DEVICE_TREE_SIZE: u64 = 2 << 20;
pub const RESERVED_SIZE: u64 = 24 << 20;
/// This is fixed, or a reset into another Linux would move the monitor, and leave its old memory and its ledger behind.
pub const LINUX_ROOM: u64 = 96 << 20;
/// What a direct boot needs.
pub const DIRECT_SIZE: u64 = LINUX_OFFSET + LINUX_ROOM + DEVICE_TREE_SIZE + RESERVED_SIZE;

pub const STACKS_OFFSET: u64 = 1 << 20;
pub const STACK_SIZE: u64 = 16 << 10;
const STACKS_END: u64 = STACKS_OFFSET + STACK_SIZE * MAX_CORES as u64;
pub const OWN_TABLES: Range<u64> = STACKS_END..STACKS_END + (256 << 10);
pub const STAGE2_TABLES: Range<u64> = OWN_TABLES.end..LEDGER_OFFSET;
pub const LEDGER_OFFSET: u64 = RESERVED_SIZE - PAGE_SIZE;

unsafe extern "C" {
    static image_start: u8;
    static code_end: u8;
    static image_end: u8;
    safe static linux_length: u32;
}

/// The running copy of the monitor.
pub fn image() -> Range<u64> {
    &raw const image_start as u64..&raw const image_end as u64
}

pub fn code_size() -> u64 {
    &raw const code_end as u64 - image().start
}

/// Linux's Image, in the file that was loaded.
pub fn linux() -> Result<Range<u64>, &'static str> {
    let start = image().start + LINUX_OFFSET;
    match linux_length {
        0 => Err("this file holds no Linux. Add one with join.sh"),
        length => Ok(start..start + u64::from(length)),
    }
}

/// # Safety
/// The pages at `offsets` from `base` are mapped at their own addresses, and are the pool's alone.
pub unsafe fn pool(base: u64, offsets: Range<u64>) -> Pool {
    let (start, entries) = (base + offsets.start, (offsets.end - offsets.start) as usize / 8);
    // SAFETY: the caller's promise. Any bits are a valid entry.
    Pool::new(unsafe { core::slice::from_raw_parts(start as *const AtomicU64, entries) }, start)
}
