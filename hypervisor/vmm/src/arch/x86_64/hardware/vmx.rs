//! Intel's VMX (Intel SDM volume 3, chapters 25 to 28 and appendix C).

use core::arch::asm;

use skerry_machine::hosting::accept_interrupts;

use super::vmcs::{self, CR0_OWNED, CR4_FORCED, ENTRY_CONTROLS, EXECUTION_CONTROLS, read};
use super::{clear_passed_through, cpuid, machine_check};
use crate::arch::x86_64::processor::*;
use crate::guest::Launch;

/// For a table, and for a large page: any access, and write-back whatever the guest says.
pub const ENTRY_FLAGS: (u64, u64) = (0x07, 0xf7);

const FAULT_ADDRESS: u64 = 0x2400;
const EVENT: u64 = 0x4016;
const EVENT_ERROR_CODE: u64 = 0x4018;
const EVENT_LENGTH: u64 = 0x401a;
const INSTRUCTION_ERROR: u64 = 0x4400;
const EXIT_REASON: u64 = 0x4402;
const EXIT_EXCEPTION: u64 = 0x4404;
const EXIT_EVENT: u64 = 0x4408;
const EXIT_EVENT_ERROR_CODE: u64 = 0x440a;
const EXIT_LENGTH: u64 = 0x440c;
const BLOCKING: u64 = 0x4824;
const ACTIVITY: u64 = 0x4826;
const CR0_SHADOW: u64 = 0x6004;
const QUALIFICATION: u64 = 0x6400;
const DR7: u64 = 0x681a;
const STACK: u64 = 0x681c;
const FLAGS: u64 = 0x6820;
const PENDING_DEBUG: u64 = 0x6822;

const CR0_NUMERIC_ERRORS: u64 = 1 << 5;
const SINGLE_STEP: u64 = 1 << 8;
const INTERRUPTS_ENABLED: u64 = 1 << 9;
/// In `BLOCKING`: the instruction after `sti`, or after a move to `ss`.
const SHADOW: u64 = 3;
const IN_NMI: u64 = 1 << 3;
const WINDOW_EXITS: u64 = 1 << 2;
const LONG_MODE_GUEST: u64 = 1 << 9;

unsafe extern "C" {
    fn run_vmx(registers: &mut [u64; 16], launched: bool) -> bool;
}

pub struct Vmx {
    registers: [u64; 16],
    launched: bool,
}

fn write(field: u64, value: u64) {
    // SAFETY: this file sets only the guest's own state, and the two controls that follow from it.
    unsafe { vmcs::write(field, value) };
}

fn change(field: u64, bits: u64, set: bool) {
    write(field, read(field) & !bits | if set { bits } else { 0 });
}

/// A guest that has halted would otherwise sleep on.
fn inject(event: u64) {
    write(EVENT, event);
    write(ACTIVITY, 0);
}

fn can_inject(blocked_by: u64) -> bool {
    read(EVENT) & EVENT_VALID == 0 && read(BLOCKING) & blocked_by == 0
}

impl Vmx {
    pub fn enable(nested_root: u64) -> Result<Self, &'static str> {
        vmcs::create(nested_root).map(|()| Self { registers: [0; 16], launched: false })
    }

    fn exit(&mut self) -> Exit {
        let qualification = read(QUALIFICATION);
        match read(EXIT_REASON) {
            0 => exception(qualification),
            1 => {
                accept_interrupts();
                Exit::Interrupt
            }
            2 => Exit::Shutdown,
            7 => Exit::InterruptWindow,
            10 => Exit::Cpuid,
            13 | 54 => Exit::FlushCaches,
            15 => Exit::Raise(Exception::GeneralProtection),
            18 => Exit::Hypercall,
            // A move to CR0 that changes a bit of ours. Once the shadow agrees, it runs again without an exit.
            28 if qualification & 0x3f == 0 => {
                write(CR0_SHADOW, self.registers[(qualification >> 8 & 15) as usize]);
                Exit::Served
            }
            28 => Exit::Raise(Exception::GeneralProtection),
            30 => Exit::Port(PortAccess {
                port: (qualification >> 16) as u16,
                size: (qualification & 3) as u8 + 1,
                reads: qualification >> 3 & 1 == 1,
                is_string: qualification >> 4 & 1 == 1,
                length: read(EXIT_LENGTH),
            }),
            31 => Exit::ReadMsr,
            32 => Exit::WriteMsr,
            48 => Exit::NestedPageFault(read(FAULT_ADDRESS)),
            55 => Exit::SetVectorStates,
            // `getsec`, the instructions of VMX, `mwait` and `monitor`.
            11 | 19..=27 | 36 | 39 | 50 | 53 => Exit::Raise(Exception::InvalidOpcode),
            reason => Exit::Unexpected(reason),
        }
    }
}

