//! A vCPU's loop: offer it an interrupt, run it, and serve its exit.

use core::convert::Infallible;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use skerry_abi::guest::*;
use skerry_machine::cpu::{self, Wakes};
use skerry_machine::{hosting, link};

use super::apic::Apic;
use super::decode::{self, Operation, Register};
use super::processor::*;
use super::{Board, clock, cpuid, msr, ports};
use crate::devices::Access;
use crate::ending::Ending;
use crate::guest::{count_exit, interrupt_reason};

const NMI_RETRY_NANOSECONDS: u64 = 1_000_000;

pub struct Vcpu<'a, P> {
    pub(super) board: &'a Board,
    pub(super) core: usize,
    pub(super) processor: &'a mut P,
    pub(super) apic: Apic<'a>,
    /// The address of KVM's flag, which a guest clears in place of ending an interrupt at the APIC.
    pub(super) quiet_end: Option<u64>,
    /// The deadline that the core's own timer is set for, or 0.
    armed: u64,
}

pub fn run(board: &Board, core: usize, mut processor: impl Processor) -> Result<Infallible, Ending> {
    loop {
        processor.reset(board.guest.await_launch(core, |pin| board.raise(pin)));
        let mut vcpu = Vcpu::new(board, core, &mut processor);
        while board.guest.is_running(core) {
            vcpu.step()?;
        }
        cpu::set_timer(None);
    }
}

impl<'a, P: Processor> Vcpu<'a, P> {
    pub fn new(board: &'a Board, core: usize, processor: &'a mut P) -> Self {
        Self { board, core, processor, apic: Apic::reset(board, core), quiet_end: None, armed: 0 }
    }

    pub fn step(&mut self) -> Result<(), Ending> {
        self.board.guest.devices.take_raised(|pin| self.board.raise(pin));
        self.run_timer();
        let nmi = &self.board.inboxes[self.core].nmi;
        if nmi.load(Relaxed) && self.processor.inject_nmi() {
            nmi.store(false, SeqCst);
        } else if nmi.load(Relaxed) {
            // Nothing else need ever make it exit. The next step sets the timer right again.
            cpu::set_timer(Some(NMI_RETRY_NANOSECONDS));
            self.armed = u64::MAX;
        }
        let exit = self.run_guest();
        let reason = match exit {
            Exit::Interrupt => interrupt_reason(self.take_wakes()),
            Exit::InterruptWindow => EXIT_INTERRUPT_WINDOW,
            Exit::ReadMsr | Exit::WriteMsr if msr::is_of_apic(self.low(RCX)) => EXIT_INTERRUPT_CONTROLLER,
            Exit::ReadMsr | Exit::WriteMsr | Exit::Cpuid | Exit::SetVectorStates => EXIT_REGISTER,
            Exit::Port(_) => EXIT_PORT,
            Exit::NestedPageFault(address) if self.board.has_device_at(address) => EXIT_DEVICE,
            Exit::NestedPageFault(_) => EXIT_NESTED_PAGE_FAULT,
            Exit::Hypercall => EXIT_HYPERCALL,
            _ => EXIT_OTHER,
        };
        count_exit(self.core, reason);
        self.serve(exit)
    }

    fn take_wakes(&mut self) -> Wakes {
        let wakes = cpu::take_wakes();
        if wakes.contains(Wakes::TIMER) {
            self.armed = 0;
        }
        wakes
    }

    fn run_timer(&mut self) {
        // A wait for a back end may have taken the timer's interrupt.
        self.take_wakes();
        let now = hosting::counter();
        self.apic.run_timer(now);
        if self.apic.deadline != self.armed {
            self.armed = self.apic.deadline;
            cpu::set_timer((self.armed != 0).then(|| clock::nanoseconds(self.armed - now)));
        }
    }

    fn run_guest(&mut self) -> Exit {
        let offer = self.apic.next();
        let flag = self.quiet_end.filter(|_| self.apic.has_only_one());
        let flag = flag.and_then(|address| self.board.guest.memory.page(address, 4));
        if let Some((page, offset)) = &flag {
            page.word(*offset).store(1, Relaxed);
        }
        if let Some(vector) = offer {
            self.apic.begin(vector);
        }
        let (exit, accepted) = self.enter(offer);
        if let Some(vector) = offer {
            self.apic.settle(vector, accepted);
        }
        if flag.is_some_and(|(page, offset)| page.word(offset).swap(0, Relaxed) & 1 == 0) {
            self.apic.end_interrupt();
        }
        exit
    }

