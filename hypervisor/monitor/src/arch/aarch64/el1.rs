//! The state of EL1 and EL0 beyond the general registers, which must not pass from one owner to the next.
//!
//! Between a guest and its enclave, each register is either swapped here, or traps in the enclave: see
//! `controls::confine_host`. Between worlds, all are scrubbed.

use core::arch::asm;

use crate::controls::{has_sme, has_sve};
use crate::registers::{clear, feature, read, set, swapped};

fn has_memory_feature(shift: u32) -> bool {
    feature(read!("s3_0_c0_c7_3"), shift) != 0 // ID_AA64MMFR3_EL1
}

swapped! {
    /// SCTLR_EL1 and TCR_EL1 are left to the caller.
    pub struct SystemRegisters {
        lower_tables: "ttbr0_el1",
        upper_tables: "ttbr1_el1",
        attributes: "mair_el1",
        more_attributes: "amair_el1",
        vectors: "vbar_el1",
        kernel_thread: "tpidr_el1",
        user_thread: "tpidr_el0",
        read_only_thread: "tpidrro_el0",
        process: "contextidr_el1",
        kernel_stack: "sp_el1",
        user_stack: "sp_el0",
        return_address: "elr_el1",
        return_state: "spsr_el1",
        syndrome: "esr_el1",
        fault_address: "far_el1",
        first_fault_status: "afsr0_el1",
        second_fault_status: "afsr1_el1",
        translated: "par_el1",
        vector_access: "cpacr_el1",
        counter_access: "cntkctl_el1",
        selected_cache: "csselr_el1",
        debug: "mdscr_el1",
        more_translation: "s3_0_c2_c0_3" if has_memory_feature(0), // TCR2_EL1
        user_permissions: "s3_0_c10_c2_2" if has_memory_feature(8), // PIRE0_EL1
        kernel_permissions: "s3_0_c10_c2_3" if has_memory_feature(8), // PIR_EL1
        user_overlays: "s3_3_c10_c2_4" if has_memory_feature(16), // POR_EL0
        kernel_overlays: "s3_0_c10_c2_4" if has_memory_feature(16), // POR_EL1
        matrix_thread: "s3_3_c13_c0_5" if has_sme(), // TPIDR2_EL0
        matrix_priority: "s3_0_c1_c2_4" if has_sme(), // SMPRI_EL1
    }
}

/// Zeroes the registers that are never swapped. Vectors must not trap at EL2.
pub fn scrub_unswapped() {
    scrub_vectors();
    scrub_debug();
    set!("cntv_cval_el0", 0);
    set!("cntp_cval_el0", 0);
    let [first, second] = [read!("id_aa64isar1_el1"), read!("s3_0_c0_c6_2")];
    if feature(first, 4) | feature(first, 8) | feature(second, 12) != 0 {
        // The five keys of pointer authentication.
        clear!(4, "s3_0_c2_c1_{}", 0 1 2 3);
        clear!(4, "s3_0_c2_c2_{}", 0 1 2 3);
        clear!(2, "s3_0_c2_c3_{}", 0 1);
    }
}

fn scrub_vectors() {
    if has_sme() {
        // SVCR. The matrix is zeroed when it is next turned on.
        set!("s3_3_c4_c2_2", 0);
    }
    // SAFETY: the monitor is built without vector registers. A write also zeroes what SVE adds to one.
    unsafe {
        asm!(
            ".arch_extension fp",
            ".arch_extension simd",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            r"movi v\n\().2d, #0",
            ".endr",
            "msr fpcr, xzr",
            "msr fpsr, xzr",
            options(nostack),
        );
        if has_sve() {
            asm!(
                ".arch_extension sve",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                r"pfalse p\n\().b",
                ".endr",
                "wrffr p0.b",
                options(nostack),
            );
        }
    }
}

fn scrub_debug() {
    const RESET_COUNTERS: u64 = 0b110;

    let debug = read!("id_aa64dfr0_el1");
    let (breakpoints, watchpoints) = (feature(debug, 12) + 1, feature(debug, 20) + 1);
    clear!(breakpoints, "dbgbcr{}_el1", 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    clear!(breakpoints, "dbgbvr{}_el1", 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    clear!(watchpoints, "dbgwcr{}_el1", 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    clear!(watchpoints, "dbgwvr{}_el1", 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    if matches!(feature(debug, 8), 1..15) {
        set!("pmcntenclr_el0", u64::MAX);
        set!("pmintenclr_el1", u64::MAX);
        set!("pmovsclr_el0", u64::MAX);
        set!("pmcr_el0", RESET_COUNTERS);
    }
}
