//! The banner and last words, on the firmware's console if that is a PL011. Linux owns it in between.

use core::fmt::{Arguments, Result, Write};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

static ADDRESS: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// `address` is that of a PL011, and is mapped as a device whenever the MMU is on.
pub unsafe fn attach(address: Option<u64>) {
    ADDRESS.store(address.unwrap_or(0), Relaxed);
}

pub fn say(message: Arguments) {
    let address = ADDRESS.load(Relaxed);
    if address != 0 {
        _ = write!(Uart(address), "Skerry monitor: {message}\r\n");
    }
}

struct Uart(u64);

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> Result {
        const FLAGS: u64 = 0x18;
        const FULL: u32 = 1 << 5;
        /// A UART that is disabled never drains, and must not hang the boot.
        const PATIENCE: u32 = 1_000_000;
        for byte in text.bytes() {
            // SAFETY: the promise made to `attach`.
            unsafe {
                let has_room = |_| ((self.0 + FLAGS) as *const u32).read_volatile() & FULL == 0;
                if !(0..PATIENCE).any(has_room) {
                    return Err(core::fmt::Error);
                }
                (self.0 as *mut u32).write_volatile(byte.into());
            }
        }
        Ok(())
    }
}
