//! The back end: calls to the monitor, which `skerry_abi::monitor` describes.

use core::arch::asm;
use core::convert::Infallible;
use core::fmt;

use skerry_abi::boot::PLATFORM_MONITOR;
use skerry_abi::guest::{GUEST_WINDOW, GUEST_WINDOW_SIZE, GuestStart};
use skerry_abi::monitor::{
    MONITOR_DONATE, MONITOR_LAUNCH, MONITOR_MAP_GUEST, MONITOR_RESET_VCPU, MONITOR_RUN_VCPU,
};
use skerry_machine::memory::LARGE_PAGE_SIZE;
use skerry_machine::{clock, hosting, link, log};

use super::Board;
use super::gic::Lists;
use super::vcpu::{self, Processor, Resume};
use crate::ending::Ending;
use crate::memory::Memory;

pub struct Hardware;

pub fn enable() -> Result<Hardware, Ending> {
    let refusal =
        Ending::Unsupported("it has no monitor. Boot it through the monitor, or use the kitten class");
    (link::control().platform_flags & PLATFORM_MONITOR != 0).then_some(Hardware).ok_or(refusal)
}

pub(super) fn call(function: u64, [mut x1, mut x2, mut x3]: [u64; 3], lists: &mut Lists) -> (u64, [u64; 4]) {
    let (x0, x4);
    // SAFETY: the monitor is there, and changes only these registers. A guest has none of our memory.
    unsafe {
        // `smc #0`, which the assembler knows only for targets with EL3.
        asm!(
            ".inst 0xd4000003",
            inout("x0") function => x0, inout("x1") x1, inout("x2") x2, inout("x3") x3, out("x4") x4,
            inout("x5") lists[0], inout("x6") lists[1], inout("x7") lists[2], inout("x8") lists[3],
            options(nostack),
        );
    }
    (x0, [x1, x2, x3, x4])
}

fn ask(function: u64, arguments: [u64; 3], refusal: &'static str) -> Result<(), Ending> {
    let (status, _) = call(function, arguments, &mut Lists::default());
    if status == 0 { Ok(()) } else { Err(Ending::Unsupported(refusal)) }
}

impl Hardware {
    pub fn map(&self, memory: &mut Memory) -> Result<(), Ending> {
        const FULL: &str = "the monitor has no room for its tables. Wait for another enclave to end";
        const UNAVAILABLE: &str = "the monitor has refused its memory. Wait for another enclave to end";
        const OVERSIZED: &str = "the monitor cannot measure its kernel and device tree. Reinstall Skerry";

        let show = |(address, physical)| ask(MONITOR_MAP_GUEST, [address, physical, 0], FULL);
        if link::control().guest.secure == 0 {
            return memory.large_pages().try_for_each(show);
        }
        let (window, start) = (memory.take_window(), clock::monotonic());
        memory.runs().try_for_each(|run| ask(MONITOR_DONATE, run, UNAVAILABLE))?;
        log!("donated {} MiB in {} us", memory.size() >> 20, (clock::monotonic() - start) / 1000);
        let offsets = (0..GUEST_WINDOW_SIZE).step_by(LARGE_PAGE_SIZE as usize);
        offsets.map(|offset| (GUEST_WINDOW + offset, window + offset)).try_for_each(show)?;
        ask(MONITOR_LAUNCH, [0; 3], OVERSIZED)
    }

    pub fn run(self, board: &Board, core: usize) -> Result<Infallible, Ending> {
        #[cfg(feature = "faults")]
        return vcpu::run(board, core, super::misdeeds::Misbehaving::new(self, &board.guest.memory));
        #[cfg(not(feature = "faults"))]
        vcpu::run(board, core, self)
    }
}

impl Processor for Hardware {
    fn reset(&mut self, start: GuestStart, affinity: u64) -> Result<(), Ending> {
        const TOO_FEW: &str =
            "its GIC has fewer than four list registers. Use the kitten class, or another node";
        hosting::release_timer();
        ask(MONITOR_RESET_VCPU, [start.entry, start.argument, affinity], TOO_FEW)
    }

    fn run(&mut self, (how, value): Resume, more_waits: bool, lists: &mut Lists) -> (u64, [u64; 4]) {
        let exit = call(MONITOR_RUN_VCPU, [how, value, more_waits.into()], lists);
        if exit.0 == 0 {
            hosting::accept_interrupts();
        }
        exit
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the monitor")
    }
}