fn exception(qualification: u64) -> Exit {
    /// In DR6: the breakpoints, a use of a debug register, and a single step.
    const DEBUG_CAUSES: u64 = 0x600f;

    match read(EXIT_EXCEPTION) as u8 {
        1 => {
            // SAFETY: the debug registers are the guest's, and DR7 disables them here.
            unsafe {
                asm!("mov {0}, dr6", "and {0}, -16", "or {0}, {1}", "mov dr6, {0}", out(reg) _, in(reg) qualification & DEBUG_CAUSES);
            }
            // The next entry insists that a step in a shadow is pending.
            if read(FLAGS) & SINGLE_STEP != 0 && read(BLOCKING) & SHADOW != 0 {
                change(PENDING_DEBUG, 1 << 14, true);
            }
            // `int1` is a trap, though it exits before its end.
            if read(EXIT_EXCEPTION) >> 8 & 7 == 5 {
                write(field_of(State::Rip), read(field_of(State::Rip)).wrapping_add(read(EXIT_LENGTH)));
            }
            Exit::Raise(Exception::Debug)
        }
        2 => {
            // SAFETY: the handler changes no register. It stops the core if the module has asked for that.
            unsafe { asm!("int 2") };
            Exit::Served
        }
        17 => Exit::Raise(Exception::AlignmentCheck),
        vector => {
            machine_check();
            Exit::Unexpected(vector.into())
        }
    }
}

fn field_of(state: State) -> u64 {
    match state {
        State::Pat => 0x2804,
        State::Efer => 0x2806,
        State::Cr0 => 0x6800,
        State::Cr3 => 0x6802,
        State::Cr4 => 0x6804,
        State::Rip => 0x681e,
    }
}

impl Processor for Vmx {
    fn reset(&mut self, launch: Launch) {
        let initial = Initial::of(launch);
        self.registers = initial.registers;
        clear_passed_through();
        let segments = initial.segments.into_iter().chain([Initial::LOCAL_TABLE, Initial::TASK]);
        for (index, segment) in (0..).step_by(2).zip(segments) {
            write(0x0800 + index, segment.selector.into());
            write(0x4800 + index, segment.limit.into());
            write(0x4814 + index, segment.attributes.into());
            write(0x6806 + index, segment.base);
        }
        // The descriptor tables, the debug controls, pending debug exceptions and the registers of `sysenter`.
        let zero = [0x4810, 0x4812, 0x6816, 0x6818, 0x2802, PENDING_DEBUG, 0x482a, 0x6824, 0x6826];
        zero.into_iter().chain([EVENT, BLOCKING, ACTIVITY]).for_each(|field| write(field, 0));
        self.set(State::Cr0, initial.cr0 | CR0_NUMERIC_ERRORS);
        write(CR0_SHADOW, initial.cr0 & CR0_OWNED);
        for (state, value) in [
            (State::Cr3, 0),
            (State::Cr4, CR4_FORCED),
            (State::Efer, 0),
            (State::Rip, initial.rip),
            (State::Pat, Initial::PAT),
        ] {
            self.set(state, value);
        }
        write(FLAGS, Initial::FLAGS);
        write(DR7, Initial::DR7);
        change(ENTRY_CONTROLS, LONG_MODE_GUEST, false);
        vmcs::flush();
    }

    fn run(&mut self, offer: Option<u8>) -> (Exit, bool) {
        let accepted = offer.filter(|_| read(FLAGS) & INTERRUPTS_ENABLED != 0 && can_inject(SHADOW));
        if let Some(vector) = accepted {
            inject(EVENT_VALID | u64::from(vector));
        }
        change(EXECUTION_CONTROLS, WINDOW_EXITS, offer != accepted);
        write(STACK, self.registers[RSP]);
        // SAFETY: the structure confines the guest to its nested tables, and intercepts all that reaches past its core.
        if unsafe { run_vmx(&mut self.registers, self.launched) } {
            return (Exit::Unexpected(1 << 32 | read(INSTRUCTION_ERROR)), false);
        }
        (self.launched, self.registers[RSP]) = (true, read(STACK));
        // An event whose delivery the exit has cut short starts again.
        if read(EXIT_EVENT) & EVENT_VALID != 0 {
            inject(read(EXIT_EVENT) & (EVENT_VALID | 0xfff));
            write(EVENT_ERROR_CODE, read(EXIT_EVENT_ERROR_CODE));
            write(EVENT_LENGTH, read(EXIT_LENGTH));
        }
        (self.exit(), accepted.is_some())
    }

    fn forget_translations(&mut self) {
        vmcs::flush();
    }

    fn registers(&mut self) -> &mut [u64; 16] {
        &mut self.registers
    }

    fn get(&self, state: State) -> u64 {
        read(field_of(state))
    }

    fn set(&mut self, state: State, value: u64) {
        write(field_of(state), value);
    }

    fn skip(&mut self, length: u64) {
        self.set(State::Rip, self.get(State::Rip).wrapping_add(length));
        change(BLOCKING, SHADOW, false);
    }

    fn raise(&mut self, exception: Exception) {
        inject(exception.event());
        write(EVENT_ERROR_CODE, 0);
    }

    fn inject_nmi(&mut self) -> bool {
        can_inject(SHADOW | IN_NMI).then(|| inject(EVENT_NMI)).is_some()
    }

    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        cpuid(leaf, subleaf)
    }

    fn set_vector_states(&mut self, states: u64) {
        super::set_vector_states(states);
    }
}
