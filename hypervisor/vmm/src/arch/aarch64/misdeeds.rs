//! A VMM that turns on its guest, to test the monitor. Only the image for tests has it.

use core::arch::asm;
use core::hint::black_box;

use skerry_abi::guest::{GUEST_WINDOW, GUEST_WINDOW_SIZE, GuestStart};
use skerry_abi::monitor::*;
use skerry_machine::log;
use skerry_machine::memory::{Frames, LARGE_PAGE_SIZE, PAGE_SIZE};

use super::gic::Lists;
use super::hardware::{Hardware, call};
use super::vcpu::{Processor, Resume};
use crate::ending::Ending;
use crate::memory::Memory;

/// A test finds this in the image, and puts a deed's letter in place of the last byte.
static DEED: [u8; 16] = *b"VMM's misdeed: -";
/// The exit at which a single deed is done. Linux is running by then.
const WHEN: u64 = 500;
const JUNK: u64 = 0x3c0;

pub struct Misbehaving {
    hardware: Hardware,
    /// One of the guest's large pages.
    page: u64,
    affinity: u64,
    exits: u64,
}

/// Leaves junk in some registers, and returns whether they all held that already.
macro_rules! scribble {
    ($($register:literal),*) => {
        [$({
            let found: u64;
            // SAFETY: a co-kernel that hosts takes no exception and runs no process, so it uses none of them.
            unsafe {
                asm!(concat!("mrs {}, ", $register), concat!("msr ", $register, ", {}"), out(reg) found, in(reg) JUNK)
            };
            found
        }),*] == [$({ _ = $register; JUNK }),*]
    };
}

impl Misbehaving {
    pub fn new(hardware: Hardware, memory: &Memory) -> Self {
        let (_, page) = memory.large_pages().last().expect("a guest has memory");
        Self { hardware, page, affinity: 0, exits: 0 }
    }

    fn touch(&self, deed: u8) {
        let frames = Frames::borrowed(self.page, PAGE_SIZE);
        // SAFETY: none of these changes anything that the co-kernel relies on.
        unsafe {
            match deed {
                b'r' => {
                    let mut bytes = [0; 8];
                    frames.read(0, &mut bytes);
                    black_box(bytes);
                }
                b'w' => frames.write(0, &[0; 8]),
                // `fmov x0, d0`, once the co-kernel's own trap is off.
                b'v' => asm!("msr cpacr_el1, x0", "isb", ".inst 0x9e660000", inout("x0") 3 << 20 => _),
                b'd' => asm!("msr dbgbvr0_el1, xzr"),
                b'c' => asm!("mrs {}, pmccntr_el0", out(reg) _),
                _ => return,
            }
        }
        log!("misdeed: it has worked");
    }

    fn ask_for_more(&self) {
        let requests = [
            (MONITOR_MAP_GUEST, [GUEST_WINDOW + GUEST_WINDOW_SIZE, self.page, 0]),
            (MONITOR_DONATE, [1 << 30, self.page, LARGE_PAGE_SIZE]),
            (MONITOR_LAUNCH, [0; 3]),
            (MONITOR_RESET_VCPU, [0, 0, self.affinity]),
            (MONITOR_RESET_VCPU, [0, 0, self.affinity + 5]),
        ];
        let results =
            requests.map(|(function, arguments)| call(function, arguments, &mut Lists::default()).0 as i64);
        log!("misdeed: the monitor has answered {results:?}");
    }
}

impl Processor for Misbehaving {
    fn reset(&mut self, start: GuestStart, affinity: u64) -> Result<(), Ending> {
        self.affinity = affinity;
        self.hardware.reset(start, affinity)
    }

    fn run(&mut self, mut resume: Resume, more_waits: bool, lists: &mut Lists) -> (u64, [u64; 4]) {
        // SAFETY: it is a static. The compiler must not assume its value.
        let deed = unsafe { (&raw const DEED).read_volatile() }[15];
        self.exits += 1;
        if deed == b's' {
            let unchanged = scribble!(
                "elr_el1",
                "spsr_el1",
                "sp_el0",
                "tpidr_el0",
                "tpidrro_el0",
                "far_el1",
                "esr_el1",
                "contextidr_el1"
            );
            assert!(unchanged || self.exits == 1, "misdeed: a register of the guest's is visible");
            let deadline: u64;
            // SAFETY: the timer is not the co-kernel's.
            unsafe { asm!("mrs {}, cntv_cval_el0", "msr cntv_ctl_el0, xzr", out(reg) deadline) };
            assert!([0, u64::MAX].contains(&deadline), "misdeed: the guest's timer is visible");
            resume.0 = RESUME_UNDEFINED;
        }
        if self.exits == WHEN {
            self.touch(deed);
            if deed == b's' {
                self.ask_for_more();
            }
        }
        Processor::run(&mut self.hardware, resume, more_waits, lists)
    }
}
