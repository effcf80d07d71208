//! Linux's clocks, computed from the cycle counter and the line that the module publishes.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicU64, fence};

use skerry_abi::boot::ClockLine;

use crate::{arch, link};

/// Nanoseconds on `CLOCK_MONOTONIC`.
#[inline]
pub fn monotonic() -> u64 {
    read(|_| None)
}

pub fn realtime() -> u64 {
    read(|line| Some(&line.realtime_offset))
}

pub fn boottime() -> u64 {
    read(|line| Some(&line.boottime_offset))
}

pub fn tai() -> u64 {
    read(|line| Some(&line.tai_offset))
}

#[inline]
fn read(offset: impl Fn(&ClockLine) -> Option<&AtomicU64>) -> u64 {
    let page = &link::control().clock;
    loop {
        let generation = page.generation.load(Acquire);
        let line = &page.lines[generation as usize % 2];
        let cycles = arch::counter().saturating_sub(line.counter.load(Relaxed));
        let elapsed = ((u128::from(cycles) * u128::from(line.scale.load(Relaxed))) >> 32) as u64;
        let offset = offset(line).map_or(0, |offset| offset.load(Relaxed));
        let now = line.monotonic.load(Relaxed).wrapping_add(elapsed).wrapping_add(offset);
        // Orders the reads of the line before the check that it was not being rewritten.
        fence(Acquire);
        if page.generation.load(Relaxed) == generation {
            return now;
        }
    }
}
