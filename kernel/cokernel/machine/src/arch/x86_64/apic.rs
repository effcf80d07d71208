//! The local APIC, in whichever mode Linux left it (Intel SDM volume 3, "APIC").

use core::arch::asm;
use core::arch::x86_64::__cpuid;
use core::sync::atomic::Ordering::Relaxed;

use skerry_abi::boot::PLATFORM_X2APIC;
use spin::Once;

use super::counter;
use super::registers::{APIC_BASE, TSC_DEADLINE, read_msr, write_msr};
use crate::cpu::{self, Wakes};
use crate::link;
use crate::memory::Physical;

const ID: u32 = 0x20;
const TASK_PRIORITY: u32 = 0x80;
const END_OF_INTERRUPT: u32 = 0xb0;
const SPURIOUS: u32 = 0xf0;
const COMMAND: u32 = 0x300;
const COMMAND_HIGH: u32 = 0x310;
const TIMER: u32 = 0x320;
const TIMER_INITIAL: u32 = 0x380;
const TIMER_CURRENT: u32 = 0x390;
const TIMER_DIVIDER: u32 = 0x3e0;

const TIMER_VECTOR: u32 = 0xec;
const PEER_VECTOR: u32 = 0xef;
const SPURIOUS_VECTOR: u32 = 0xff;

/// The longest that the timer is set for. It keeps the arithmetic in range; the caller sets it again.
const MAX_TIMER_NANOSECONDS: u64 = 1 << 42;

#[derive(Clone, Copy)]
struct Timer {
    uses_deadline: bool,
    /// Ticks in a nanosecond, as a fraction of 2^32.
    rate: u64,
}

static TIMER_KIND: Once<Timer> = Once::new();

fn is_x2apic() -> bool {
    link::control().platform_flags & PLATFORM_X2APIC != 0
}

fn mapped(register: u32) -> *mut u32 {
    Physical(link::control().interrupt_controller + u64::from(register)).pointer().cast()
}

fn read(register: u32) -> u32 {
    // SAFETY: the register exists in the mode that the APIC is in, and its page is mapped.
    unsafe {
        if is_x2apic() { read_msr(0x800 + register / 16) as u32 } else { mapped(register).read_volatile() }
    }
}

fn write(register: u32, value: u32) {
    // SAFETY: as in `read`.
    unsafe {
        if is_x2apic() {
            write_msr(0x800 + register / 16, value.into())
        } else {
            mapped(register).write_volatile(value)
        }
    }
}

fn enable() {
    const ENABLED: u64 = 1 << 11;
    const X2APIC: u64 = 1 << 10;
    // SAFETY: the module reports x2APIC only where the CPU has it, and INIT keeps the APIC enabled.
    unsafe { write_msr(APIC_BASE, read_msr(APIC_BASE) | ENABLED | if is_x2apic() { X2APIC } else { 0 }) };
}

/// INIT has masked every local interrupt source, and only the timer is opened again.
pub fn start() {
    const SOFTWARE_ENABLE: u32 = 1 << 8;
    const DIVIDE_BY_16: u32 = 3;
    const DEADLINE_MODE: u32 = 2 << 17;

    write(SPURIOUS, SOFTWARE_ENABLE | SPURIOUS_VECTOR);
    write(TASK_PRIORITY, 0);
    write(TIMER_DIVIDER, DIVIDE_BY_16);
    let timer = TIMER_KIND.call_once(|| {
        let control = link::control();
        let uses_deadline = __cpuid(1).ecx & 1 << 24 != 0;
        let hz = match (uses_deadline, control.timer_hz) {
            (true, _) => control.counter_hz,
            (false, 0) => measure_timer(control.counter_hz),
            (false, undivided) => undivided / 16,
        };
        Timer { uses_deadline, rate: ((u128::from(hz) << 32) / 1_000_000_000) as u64 }
    });
    write(TIMER, TIMER_VECTOR | if timer.uses_deadline { DEADLINE_MODE } else { 0 });
    order_before_msr_write();
}

fn measure_timer(counter_hz: u64) -> u64 {
    write(TIMER_INITIAL, u32::MAX);
    let start = counter();
    while counter() - start < counter_hz / 500 {}
    let (ticks, cycles) = (u32::MAX - read(TIMER_CURRENT), counter() - start);
    write(TIMER_INITIAL, 0);
    u64::from(ticks) * counter_hz / cycles
}

pub fn set_timer(nanoseconds: Option<u64>) {
    let timer = TIMER_KIND.wait();
    let ticks = nanoseconds.map(|time| {
        ((u128::from(time.min(MAX_TIMER_NANOSECONDS)) * u128::from(timer.rate)) >> 32) as u64 + 1
    });
    if timer.uses_deadline {
        // SAFETY: CPUID lists the register.
        unsafe { write_msr(TSC_DEADLINE, ticks.map_or(0, |ticks| counter() + ticks)) };
    } else {
        write(TIMER_INITIAL, ticks.map_or(0, |ticks| ticks.try_into().unwrap_or(u32::MAX)));
    }
}

pub fn acknowledge(vector: u32) {
    cpu::note(match vector {
        SPURIOUS_VECTOR => return,
        TIMER_VECTOR => Wakes::TIMER,
        PEER_VECTOR => Wakes::PEER,
        _ => Wakes::NODE,
    });
    write(END_OF_INTERRUPT, 0);
}

/// The APIC id.
pub fn hardware_id() -> u64 {
    enable();
    (if is_x2apic() { read(ID) } else { read(ID) >> 24 }).into()
}

pub fn send_interrupt(hardware_id: u64) {
    send(hardware_id as u32, PEER_VECTOR as u8);
}

pub fn ring_linux() {
    let doorbell = link::control().doorbell.load(Relaxed);
    send((doorbell >> 32) as u32, doorbell as u8);
}

fn send(destination: u32, vector: u8) {
    const ASSERT: u32 = 1 << 14;
    const PENDING: u32 = 1 << 12;

    order_before_msr_write();
    let command = ASSERT | u32::from(vector);
    if is_x2apic() {
        // SAFETY: a fixed interrupt has no effect on this core's state.
        unsafe { write_msr(0x800 + COMMAND / 16, u64::from(destination) << 32 | u64::from(command)) };
    } else {
        while read(COMMAND) & PENDING != 0 {
            core::hint::spin_loop();
        }
        write(COMMAND_HIGH, destination << 24);
        write(COMMAND, command);
    }
}

/// Writes to the x2APIC and deadline registers do not wait for earlier stores.
fn order_before_msr_write() {
    // SAFETY: fences have no other effect.
    unsafe { asm!("mfence", "lfence", options(nostack)) };
}
