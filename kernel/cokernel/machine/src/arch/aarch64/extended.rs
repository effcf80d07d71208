//! Vector state, the thread pointer and the keys of pointer authentication.

use alloc::boxed::Box;
use core::arch::asm;

use super::features;
use crate::arch::ArchitectureCall;

/// In bytes. It is Linux's default, and the most that fits a signal frame without an extension.
pub const LONGEST_VECTOR: usize = 64;
pub const NEON_VECTOR: usize = 16;
const FPSR_BITS: u32 = 0xf800_009f;

/// Runs `$instruction` for each vector register, whose number is `\n`.
macro_rules! each_vector {
    ($instruction:literal) => {
        concat!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
            $instruction,
            "\n.endr"
        )
    };
}

macro_rules! each_predicate {
    ($instruction:literal) => {
        concat!(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n", $instruction, "\n.endr")
    };
}

/// The 32 vectors, and with SVE the 16 predicates and the first-fault register, packed as in a signal frame.
#[repr(C, align(16))]
pub struct VectorState {
    pub bytes: [u8; 32 * LONGEST_VECTOR + 17 * LONGEST_VECTOR / 8],
    /// The length of a vector.
    pub length: usize,
    pub status: u32,
    pub control: u32,
}

impl VectorState {
    pub fn zeroed(length: usize) -> Box<Self> {
        Box::new(Self { bytes: [0; _], length, status: 0, control: 0 })
    }

    pub fn running() -> Box<Self> {
        let mut state = Self::zeroed(0);
        state.save();
        state
    }

    /// The bytes that are in use with SVE.
    pub fn sve_size(&self) -> usize {
        32 * self.length + 17 * self.length / 8
    }

    fn save(&mut self) {
        self.length = running_length();
        (self.status, self.control) = (read!("S3_3_C4_C4_1") as u32, read!("S3_3_C4_C4_0") as u32);
        let vectors = self.bytes.as_mut_ptr();
        // SAFETY: the area holds the longest vectors that a thread can choose. Predicate 0 is put back.
        unsafe {
            if features::has_sve() {
                asm!(
                    ".arch_extension sve",
                    each_vector!("str z\\n, [{0}, #\\n, mul vl]"),
                    each_predicate!("str p\\n, [{1}, #\\n, mul vl]"),
                    "rdffr p0.b", "str p0, [{1}, #16, mul vl]", "ldr p0, [{1}]",
                    in(reg) vectors, in(reg) vectors.add(32 * self.length), options(nostack),
                );
            } else {
                asm!(".arch_extension fp", each_vector!("str q\\n, [{0}, #16 * \\n]"), in(reg) vectors, options(nostack));
            }
        }
    }

    pub fn load(&self) {
        let vectors = self.bytes.as_ptr();
        // SAFETY: any bytes are valid in these registers, which the kernel is built not to use.
        unsafe {
            if features::has_sve() {
                set_running_length(self.length);
                asm!(
                    ".arch_extension sve",
                    "ldr p0, [{1}, #16, mul vl]", "wrffr p0.b",
                    each_vector!("ldr z\\n, [{0}, #\\n, mul vl]"),
                    each_predicate!("ldr p\\n, [{1}, #\\n, mul vl]"),
                    in(reg) vectors, in(reg) vectors.add(32 * running_length()), options(nostack),
                );
            } else {
                asm!(".arch_extension fp", each_vector!("ldr q\\n, [{0}, #16 * \\n]"), in(reg) vectors, options(nostack));
            }
            write!("S3_3_C4_C4_1", (self.status & FPSR_BITS).into());
            write!("S3_3_C4_C4_0", self.control.into());
        }
    }
}

pub fn running_length() -> usize {
    if !features::has_sve() {
        return NEON_VECTOR;
    }
    let length;
    // SAFETY: SVE is enabled.
    unsafe { asm!(".arch_extension sve", "rdvl {}, #1", out(reg) length, options(nomem, nostack)) };
    length
}

/// The CPU takes the longest length that it has, up to this one.
fn set_running_length(length: usize) {
    // SAFETY: ZCR_EL1 exists with SVE. A write to it is in effect for the next instruction.
    unsafe { write!("S3_0_C1_C2_0", (length.min(LONGEST_VECTOR) / 16 - 1) as u64) };
}

/// Runs `$action!(index, register)` for each half of the five keys.
macro_rules! each_key {
    ($action:ident) => {
        $action!(0, "S3_0_C2_C1_0");
        $action!(1, "S3_0_C2_C1_1");
        $action!(2, "S3_0_C2_C1_2");
        $action!(3, "S3_0_C2_C1_3");
        $action!(4, "S3_0_C2_C2_0");
        $action!(5, "S3_0_C2_C2_1");
        $action!(6, "S3_0_C2_C2_2");
        $action!(7, "S3_0_C2_C2_3");
        $action!(8, "S3_0_C2_C3_0");
        $action!(9, "S3_0_C2_C3_1");
    };
}

pub struct ExtendedRegisters {
    vector: Box<VectorState>,
    pub thread_pointer: u64,
    keys: [u64; 10],
}

impl ExtendedRegisters {
    pub fn initial(mut random: impl FnMut() -> u64) -> Self {
        Self {
            vector: VectorState::zeroed(LONGEST_VECTOR),
            thread_pointer: 0,
            keys: core::array::from_fn(|_| random()),
        }
    }

    pub fn save(&mut self) {
        self.vector.save();
        self.thread_pointer = read!("tpidr_el0");
        macro_rules! save {
            ($index:literal, $register:literal) => {
                self.keys[$index] = read!($register)
            };
        }
        if features::has_pointer_authentication() {
            each_key!(save);
        }
    }

    pub fn load(&self) {
        self.vector.load();
        set_thread_pointer(self.thread_pointer);
        macro_rules! load {
            ($index:literal, $register:literal) => {
                // SAFETY: the kernel signs no pointer. The return to the program puts the keys into effect.
                unsafe { write!($register, self.keys[$index]) }
            };
        }
        if features::has_pointer_authentication() {
            each_key!(load);
        }
    }
}

fn set_thread_pointer(pointer: u64) {
    // SAFETY: the kernel does not use this register.
    unsafe { write!("tpidr_el0", pointer) };
}

/// arm64 has no call of its own.
pub fn architecture_call(_: [u64; 6]) -> ArchitectureCall {
    ArchitectureCall::Invalid
}

/// The options of `prctl` that concern this architecture: the length of SVE's vectors.
pub fn architecture_control(option: u32, value: u64) -> Option<ArchitectureCall> {
    const SET_LENGTH: u32 = 50;
    const GET_LENGTH: u32 = 51;

    if !matches!(option, SET_LENGTH | GET_LENGTH) {
        return None;
    }
    if !features::has_sve()
        || (option == SET_LENGTH && !(value.is_multiple_of(16) && (16..=8192).contains(&value)))
    {
        return Some(ArchitectureCall::Invalid);
    }
    if option == SET_LENGTH {
        // As in Linux, only the NEON part of each vector survives.
        let old = VectorState::running();
        set_running_length(value as usize);
        let mut new = VectorState::zeroed(running_length());
        (new.status, new.control) = (old.status, old.control);
        for (to, from) in new.bytes.chunks_mut(new.length).zip(old.bytes.chunks(old.length)).take(32) {
            to[..NEON_VECTOR].copy_from_slice(&from[..NEON_VECTOR]);
        }
        new.load();
    }
    Some(ArchitectureCall::Value(running_length() as u64))
}
