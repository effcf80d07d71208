//! Registers in a core file: Linux's `struct user_regs_struct`, and the XSAVE area.

use alloc::vec;

use super::context::{Context, Registers};
use super::extended::{DESCRIPTION, LEGACY_SIZE, VectorState, layout};
use super::registers::{FS_BASE, OTHER_GS_BASE, read_msr};
use super::setup::{USER_CODE, USER_DATA};
use crate::user::CoreNotes;

const NT_PRFPREG: u32 = 2;
const NT_X86_XSTATE: u32 = 0x202;

/// The notes of the running thread.
pub fn core_notes(context: &Context) -> CoreNotes {
    const NO_CALL: u64 = !0;

    let Registers { r8_to_r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, rflags } = context.registers;
    let [r8, r9, r10, r11, r12, r13, r14, r15] = r8_to_r15;
    // SAFETY: both registers exist.
    let (fs_base, gs_base) = unsafe { (read_msr(FS_BASE), read_msr(OTHER_GS_BASE)) };
    let mut general = vec![r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, NO_CALL];
    general.extend([rip, USER_CODE.into(), rflags, rsp, USER_DATA.into(), fs_base, gs_base, 0, 0, 0, 0]);

    let mut area = VectorState::running().bytes().to_vec();
    let legacy = area[..LEGACY_SIZE].to_vec();
    area[DESCRIPTION..][..8].copy_from_slice(&layout().features.to_le_bytes());
    CoreNotes { general, extended: vec![(NT_PRFPREG, legacy), (NT_X86_XSTATE, area)] }
}
