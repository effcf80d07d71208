//! AMD's SVM (AMD64 Architecture Programmer's Manual volume 2, chapter 15 and appendix B).
//!
//! It needs nested paging, and no other optional feature.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

use skerry_machine::hosting::{Pages, accept_interrupts, read_msr, write_msr};

use super::{bitmap, clear_passed_through, cpuid, machine_check, passed_through};
use crate::arch::x86_64::msr::EFER;
use crate::arch::x86_64::processor::*;
use crate::guest::Launch;

/// For a table and for a large page. Nested walks count as the user's, and find all accessed and dirty.
pub const ENTRY_FLAGS: (u64, u64) = (0x27, 0xe7);

const VM_CONTROL: u32 = 0xc001_0114;
const HOST_SAVE_AREA: u32 = 0xc001_0117;
const EFER_SVM: u64 = 1 << 12;

// The control block.
const INTERCEPTS: usize = 0x008;
const MORE_INTERCEPTS: usize = 0x010;
const PORT_BITMAP: usize = 0x040;
const MSR_BITMAP: usize = 0x048;
const ADDRESS_SPACE: usize = 0x058;
const INTERRUPT: usize = 0x060;
const INTERRUPT_SHADOW: usize = 0x068;
const EXIT_CODE: usize = 0x070;
const EXIT_INFO: usize = 0x078;
const MORE_EXIT_INFO: usize = 0x080;
const EXIT_EVENT: usize = 0x088;
const NESTED_PAGING: usize = 0x090;
const EVENT: usize = 0x0a8;
const NESTED_ROOT: usize = 0x0b0;
const SEGMENTS: usize = 0x400;
const LOCAL_TABLE: usize = 0x470;
const TASK: usize = 0x490;
const DR7: usize = 0x560;
const DR6: usize = 0x568;
const FLAGS: usize = 0x570;
const STACK: usize = 0x5d8;
const ACCUMULATOR: usize = 0x5f8;

// Exit codes. Less 0x40, each is also the number of its bit in the intercepts.
const DEBUG: u64 = 0x41;
const ALIGNMENT_CHECK: u64 = 0x51;
const MACHINE_CHECK: u64 = 0x52;
const PHYSICAL_INTERRUPT: u64 = 0x60;
const NMI: u64 = 0x61;
const INIT: u64 = 0x63;
const RDPMC: u64 = 0x6f;
const CPUID: u64 = 0x72;
const IRET: u64 = 0x74;
const INVD: u64 = 0x76;
const INVLPGA: u64 = 0x7a;
const PORT: u64 = 0x7b;
const MSR: u64 = 0x7c;
const SHUTDOWN: u64 = 0x7f;
const VMRUN: u64 = 0x80;
const VMMCALL: u64 = 0x81;
const WBINVD: u64 = 0x89;
const XSETBV: u64 = 0x8d;
const NESTED_PAGE_FAULT: u64 = 0x400;

/// A loop of either of the first two exceptions would never reach an instruction boundary, or INIT.
const INTERCEPTED: [u64; 13] = [
    DEBUG,
    ALIGNMENT_CHECK,
    MACHINE_CHECK,
    PHYSICAL_INTERRUPT,
    NMI,
    INIT,
    RDPMC,
    CPUID,
    INVD,
    INVLPGA,
    PORT,
    MSR,
    SHUTDOWN,
];
/// From `vmrun` to `rdpru`, but for `rdtscp`, `icebp` and a second kind of `mwait`.
const MORE_INTERCEPTED: u64 = 0x6e7f;
const IRET_BIT: u64 = 1 << (IRET - 0x40);

const GUEST_ADDRESS_SPACE: u64 = 1;
const FLUSH_ALL: u64 = 1 << 32;
const OFFERED: u64 = 1 << 8;
/// The APIC has weighed the priorities, and the guest's interrupt flag masks only its own interrupts.
const VIRTUAL_INTERRUPTS: u64 = 1 << 20 | 1 << 24;

unsafe extern "C" {
    fn run_svm(registers: &mut [u64; 16], guest: u64, host: u64);
}

