//! What the CPU has, and what programs are told of it.

use super::registers::field;
use super::signal_frame;
use crate::link;

const HWCAP_SVE: u64 = 1 << 22;
const HWCAP_STORE_BYPASS: u64 = 1 << 28;
const HWCAP_ADDRESS_AUTHENTICATION: u64 = 1 << 30;
/// What Linux may offer and the co-kernel does not switch on: in the first word GCS and all after it,
const WITHHELD: u64 = !0 << 32;
/// and in the second BTI, MTE, SME, the memory-copy instructions, FP8 and permission overlays.
const WITHHELD_2: u64 = 1 << 17 | 1 << 18 | 1 << 22 | 0xff << 23 | 0x3f << 37 | 1 << 43 | !0 << 48;

/// Linux's word counts here: it knows the errata, and what firmware has left enabled.
fn offers(capability: u64) -> bool {
    link::control().capabilities[0] & capability != 0
}

pub fn has_sve() -> bool {
    offers(HWCAP_SVE)
}

pub fn has_pointer_authentication() -> bool {
    offers(HWCAP_ADDRESS_AUTHENTICATION)
}

pub fn has_store_bypass_control() -> bool {
    offers(HWCAP_STORE_BYPASS)
}

pub fn has_pan() -> bool {
    field(read!("id_aa64mmfr1_el1"), 20) != 0
}

pub fn has_performance_monitors() -> bool {
    !matches!(field(read!("id_aa64dfr0_el1"), 8), 0 | 0xf)
}

/// The name for `AT_PLATFORM`, and the values of `AT_HWCAP`, `AT_HWCAP2` and `AT_MINSIGSTKSZ`.
pub fn auxiliary_vector() -> (&'static str, [u64; 3]) {
    let [first, second] = link::control().capabilities;
    ("aarch64", [first & !WITHHELD, second & !WITHHELD_2, signal_frame::largest_size()])
}

/// What a program reads from the identification register with this CRm and op2, as `HWCAP_CPUID` promises.
/// It sees the fields that Linux shows, less those of withheld features.
pub fn identification(crm: u64, op2: u64) -> Option<u64> {
    let keep = |wanted: bool, bits: u64| if wanted { bits } else { 0 };
    let (sve, authentication) = (has_sve(), has_pointer_authentication());
    Some(match (crm, op2) {
        (0, 0) => read!("midr_el1"),
        (0, 5) => 1 << 31,
        (0, 6) => 0,
        (4, 0) => read!("id_aa64pfr0_el1") & (0x000f_0000_00ff_0000 | keep(sve, 0xf << 32)) | 0x11,
        (4, 1) => read!("id_aa64pfr1_el1") & 0xf0,
        (4, 4) => keep(sve, read!("S3_0_C0_C4_4")),
        (5, 0) => 6,
        (6, 0) => read!("id_aa64isar0_el1") & 0xf0ff_ffff_f0ff_fff0,
        (6, 1) => read!("id_aa64isar1_el1") & (0x00ff_f0ff_00ff_f00f | keep(authentication, 0xff00_0ff0)),
        (6, 2) => read!("S3_0_C0_C6_2") & (0x00ff_0000_00f0_00ff | keep(authentication, 0xff00)),
        (7, 0) => read!("id_aa64mmfr0_el1") & 0xf << 60 | 0x111_ff00_0000,
        (7, 1) => read!("id_aa64mmfr1_el1") & 0xf << 44,
        (7, 2) => read!("S3_0_C0_C7_2") & 0xf << 32,
        (2..=7, _) => 0,
        _ => return None,
    })
}
