//! What SVM and VMX have in common.

use crate::guest::Launch;

// Registers, by their numbers in instructions.
pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RBX: usize = 3;
pub const RSP: usize = 4;
pub const RSI: usize = 6;

pub const CR0_PAGING: u64 = 1 << 31;
pub const EFER_LONG_MODE: u64 = 1 << 8;
pub const EFER_LONG_MODE_ACTIVE: u64 = 1 << 10;
/// x87, SSE, AVX and AVX-512, which the co-kernel has cleared.
pub const VECTOR_STATES: u64 = 0xe7;

#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Interrupt,
    InterruptWindow,
    Cpuid,
    ReadMsr,
    WriteMsr,
    SetVectorStates,
    Port(PortAccess),
    NestedPageFault(u64),
    Hypercall,
    /// `invd` or `wbinvd`, which would empty caches that others share.
    FlushCaches,
    /// An instruction that the guest may not use, or an exception that only passes through.
    Raise(Exception),
    /// The back end has dealt with it.
    Served,
    Shutdown,
    Unexpected(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct PortAccess {
    pub port: u16,
    pub size: u8,
    pub reads: bool,
    pub is_string: bool,
    pub length: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exception {
    Debug = 1,
    InvalidOpcode = 6,
    GeneralProtection = 13,
    AlignmentCheck = 17,
}

impl Exception {
    /// As both vendors inject it. The error code, where there is one, is 0.
    pub fn event(self) -> u64 {
        let has_error_code = matches!(self, Self::GeneralProtection | Self::AlignmentCheck);
        EVENT_VALID | u64::from(has_error_code) << 11 | 3 << 8 | self as u64
    }
}

pub const EVENT_VALID: u64 = 1 << 31;
pub const EVENT_NMI: u64 = EVENT_VALID | 2 << 8 | 2;

#[derive(Clone, Copy)]
pub enum State {
    Rip,
    Cr0,
    Cr3,
    Cr4,
    Efer,
    Pat,
}

pub trait Processor {
    fn reset(&mut self, launch: Launch);
    /// Runs the guest until it exits, and says whether it has taken the interrupt that was on offer.
    fn run(&mut self, offer: Option<u8>) -> (Exit, bool);
    /// The next run uses nothing that the core remembers of the nested tables.
    fn forget_translations(&mut self);
    fn registers(&mut self) -> &mut [u64; 16];
    fn get(&self, state: State) -> u64;
    fn set(&mut self, state: State, value: u64);
    /// Completes the instruction that has exited.
    fn skip(&mut self, length: u64);
    fn raise(&mut self, exception: Exception);
    /// Returns false if the guest cannot take one yet.
    fn inject_nmi(&mut self) -> bool;
    /// The core's own answer, as eax to edx.
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4];
    /// Loads XCR0 with a valid value.
    fn set_vector_states(&mut self, states: u64);
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub selector: u16,
    /// Bits 40 to 55 of a descriptor, without the limit.
    pub attributes: u16,
    pub limit: u32,
    pub base: u64,
}

/// A vCPU's state at its start. What is not here is 0.
pub struct Initial {
    /// ES, CS, SS, DS, FS and GS.
    pub segments: [Segment; 6],
    pub cr0: u64,
    pub rip: u64,
    pub registers: [u64; 16],
}

impl Initial {
    pub const FLAGS: u64 = 2;
    pub const DR7: u64 = 0x400;
    pub const PAT: u64 = 0x0007_0406_0007_0406;
    pub const TASK: Segment = Segment { selector: 0, attributes: 0x8b, limit: 0xffff, base: 0 };
    pub const LOCAL_TABLE: Segment = Segment { attributes: 0x82, ..Self::TASK };

    pub fn of(launch: Launch) -> Self {
        let mut registers = [0; 16];
        let (code, data, cr0, rip) = match launch {
            Launch::Kernel(start) => {
                registers[RSI] = start.argument;
                let flat = |selector, attributes| Segment { selector, attributes, limit: u32::MAX, base: 0 };
                (flat(0x10, 0xc09b), flat(0x18, 0xc093), 0x11, start.entry)
            }
            Launch::Page(page) => {
                let real = |selector: u16, attributes| Segment {
                    selector,
                    attributes,
                    limit: 0xffff,
                    base: u64::from(selector) << 4,
                };
                (real(u16::from(page) << 8, 0x9b), real(0, 0x93), 0x10, 0)
            }
        };
        Self { segments: [data, code, data, data, data, data], cr0, rip, registers }
    }
}
