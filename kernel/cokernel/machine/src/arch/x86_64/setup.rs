//! A core's descriptor tables and control registers. INIT leaves most model-specific registers as Linux
//! or the last enclave had them, so every one that matters is written here.

use alloc::boxed::Box;
use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use core::mem::offset_of;

use skerry_abi::boot::PLATFORM_SPLIT_LOCK;
use spin::Once;

use super::registers::*;
use super::{apic, extended, trap};
use crate::cpu::{self, Cpu};
use crate::link;

const KERNEL_CODE: u16 = 0x10;
const KERNEL_DATA: u16 = 0x18;
/// The program's selectors have Linux's values, since it can see them.
pub const USER_DATA: u16 = 0x2b;
pub const USER_CODE: u16 = 0x33;
const TASK_STATE: u16 = 0x40;

pub const NMI: usize = 2;
const DOUBLE_FAULT: usize = 8;
pub const MACHINE_CHECK: usize = 18;

#[repr(C, align(16))]
struct Stack<const SIZE: usize>([u8; SIZE]);

#[repr(C, packed(4))]
struct TaskState {
    reserved: u32,
    privileged_stacks: [u64; 4],
    interrupt_stacks: [u64; 7],
    unused: [u16; 5],
    io_map: u16,
}

/// What GS points at while the kernel runs. The entry code uses the first four fields.
#[repr(C)]
pub struct Local {
    cpu: &'static Cpu,
    pub scratch: u64,
    pub kernel_stack: u64,
    pub context: u64,
    descriptors: [u64; 10],
    task_state: TaskState,
    /// Receives the hardware's frame on an interrupt in user mode.
    entry_stack: Stack<256>,
    nmi_stack: Stack<1024>,
    /// For faults that end the co-kernel, whatever state its own stack is in.
    fatal_stack: Stack<8192>,
}

#[repr(C, packed)]
struct TablePointer {
    limit: u16,
    base: u64,
}

impl TablePointer {
    fn to<T>(table: &T) -> Self {
        Self { limit: size_of::<T>() as u16 - 1, base: core::ptr::from_ref(table) as u64 }
    }
}

#[inline]
pub(crate) fn this_cpu() -> &'static Cpu {
    let cpu: *const Cpu;
    // SAFETY: `start_core` has pointed GS at this core's `Local`, whose first field never changes.
    unsafe {
        asm!("mov {}, gs:[{}]", out(reg) cpu, const offset_of!(Local, cpu), options(nostack, readonly, preserves_flags));
        &*cpu
    }
}

/// Present, 64-bit where it is code, and already marked as accessed.
const SEGMENTS: [u64; 7] =
    [0, 0, 0x00af_9b00_0000_ffff, 0x00cf_9300_0000_ffff, 0, 0x00cf_f300_0000_ffff, 0x00af_fb00_0000_ffff];

/// Makes a fault during boot end in a panic, rather than in a reset of the whole node.
pub(crate) fn catch_faults() {
    static BOOT_SEGMENTS: [u64; 7] = SEGMENTS;
    static BOOT_LOCAL: &Cpu = &cpu::BOOTING;
    static GATES: Once<Gates> = Once::new();

    // There is no task state yet, and so no other stack to switch to.
    load_tables(
        &TablePointer::to(&BOOT_SEGMENTS),
        GATES.call_once(|| core::array::from_fn(|vector| gate(vector, 0))),
    );
    // SAFETY: until `start_core`, only the first field of a `Local` is read.
    unsafe { write_msr(GS_BASE, &raw const BOOT_LOCAL as u64) };
}

type Gates = [[u64; 2]; 256];

fn load_tables(descriptors: &TablePointer, gates: &'static Gates) {
    let gates = TablePointer::to(gates);
    // SAFETY: both tables live for ever, and describe the flat segments that are in use.
    unsafe {
        asm!(
            "lgdt [{descriptors}]",
            "push {code}", "lea {scratch}, [rip + 2f]", "push {scratch}", "retfq", "2:",
            "mov ss, {data:e}", "mov ds, {null:e}", "mov es, {null:e}", "mov fs, {null:e}", "mov gs, {null:e}",
            "lidt [{gates}]",
            // INIT leaves a local table at address 0.
            "lldt {null:x}",
            descriptors = in(reg) descriptors, gates = in(reg) &gates, scratch = out(reg) _,
            code = const KERNEL_CODE, data = in(reg) u32::from(KERNEL_DATA), null = in(reg) 0,
        );
    }
}

/// The stack of the task state that a vector uses, or 0 for the usual one.
fn stack_for(vector: usize) -> u64 {
    match vector {
        NMI => 1,
        DOUBLE_FAULT | MACHINE_CHECK => 2,
        _ => 0,
    }
}

fn gate(vector: usize, stack: u64) -> [u64; 2] {
    const BREAKPOINT: usize = 3;
    const OVERFLOW: usize = 4;

    let privilege: u64 = if matches!(vector, BREAKPOINT | OVERFLOW) { 3 } else { 0 };
    let handler = trap::handler(vector);
    let interrupt_gate = 0x8e | privilege << 5;
    let low = handler & 0xffff | u64::from(KERNEL_CODE) << 16 | stack << 32 | interrupt_gate << 40;
    [low | (handler >> 16 & 0xffff) << 48, handler >> 32]
}

