//! Names for the kernel's own addresses, and the chain of calls that led to a panic.
//!
//! The image carries its names, so that they are right whichever image a node has by the time of reading.

use core::fmt;

use crate::memory::kernel_space;
use crate::{arch, log};

const MAX_DEPTH: usize = 32;

unsafe extern "C" {
    safe static names_start: [u8; 0];
    safe static names_end: [u8; 0];
}

/// An address in the kernel's code.
pub struct Place(pub u64);

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.0)?;
        match functions().take_while(|(start, _)| *start <= self.0).last() {
            Some((start, name)) => write!(out, " {name}+{:#x}", self.0 - start),
            None => Ok(()),
        }
    }
}

/// `build.sh` has written a line for each function, in order: its address, a space and its name.
fn functions() -> impl Iterator<Item = (u64, &'static str)> {
    let (start, end) = (names_start.as_ptr().expose_provenance(), names_end.as_ptr().addr());
    // SAFETY: the linker script puts both ends in the image's read-only part.
    let table =
        unsafe { core::slice::from_raw_parts(core::ptr::with_exposed_provenance(start), end - start) };
    table.split(|byte: &u8| *byte == b'\n').map_while(|line| {
        let (address, name) = str::from_utf8(line).ok()?.split_once(' ')?;
        Some((u64::from_str_radix(address, 16).ok()?, name))
    })
}

/// Logs the callers. On both architectures a frame starts with its caller's frame and the return address.
pub fn log_callers() {
    let mut frame = arch::frame_pointer();
    log!("backtrace:");
    for depth in 0..MAX_DEPTH {
        if !frame.is_multiple_of(8) || !kernel_space::is_on_a_stack(frame) {
            return;
        }
        // SAFETY: the address is in the kernel's own memory. If it is not mapped, the next panic ends the trace.
        let [caller, next] = unsafe { (frame as *const [u64; 2]).read_volatile() };
        // A call that never returns may be the last instruction of its function.
        log!("  #{depth} {}", Place(next.wrapping_sub(1)));
        frame = caller;
    }
}
