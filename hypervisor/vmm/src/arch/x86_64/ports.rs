//! The board's few ports. The others read as ones and ignore writes, as an empty bus does.

use skerry_abi::guest::{GUEST_X86_CONSOLE_PORT, GUEST_X86_RESET_PORT, GUEST_X86_SLEEP_PORT};

use crate::ending::Ending;
use crate::guest::Guest;

const LINE_CONTROL: u64 = GUEST_X86_CONSOLE_PORT + 3;
const LINE_STATUS: u64 = GUEST_X86_CONSOLE_PORT + 5;
const READY_TO_SEND: u64 = 0x60;
const SLEEP_NOW: u8 = 1 << 5;

pub fn read(port: u16) -> u64 {
    match port.into() {
        LINE_STATUS => READY_TO_SEND,
        LINE_CONTROL | GUEST_X86_SLEEP_PORT => 0,
        _ => u64::MAX,
    }
}

pub fn write(guest: &Guest, port: u16, byte: u8) -> Result<(), Ending> {
    match port.into() {
        GUEST_X86_CONSOLE_PORT => guest.console.lock().put(byte),
        GUEST_X86_SLEEP_PORT if byte & SLEEP_NOW != 0 => return Err(Ending::PoweredOff),
        GUEST_X86_RESET_PORT => return Err(guest.console.lock().reset()),
        _ => {}
    }
    Ok(())
}
