//! The EL2 controls of a core. They let everything through to EL1 except `smc` and what stage 2 forbids.
//!
//! Linux's `Documentation/arch/arm64/booting.rst` lists what a kernel at EL1 needs. Registers that the
//! base architecture lacks go by their encodings, and are touched only if an ID register announces them.

use skerry_monitor::platform::Error;
use skerry_monitor::tables::first_level;

use crate::registers::{feature, read, set, swapped, synchronize};

/// In any translation control register: 4 KiB pages, and walks that are write-back and inner shareable.
pub const CACHED_WALKS: u64 = 0x3500;

/// In HCR_EL2: ATA.
const MEMORY_TAGS: u64 = 1 << 56;
/// With APK, API and EnSCXT: pointer authentication and context numbers.
const UNTRAPPED: u64 = MEMORY_TAGS | 1 << 40 | 1 << 41 | 1 << 53;
/// TIDCP, TACR and TERR: the registers of the implementation, and of errors.
const TRAP_IMPLEMENTATION: u64 = 1 << 20 | 1 << 21 | 1 << 36;

/// PARange, limited to what four levels of tables reach.
pub fn address_size() -> u64 {
    feature(read!("id_aa64mmfr0_el1"), 0).min(5)
}

pub fn address_bits() -> u32 {
    [32, 36, 40, 42, 44, 48][address_size() as usize]
}

/// Whether the monitor can run on this core.
pub fn check() -> Result<(), Error> {
    if read!("currentel") >> 2 != 2 {
        Err("it was not started at EL2. Enable virtualization in the firmware, or boot Linux without it")
    } else if feature(read!("id_aa64pfr0_el1"), 24) == 0 {
        Err("this CPU has no GICv3 system registers. Boot Linux without the monitor")
    } else if feature(read!("s3_0_c0_c7_4"), 24) >= 8 {
        // ID_AA64MMFR4_EL1.E2H0 is negative.
        Err("this CPU's EL2 runs only with VHE. Boot Linux without the monitor")
    } else {
        Ok(())
    }
}

pub fn configure() {
    const STAGE2: u64 = 1 << 0;
    /// An invalidation by set and way also cleans, so it cannot lose another world's writes.
    const CLEAN_BY_SET_AND_WAY: u64 = 1 << 1;
    const TRAP_SMC: u64 = 1 << 19;
    const EL1_IS_AARCH64: u64 = 1 << 31;
    set!("hcr_el2", STAGE2 | CLEAN_BY_SET_AND_WAY | TRAP_SMC | EL1_IS_AARCH64 | UNTRAPPED);
    set!("hstr_el2", 0);
    set!("vpidr_el2", read!("midr_el1"));
    set!("vmpidr_el2", read!("mpidr_el1"));

    let bits = address_bits();
    let start = u64::from(2 - first_level(bits));
    set!("vtcr_el2", 1 << 31 | address_size() << 16 | CACHED_WALKS | start << 6 | u64::from(64 - bits));

    // Both counters and both timers are EL1's, and the two counters are equal.
    set!("cnthctl_el2", 0b11);
    set!("cntvoff_el2", 0);
    set!("cnthp_ctl_el2", 0);

    set!("icc_sre_el2", 0b1111);
    // ICH_HCR_EL2 exists only once the system register interface is on.
    synchronize!("isb");
    set!("ich_hcr_el2", 0);

    allow_vectors();
    allow_profiling();
    allow_extensions();
}

pub fn has_sve() -> bool {
    feature(read!("id_aa64pfr0_el1"), 32) != 0
}

pub fn has_sme() -> bool {
    feature(read!("id_aa64pfr1_el1"), 24) != 0
}

/// Floating point, SVE and SME, at their full lengths.
fn allow_vectors() {
    const LONGEST: u64 = 0xf;
    // TZ and TSM are RES1 without their features.
    set!("cptr_el2", 0x22ff | u64::from(!has_sve()) << 8 | u64::from(!has_sme()) << 12);
    // The length registers trap until that has taken effect.
    synchronize!("isb");
    if has_sve() {
        set!("s3_4_c1_c2_0", LONGEST); // ZCR_EL2
    }
    if has_sme() {
        set!("sctlr_el2", read!("sctlr_el2") | 1 << 60); // EnTP2
        let full_instruction_set = read!("s3_0_c0_c4_5") >> 63; // ID_AA64SMFR0_EL1.FA64
        let has_zt0 = feature(read!("id_aa64pfr1_el1"), 24) >= 2;
        set!("s3_4_c1_c2_6", full_instruction_set << 31 | u64::from(has_zt0) << 30 | LONGEST); // SMCR_EL2
        // SMIDR_EL1.SMPS
        if read!("s3_1_c0_c0_6") & 1 << 15 != 0 {
            set!("s3_4_c1_c2_5", 0); // SMPRIMAP_EL2
        }
    }
}

/// Debug, every performance counter, and the profiling and trace buffers.
fn allow_profiling() {
    let debug = read!("id_aa64dfr0_el1");
    let mut control = 0;
    if matches!(feature(debug, 8), 1..15) {
        control |= read!("pmcr_el0") >> 11 & 0x1f;
    }
    if feature(debug, 32) != 0 {
        control |= 0b11 << 12; // E2PB
        // PMBIDR_EL1.P: a higher level may own the buffer.
        if read!("s3_0_c9_c10_7") & 1 << 4 == 0 {
            set!("s3_4_c9_c9_0", 1 << 4 | 1 << 6); // PMSCR_EL2: physical addresses and time
        }
    }
    if feature(debug, 44) != 0 {
        control |= 0b11 << 24; // E2TB
    }
    set!("mdcr_el2", control);
}

