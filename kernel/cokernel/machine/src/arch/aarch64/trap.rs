//! What each exception means. The signals and codes are those that Linux gives.

use core::arch::{asm, global_asm};

use super::context::Context;
use super::{features, gic, paging};
use crate::backtrace::Place;
use crate::memory::{Access, Physical};
use crate::user::Trap;
use crate::user::signals::*;

const SYNCHRONOUS: u64 = 0;
const IRQ: u64 = 1;

pub const BRANCH_TYPE: u64 = 3 << 10;
pub const STORE_BYPASS: u64 = 1 << 12;
/// The state that a program controls: condition flags, data-independent timing, store bypass and branch
/// type. The rest is 0, which is EL0 in AArch64 with nothing masked.
const PROGRAM_STATE: u64 = 0xf << 28 | 1 << 24 | STORE_BYPASS | BRANCH_TYPE;

global_asm!(include_str!("trap.s"), kernel_trap = sym kernel_trap);

unsafe extern "C" {
    fn enter_user(context: &mut Context) -> u64;
    safe static exception_vectors: [u8; 0];
}

pub fn vectors() -> u64 {
    exception_vectors.as_ptr() as u64
}

/// # Safety
///
/// The core must have loaded the program's tables, with nothing stale in its TLB.
#[inline]
pub unsafe fn run_user(context: &mut Context) -> Trap {
    const CALL: u64 = 0x15;

    context.registers.pstate &= PROGRAM_STATE;
    // SAFETY: the caller's promise, and the state is that of user mode.
    match unsafe { enter_user(context) } {
        SYNCHRONOUS => match read!("esr_el1") {
            syndrome if class(syndrome) == CALL => Trap::Call,
            syndrome => exception(context, syndrome),
        },
        IRQ => {
            gic::acknowledge();
            Trap::Interrupt
        }
        _ => panic!(
            "SError or FIQ (syndrome {:#x}) in a program at {:#x}",
            read!("esr_el1"),
            context.registers.pc
        ),
    }
}

fn class(syndrome: u64) -> u64 {
    syndrome >> 26 & 0x3f
}

fn exception(context: &mut Context, syndrome: u64) -> Trap {
    let here = context.registers.pc;
    let (signal, code, address) = match class(syndrome) {
        // Undefined, or a trapped system register.
        0x00 | 0x18 => match emulate_identification(context) {
            Some(()) => return Trap::Interrupt,
            None => (SIGILL, 1, here),
        },
        // `wfi` may end at once.
        0x01 => {
            context.registers.pc += 4;
            return Trap::Interrupt;
        }
        0x1c => (SIGILL, 2, here),
        0x20 | 0x24 => return abort(context, syndrome),
        0x22 => (SIGBUS, 1, here),
        0x26 => (SIGBUS, 1, context.registers.sp),
        0x2c => {
            // Invalid, divide by zero, overflow, underflow, inexact.
            let codes = [7, 3, 4, 5, 6];
            (SIGFPE, codes.get(syndrome.trailing_zeros() as usize).copied().unwrap_or(14), here)
        }
        0x3c => (SIGTRAP, 1, here),
        _ => (SIGILL, 1, here),
    };
    Trap::Exception { signal, code, address }
}

fn abort(context: &mut Context, syndrome: u64) -> Trap {
    const WRITE: u64 = 1 << 6;
    const CACHE_MAINTENANCE: u64 = 1 << 8;

    // The top byte is a tag.
    let address = ((read!("far_el1") << 8) as i64 >> 8) as u64;
    (context.syndrome, context.fault_address) = (syndrome, address);
    let access = match class(syndrome) {
        0x20 => Access::EXECUTE,
        _ if syndrome & (WRITE | CACHE_MAINTENANCE) == WRITE => Access::WRITE,
        _ => Access::READ,
    };
    match syndrome & 0x3f {
        0x00..=0x0b => Trap::PageFault { address, access },
        0x0c..=0x0f => {
            // A TLB keeps an entry that caused a permission fault, even if the table allows more by now.
            paging::flush_page(address);
            Trap::PageFault { address, access }
        }
        0x21 => Trap::Exception { signal: SIGBUS, code: 1, address },
        _ => Trap::Exception { signal: SIGBUS, code: 3, address },
    }
}

/// Serves an `mrs` from an identification register. `None` if the instruction is anything else.
fn emulate_identification(context: &mut Context) -> Option<()> {
    const FAILED: u64 = 1;

    let pc = context.registers.pc;
    // SAFETY: translating has no effect but on PAR_EL1, which holds the result after the `isb`.
    unsafe { asm!("at s1e0r, {}", "isb", in(reg) pc, options(nostack)) };
    let translation = read!("par_el1");
    if translation & FAILED != 0 {
        // Another thread is changing the page. The instruction runs again, and faults if it must.
        return Some(());
    }
    let place = Physical(translation & 0xffff_ffff_f000 | pc & 0xffc).pointer().cast::<u32>();
    // SAFETY: the core still counts as in user mode, so a shootdown waits for us before it frees the frame.
    let instruction = u64::from(unsafe { place.read_volatile() });
    (instruction & 0xffff_f000 == 0xd538_0000).then_some(())?;
    let value = features::identification(instruction >> 8 & 0xf, instruction >> 5 & 7)?;
    // Register 31 discards the value.
    if let Some(register) = context.registers.x.get_mut(instruction as usize & 31) {
        *register = value;
    }
    context.registers.pc += 4;
    Some(())
}

extern "C" fn kernel_trap(stack: u64) -> ! {
    let (syndrome, pc, address) = (read!("esr_el1"), read!("elr_el1"), read!("far_el1"));
    panic!(
        "exception {:#x} in the kernel (syndrome {syndrome:#x}, address {address:#x}, stack {stack:#x}) at {}",
        class(syndrome),
        Place(pc)
    );
}