pub(crate) fn start_core(cpu: &'static Cpu) {
    static GATES: Once<Gates> = Once::new();

    let local = Box::leak(Box::new(Local {
        cpu,
        scratch: 0,
        kernel_stack: 0,
        context: 0,
        descriptors: [0; _],
        task_state: TaskState {
            reserved: 0,
            privileged_stacks: [0; _],
            interrupt_stacks: [0; _],
            unused: [0; _],
            // Past the limit, so every port is denied.
            io_map: size_of::<TaskState>() as u16,
        },
        entry_stack: Stack([0; _]),
        nmi_stack: Stack([0; _]),
        fatal_stack: Stack([0; _]),
    }));
    let top = |stack: &[u8]| stack.as_ptr_range().end as u64;
    local.task_state.privileged_stacks = [top(&local.entry_stack.0), 0, 0, 0];
    local.task_state.interrupt_stacks = [top(&local.nmi_stack.0), top(&local.fatal_stack.0), 0, 0, 0, 0, 0];
    let (base, limit) = (&raw const local.task_state as u64, size_of::<TaskState>() as u64 - 1);
    local.descriptors[..SEGMENTS.len()].copy_from_slice(&SEGMENTS);
    local.descriptors[8] = limit | (base & 0xff_ffff) << 16 | 0x89 << 40 | (base >> 24 & 0xff) << 56;
    local.descriptors[9] = base >> 32;
    let descriptors = TablePointer::to(&local.descriptors);
    // SAFETY: the table has the segments in use and a valid task state, which the gates below need.
    unsafe { asm!("lgdt [{}]", "ltr {:x}", in(reg) &descriptors, in(reg) TASK_STATE) };
    load_tables(
        &descriptors,
        GATES.call_once(|| core::array::from_fn(|vector| gate(vector, stack_for(vector)))),
    );
    // SAFETY: `local` lives for ever.
    unsafe { write_msr(GS_BASE, core::ptr::from_mut(local) as u64) };
    enable_features(cpu.index);
    extended::start();
    apic::start();
}

/// What VMX must restore at each exit.
pub struct HostTables {
    pub code: u16,
    pub data: u16,
    pub task: u16,
    pub descriptors: u64,
    pub gates: u64,
    pub task_state: u64,
    pub gs_base: u64,
}

pub fn host_tables() -> HostTables {
    let mut gates = TablePointer { limit: 0, base: 0 };
    // SAFETY: both only read the core's state.
    let local = unsafe {
        asm!("sidt [{}]", in(reg) &raw mut gates, options(nostack));
        read_msr(GS_BASE)
    };
    HostTables {
        code: KERNEL_CODE,
        data: KERNEL_DATA,
        task: TASK_STATE,
        descriptors: local + offset_of!(Local, descriptors) as u64,
        gates: gates.base,
        task_state: local + offset_of!(Local, task_state) as u64,
        gs_base: local,
    }
}

fn enable_features(core: usize) {
    /// Protection, monitor coprocessor, extension type, numeric errors, write protect, alignment mask, paging.
    const CR0: u64 = 0x8005_0033;
    /// PAE, machine checks, global pages, FXSAVE, SIMD exceptions, FSGSBASE, XSAVE.
    const CR4: u64 = 1 << 5 | 1 << 6 | 1 << 7 | 1 << 9 | 1 << 10 | 1 << 16 | 1 << 18;
    /// Trap, interrupt, direction, nested task, alignment check.
    const FLAGS_CLEARED_ON_ENTRY: u64 = 0x4_4700;
    const SYSCALL_ENABLE: u64 = 1;
    const SPLIT_LOCK_FAULTS: u64 = 1 << 29;

    let structured = __cpuid_count(7, 0);
    let has = |word: u32, bit: u32| word >> bit & 1 == 1;
    assert!(
        has(__cpuid(1).ecx, 26) && has(structured.ebx, 0) && has(__cpuid(0x8000_0001).edx, 27),
        "this CPU lacks XSAVE, FSGSBASE or RDTSCP, which the co-kernel needs"
    );
    let (smep, smap, umip) = (has(structured.ebx, 7), has(structured.ebx, 20), has(structured.ecx, 2));
    let cr4 = CR4 | u64::from(smep) << 20 | u64::from(smap) << 21 | u64::from(umip) << 11;
    // SAFETY: CPUID lists each feature, and the entry code is ready for system calls.
    unsafe {
        asm!("mov cr0, {}", "mov cr4, {}", in(reg) CR0, in(reg) cr4, options(nostack));
        write_msr(EFER, read_msr(EFER) | SYSCALL_ENABLE);
        write_msr(STAR, u64::from(USER_CODE - 16) << 48 | u64::from(KERNEL_CODE) << 32);
        write_msr(LSTAR, trap::call_handler());
        write_msr(SYSCALL_MASK, FLAGS_CLEARED_ON_ENTRY);
        // Otherwise `sysenter` would jump to Linux's entry address.
        write_msr(SYSENTER_CS, 0);
        // The vDSO's `getcpu` reads this.
        write_msr(TSC_AUX, core as u64);
        // Linux leaves these traps on, but lets a program live that sets one off.
        write_msr(DEBUG_CONTROL, 0);
        if link::control().platform_flags & PLATFORM_SPLIT_LOCK != 0 {
            write_msr(MEMORY_CONTROL, read_msr(MEMORY_CONTROL) & !SPLIT_LOCK_FAULTS);
        }
    }
}
