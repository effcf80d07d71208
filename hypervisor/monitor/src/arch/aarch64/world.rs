//! Runs a world at EL1 on this core, until the core is turned off.

use skerry_abi::monitor::MONITOR_INVALID;
use skerry_monitor::arch::Hardware;
use skerry_monitor::cores::{Launch, World};
use skerry_monitor::monitor::Monitor;
use skerry_monitor::tables::{Access, MAX_ADDRESS_BITS, PAGE_SIZE};
use skerry_monitor::trap::{Outcome, Registers, Trap};
use smccc::psci::PSCI_CPU_OFF;

use crate::controls::{self, CACHED_WALKS};
use crate::el1::{self, SystemRegisters};
use crate::guest::Guest;
use crate::hardware::Cpu;
use crate::registers::{feature, read, set, synchronize};

/// EL1 on its own stack pointer, with every exception masked.
const EL1_MASKED: u64 = 0x3c5;
/// The bits that are RES1 in Armv8.0: little-endian, with the MMU and the caches off.
pub const SCTLR_EL1_RESET: u64 = 0x30d0_0800;

unsafe extern "C" {
    fn run_el1(registers: &mut Registers) -> bool;
}

pub fn at_reset(entry: u64, context: u64) -> Registers {
    let mut registers = Registers { pc: entry, pstate: EL1_MASKED, ..Registers::default() };
    registers.x[0] = context;
    registers
}

/// Runs EL1 until it traps, or until an interrupt comes here.
pub fn enter(registers: &mut Registers) -> Option<Trap> {
    // SAFETY: EL1 runs under a stage 2 without the monitor's memory, and returns here when it traps.
    while !unsafe { run_el1(registers) } {
        let (syndrome, virtual_address) = (read!("esr_el2"), read!("far_el2"));
        let trap = Trap { syndrome, virtual_address, fault_page: read!("hpfar_el2") };
        if !trap.lacks_fault_page() {
            return Some(trap);
        }
        // Otherwise EL1 has changed its tables since, and tries again.
        if let Some(page) = translate(virtual_address) {
            return Some(Trap { fault_page: page >> 8, ..trap });
        }
    }
    None
}

/// The page to which EL1's own tables lead.
fn translate(address: u64) -> Option<u64> {
    const FAILED: u64 = 1;
    let theirs = read!("par_el1");
    // SAFETY: it changes only the register that is restored below.
    unsafe { core::arch::asm!("at s1e1r, {}", "isb", in(reg) address, options(nostack)) };
    let result = read!("par_el1");
    set!("par_el1", theirs);
    (result & FAILED == 0).then_some(result & ((1 << 52) - PAGE_SIZE))
}

/// EL1 starts as PSCI would leave it, or else with its MMU on and the tables at `stage1`.
pub fn run(monitor: &Monitor<Cpu>, slot: usize, launch: Launch, stage1: Option<u64>) -> ! {
    if launch.world == World::Node {
        controls::configure()
    } else {
        controls::configure_for_enclave()
    }
    reset_el1();
    if let Some(root) = stage1 {
        continue_uefi(root);
    } else {
        // Neither a reset nor turning a core off need have cleared what a guest had there.
        SystemRegisters::default().swap();
        set!("tcr_el1", 0);
        el1::scrub_unswapped();
    }
    monitor.hardware.load(launch.stage2);
    // A core misses the broadcast invalidations while it is off, and a reset need not empty its TLB.
    synchronize!("tlbi alle1", "dsb nsh", "isb");

    let mut registers = at_reset(launch.entry, launch.context);
    let mut guest = Err(MONITOR_INVALID);
    loop {
        let trap = enter(&mut registers).expect("only a guest's interrupts come to EL2");
        match monitor.handle(slot, launch.world, trap, &mut registers) {
            Outcome::Resume => {}
            Outcome::Undefined => raise_undefined(&mut registers),
            Outcome::PowerOff => break,
            Outcome::ResetVcpu(start) => {
                guest = Guest::reset(start);
                registers.x[0] = guest.as_ref().map_or_else(|failure| failure.wrapping_neg(), |_| 0);
            }
            Outcome::RunVcpu => match &mut guest {
                Ok(guest) => guest.run(monitor, &mut registers, launch.stage2),
                Err(failure) => registers.x[0] = failure.wrapping_neg(),
            },
        }
    }

    // A recalled core had no chance to silence its interrupts, and a pending one may keep its power on.
    reset_el1();
    set!("icc_igrpen1_el1", 0);
    synchronize!("isb");
    let [status, ..] = monitor.hardware.call_firmware([PSCI_CPU_OFF.into(), 0, 0, 0]);
    panic!("the firmware refused to turn a core off: status {}", status as i32);
}

fn reset_el1() {
    set!("sctlr_el1", SCTLR_EL1_RESET);
    set!("cntv_ctl_el0", 0);
    set!("cntp_ctl_el0", 0);
}

/// Gives EL1 what UEFI promises an application: an identity map, the caches and floating point.
fn continue_uefi(root: u64) {
    const NO_UPPER_HALF: u64 = 1 << 23 | 0b10 << 30 | 16 << 16;
    const MMU_AND_CACHES: u64 = 1 << 0 | 1 << 2 | 1 << 12;
    let size = u64::from(64 - MAX_ADDRESS_BITS);
    set!("mair_el1", Access::MAIR);
    set!("tcr_el1", controls::address_size() << 32 | NO_UPPER_HALF | CACHED_WALKS | size);
    set!("ttbr0_el1", root);
    set!("cpacr_el1", 0b11 << 20);
    set!("sctlr_el1", SCTLR_EL1_RESET | MMU_AND_CACHES);
}

/// Does what the CPU does when it takes an undefined instruction to EL1.
pub fn raise_undefined(registers: &mut Registers) {
    const UNKNOWN_REASON: u64 = 1 << 25;
    const PAN: u64 = 1 << 22;
    const FLAGS_AND_DIT: u64 = 0xf << 28 | 1 << 24;
    set!("esr_el1", UNKNOWN_REASON);
    set!("elr_el1", registers.pc);
    set!("spsr_el1", registers.pstate);
    let vector = match registers.pstate & 0x1f {
        0b0_0100 => 0x000,
        0b0_0101 => 0x200,
        0b0_0000 => 0x400,
        _ => 0x600,
    };
    let control = read!("sctlr_el1");
    let pan = if control & 1 << 23 == 0 { PAN } else { registers.pstate & PAN };
    let store_bypass = (control >> 44 & 1) << 12;
    let no_tag_checks = u64::from(feature(read!("id_aa64pfr1_el1"), 8) != 0) << 25;
    registers.pstate = registers.pstate & FLAGS_AND_DIT | pan | store_bypass | no_tag_checks | EL1_MASKED;
    registers.pc = read!("vbar_el1").wrapping_add(vector);
}
