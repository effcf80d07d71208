//! Running a program's thread: its registers, and why it came back.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::arch;
pub use crate::arch::Context;
use crate::memory::{Access, Translation};

/// The signals that faults raise.
pub mod signals {
    pub const SIGILL: u8 = 4;
    pub const SIGTRAP: u8 = 5;
    pub const SIGBUS: u8 = 7;
    pub const SIGFPE: u8 = 8;
    pub const SIGSEGV: u8 = 11;
}

/// Why a thread left user mode.
#[derive(Clone, Copy, Debug)]
pub enum Trap {
    Call,
    /// An interrupt, or something else that the machine has served itself.
    Interrupt,
    PageFault {
        address: u64,
        access: Access,
    },
    /// A fault that Linux reports with this signal, `si_code` and `si_addr`.
    Exception {
        signal: u8,
        code: i32,
        address: u64,
    },
}

/// Runs the thread, whose extended state must be loaded, until it traps.
#[inline]
pub fn run(context: &mut Context, translation: &Arc<Translation>) -> Trap {
    let cpu = arch::this_cpu();
    translation.enter(cpu);
    // SAFETY: the core has loaded a live translation and flushed what was stale.
    let trap = unsafe { arch::run_user(context) };
    cpu.in_user_mode.store(false, Release);
    trap
}

/// The registers that the kernel never uses itself: vector state and thread pointers. They stay in the
/// core across traps, and move only when another thread runs.
pub struct ExtendedState {
    registers: arch::ExtendedRegisters,
    id: u64,
    last_core: Option<usize>,
}

impl ExtendedState {
    /// The state of a thread that has no program yet.
    pub fn initial() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self {
            registers: arch::ExtendedRegisters::initial(|| 0),
            id: NEXT_ID.fetch_add(1, Relaxed),
            last_core: None,
        }
    }

    /// A copy of the running thread's state, optionally with another thread pointer.
    pub fn inherited(thread_pointer: Option<u64>) -> Self {
        let mut state = Self::initial();
        state.save();
        if let Some(pointer) = thread_pointer {
            state.registers.thread_pointer = pointer;
        }
        state
    }

    /// Gives the running thread the state in which a program starts, with new keys if the CPU has any.
    pub fn reset_running(random: impl FnMut() -> u64) {
        arch::ExtendedRegisters::initial(random).load();
    }

    pub fn load(&mut self) {
        let cpu = arch::this_cpu();
        if cpu.loaded_state.load(Relaxed) != self.id || self.last_core != Some(cpu.index) {
            self.registers.load();
            cpu.loaded_state.store(self.id, Relaxed);
            self.last_core = Some(cpu.index);
        }
    }

    pub fn save(&mut self) {
        self.registers.save();
    }
}

/// Linux's `stack_t`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SignalStack {
    pub base: u64,
    pub flags: u32,
    pub padding: u32,
    pub size: u64,
}

/// What a signal frame saves besides the registers.
#[derive(Clone, Copy)]
pub struct SignalState {
    pub mask: u64,
    pub stack: SignalStack,
}

/// A call of a signal handler.
pub struct Delivery {
    pub signal: u8,
    pub info: [u64; 16],
    pub handler: u64,
    pub restorer: u64,
    /// The frame goes below this address.
    pub stack_top: u64,
    pub saved: SignalState,
}

/// A thread's registers, as the notes of an ELF core file have them.
pub struct CoreNotes {
    /// `elf_gregset_t`.
    pub general: Vec<u64>,
    /// The type and the contents of each further note.
    pub extended: Vec<(u32, Vec<u8>)>,
}

/// The arguments of `clone`, whose order differs between architectures.
pub struct CloneArguments {
    pub flags: u64,
    pub stack: u64,
    pub parent_tid: u64,
    pub child_tid: u64,
    pub thread_pointer: u64,
}