pub struct Svm {
    block: Pages,
    host: Pages,
    registers: [u64; 16],
}

impl Svm {
    pub fn enable(nested_root: u64) -> Result<Self, &'static str> {
        // SAFETY: a CPU with SVM has this register.
        if unsafe { read_msr(VM_CONTROL) } >> 4 & 1 == 1 {
            return Err("its firmware has disabled SVM. Enable it there");
        }
        if cpuid(0x8000_000a, 0)[3] & 1 == 0 {
            return Err("its CPU has no nested paging. Use the kitten class, or another node");
        }
        let svm = Self { block: Pages::allocate(1), host: Pages::allocate(1), registers: [0; 16] };
        // SAFETY: SVM is allowed, and the pages are the CPU's for good.
        unsafe {
            write_msr(EFER, read_msr(EFER) | EFER_SVM);
            write_msr(HOST_SAVE_AREA, Pages::allocate(1).address());
            asm!("vmsave rax", in("rax") svm.host.address(), options(nostack));
        }
        // Two bits for each register, and 2 KiB for each range of them.
        let reading = passed_through().map(|register| (register >> 31) * 0x4000 + 2 * (register & 0x1fff));
        svm.write(MSR_BITMAP, bitmap(2, reading.flat_map(|bit| [bit, bit + 1])));
        svm.write(PORT_BITMAP, bitmap(3, core::iter::empty()));
        svm.write(MORE_INTERCEPTS, MORE_INTERCEPTED);
        svm.write(NESTED_PAGING, 1);
        svm.write(NESTED_ROOT, nested_root);
        Ok(svm)
    }

    fn read(&self, offset: usize) -> u64 {
        self.block.words()[offset / 8].load(Relaxed)
    }

    fn write(&self, offset: usize, value: u64) {
        self.block.words()[offset / 8].store(value, Relaxed);
    }

    fn write_segment(&self, offset: usize, segment: Segment) {
        let attributes = u64::from(segment.attributes & 0xff | segment.attributes >> 12 << 8);
        self.write(offset, u64::from(segment.selector) | attributes << 16 | u64::from(segment.limit) << 32);
        self.write(offset + 8, segment.base);
    }

    fn exit(&mut self) -> Exit {
        let info = self.read(EXIT_INFO);
        match self.read(EXIT_CODE) {
            PHYSICAL_INTERRUPT => {
                accept_interrupts();
                Exit::Interrupt
            }
            MSR if info == 0 => Exit::ReadMsr,
            MSR => Exit::WriteMsr,
            NESTED_PAGE_FAULT => Exit::NestedPageFault(self.read(MORE_EXIT_INFO)),
            CPUID => Exit::Cpuid,
            PORT => Exit::Port(PortAccess {
                port: (info >> 16) as u16,
                size: (info >> 4 & 7) as u8,
                reads: info & 1 == 1,
                is_string: info >> 2 & 1 == 1,
                length: self.read(MORE_EXIT_INFO).wrapping_sub(self.get(State::Rip)),
            }),
            XSETBV => Exit::SetVectorStates,
            VMMCALL => Exit::Hypercall,
            INVD | WBINVD => Exit::FlushCaches,
            DEBUG => Exit::Raise(Exception::Debug),
            ALIGNMENT_CHECK => Exit::Raise(Exception::AlignmentCheck),
            RDPMC => Exit::Raise(Exception::GeneralProtection),
            INVLPGA | VMRUN..=0x8e => Exit::Raise(Exception::InvalidOpcode),
            // `stgi` has let these in.
            NMI | INIT => Exit::Served,
            IRET => {
                self.write(INTERCEPTS, self.read(INTERCEPTS) & !IRET_BIT);
                // The guest is in its handler until that instruction has run.
                self.write(INTERRUPT_SHADOW, 1);
                Exit::Served
            }
            SHUTDOWN => Exit::Shutdown,
            code => {
                if code == MACHINE_CHECK {
                    machine_check();
                }
                Exit::Unexpected(code)
            }
        }
    }
}

