//! A machine of one core for host unit tests. Its physical addresses are the test's own pointers, and the
//! test plays Linux. It has no user mode: tests call the kernel as a thread would.

use std::alloc::{Layout, alloc_zeroed};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use skerry_abi::BLOCK_SIZE;
use skerry_abi::boot::{CONTROL_OFFSET, Control, IMAGE_OFFSET};
use skerry_abi::message::Message;

use super::ArchitectureCall;
pub use crate::call_numbers::X86_64 as CALL_NAMES;
use crate::cpu::{self, Cpu};
use crate::link;
use crate::memory::{Frames, Physical, frames};
use crate::user::{CloneArguments, CoreNotes, Trap};

pub const NAME: &str = "fake";
pub const ELF_MACHINE: u16 = 0xfa;
pub const AUDIT_ARCH: u32 = 0xc000_00fa;
pub const RED_ZONE: u64 = 0;
pub const DIRECT_MAP: u64 = 0;

static TIME: AtomicU64 = AtomicU64::new(1);
static SENT: Mutex<Vec<Message>> = Mutex::new(Vec::new());

static CPU: LazyLock<&'static Cpu> = LazyLock::new(|| {
    let layout = Layout::from_size_align(2 * BLOCK_SIZE as usize, 8).unwrap();
    // SAFETY: the memory is zero and never freed, and a control area of zeros is valid.
    unsafe {
        let block = Physical((alloc_zeroed(layout) as u64).next_multiple_of(BLOCK_SIZE));
        link::connect(&*(block + CONTROL_OFFSET).pointer().cast::<Control>(), block + CONTROL_OFFSET);
        frames::add_block(block, IMAGE_OFFSET..BLOCK_SIZE);
    }
    link::control().clock.lines[0].scale.store(1 << 32, Relaxed);
    cpu::register(0)
});

/// The use of the machine, which tests take in turn. It has one block.
pub struct Machine(#[expect(dead_code)] MutexGuard<'static, ()>);

impl Machine {
    pub fn acquire() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let machine = Self(TURN.lock().unwrap_or_else(PoisonError::into_inner));
        LazyLock::force(&CPU);
        machine
    }

    /// The messages that the kernel has sent since the last call.
    pub fn take_messages(&self) -> Vec<Message> {
        std::mem::take(&mut SENT.lock().unwrap())
    }

    pub fn send(&self, message: Message) {
        assert!(link::push(&link::control().down, &message));
    }

    /// Writes to frames as Linux would. The kernel must have named them in a message.
    pub fn write_physical(&self, address: u64, bytes: &[u8]) {
        let block = link::clock_frame().start().0 / BLOCK_SIZE;
        assert!(address / BLOCK_SIZE == block && address % BLOCK_SIZE + bytes.len() as u64 <= BLOCK_SIZE);
        // SAFETY: the range lies in the block.
        unsafe { Physical(address).pointer().copy_from(bytes.as_ptr(), bytes.len()) };
    }

    pub fn advance(&self, nanoseconds: u64) {
        TIME.fetch_add(nanoseconds, Relaxed);
    }
}

pub mod entry {
    use crate::memory::{Access, Physical};

    const TABLE: u64 = 1 << 3;
    pub const BORROWED: u64 = 1 << 4;

    pub fn table(table: Physical) -> u64 {
        table.0 | TABLE
    }

    pub fn user(frame: Physical, access: Access, _level: u32) -> u64 {
        frame.0 | u64::from(access.bits())
    }

    pub fn is_leaf(value: u64, _level: u32) -> bool {
        value & TABLE == 0
    }

    pub fn target(value: u64) -> Physical {
        Physical(value & !0xfff)
    }

    pub fn access(value: u64) -> Access {
        Access::from_bits_truncate(value as u8)
    }
}

pub(crate) fn this_cpu() -> &'static Cpu {
    &CPU
}

pub fn ring_linux() {
    SENT.lock().unwrap().extend(std::iter::from_fn(|| link::pop(&link::control().up)));
}

pub fn counter() -> u64 {
    TIME.load(Relaxed)
}

pub fn hardware_id() -> u64 {
    0
}

pub fn halt() {}
pub fn relax() {}
pub fn send_interrupt(_: u64) {}
pub fn set_timer(_: Option<u64>) {}
pub fn prepare_root(_: &[AtomicU64; 512]) {}
pub unsafe fn load_root(_: Physical) {}
pub fn flush_tlb() {}
pub fn flush_page(_: u64) {}
pub fn publish_entries() {}
pub fn publish_code(_: &Frames) {}

pub unsafe fn run_user(_: &mut Context) -> Trap {
    panic!("the fake machine has no user mode")
}

pub fn architecture_call(_: [u64; 6]) -> ArchitectureCall {
    ArchitectureCall::Invalid
}

pub fn architecture_control(_: u32, _: u64) -> Option<ArchitectureCall> {
    None
}

pub fn auxiliary_vector() -> (&'static str, [u64; 3]) {
    (NAME, [0; 3])
}

pub fn core_notes(context: &Context) -> CoreNotes {
    CoreNotes { general: vec![context.instruction, context.stack], extended: Vec::new() }
}

pub fn clone_arguments([flags, stack, parent_tid, child_tid, thread_pointer, _]: [u64; 6]) -> CloneArguments {
    CloneArguments { flags, stack, parent_tid, child_tid, thread_pointer }
}

#[derive(Default)]
pub struct ExtendedRegisters {
    pub thread_pointer: u64,
}

impl ExtendedRegisters {
    pub fn initial(_: impl FnMut() -> u64) -> Self {
        Self::default()
    }

    pub fn save(&mut self) {}
    pub fn load(&self) {}
}

#[derive(Clone, Default)]
pub struct Context {
    pub call: (u32, [u64; 6]),
    pub result: Option<u64>,
    instruction: u64,
    stack: u64,
}

impl Context {
    pub fn new(instruction: u64, stack: u64) -> Self {
        Self { instruction, stack, ..Self::default() }
    }

    pub fn call(&self) -> (u32, [u64; 6]) {
        self.call
    }

    pub fn set_result(&mut self, value: u64) {
        self.result = Some(value);
    }

    pub fn repeat_call(&mut self) {
        self.instruction -= 1;
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.instruction
    }

    pub fn stack_pointer(&self) -> u64 {
        self.stack
    }

    pub fn set_stack_pointer(&mut self, value: u64) {
        self.stack = value;
    }
}

/// A frame holds the instruction pointer, the stack pointer and the mask.
pub mod signal_frame {
    use zerocopy::{FromBytes, IntoBytes};

    use super::Context;
    use crate::user::{Delivery, SignalStack, SignalState};

    pub fn build(context: &Context, delivery: &Delivery) -> (u64, Vec<u8>) {
        (
            delivery.stack_top - 24,
            [context.instruction, context.stack, delivery.saved.mask].as_bytes().to_vec(),
        )
    }

    pub fn enter(context: &mut Context, delivery: &Delivery, address: u64) {
        (context.instruction, context.stack) = (delivery.handler, address);
    }

    pub fn place(context: &Context) -> (u64, usize) {
        (context.stack, 24)
    }

    pub fn continuation(_: &[u8]) -> Option<(u64, usize)> {
        None
    }

    pub fn restore(context: &mut Context, frame: &[u8], _: &[u8]) -> Option<SignalState> {
        let [instruction, stack, mask] = <[u64; 3]>::read_from_bytes(frame).ok()?;
        (context.instruction, context.stack) = (instruction, stack);
        Some(SignalState { mask, stack: SignalStack::default() })
    }
}
