//! The two back ends, and the nested tables that they share.

mod svm;
mod vmcs;
mod vmx;

use alloc::boxed::Box;
use core::arch::x86_64::__cpuid_count;
use core::arch::{asm, global_asm};
use core::convert::Infallible;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use skerry_abi::bridge::APERTURE_SIZE;
use skerry_machine::hosting::{Pages, host_tables, write_msr};
use skerry_machine::link;
use spin::Once;

use self::svm::Svm;
use self::vmx::Vmx;
use super::{Board, msr, vcpu};
use crate::ending::Ending;
use crate::memory::Memory;

global_asm!(include_str!("switch.s"));

static ROOT: Once<Pages> = Once::new();

pub enum Hardware {
    Svm(Box<Svm>),
    Vmx(Box<Vmx>),
}

pub fn enable() -> Result<Hardware, Ending> {
    forget_last_owner();
    let root = ROOT.call_once(|| Pages::allocate(1)).address();
    if cpuid(0x8000_0001, 0)[2] >> 2 & 1 == 1 {
        Svm::enable(root).map(|svm| Hardware::Svm(Box::new(svm)))
    } else if cpuid(1, 0)[2] >> 5 & 1 == 1 {
        Vmx::enable(root).map(|vmx| Hardware::Vmx(Box::new(vmx)))
    } else {
        Err("its CPU has neither SVM nor VMX. Use the kitten class, or another node")
    }
    .map_err(Ending::Unsupported)
}

impl Hardware {
    /// It needs three levels of tables, each of which is filled in order.
    pub fn map(&self, memory: &mut Memory) -> Result<(), Ending> {
        let (table_flags, page_flags) = match self {
            Self::Svm(_) => svm::ENTRY_FLAGS,
            Self::Vmx(_) => vmx::ENTRY_FLAGS,
        };
        let mut tables = [*ROOT.wait(); 3];
        for (address, physical) in memory.large_pages() {
            let slot = |tables: [Pages; 3], level: usize| {
                &tables[level].words()[(address >> (39 - 9 * level) & 511) as usize]
            };
            for level in 0..2 {
                if slot(tables, level).load(Relaxed) == 0 {
                    tables[level + 1] = Pages::allocate(1);
                    slot(tables, level).store(tables[level + 1].address() | table_flags, Relaxed);
                }
            }
            slot(tables, 2).store(physical | page_flags, Relaxed);
        }
        // The aperture is one entry of the root, and the module fills in what is below that.
        let control = &link::control().guest;
        let entry = &ROOT.wait().words()[(control.aperture / APERTURE_SIZE) as usize];
        entry.store(control.aperture_table | table_flags, Relaxed);
        Ok(())
    }

    pub fn run(self, board: &Board, core: usize) -> Result<Infallible, Ending> {
        match self {
            Self::Svm(svm) => vcpu::run(board, core, *svm),
            Self::Vmx(vmx) => vcpu::run(board, core, *vmx),
        }
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if matches!(self, Self::Svm(_)) { "SVM" } else { "VMX" })
    }
}

fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    let answer = __cpuid_count(leaf, subleaf);
    [answer.eax, answer.ebx, answer.ecx, answer.edx]
}

/// Clears what INIT leaves, and a guest could read: protection keys, the first cache, predictions and buffers.
fn forget_last_owner() {
    const PREDICTION_COMMAND: u32 = 0x49;
    const FLUSH_COMMAND: u32 = 0x10b;

    let ([_, _, ecx, edx], amd) = (cpuid(7, 0), cpuid(0x8000_0008, 0)[1]);
    // SAFETY: CPUID lists each, and none changes what the co-kernel uses.
    unsafe {
        if ecx >> 3 & 1 == 1 {
            asm!("mov {0}, cr4", "mov {1}, {0}", "bts {1}, 22", "mov cr4, {1}", "wrpkru", "mov cr4, {0}",
                 out(reg) _, out(reg) _, in("eax") 0, in("ecx") 0, in("edx") 0, options(nostack));
        }
        if (edx >> 26 | amd >> 12) & 1 == 1 {
            write_msr(PREDICTION_COMMAND, 1);
        }
        if edx >> 28 & 1 == 1 {
            write_msr(FLUSH_COMMAND, 1);
        }
        asm!("verw [{}]", in(reg) &host_tables().data, options(nostack, readonly));
    }
}

/// The VMM uses no vector register, so the guest's states stay in the core.
fn set_vector_states(states: u64) {
    // SAFETY: the caller has checked the value.
    unsafe { asm!("xsetbv", in("ecx") 0, in("eax") states as u32, in("edx") 0, options(nostack)) };
}

/// A bitmap that intercepts all but the `allowed` bits.
fn bitmap(pages: usize, allowed: impl Iterator<Item = u32>) -> u64 {
    let bitmap = Pages::allocate(pages);
    bitmap.words().iter().for_each(|word| word.store(u64::MAX, Relaxed));
    for bit in allowed {
        bitmap.words()[bit as usize / 64].fetch_and(!(1 << (bit % 64)), Relaxed);
    }
    bitmap.address()
}

fn passed_through() -> impl Iterator<Item = u32> {
    msr::PASSED_THROUGH.into_iter().flatten()
}

/// Clears the registers that the guest uses as they are. They hold addresses of Linux and of the co-kernel.
fn clear_passed_through() {
    const GS_BASE: u32 = 0xc000_0101;

    // SAFETY: each exists and takes 0, and the VMM uses no other of them.
    passed_through()
        .filter(|register| *register != GS_BASE)
        .for_each(|register| unsafe { write_msr(register, 0) });
    set_vector_states(1);
}

/// The CPU has left a machine check to us. Its handler ends the enclave.
fn machine_check() {
    // SAFETY: the handler does not return.
    unsafe { asm!("int 18") };
}
