//! The CPU that the guest sees: the core's own instructions and caches, on a small board of one package.
//! Every feature is hidden unless it is listed here.

use super::processor::VECTOR_STATES;

const fn bits(numbers: &[u32]) -> u32 {
    match numbers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | bits(rest),
    }
}

/// SSE3 to SSE4.2, PCLMUL, FMA, CX16, PCID, MOVBE, POPCNT, AES, XSAVE, AVX, F16C and RDRAND.
const BASIC_ECX: u32 = bits(&[0, 1, 9, 12, 13, 17, 19, 20, 22, 23, 25, 26, 28, 29, 30]);
/// x2APIC, the TSC-deadline timer, and a hypervisor.
const BOARD_ECX: u32 = bits(&[21, 24, 31]);
/// The x86-64 baseline and self-snooping, without machine checks and MTRRs.
const BASIC_EDX: u32 = bits(&[0, 1, 2, 3, 4, 5, 6, 8, 9, 11, 13, 15, 16, 17, 19, 23, 24, 25, 26, 27]);
/// FSGSBASE, BMI, AVX2, SMEP, SMAP, fast strings, INVPCID, AVX-512, RDSEED, ADX, CLFLUSHOPT, CLWB and SHA.
const STRUCTURED_EBX: u32 =
    bits(&[0, 3, 5, 6, 7, 8, 9, 10, 13, 16, 17, 18, 19, 20, 21, 23, 24, 26, 27, 28, 29, 30, 31]);
/// More of AVX-512, UMIP, GFNI, VAES, VPCLMUL, RDPID, CLDEMOTE and direct stores.
const STRUCTURED_ECX: u32 = bits(&[1, 2, 6, 8, 9, 10, 11, 12, 14, 22, 25, 27, 28]);
/// More of AVX-512, fast short strings, MD_CLEAR and SERIALIZE.
const STRUCTURED_EDX: u32 = bits(&[2, 3, 4, 8, 10, 14, 23]);
/// AVX-VNNI, BF16, more fast strings and AVX-IFMA.
const STRUCTURED_MORE: u32 = bits(&[4, 5, 10, 11, 12, 23]);
/// LAHF, LZCNT, SSE4a, misaligned SSE, PREFETCHW, XOP, FMA4, TBM, and the leaves of AMD's topology.
const EXTENDED_ECX: u32 = bits(&[0, 5, 6, 7, 8, 11, 16, 21, 22]);
/// SYSCALL, NX, more of MMX, gigabyte pages, RDTSCP and long mode.
const EXTENDED_EDX: u32 = BASIC_EDX & !bits(&[19, 25, 26, 27]) | bits(&[11, 20, 22, 26, 27, 29]);
/// No delay after port accesses, the clock, interrupts that end without an exit, and a stable clock.
const KVM_FEATURES: u32 = bits(&[1, 3, 6, 24]);
/// No vCPU is ever preempted.
const KVM_HINTS: u32 = 1;

const LAST_BASIC: u32 = 0xd;
const LAST_EXTENDED: u32 = 0x8000_001e;

pub struct Identity {
    pub core: u32,
    pub cores: u32,
    pub uses_xsave: bool,
}

pub fn answer(leaf: u32, subleaf: u32, own: impl Fn(u32, u32) -> [u32; 4], who: Identity) -> [u32; 4] {
    let word = |text: &[u8; 4]| u32::from_le_bytes(*text);
    // Past its last leaf, Intel's CPU would give another leaf's answer.
    let [a, b, c, d] = if leaf <= own(leaf & 1 << 31, 0)[0] { own(leaf, subleaf) } else { [0; 4] };
    let ids = who.cores.next_power_of_two();
    let cache_sharers = if a >> 5 & 7 >= 3 { ids - 1 } else { 0 };
    match (leaf, subleaf) {
        (0, _) => [LAST_BASIC, b, c, d],
        (1, _) => [
            a,
            who.core << 24 | ids.min(255) << 16 | b & 0xff00,
            c & BASIC_ECX | BOARD_ECX | u32::from(who.uses_xsave) << 27,
            d & BASIC_EDX | u32::from(who.cores > 1) << 28,
        ],
        (2 | 0x8000_0002..=0x8000_0006, _) => [a, b, c, d],
        (4, _) if a & 0x1f != 0 => [(ids - 1).min(63) << 26 | cache_sharers << 14 | a & 0x3fff, b, c, d],
        // The timer runs in every idle state.
        (6, _) => [1 << 2, 0, 0, 0],
        (7, 0) => [a.min(1), b & STRUCTURED_EBX, c & STRUCTURED_ECX, d & STRUCTURED_EDX],
        (7, 1) => [a & STRUCTURED_MORE, 0, 0, 0],
        // One thread in a core, and all the cores in a package.
        (0xb, 0) => [0, 1, 1 << 8, who.core],
        (0xb, 1) => [ids.ilog2(), who.cores, 2 << 8 | 1, who.core],
        (0xb, _) => [0, 0, subleaf & 0xff, who.core],
        (0xd, 0) => {
            let states = a & VECTOR_STATES as u32;
            let ends = (2..8).filter(|state| states >> state & 1 == 1).map(|state| own(0xd, state));
            [states, b, ends.map(|[size, offset, ..]| size + offset).fold(576, u32::max), 0]
        }
        // XSAVEOPT and XGETBV of what is in use. The compacted forms depend on a register that is the node's.
        (0xd, 1) => [a & 0b101, 0, 0, 0],
        (0xd, 2..8) if VECTOR_STATES >> subleaf & 1 == 1 => [a, b, 0, 0],
        (0x4000_0000, _) => [0x4000_0001, word(b"KVMK"), word(b"VMKV"), word(b"M\0\0\0")],
        (0x4000_0001, _) => [KVM_FEATURES, 0, 0, KVM_HINTS],
        (0x8000_0000, _) => [a.min(LAST_EXTENDED), b, c, d],
        (0x8000_0001, _) => [a, 0, c & EXTENDED_ECX, d & EXTENDED_EDX],
        // The counter never stops or changes its rate, as the co-kernel's own clock assumes.
        (0x8000_0007, _) => [0, 0, 0, 1 << 8],
        // Four levels of tables reach 48 bits. CLZERO, and XSAVE always saves the error pointers.
        (0x8000_0008, _) => [48 << 8 | (a & 0xff).min(48), b & 0b101, ids.ilog2() << 12 | (who.cores - 1), 0],
        (0x8000_001d, _) if a & 0x1f != 0 => [cache_sharers << 14 | a & 0x3fff, b, c, d],
        (0x8000_001e, _) => [who.core, who.core, 0, 0],
        _ => [0; 4],
    }
}