fn offset_of(state: State) -> usize {
    match state {
        State::Efer => 0x4d0,
        State::Cr4 => 0x548,
        State::Cr3 => 0x550,
        State::Cr0 => 0x558,
        State::Rip => 0x578,
        State::Pat => 0x668,
    }
}

/// The CPU wants a guest to have SVM enabled, and the guest must not see that.
fn hidden_bits(state: State) -> u64 {
    if matches!(state, State::Efer) { EFER_SVM } else { 0 }
}

impl Processor for Svm {
    fn reset(&mut self, launch: Launch) {
        let initial = Initial::of(launch);
        self.registers = initial.registers;
        clear_passed_through();
        self.block.words()[SEGMENTS / 8..].iter().for_each(|word| word.store(0, Relaxed));
        for (offset, segment) in (SEGMENTS..).step_by(16).zip(initial.segments) {
            self.write_segment(offset, segment);
        }
        self.write_segment(LOCAL_TABLE, Initial::LOCAL_TABLE);
        self.write_segment(TASK, Initial::TASK);
        for (state, value) in [
            (State::Cr0, initial.cr0),
            (State::Rip, initial.rip),
            (State::Efer, 0),
            (State::Pat, Initial::PAT),
        ] {
            self.set(state, value);
        }
        self.write(FLAGS, Initial::FLAGS);
        self.write(DR6, 0xffff_0ff0);
        self.write(DR7, Initial::DR7);
        self.write(EVENT, 0);
        self.write(INTERRUPT_SHADOW, 0);
        self.write(INTERCEPTS, INTERCEPTED.iter().fold(0, |bits, code| bits | 1 << (code - 0x40)));
        // The core's last guest had the same address space.
        self.forget_translations();
    }

    fn run(&mut self, offer: Option<u8>) -> (Exit, bool) {
        // The CPU delivers it once the guest can take it, without an exit.
        self.write(
            INTERRUPT,
            VIRTUAL_INTERRUPTS | offer.map_or(0, |vector| OFFERED | u64::from(vector) << 32),
        );
        self.write(ACCUMULATOR, self.registers[RAX]);
        self.write(STACK, self.registers[RSP]);
        // SAFETY: the block confines the guest to its nested tables, and intercepts all that reaches past its core.
        unsafe { run_svm(&mut self.registers, self.block.address(), self.host.address()) };
        (self.registers[RAX], self.registers[RSP]) = (self.read(ACCUMULATOR), self.read(STACK));
        self.write(ADDRESS_SPACE, GUEST_ADDRESS_SPACE);
        // An event whose delivery the exit has cut short starts again.
        self.write(EVENT, Some(self.read(EXIT_EVENT)).filter(|event| event & EVENT_VALID != 0).unwrap_or(0));
        (self.exit(), self.read(INTERRUPT) & OFFERED == 0)
    }

    fn forget_translations(&mut self) {
        self.write(ADDRESS_SPACE, GUEST_ADDRESS_SPACE | FLUSH_ALL);
    }

    fn registers(&mut self) -> &mut [u64; 16] {
        &mut self.registers
    }

    fn get(&self, state: State) -> u64 {
        self.read(offset_of(state)) & !hidden_bits(state)
    }

    fn set(&mut self, state: State, value: u64) {
        self.write(offset_of(state), value | hidden_bits(state));
    }

    fn skip(&mut self, length: u64) {
        self.set(State::Rip, self.get(State::Rip).wrapping_add(length));
        self.write(INTERRUPT_SHADOW, 0);
    }

    fn raise(&mut self, exception: Exception) {
        self.write(EVENT, exception.event());
    }

    fn inject_nmi(&mut self) -> bool {
        let blocked = self.read(INTERCEPTS) & IRET_BIT | self.read(INTERRUPT_SHADOW) & 1 | self.read(EVENT);
        if blocked == 0 {
            self.write(EVENT, EVENT_NMI);
            self.write(INTERCEPTS, self.read(INTERCEPTS) | IRET_BIT);
        }
        blocked == 0
    }

    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        cpuid(leaf, subleaf)
    }

    fn set_vector_states(&mut self, states: u64) {
        super::set_vector_states(states);
    }
}
