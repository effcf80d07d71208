//! The switch between an enclave and its guest, on one core.
//!
//! Only the registers that a co-kernel uses while it hosts are switched. It takes no exception, and leaves
//! vectors and timers alone, so the guest's stay in the CPU.

use skerry_abi::monitor::{LIST_REGISTERS, MONITOR_NOT_SUPPORTED};
use skerry_monitor::arch::{Hardware, Stage2};
use skerry_monitor::trap::Registers;
use skerry_monitor::vcpu::Vcpu;

use crate::hardware::Cpu;
use crate::registers::{feature, read, set, synchronize};
use crate::world::{SCTLR_EL1_RESET, at_reset, enter, raise_undefined};

macro_rules! switched {
    ($($field:ident: $register:literal,)*) => {
        /// The state of the side that is not running.
        #[derive(Default)]
        struct Dormant {
            control: u64,
            translation: u64,
            more_translation: u64,
            $($field: u64,)*
        }

        impl Dormant {
            fn swap_plain_registers(&mut self) {
                $(
                    let running = read!($register);
                    set!($register, self.$field);
                    self.$field = running;
                )*
            }
        }
    };
}

switched! {
    lower_tables: "ttbr0_el1",
    upper_tables: "ttbr1_el1",
    attributes: "mair_el1",
    more_attributes: "amair_el1",
    vectors: "vbar_el1",
    thread: "tpidr_el1",
    stack: "sp_el1",
    debug: "mdscr_el1",
    traps: "hcr_el2",
    gic_interface: "icc_sre_el2",
    affinity: "vmpidr_el2",
}

impl Dormant {
    fn swap(&mut self, cpu: &Cpu, stage2: Stage2) {
        const NO_WALKS: u64 = 1 << 7 | 1 << 23;
        const MMU: u64 = 1;

        let (control, translation) = (read!("sctlr_el1"), read!("tcr_el1"));
        // Walks that EL1 began must end under its own VMID. Some CPUs also walk EL1's tables speculatively
        // from here, and would cache a mixture of both sides (errata 1165522 and 1319367), so walks are off.
        synchronize!("dsb nsh");
        set!("tcr_el1", translation | NO_WALKS);
        synchronize!("isb");
        set!("sctlr_el1", control | MMU);
        synchronize!("isb");
        self.swap_plain_registers();
        // ID_AA64MMFR3_EL1 announces TCR2_EL1, which changes what table entries mean.
        if feature(read!("s3_0_c0_c7_3"), 0) != 0 {
            let running = read!("s3_0_c2_c0_3");
            set!("s3_0_c2_c0_3", self.more_translation);
            self.more_translation = running;
        }
        cpu.load(stage2);
        set!("sctlr_el1", self.control);
        synchronize!("isb");
        set!("tcr_el1", self.translation);
        (self.control, self.translation) = (control, translation);
    }
}

pub struct Guest {
    vcpu: Vcpu,
    stage2: Stage2,
    dormant: Dormant,
}

/// Zeroes the first `$count` of some registers. The others do not exist.
macro_rules! clear {
    ($count:expr, $($register:literal),*) => {
        let mut left = $count;
        $(if left > 0 { set!($register, 0); left -= 1; })*
        let _ = left;
    };
}

impl Guest {
    /// The arguments are those of `MONITOR_RESET_VCPU`.
    pub fn reset(stage2: Stage2, [entry, context, affinity]: [u64; 3]) -> Result<Self, u64> {
        /// Interrupts and SErrors come here, and registers of the implementation or of errors trap.
        const TRAPS: u64 = 0b111 << 3 | 1 << 20 | 1 << 21 | 1 << 36;
        /// Wiping leaves memory tags as they were.
        const MEMORY_TAGS: u64 = 1 << 56;
        /// ICC_SRE_EL1 has no virtual copy, so it traps.
        const SYSTEM_REGISTERS_ONLY: u64 = 0b0111;

        let interface = read!("ich_vtr_el2");
        let (lists, priority_words) =
            ((interface & 0x1f) + 1, 1 << ((interface >> 26 & 7).saturating_sub(4)));
        if lists < LIST_REGISTERS {
            return Err(MONITOR_NOT_SUPPORTED);
        }
        clear!(
            lists,
            "ich_lr0_el2",
            "ich_lr1_el2",
            "ich_lr2_el2",
            "ich_lr3_el2",
            "ich_lr4_el2",
            "ich_lr5_el2",
            "ich_lr6_el2",
            "ich_lr7_el2",
            "ich_lr8_el2",
            "ich_lr9_el2",
            "ich_lr10_el2",
            "ich_lr11_el2",
            "ich_lr12_el2",
            "ich_lr13_el2",
            "ich_lr14_el2",
            "ich_lr15_el2"
        );
        clear!(priority_words, "ich_ap0r0_el2", "ich_ap0r1_el2", "ich_ap0r2_el2", "ich_ap0r3_el2");
        clear!(priority_words, "ich_ap1r0_el2", "ich_ap1r1_el2", "ich_ap1r2_el2", "ich_ap1r3_el2");
        set!("ich_vmcr_el2", 0);
        // A reset may have left the node's addresses in these.
        clear!(7, "sp_el0", "elr_el1", "spsr_el1", "esr_el1", "far_el1", "par_el1", "contextidr_el1");
        // The guest's memory may have held other code.
        synchronize!("ic iallu", "dsb nsh", "isb");
        let dormant = Dormant {
            control: SCTLR_EL1_RESET,
            traps: read!("hcr_el2") & !MEMORY_TAGS | TRAPS,
            gic_interface: SYSTEM_REGISTERS_ONLY,
            affinity: 1 << 31 | affinity & 0xff_ffff,
            ..Dormant::default()
        };
        Ok(Self { vcpu: Vcpu::new(at_reset(entry, context)), stage2, dormant })
    }

    /// Serves `MONITOR_RUN_VCPU` for the enclave with these registers and this stage 2.
    pub fn run(&mut self, cpu: &Cpu, enclave: &mut Registers, stage2: Stage2) {
        const ENABLED: u64 = 1;
        const WHEN_LISTS_RUN_LOW: u64 = 1 << 1;

        let [_, how, value, more_waits, _, first, second, third, fourth, ..] = enclave.x;
        self.dormant.swap(cpu, self.stage2);
        set!("ich_lr0_el2", first);
        set!("ich_lr1_el2", second);
        set!("ich_lr2_el2", third);
        set!("ich_lr3_el2", fourth);
        set!("ich_hcr_el2", ENABLED | if more_waits == 1 { WHEN_LISTS_RUN_LOW } else { 0 });
        if self.vcpu.resume(how, value) {
            raise_undefined(&mut self.vcpu.registers);
        }
        let trap = enter(&mut self.vcpu.registers);
        enclave.x[..5].copy_from_slice(&self.vcpu.exit(trap));
        let lists = [read!("ich_lr0_el2"), read!("ich_lr1_el2"), read!("ich_lr2_el2"), read!("ich_lr3_el2")];
        enclave.x[5..9].copy_from_slice(&lists);
        set!("ich_hcr_el2", 0);
        self.dormant.swap(cpu, stage2);
    }
}
