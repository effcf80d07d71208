//! A vCPU's loop: fill its list registers, run it, and serve its exit.

use core::convert::Infallible;

use skerry_abi::boot::ARM64_TIMER_PPI;
use skerry_abi::guest::*;
use skerry_abi::monitor::{RESUME_AS_IT_WAS, RESUME_DONE, RESUME_UNDEFINED};
use skerry_machine::cpu::{self, Wakes};

use super::gic::Lists;
use super::{Board, affinity, psci};
use crate::devices::Access;
use crate::ending::Ending;
use crate::guest::{Launch, count_exit, interrupt_reason};

// Exception classes.
const HVC: u64 = 0x16;
const SMC: u64 = 0x17;
const SYSTEM_REGISTER: u64 = 0x18;
const INSTRUCTION_ABORT: u64 = 0x20;
const DATA_ABORT: u64 = 0x24;
const SYSTEM_ERROR: u64 = 0x2f;

/// A syndrome's bits that name a register and a direction, and those for a write to ICC_SGI1R_EL1.
const REGISTER_ACCESS: u64 = 0x3f_fc1f;
const SEND_SGI: u64 = 0x3a_3016;
/// Those for a write to ICC_SRE_EL1, and for a read.
const GIC_INTERFACE: [u64; 2] = [0x3a_3018, 0x3a_3019];
const WRITE: u64 = 1 << 6;
const NAMES_REGISTER: u64 = 1 << 24;

/// A `RESUME_` constant and its value.
pub type Resume = (u64, u64);

/// The monitor's calls for a vCPU.
pub trait Processor {
    fn reset(&mut self, start: GuestStart, affinity: u64) -> Result<(), Ending>;
    /// Returns the syndrome and the values that go with it.
    fn run(&mut self, resume: Resume, more_waits: bool, lists: &mut Lists) -> (u64, [u64; 4]);
}

pub struct Vcpu<'a, P> {
    board: &'a Board,
    core: usize,
    processor: &'a mut P,
    lists: Lists,
    resume: Resume,
}

pub fn run(board: &Board, core: usize, mut processor: impl Processor) -> Result<Infallible, Ending> {
    loop {
        let Launch::Kernel(start) = board.guest.await_launch(core, |spi| board.gic.raise(spi)) else {
            unreachable!("nothing here sends a start-up IPI")
        };
        processor.reset(start, affinity(core))?;
        let mut vcpu = Vcpu::new(board, core, &mut processor);
        while board.guest.is_running(core) {
            vcpu.step()?;
        }
        board.gic.leave(core, &vcpu.lists);
    }
}

impl<'a, P: Processor> Vcpu<'a, P> {
    pub fn new(board: &'a Board, core: usize, processor: &'a mut P) -> Self {
        cpu::take_wakes();
        board.gic.reset(core);
        Self { board, core, processor, lists: Lists::default(), resume: (RESUME_AS_IT_WAS, 0) }
    }

    pub fn step(&mut self) -> Result<(), Ending> {
        let (gic, guest) = (&self.board.gic, &self.board.guest);
        // A wait for a back end may have taken the timer's interrupt.
        self.take_wakes();
        guest.devices.take_raised(|spi| gic.raise(spi));
        let more_waits = gic.fill(self.core, &mut self.lists);
        let (syndrome, values) = self.processor.run(self.resume, more_waits, &mut self.lists);
        let (reason, resume) = self.serve(syndrome, values, more_waits);
        count_exit(self.core, reason);
        self.resume = resume?;
        Ok(())
    }

    fn take_wakes(&self) -> Wakes {
        let wakes = cpu::take_wakes();
        if wakes.contains(Wakes::TIMER) {
            self.board.gic.interrupt(self.core, ARM64_TIMER_PPI);
        }
        wakes
    }

    fn serve(&self, syndrome: u64, values: [u64; 4], more_waited: bool) -> (u64, Result<Resume, Ending>) {
        let ([address, value, ..], guest) = (values, &self.board.guest);
        let outside = (EXIT_NESTED_PAGE_FAULT, Err(Ending::OutsideMemory(address)));
        match syndrome >> 26 & 0x3f {
            _ if syndrome == 0 => {
                let wakes = self.take_wakes();
                let ran_low = more_waited && wakes.is_empty();
                (
                    if ran_low { EXIT_INTERRUPT_WINDOW } else { interrupt_reason(wakes) },
                    Ok((RESUME_AS_IT_WAS, 0)),
                )
            }
            HVC | SMC => (
                EXIT_HYPERCALL,
                psci::call(guest, self.core, values).map(|result| (RESUME_DONE, result as u64)),
            ),
            SYSTEM_REGISTER if syndrome & REGISTER_ACCESS == SEND_SGI => {
                self.board.gic.send(self.core, value, guest);
                (EXIT_INTERRUPT_CONTROLLER, Ok((RESUME_DONE, 0)))
            }
            // It has system registers, and nothing else.
            SYSTEM_REGISTER if GIC_INTERFACE.contains(&(syndrome & REGISTER_ACCESS)) => {
                (EXIT_INTERRUPT_CONTROLLER, Ok((RESUME_DONE, 0b111)))
            }
            SYSTEM_REGISTER => (EXIT_REGISTER, Ok((RESUME_UNDEFINED, 0))),
            DATA_ABORT if syndrome & NAMES_REGISTER != 0 => {
                let written = (syndrome & WRITE != 0).then_some(value);
                let read = self.board.access(Access { address, size: 1 << (syndrome >> 22 & 3), written });
                read.map_or(outside, |read| (EXIT_DEVICE, Ok((RESUME_DONE, read))))
            }
            DATA_ABORT if guest.devices.slot_at(address).is_some() => {
                (EXIT_DEVICE, Err(Ending::OddAccess(address)))
            }
            DATA_ABORT | INSTRUCTION_ABORT => outside,
            SYSTEM_ERROR => (EXIT_OTHER, Err(Ending::Unexpected(syndrome))),
            _ => (EXIT_OTHER, Ok((RESUME_UNDEFINED, 0))),
        }
    }
}
