//! What each vector means.

use core::arch::global_asm;
use core::mem::offset_of;

use super::context::{Context, Registers};
use super::registers::{MACHINE_CHECK_STATUS, fault_address, write_msr};
use super::setup::{Local, MACHINE_CHECK, NMI, USER_CODE, USER_DATA};
use super::{apic, extended, hosting};
use crate::backtrace::Place;
use crate::memory::Access;
use crate::user::Trap;
use crate::user::signals::*;

/// Stands for `syscall`, which has no vector.
const CALL: u32 = 256;
const FIRST_INTERRUPT: u32 = 32;

const SI_KERNEL: i32 = 0x80;

pub const TRAP_FLAG: u64 = 1 << 8;
pub const DIRECTION_FLAG: u64 = 1 << 10;
pub const RESUME_FLAG: u64 = 1 << 16;
/// The flags that a program controls: arithmetic, trap, direction, resume, alignment check and id.
const PROGRAM_FLAGS: u64 = 0x25_0dd5;
/// Interrupts on, and the bit that is always set.
const FORCED_FLAGS: u64 = 0x202;

global_asm!(
    include_str!("trap.s"),
    scratch = const offset_of!(Local, scratch),
    kernel_stack = const offset_of!(Local, kernel_stack),
    context = const offset_of!(Local, context),
    rax = const offset_of!(Registers, rax),
    rsp = const offset_of!(Registers, rsp),
    rip = const offset_of!(Registers, rip),
    rflags = const offset_of!(Registers, rflags),
    error_code = const offset_of!(Context, error_code),
    user_code = const USER_CODE,
    user_data = const USER_DATA,
    call_vector = const CALL,
    kernel_trap = sym kernel_trap,
);

unsafe extern "C" {
    fn enter_user(context: &mut Context, by_sysret: bool) -> u32;
    safe static call_entry: [u8; 0];
    safe static vector_stubs: [u8; 0];
}

pub fn call_handler() -> u64 {
    call_entry.as_ptr() as u64
}

pub fn handler(vector: usize) -> u64 {
    vector_stubs.as_ptr() as u64 + 16 * vector as u64
}

/// # Safety
///
/// The core must have loaded the program's tables, with nothing stale in its TLB.
#[inline]
pub unsafe fn run_user(context: &mut Context) -> Trap {
    let registers = &mut context.registers;
    // Returning to an address that is not canonical would fault in the kernel, with the program's GS.
    if registers.rip >> 47 != 0 {
        return Trap::Exception { signal: SIGSEGV, code: SI_KERNEL, address: 0 };
    }
    registers.rflags = registers.rflags & PROGRAM_FLAGS | FORCED_FLAGS;
    let by_sysret = registers.rcx == registers.rip
        && registers.r8_to_r15[3] == registers.rflags
        && registers.rflags & (TRAP_FLAG | RESUME_FLAG) == 0;
    // SAFETY: the caller's promise, and the address and the flags are fit for user mode.
    match unsafe { enter_user(context, by_sysret) } {
        CALL => Trap::Call,
        vector @ FIRST_INTERRUPT.. => {
            apic::acknowledge(vector);
            Trap::Interrupt
        }
        vector => exception(context, vector),
    }
}

/// The signals and codes are those that Linux gives.
fn exception(context: &mut Context, vector: u32) -> Trap {
    context.vector = vector.into();
    let here = context.registers.rip;
    let (signal, code, address) = match vector {
        0 => (SIGFPE, 1, here),
        1 => (SIGTRAP, 2, here),
        3 => (SIGTRAP, SI_KERNEL, 0),
        6 => (SIGILL, 2, here),
        11 | 12 => (SIGBUS, SI_KERNEL, 0),
        14 => {
            context.fault_address = fault_address();
            let access = match context.error_code {
                code if code & 1 << 4 != 0 => Access::EXECUTE,
                code if code & 1 << 1 != 0 => Access::WRITE,
                _ => Access::READ,
            };
            return Trap::PageFault { address: context.fault_address, access };
        }
        16 | 19 => (SIGFPE, extended::floating_point_code(vector == 19), here),
        17 => (SIGBUS, 1, 0),
        8 | 18 => fail(vector.into(), format_args!("in a program at {here:#x}")),
        _ => (SIGSEGV, SI_KERNEL, 0),
    };
    Trap::Exception { signal, code, address }
}

fn fail(vector: u64, place: core::fmt::Arguments) -> ! {
    if vector == MACHINE_CHECK as u64 {
        // SAFETY: the register exists. While it says that one is in progress, the next shuts the node down.
        unsafe { write_msr(MACHINE_CHECK_STATUS, 0) };
    }
    panic!("exception {vector} {place}")
}

extern "C" fn kernel_trap(&[vector, error_code, rip, _, _, rsp]: &[u64; 6]) {
    if vector == NMI as u64 {
        return hosting::leave_vmx_if_stopping();
    }
    if vector < FIRST_INTERRUPT.into() {
        let address = fault_address();
        fail(
            vector,
            format_args!(
                "in the kernel (error {error_code:#x}, address {address:#x}, stack {rsp:#x}) at {}",
                Place(rip)
            ),
        );
    }
    apic::acknowledge(vector as u32);
}
