//! A call that breaks the kernel on purpose. Only the image for tests has it.

use crate::errno::{EINVAL, Result};

pub const NUMBER: u32 = 0x5ce0;

pub fn provoke(kind: u64) -> Result {
    match kind {
        1 => panic!("a test asked for this"),
        2 => loop {
            core::hint::spin_loop();
        },
        3 => skerry_machine::arch::provoke_fault(),
        4 => skerry_machine::memory::trespass(),
        _ => {}
    }
    Err(EINVAL)
}