    /// The module interrupts only a core whose translations are in use, and waits until they are not, or are fresh.
    fn enter(&mut self, offer: Option<u8>) -> (Exit, bool) {
        let translations = &link::control().guest.vcpus[self.core].translations;
        if translations.swap(TRANSLATIONS_IN_USE, SeqCst) & TRANSLATIONS_STALE != 0 {
            self.processor.forget_translations();
        }
        let outcome = self.processor.run(offer);
        translations.fetch_and(!TRANSLATIONS_IN_USE, SeqCst);
        outcome
    }

    fn low(&mut self, register: usize) -> u32 {
        self.processor.registers()[register] as u32
    }

    fn pair(&mut self) -> u64 {
        u64::from(self.low(RDX)) << 32 | u64::from(self.low(RAX))
    }

    fn serve(&mut self, exit: Exit) -> Result<(), Ending> {
        const NO_SUCH_CALL: i64 = -1000;

        let rcx = self.low(RCX);
        let (outcome, length) = match exit {
            Exit::Interrupt | Exit::InterruptWindow | Exit::Served => return Ok(()),
            Exit::Raise(exception) => {
                self.processor.raise(exception);
                return Ok(());
            }
            Exit::Cpuid => (self.identify(rcx), 2),
            Exit::ReadMsr => (
                self.read_msr(rcx)
                    .and_then(|value| self.give(&[(RAX, value as u32), (RDX, (value >> 32) as u32)])),
                2,
            ),
            Exit::WriteMsr => {
                let value = self.pair();
                (self.write_msr(rcx, value), 2)
            }
            Exit::SetVectorStates => (self.set_vector_states(rcx), 3),
            Exit::Port(access) => (self.use_port(access)?, access.length),
            Exit::NestedPageFault(address) => (Some(()), self.use_device(address)?),
            Exit::Hypercall => {
                self.processor.registers()[RAX] = NO_SUCH_CALL as u64;
                (Some(()), 3)
            }
            Exit::FlushCaches => (Some(()), 2),
            Exit::Shutdown => return Err(Ending::TripleFault),
            Exit::Unexpected(code) => return Err(Ending::Unexpected(code)),
        };
        match outcome {
            Some(()) => self.processor.skip(length),
            None => self.processor.raise(Exception::GeneralProtection),
        }
        Ok(())
    }

    fn give(&mut self, results: &[(usize, u32)]) -> Option<()> {
        for &(register, value) in results {
            self.processor.registers()[register] = value.into();
        }
        Some(())
    }

    fn identify(&mut self, subleaf: u32) -> Option<()> {
        let uses_xsave = self.processor.get(State::Cr4) >> 18 & 1 == 1;
        let who =
            cpuid::Identity { core: self.core as u32, cores: self.board.guest.cores() as u32, uses_xsave };
        let leaf = self.low(RAX);
        let [a, b, c, d] =
            cpuid::answer(leaf, subleaf, |leaf, subleaf| self.processor.cpuid(leaf, subleaf), who);
        self.give(&[(RAX, a), (RBX, b), (RCX, c), (RDX, d)])
    }

    fn set_vector_states(&mut self, register: u32) -> Option<()> {
        let (states, supported) = (self.pair(), u64::from(self.processor.cpuid(0xd, 0)[0]));
        // Each set needs those before it.
        (register == 0 && matches!(states, 1 | 3 | 7 | VECTOR_STATES) && states & !supported == 0)
            .then(|| self.processor.set_vector_states(states))
    }

    fn use_port(&mut self, access: PortAccess) -> Result<Option<()>, Ending> {
        match access {
            PortAccess { is_string: true, .. } => return Ok(None),
            PortAccess { reads: true, port, size, .. } => {
                Register { number: RAX, size, shift: 0 }.write(self.processor.registers(), ports::read(port));
            }
            _ => ports::write(&self.board.guest, access.port, self.low(RAX) as u8)?,
        }
        Ok(Some(()))
    }

    /// Returns the length of the instruction.
    fn use_device(&mut self, address: u64) -> Result<u64, Ending> {
        if !self.board.has_device_at(address) {
            return Err(Ending::OutsideMemory(address));
        }
        let [efer, root, rip] = [State::Efer, State::Cr3, State::Rip].map(|state| self.processor.get(state));
        let decode::Move { operation, size, length } = decode::fetch(&self.board.guest.memory, root, rip)
            .filter(|_| efer & EFER_LONG_MODE_ACTIVE != 0)
            .ok_or(Ending::OddAccess(address))?;
        let registers = self.processor.registers();
        let written = match operation {
            Operation::Load(_) => None,
            Operation::Store(register) => Some(register.read(registers)),
            Operation::StoreConstant(value) => Some(value),
        };
        let value = self.board.access(Access { address, size, written });
        if let Operation::Load(register) = operation {
            register.write(registers, value & decode::mask(size));
        }
        Ok(length)
    }
}
