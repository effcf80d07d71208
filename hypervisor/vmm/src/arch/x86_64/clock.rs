//! KVM's clock, from which Linux learns the time and the counter's frequency
//! (Linux's `Documentation/virt/kvm/x86/msr.rst`). All vCPUs get one line, which never changes.

use skerry_machine::{clock, hosting, link};

use crate::memory::Memory;

const SECOND: u64 = 1_000_000_000;
/// Even, so the record is whole.
const VERSION: u64 = 2;
const STABLE: u64 = 1;

pub struct Clock {
    counter: u64,
    realtime: u64,
}

/// The factor, as a fraction of 2^32, and the shift that turn cycles into nanoseconds.
fn scale(hz: u64) -> (u32, i8) {
    let exact = (u128::from(SECOND) << 64) / u128::from(hz.max(1));
    let shift = exact.ilog2() - 31;
    ((exact >> shift) as u32, shift as i8 - 32)
}

pub fn nanoseconds(cycles: u64) -> u64 {
    let hz = link::control().counter_hz.max(1);
    (u128::from(cycles) * u128::from(SECOND)).div_ceil(hz.into()).try_into().unwrap_or(u64::MAX)
}

impl Clock {
    pub fn starting_now() -> Self {
        Self { counter: hosting::counter(), realtime: clock::realtime() }
    }

    pub fn publish_line(&self, memory: &Memory, address: u64) -> Option<()> {
        let (factor, shift) = scale(link::control().counter_hz);
        let last = u64::from(factor) | u64::from(shift as u8) << 32 | STABLE << 40;
        write(memory, address, [VERSION, self.counter, 0, last].map(u64::to_le_bytes).as_flattened())
    }

    pub fn publish_start(&self, memory: &Memory, address: u64) -> Option<()> {
        let fields = [VERSION, self.realtime / SECOND, self.realtime % SECOND];
        write(memory, address, fields.map(|field| (field as u32).to_le_bytes()).as_flattened())
    }
}

fn write(memory: &Memory, address: u64, bytes: &[u8]) -> Option<()> {
    for (index, byte) in (0..).zip(bytes) {
        let (page, offset) = memory.page(address.checked_add(index)?, 1)?;
        page.write(offset, &[*byte]);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_second_of_cycles_is_a_second() {
        for hz in [50_000_000, 999_999_999, 1_000_000_000, 2_000_000_000, 5_700_123_456_u64] {
            let (factor, shift) = super::scale(hz);
            let shifted = if shift < 0 { hz >> -shift } else { hz << shift };
            let time = ((u128::from(shifted) * u128::from(factor)) >> 32) as u64;
            assert!(time.abs_diff(super::SECOND) <= 2, "{hz} Hz gives {time} ns");
        }
    }
}
