//! What a guest is on every architecture: memory, devices, a console, and vCPUs that are on or off.

use alloc::boxed::Box;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use skerry_abi::guest::{EXIT_NODE_INTERRUPT, EXIT_OTHER, EXIT_PEER_INTERRUPT, EXIT_TIMER, GuestStart};
use skerry_machine::cpu::{self, Wakes};
use skerry_machine::{SpinLock, link};

use crate::console::Console;
use crate::devices::Devices;
use crate::memory::Memory;

#[derive(Clone, Copy, Debug)]
pub enum Launch {
    Kernel(GuestStart),
    /// By a start-up IPI: in real mode, at this page.
    #[cfg_attr(target_arch = "aarch64", allow(dead_code))]
    Page(u8),
}

#[derive(Default)]
#[repr(align(128))]
struct Power {
    /// Whether the vCPU may go on from where it is. It is set only under the lock.
    running: AtomicBool,
    launch: SpinLock<Option<Launch>>,
}

pub struct Guest {
    pub memory: Memory,
    pub devices: Devices,
    pub console: SpinLock<Console>,
    power: Box<[Power]>,
}

impl Guest {
    pub fn new(memory: Memory, cores: usize) -> Self {
        let power = (0..cores).map(|_| Power::default()).collect();
        Self { memory, devices: Devices::default(), console: SpinLock::default(), power }
    }

    pub fn cores(&self) -> usize {
        self.power.len()
    }

    /// Starts a vCPU that is off. Returns whether it was.
    pub fn launch(&self, core: usize, launch: Launch) -> bool {
        let mut wanted = self.power[core].launch.lock();
        let off = wanted.is_none() && !self.is_running(core);
        if off {
            *wanted = Some(launch);
            kick(core);
        }
        off
    }

    pub fn turn_off(&self, core: usize) {
        let mut wanted = self.power[core].launch.lock();
        *wanted = None;
        self.power[core].running.store(false, Release);
        kick(core);
    }

    #[inline]
    pub fn is_running(&self, core: usize) -> bool {
        self.power[core].running.load(Acquire)
    }

    /// Sleeps until this core's vCPU is started. Devices may still send their interrupts here.
    pub fn await_launch(&self, core: usize, raise: impl Fn(usize)) -> Launch {
        loop {
            let mut wanted = self.power[core].launch.lock();
            if let Some(launch) = wanted.take() {
                self.power[core].running.store(true, Release);
                return launch;
            }
            drop(wanted);
            self.devices.take_raised(&raise);
            cpu::halt();
        }
    }
}

/// Makes another vCPU exit, and see what the caller has written. The caller's own has exited already.
pub fn kick(core: usize) {
    if core != cpu::current() {
        cpu::interrupt(core);
    }
}

#[inline]
pub fn count_exit(core: usize, reason: u64) {
    let count = &link::control().guest.vcpus[core].exits[reason as usize];
    count.store(count.load(Relaxed) + 1, Relaxed);
}

/// The reason for an exit by an interrupt. The node gets the blame whenever it may deserve it.
pub fn interrupt_reason(wakes: Wakes) -> u64 {
    [(Wakes::NODE, EXIT_NODE_INTERRUPT), (Wakes::TIMER, EXIT_TIMER), (Wakes::PEER, EXIT_PEER_INTERRUPT)]
        .into_iter()
        .find(|(wake, _)| wakes.contains(*wake))
        .map_or(EXIT_OTHER, |(_, reason)| reason)
}
