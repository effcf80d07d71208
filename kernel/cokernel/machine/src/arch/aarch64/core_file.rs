//! Registers in a core file: Linux's `struct user_pt_regs` and `struct user_fpsimd_state`.

use alloc::vec;
use alloc::vec::Vec;

use zerocopy::IntoBytes;

use super::context::Context;
use super::extended::{NEON_VECTOR, VectorState};
use super::features;
use crate::user::CoreNotes;

const NT_PRFPREG: u32 = 2;
const NT_ARM_TLS: u32 = 0x401;
const NT_ARM_PAC_MASK: u32 = 0x406;
/// The bits of a pointer that hold its signature: those above the address and below bit 55.
const SIGNATURE: u64 = 0x7f << 48;

/// The notes of the running thread. Of each SVE vector they hold the NEON part.
pub fn core_notes(context: &Context) -> CoreNotes {
    let (registers, state) = (&context.registers, VectorState::running());
    let general = [&registers.x[..], &[registers.sp, registers.pc, registers.pstate]].concat();
    let vectors = state.bytes.chunks(state.length).take(32).flat_map(|vector| &vector[..NEON_VECTOR]);
    let neon: Vec<u8> = vectors.chain([state.status, state.control, 0, 0].as_bytes()).copied().collect();
    let mut extended = vec![(NT_PRFPREG, neon), (NT_ARM_TLS, read!("tpidr_el0").as_bytes().to_vec())];
    if features::has_pointer_authentication() {
        extended.push((NT_ARM_PAC_MASK, [SIGNATURE; 2].as_bytes().to_vec()));
    }
    CoreNotes { general, extended }
}
