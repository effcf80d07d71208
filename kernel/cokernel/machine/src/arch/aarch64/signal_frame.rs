//! Signal frames, laid out as Linux's `struct rt_sigframe`, with a frame record above it for unwinders.

use alloc::vec::Vec;
use core::mem::offset_of;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::context::{Context, Registers};
use super::extended::{NEON_VECTOR, VectorState, running_length};
use super::features;
use super::trap::BRANCH_TYPE;
use crate::user::{Delivery, SignalStack, SignalState};

/// The room for records, each of which starts with its magic number and its size.
const RECORDS_SIZE: usize = 4096;
const FPSIMD: u32 = 0x4650_8001;
const SYNDROME: u32 = 0x4553_5201;
const SVE: u32 = 0x5356_4501;
const FRAME_SIZE: usize = size_of::<Head>() + RECORDS_SIZE;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    info: [u64; 16],
    flags: u64,
    link: u64,
    stack: SignalStack,
    mask: u64,
    unused: [u64; 16],
    fault_address: u64,
    registers: Registers,
    padding: u64,
}

pub fn largest_size() -> u64 {
    FRAME_SIZE as u64 + 16 + 16
}

fn push_record<'a>(bytes: &mut Vec<u8>, magic: u32, parts: impl IntoIterator<Item = &'a [u8]>) {
    let start = bytes.len();
    bytes.extend_from_slice([magic, 0].as_bytes());
    parts.into_iter().for_each(|part| bytes.extend_from_slice(part));
    let size = (bytes.len() - start).next_multiple_of(16);
    bytes.resize(start + size, 0);
    bytes[start + 4..][..4].copy_from_slice((size as u32).as_bytes());
}

/// The address and the bytes of the frame that saves the running thread.
pub fn build(context: &Context, delivery: &Delivery) -> (u64, Vec<u8>) {
    let head = Head {
        info: delivery.info,
        flags: 0,
        link: 0,
        stack: delivery.saved.stack,
        mask: delivery.saved.mask,
        unused: [0; 16],
        fault_address: context.fault_address,
        registers: context.registers,
        padding: 0,
    };
    let state = VectorState::running();
    let mut bytes = Vec::with_capacity(FRAME_SIZE + 16);
    bytes.extend_from_slice(head.as_bytes());
    let neon = state.bytes.chunks(state.length).take(32).map(|vector| &vector[..NEON_VECTOR]);
    push_record(
        &mut bytes,
        FPSIMD,
        [state.status.as_bytes(), state.control.as_bytes()].into_iter().chain(neon),
    );
    if context.syndrome != 0 {
        push_record(&mut bytes, SYNDROME, [context.syndrome.as_bytes()]);
    }
    if features::has_sve() {
        push_record(&mut bytes, SVE, [(state.length as u64).as_bytes(), &state.bytes[..state.sve_size()]]);
    }
    bytes.resize(FRAME_SIZE, 0);
    bytes.extend_from_slice(context.registers.x[29..].as_bytes());
    ((delivery.stack_top & !15).wrapping_sub(bytes.len() as u64), bytes)
}

/// Sends the running thread into its handler, once the frame is written at `address`.
pub fn enter(context: &mut Context, delivery: &Delivery, address: u64) {
    let registers = &mut context.registers;
    registers.x[..3].copy_from_slice(&[
        delivery.signal.into(),
        address,
        address + offset_of!(Head, flags) as u64,
    ]);
    registers.x[29..].copy_from_slice(&[address + FRAME_SIZE as u64, delivery.restorer]);
    registers.sp = address;
    registers.pc = delivery.handler;
    registers.pstate &= !BRANCH_TYPE;
}

/// The address and the length of the frame that `rt_sigreturn` must read.
pub fn place(context: &Context) -> (u64, usize) {
    (context.registers.sp, FRAME_SIZE)
}

/// A frame holds all its state itself.
pub fn continuation(_: &[u8]) -> Option<(u64, usize)> {
    None
}

/// Restores the running thread, unless the frame is invalid.
pub fn restore(context: &mut Context, frame: &[u8], _: &[u8]) -> Option<SignalState> {
    /// The exception level, AArch32 and the four interrupt masks.
    const PRIVILEGED_STATE: u64 = 0x1f | 0xf << 6;

    let (head, mut records) = Head::read_from_prefix(frame).ok()?;
    if !context.registers.sp.is_multiple_of(16) || head.registers.pstate & PRIVILEGED_STATE != 0 {
        return None;
    }
    let mut state = VectorState::zeroed(running_length());
    let mut fpsimd = None;
    loop {
        let ([magic, size], _) = <[u32; 2]>::read_from_prefix(records).ok()?;
        if magic == 0 {
            break;
        }
        let (record, rest) =
            records.split_at_checked(size as usize).filter(|_| size >= 16 && size.is_multiple_of(16))?;
        match magic {
            FPSIMD => fpsimd = record.get(8..16 + 32 * NEON_VECTOR),
            SYNDROME => {}
            // A record without registers says that only the NEON parts are live.
            SVE if features::has_sve() && size == 16 => {}
            SVE if features::has_sve() && record[8..10] == *(state.length as u16).as_bytes() => {
                let size = state.sve_size();
                state.bytes[..size].copy_from_slice(record.get(16..16 + size)?);
            }
            _ => return None,
        }
        records = rest;
    }
    // A handler that changes a vector does so in this record, so it wins over the other.
    let ([status, control], neon) = <[u32; 2]>::read_from_prefix(fpsimd?).ok()?;
    (state.status, state.control) = (status, control);
    for (vector, low) in state.bytes.chunks_mut(state.length).zip(neon.chunks(NEON_VECTOR)) {
        vector[..NEON_VECTOR].copy_from_slice(low);
    }
    state.load();
    context.registers = head.registers;
    Some(SignalState { mask: head.mask, stack: head.stack })
}
