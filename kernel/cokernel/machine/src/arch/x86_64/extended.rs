//! Vector state and segment bases (Intel SDM volume 1, "Managing state using the XSAVE feature set").

use alloc::boxed::Box;
use alloc::vec;
use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};

use skerry_abi::USER_END;
use spin::Once;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::registers::{FS_BASE, OTHER_GS_BASE, read_msr, write_msr};
use super::signal_frame;
use crate::arch::ArchitectureCall;

/// x87, SSE, AVX and AVX-512.
const WANTED_FEATURES: u64 = 0xe7;
const MXCSR: usize = 24;
const MXCSR_MASK: usize = 28;
/// Where software describes the area to its readers.
pub const DESCRIPTION: usize = 464;
pub const LEGACY_SIZE: usize = 512;
const HEADER_END: usize = LEGACY_SIZE + 64;

pub struct Layout {
    pub features: u64,
    pub size: usize,
}

static LAYOUT: Once<Layout> = Once::new();

pub fn layout() -> &'static Layout {
    LAYOUT.wait()
}

pub fn start() {
    let features = u64::from(__cpuid_count(0xd, 0).eax) & WANTED_FEATURES;
    // SAFETY: CPUID lists these features.
    unsafe { asm!("xsetbv", in("ecx") 0, in("eax") features as u32, in("edx") 0, options(nostack)) };
    LAYOUT.call_once(|| Layout { features, size: __cpuid_count(0xd, 0).ebx as usize });
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// An XSAVE area that `xrstor` accepts.
pub struct VectorState(Box<[Line]>);

impl VectorState {
    pub fn initial() -> Self {
        let mut state = Self(vec![Line([0; 64]); layout().size.div_ceil(64)].into_boxed_slice());
        state.0.as_mut_bytes()[MXCSR..][..4].copy_from_slice(&0x1f80_u32.to_le_bytes());
        state
    }

    pub fn running() -> Self {
        let mut state = Self::initial();
        state.save();
        state
    }

    /// Checks an area that a program supplies: the legacy part alone, or all of it.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        const X87_AND_SSE: u64 = 3;

        let mut state = Self::running();
        let valid_mxcsr = state.word(MXCSR_MASK);
        let area = state.0.as_mut_bytes();
        area.get_mut(..bytes.len())?.copy_from_slice(bytes);
        if bytes.len() == LEGACY_SIZE {
            area[LEGACY_SIZE..][..8].copy_from_slice(&X87_AND_SSE.to_le_bytes());
        }
        let [present, reserved @ ..] = <[u64; 8]>::read_from_bytes(&area[LEGACY_SIZE..HEADER_END]).ok()?;
        let valid =
            present & !layout().features == 0 && reserved == [0; 7] && state.word(MXCSR) & !valid_mxcsr == 0;
        valid.then_some(state)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.as_bytes()[..layout().size]
    }

    fn word(&self, offset: usize) -> u32 {
        u32::read_from_prefix(&self.bytes()[offset..]).map_or(0, |(word, _)| word)
    }

    fn save(&mut self) {
        // SAFETY: the area is aligned, and as large as CPUID asks.
        unsafe {
            asm!("xsave64 [{}]", in(reg) self.0.as_mut_ptr(), in("eax") !0, in("edx") !0, options(nostack))
        };
    }

    pub fn load(&self) {
        // SAFETY: the area is valid, and the kernel is built to use none of these registers.
        unsafe {
            asm!("xrstor64 [{}]", in(reg) self.0.as_ptr(), in("eax") !0, in("edx") !0, options(nostack))
        };
    }
}

/// The `si_code` of the pending SIMD or x87 exception.
pub fn floating_point_code(simd: bool) -> i32 {
    let state = VectorState::running();
    let (mxcsr, x87) = (state.word(MXCSR), state.word(0));
    let unmasked = if simd { mxcsr & !(mxcsr >> 7) } else { x87 >> 16 & !x87 };
    // Invalid, divide by zero, overflow, underflow or denormal, inexact.
    let codes = [(0x01, 7), (0x04, 3), (0x08, 4), (0x12, 5), (0x20, 6)];
    codes.into_iter().find(|(flags, _)| unmasked & flags != 0).map_or(0, |(_, code)| code)
}

pub struct ExtendedRegisters {
    vector: VectorState,
    pub thread_pointer: u64,
    gs_base: u64,
}

impl ExtendedRegisters {
    pub fn initial(_random: impl FnMut() -> u64) -> Self {
        Self { vector: VectorState::initial(), thread_pointer: 0, gs_base: 0 }
    }

    pub fn save(&mut self) {
        self.vector.save();
        // SAFETY: both registers exist, and reading them has no effect.
        unsafe {
            asm!("rdfsbase {}", out(reg) self.thread_pointer, options(nomem, nostack));
            self.gs_base = read_msr(OTHER_GS_BASE);
        }
    }

    pub fn load(&self) {
        self.vector.load();
        set_thread_pointer(self.thread_pointer);
        // SAFETY: the value came from this register, which the kernel does not use.
        unsafe { write_msr(OTHER_GS_BASE, self.gs_base) };
    }
}

fn set_thread_pointer(pointer: u64) {
    let canonical = ((pointer << 16) as i64 >> 16) as u64;
    // SAFETY: the address is canonical, and the kernel does not use FS.
    unsafe { asm!("wrfsbase {}", in(reg) canonical, options(nomem, nostack)) };
}

/// `arch_prctl`.
pub fn architecture_call([operation, argument, ..]: [u64; 6]) -> ArchitectureCall {
    const SET_GS: u64 = 0x1001;
    const SET_FS: u64 = 0x1002;
    const GET_FS: u64 = 0x1003;
    const GET_GS: u64 = 0x1004;
    const GET_SUPPORTED_STATE: u64 = 0x1021;
    const GET_PERMITTED_STATE: u64 = 0x1022;

    let register = if matches!(operation, SET_FS | GET_FS) { FS_BASE } else { OTHER_GS_BASE };
    match operation {
        SET_FS | SET_GS if argument >= USER_END => ArchitectureCall::NotPermitted,
        SET_FS | SET_GS => {
            // SAFETY: the address is canonical, and the kernel uses neither register.
            unsafe { write_msr(register, argument) };
            ArchitectureCall::Value(0)
        }
        GET_FS | GET_GS => {
            // SAFETY: both registers exist.
            let value = unsafe { read_msr(register) };
            ArchitectureCall::Store { address: argument, value }
        }
        GET_SUPPORTED_STATE | GET_PERMITTED_STATE => {
            ArchitectureCall::Store { address: argument, value: layout().features }
        }
        _ => ArchitectureCall::Invalid,
    }
}

/// No option of `prctl` that is particular to x86-64 is offered.
pub fn architecture_control(_option: u32, _value: u64) -> Option<ArchitectureCall> {
    None
}

/// The name for `AT_PLATFORM`, and the values of `AT_HWCAP`, `AT_HWCAP2` and `AT_MINSIGSTKSZ`.
pub fn auxiliary_vector() -> (&'static str, [u64; 3]) {
    const HWCAP2_FSGSBASE: u64 = 1 << 1;
    ("x86_64", [__cpuid(1).edx.into(), HWCAP2_FSGSBASE, signal_frame::largest_size()])
}
