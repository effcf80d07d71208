//! The enclave's cores, numbered from 0.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, fence};

use skerry_abi::boot::MAX_ENCLAVE_CORES;
use spin::Once;

use crate::memory::Translation;
use crate::{SpinLock, arch};

pub const MAX_CORES: usize = MAX_ENCLAVE_CORES as usize;

static CPUS: [Once<&'static Cpu>; MAX_CORES] = [const { Once::new() }; MAX_CORES];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Aligned so that no two cores' flags share a cache line.
#[repr(align(128))]
pub(crate) struct Cpu {
    pub index: usize,
    /// How the interrupt controller names this core.
    pub hardware_id: u64,
    /// The root table that the core has loaded, and the reference that keeps it alive.
    pub root: AtomicU64,
    pub translation: SpinLock<Option<Arc<Translation>>>,
    pub in_user_mode: AtomicBool,
    /// The core must flush its TLB before it next runs a program.
    pub stale_tlb: AtomicBool,
    /// It has cleared that flag, and not yet flushed.
    pub flushing: AtomicBool,
    /// The id of the `ExtendedState` that the registers hold.
    pub loaded_state: AtomicU64,
    /// The `Wakes` since the last `take_wakes`. Only this core touches them.
    wakes: AtomicU8,
}

/// Stands for a core until it has registered, since even waiting for the heap's lock asks for one.
#[cfg(target_os = "none")]
pub(crate) static BOOTING: Cpu = Cpu::new(0, 0);

impl Cpu {
    const fn new(index: usize, hardware_id: u64) -> Self {
        Self {
            index,
            hardware_id,
            root: AtomicU64::new(0),
            translation: SpinLock::new(None),
            in_user_mode: AtomicBool::new(false),
            stale_tlb: AtomicBool::new(false),
            flushing: AtomicBool::new(false),
            loaded_state: AtomicU64::new(0),
            wakes: AtomicU8::new(0),
        }
    }

    #[inline]
    pub fn flush_if_stale(&self) {
        if self.stale_tlb.load(SeqCst) {
            self.flushing.store(true, Relaxed);
            self.stale_tlb.store(false, SeqCst);
            // The flush must see every entry that was changed before the flag that we have just cleared.
            fence(SeqCst);
            arch::flush_tlb();
            self.flushing.store(false, Release);
        }
    }
}

/// What every wait and every long loop calls, since other cores and Linux may be waiting for this one.
pub fn relax() {
    arch::relax();
    arch::this_cpu().flush_if_stale();
}

pub(crate) fn register(index: usize) -> &'static Cpu {
    let cpu = Box::leak(Box::new(Cpu::new(index, arch::hardware_id())));
    CPUS[index].call_once(|| cpu);
    COUNT.fetch_max(index + 1, Release);
    cpu
}

pub(crate) fn all() -> impl Iterator<Item = &'static Cpu> {
    CPUS[..COUNT.load(Acquire)].iter().filter_map(|cpu| cpu.get().copied())
}

/// The index of the calling core.
#[inline]
pub fn current() -> usize {
    arch::this_cpu().index
}

/// Makes a core leave user mode or wake from `halt`. It sees all that the caller wrote before.
pub fn interrupt(index: usize) {
    if let Some(cpu) = CPUS[index].get() {
        arch::send_interrupt(cpu.hardware_id);
    }
}

bitflags::bitflags! {
    /// Who has interrupted a core.
    #[derive(Clone, Copy)]
    pub struct Wakes: u8 {
        const TIMER = 1;
        const PEER = 2;
        const NODE = 4;
    }
}

#[cfg(target_os = "none")]
pub(crate) fn note(wake: Wakes) {
    let wakes = &arch::this_cpu().wakes;
    wakes.store(wakes.load(Relaxed) | wake.bits(), Relaxed);
}

#[inline]
pub fn take_wakes() -> Wakes {
    Wakes::from_bits_retain(arch::this_cpu().wakes.swap(0, Relaxed))
}

/// Sleeps until an interrupt, or returns at once if one is pending.
pub fn halt() {
    arch::halt();
}

/// Interrupts this core after at most about that many nanoseconds, or cancels its timer.
pub fn set_timer(nanoseconds: Option<u64>) {
    arch::set_timer(nanoseconds);
}

/// Does nothing more, until the module takes the core back.
#[cfg(target_os = "none")]
pub fn stop() -> ! {
    loop {
        arch::stop();
    }
}
