//! Signal frames, laid out as Linux's `struct rt_sigframe` with the XSAVE area above it.

use alloc::vec;
use alloc::vec::Vec;
use core::mem::offset_of;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::context::{Context, Registers};
use super::extended::{DESCRIPTION, LEGACY_SIZE, VectorState, layout};
use super::setup::{USER_CODE, USER_DATA};
use super::trap::{DIRECTION_FLAG, RESUME_FLAG, TRAP_FLAG};
use crate::user::{Delivery, SignalStack, SignalState};

/// The marks at the XSAVE area's description and at its end.
const FIRST_MAGIC: u32 = 0x4650_5853;
const LAST_MAGIC: u32 = 0x4650_5845;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Frame {
    restorer: u64,
    flags: u64,
    link: u64,
    stack: SignalStack,
    registers: Registers,
    selectors: [u16; 4],
    error_code: u64,
    vector: u64,
    old_mask: u64,
    fault_address: u64,
    vector_state: u64,
    reserved: [u64; 8],
    mask: u64,
    info: [u64; 16],
}

pub fn largest_size() -> u64 {
    (size_of::<Frame>() + layout().size + 4 + 63 + 15 + 8) as u64
}

/// The address and the bytes of the frame that saves the running thread.
pub fn build(context: &Context, delivery: &Delivery) -> (u64, Vec<u8>) {
    /// The frame has XSAVE state and a valid SS.
    const FLAGS: u64 = 7;

    let size = layout().size;
    let vector_state = delivery.stack_top.wrapping_sub(size as u64 + 4) & !63;
    // As after a call: the stack is aligned to 16 once the return address is off it.
    let address = (vector_state.wrapping_sub(size_of::<Frame>() as u64) & !15).wrapping_sub(8);
    let frame = Frame {
        restorer: delivery.restorer,
        flags: FLAGS,
        link: 0,
        stack: delivery.saved.stack,
        registers: context.registers,
        selectors: [USER_CODE, 0, 0, USER_DATA],
        error_code: context.error_code,
        vector: context.vector,
        old_mask: delivery.saved.mask,
        fault_address: context.fault_address,
        vector_state,
        reserved: [0; 8],
        mask: delivery.saved.mask,
        info: delivery.info,
    };
    let offset = vector_state.wrapping_sub(address) as usize;
    let mut bytes = vec![0; offset + size + 4];
    bytes[..size_of::<Frame>()].copy_from_slice(frame.as_bytes());
    let area = &mut bytes[offset..];
    area[..size].copy_from_slice(VectorState::running().bytes());
    let description = [FIRST_MAGIC, size as u32 + 4, layout().features as u32, 0, size as u32];
    area[DESCRIPTION..][..20].copy_from_slice(description.as_bytes());
    // Marked as present, so that a handler's changes to the x87 and SSE registers take effect.
    area[LEGACY_SIZE] |= 3;
    area[size..].copy_from_slice(LAST_MAGIC.as_bytes());
    (address, bytes)
}

/// Sends the running thread into its handler, once the frame is written at `address`.
pub fn enter(context: &mut Context, delivery: &Delivery, address: u64) {
    let registers = &mut context.registers;
    registers.rdi = delivery.signal.into();
    registers.rsi = address + offset_of!(Frame, info) as u64;
    registers.rdx = address + offset_of!(Frame, flags) as u64;
    registers.rax = 0;
    registers.rsp = address;
    registers.rip = delivery.handler;
    registers.rflags &= !(DIRECTION_FLAG | TRAP_FLAG | RESUME_FLAG);
    VectorState::initial().load();
}

/// The address and the length of the frame that `rt_sigreturn` must read.
pub fn place(context: &Context) -> (u64, usize) {
    (context.registers.rsp.wrapping_sub(8), size_of::<Frame>())
}

/// The address and the length of the further state that such a frame points at.
pub fn continuation(frame: &[u8]) -> Option<(u64, usize)> {
    let address = Frame::read_from_bytes(frame).ok()?.vector_state;
    (address != 0).then_some((address, layout().size))
}

/// Restores the running thread, unless the frame is invalid.
pub fn restore(context: &mut Context, frame: &[u8], continuation: &[u8]) -> Option<SignalState> {
    let frame = Frame::read_from_bytes(frame).ok()?;
    let vector_state = match continuation.get(DESCRIPTION..DESCRIPTION + 4) {
        None => VectorState::initial(),
        Some(magic) if magic == FIRST_MAGIC.as_bytes() => VectorState::from_bytes(continuation)?,
        Some(_) => VectorState::from_bytes(&continuation[..LEGACY_SIZE])?,
    };
    vector_state.load();
    context.registers = frame.registers;
    Some(SignalState { mask: frame.mask, stack: frame.stack })
}
