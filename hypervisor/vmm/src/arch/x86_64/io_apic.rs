//! An I/O APIC whose pins all send edges, to one vCPU each (Intel's 82093AA datasheet).

use skerry_abi::guest::GUEST_X86_IO_APIC;

use super::Board;
use crate::devices::Access;

const PINS: usize = 24;
const SELECT: u64 = GUEST_X86_IO_APIC;
const WINDOW: u64 = GUEST_X86_IO_APIC + 0x10;
const FIRST_ENTRY: usize = 0x10;
const MASKED: u32 = 1 << 16;
/// Delivery status and remote request.
const READ_ONLY: u32 = 1 << 12 | 1 << 14;

pub struct IoApic {
    selected: u8,
    id: u32,
    /// The vector and the mask of each pin, and its destination.
    entries: [[u32; 2]; PINS],
    /// An edge on a masked pin waits, since its device will send no other.
    pending: u32,
}

impl Default for IoApic {
    fn default() -> Self {
        Self { selected: 0, id: 0, entries: [[MASKED, 0]; PINS], pending: 0 }
    }
}

impl IoApic {
    pub fn is_at(address: u64) -> bool {
        address >> 12 == GUEST_X86_IO_APIC >> 12
    }

    pub fn raise(&mut self, pin: usize, board: &Board) {
        self.pending |= 1 << pin;
        self.deliver(pin, board);
    }

    fn deliver(&mut self, pin: usize, board: &Board) {
        let [low, high] = self.entries[pin];
        if self.pending >> pin & 1 == 1 && low & MASKED == 0 {
            self.pending &= !(1 << pin);
            board.interrupt((high >> 24) as usize, low as u8);
        }
    }

    pub fn access(&mut self, access: Access, board: &Board) -> u64 {
        let selected = usize::from(self.selected);
        let pin = selected.checked_sub(FIRST_ENTRY).map(|index| index / 2).filter(|pin| *pin < PINS);
        match (access.address, access.written, pin) {
            (SELECT, None, _) => return self.selected.into(),
            (SELECT, Some(value), _) => self.selected = value as u8,
            (WINDOW, None, Some(pin)) => return self.entries[pin][selected % 2].into(),
            (WINDOW, None, None) if selected == 0 => return self.id.into(),
            (WINDOW, None, None) if selected == 1 => return (PINS as u64 - 1) << 16 | 0x11,
            (WINDOW, Some(value), None) if selected == 0 => self.id = value as u32 & 0xf << 24,
            (WINDOW, Some(value), Some(pin)) => {
                self.entries[pin][selected % 2] = value as u32 & !READ_ONLY;
                board.guest.devices.route(pin, (self.entries[pin][1] >> 24) as usize);
                self.deliver(pin, board);
            }
            _ => {}
        }
        0
    }
}
