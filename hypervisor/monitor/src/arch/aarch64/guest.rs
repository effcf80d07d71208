//! The switch between an enclave and its guest, on one core.
//!
//! A co-kernel that hosts has no use for vectors, debugging or timers. So the guest's stay in the CPU.

use skerry_abi::monitor::{LIST_REGISTERS, MONITOR_DENIED, MONITOR_NOT_SUPPORTED};
use skerry_monitor::arch::{Hardware, Stage2};
use skerry_monitor::monitor::Monitor;
use skerry_monitor::trap::Registers;
use skerry_monitor::vcpu::{Exit, Vcpu, VcpuStart};

use crate::controls::{self, Traps};
use crate::el1::{self, SystemRegisters};
use crate::hardware::Cpu;
use crate::registers::{clear, read, set, synchronize};
use crate::world::{SCTLR_EL1_RESET, at_reset, enter, raise_undefined};

/// The state of the side that is not running.
struct Dormant {
    control: u64,
    translation: u64,
    registers: SystemRegisters,
    traps: Traps,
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
        self.registers.swap();
        self.traps.swap();
        cpu.load(stage2);
        set!("sctlr_el1", self.control);
        synchronize!("isb");
        set!("tcr_el1", self.translation);
        (self.control, self.translation) = (control, translation);
    }
}

/// A secure guest's virtual timer, while its enclave runs.
#[derive(Default)]
struct Timer {
    control: u64,
    deadline: u64,
}

impl Timer {
    /// Leaves only whether it is due, since the enclave must still find its interrupt.
    fn hide() -> Self {
        const DUE: u64 = 1 << 2;
        let timer = Self { control: read!("cntv_ctl_el0"), deadline: read!("cntv_cval_el0") };
        set!("cntv_cval_el0", if timer.control & DUE == 0 { u64::MAX } else { 0 });
        timer
    }

    fn restore(&self) {
        set!("cntv_cval_el0", self.deadline);
        set!("cntv_ctl_el0", self.control);
    }
}

pub struct Guest {
    vcpu: Vcpu,
    dormant: Dormant,
    timer: Option<Timer>,
}

impl Guest {
    pub fn reset(start: VcpuStart) -> Result<Self, u64> {
        let interface = read!("ich_vtr_el2");
        let (lists, priority_words) =
            ((interface & 0x1f) + 1, 1 << ((interface >> 26 & 7).saturating_sub(4)));
        if lists < LIST_REGISTERS {
            return Err(MONITOR_NOT_SUPPORTED);
        }
        clear!(lists, "ich_lr{}_el2", 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        clear!(priority_words, "ich_ap0r{}_el2", 0 1 2 3);
        clear!(priority_words, "ich_ap1r{}_el2", 0 1 2 3);
        set!("ich_vmcr_el2", 0);
        // An earlier vCPU of this core has left the enclave's traps in force.
        controls::configure_for_enclave();
        el1::scrub_unswapped();
        // The guest's memory may have held other code, and the TLB may hold another vCPU's translations.
        synchronize!("tlbi alle1", "ic iallu", "dsb nsh", "isb");
        let dormant = Dormant {
            control: SCTLR_EL1_RESET,
            translation: 0,
            registers: SystemRegisters::default(),
            traps: Traps::for_guest(start.affinity),
        };
        controls::confine_host();
        let vcpu = Vcpu::new(start, at_reset(start.entry, start.context));
        Ok(Self { vcpu, dormant, timer: start.secure.map(|_| Timer::default()) })
    }

    /// Serves `MONITOR_RUN_VCPU` for the enclave with these registers and this stage 2.
    pub fn run(&mut self, monitor: &Monitor<Cpu>, enclave: &mut Registers, stage2: Stage2) {
        const ENABLED: u64 = 1;
        const WHEN_LISTS_RUN_LOW: u64 = 1 << 1;

        if !self.vcpu.can_run() {
            enclave.x[0] = MONITOR_DENIED.wrapping_neg();
            return;
        }
        let [_, how, value, more_waits, _, first, second, third, fourth, ..] = enclave.x;
        self.dormant.swap(&monitor.hardware, self.vcpu.start.stage2);
        self.timer.iter().for_each(Timer::restore);
        set!("ich_lr0_el2", first);
        set!("ich_lr1_el2", second);
        set!("ich_lr2_el2", third);
        set!("ich_lr3_el2", fourth);
        set!("ich_hcr_el2", ENABLED | if more_waits == 1 { WHEN_LISTS_RUN_LOW } else { 0 });
        let mut exit = if self.vcpu.resume(how, value) { Exit::Undefined } else { Exit::Served };
        let shown = loop {
            match exit {
                Exit::Shown(shown) => break shown,
                Exit::Undefined => raise_undefined(&mut self.vcpu.registers),
                Exit::Served => {}
            }
            let trap = enter(&mut self.vcpu.registers);
            exit = monitor.exit(&mut self.vcpu, trap);
        };
        enclave.x[..5].copy_from_slice(&shown);
        let lists = [read!("ich_lr0_el2"), read!("ich_lr1_el2"), read!("ich_lr2_el2"), read!("ich_lr3_el2")];
        enclave.x[5..9].copy_from_slice(&lists);
        set!("ich_hcr_el2", 0);
        self.timer.iter_mut().for_each(|timer| *timer = Timer::hide());
        self.dormant.swap(&monitor.hardware, stage2);
    }
}