/// For an enclave and its guest. A buffer of either would go on writing while the other runs, at the other's
/// addresses. A reset has turned the buffers off. They stay EL1's, since EL2's have no stage 2.
pub fn configure_for_enclave() {
    const BUFFERS_UNTRAPPED: u64 = 1 << 12 | 1 << 24;
    const TRAP_SAMPLING_AND_FILTERS: u64 = 1 << 14 | 1 << 19;
    const TRAP_TRACE_UNIT: u64 = 1 << 20;
    configure();
    set!("mdcr_el2", read!("mdcr_el2") & !BUFFERS_UNTRAPPED | TRAP_SAMPLING_AND_FILTERS);
    set!("cptr_el2", read!("cptr_el2") | TRAP_TRACE_UNIT);
}

/// Once it hosts, an enclave is stopped if it touches any of its guest's state that stays in the CPU.
pub fn confine_host() {
    const ORDERING_REGIONS: u64 = 1 << 35;
    /// TZ, TFP, TSM and TAM.
    const VECTORS_AND_ACTIVITY: u64 = 1 << 8 | 1 << 10 | 1 << 12 | 1 << 30;
    /// TPMCR, TPM, TDA, TDOSA and TDRA.
    const COUNTERS_AND_DEBUG: u64 = 0b11 << 5 | 0b111 << 9;
    set!("hcr_el2", read!("hcr_el2") & !UNTRAPPED | TRAP_IMPLEMENTATION | ORDERING_REGIONS);
    set!("cptr_el2", read!("cptr_el2") | VECTORS_AND_ACTIVITY);
    set!("mdcr_el2", read!("mdcr_el2") | COUNTERS_AND_DEBUG);
    // Neither side has the physical timer.
    set!("cnthctl_el2", 0b01);
    // Its own debug exceptions would tell it where the guest's breakpoints are.
    set!("mdscr_el1", 0);
}

swapped! {
    /// The controls that differ between a guest and its enclave.
    pub struct Traps {
        general: "hcr_el2",
        vectors: "cptr_el2",
        debug: "mdcr_el2",
        gic_interface: "icc_sre_el2",
        affinity: "vmpidr_el2",
    }
}

impl Traps {
    /// Call this before `confine_host`.
    pub fn for_guest(affinity: u64) -> Self {
        const INTERRUPTS_AND_ERRORS: u64 = 0b111 << 3;
        /// ICC_SRE_EL1 has no virtual copy, so it traps.
        const SYSTEM_REGISTERS_ONLY: u64 = 0b0111;
        Self {
            // Wiping would leave memory tags as they were.
            general: read!("hcr_el2") & !MEMORY_TAGS | INTERRUPTS_AND_ERRORS | TRAP_IMPLEMENTATION,
            vectors: read!("cptr_el2"),
            debug: read!("mdcr_el2"),
            gic_interface: SYSTEM_REGISTERS_ONLY,
            affinity: 1 << 31 | affinity & 0xff_ffff,
        }
    }
}

/// Later extensions trap unless a bit says otherwise.
fn allow_extensions() {
    let (memory1, memory3) = (read!("id_aa64mmfr1_el1"), read!("s3_0_c0_c7_3"));
    let debug = read!("id_aa64dfr0_el1");
    let bits_if = |condition: bool, bits: u64| if condition { bits } else { 0 };

    if feature(memory1, 16) != 0 {
        set!("s3_0_c10_c4_3", 0); // LORC_EL1
    }
    if feature(memory1, 40) != 0 {
        set!("s3_4_c1_c2_2", 1 << 11 | 1 << 14 | 1 << 23); // HCRX_EL2: MSCEn, TCR2En and EnFPM
    }

    let fine_grained_traps = feature(read!("id_aa64mmfr0_el1"), 56);
    if fine_grained_traps >= 1 {
        let registers = bits_if(has_sme(), 0b11 << 54) // SMPRI_EL1 and TPIDR2_EL0
            | bits_if(feature(memory3, 8) != 0, 0b11 << 57) // PIRE0_EL1 and PIR_EL1
            | bits_if(feature(memory3, 16) != 0, 0b11 << 59); // POR_EL0 and POR_EL1
        set!("s3_4_c1_c1_4", registers); // HFGRTR_EL2
        set!("s3_4_c1_c1_5", registers); // HFGWTR_EL2
        set!("s3_4_c1_c1_6", 0); // HFGITR_EL2
        let event_filter = bits_if(feature(debug, 32) >= 3, 1 << 62); // PMSNEVFR_EL1
        set!("s3_4_c3_c1_4", event_filter); // HDFGRTR_EL2
        set!("s3_4_c3_c1_5", event_filter); // HDFGWTR_EL2
        if feature(read!("id_aa64pfr0_el1"), 44) != 0 {
            set!("s3_4_c3_c1_6", 0); // HAFGRTR_EL2
        }
    }
    if fine_grained_traps >= 2 {
        let has_pmu_3_9 = matches!(feature(debug, 8), 9..15);
        set!("s3_4_c3_c1_0", bits_if(has_pmu_3_9, 0b111 << 2)); // HDFGRTR2_EL2
        set!("s3_4_c3_c1_1", bits_if(has_pmu_3_9, 0b111 << 2 | 1 << 21)); // HDFGWTR2_EL2
        set!("s3_4_c3_c1_2", 0); // HFGRTR2_EL2
        set!("s3_4_c3_c1_3", 0); // HFGWTR2_EL2
        set!("s3_4_c3_c1_7", 0); // HFGITR2_EL2
    }
}
