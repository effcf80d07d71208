//! This core's VMX control structure (Intel SDM volume 3, appendices A and B).

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

use skerry_machine::hosting::{Pages, enter_vmx, host_tables, read_msr, write_msr};

use super::{bitmap, passed_through};
use crate::arch::x86_64::msr::EFER;

pub const ENTRY_CONTROLS: u64 = 0x4012;
pub const EXECUTION_CONTROLS: u64 = 0x4002;

/// The guest cannot have these as it likes: numeric errors, and the two bits that turn caches off.
pub const CR0_OWNED: u64 = 1 << 5 | 3 << 29;
/// Machine checks and VMX are on. Five levels, SMX, protection keys and shadow stacks are off.
pub const CR4_FORCED: u64 = 1 << 6 | 1 << 13;
const CR4_OWNED: u64 = CR4_FORCED | 1 << 12 | 1 << 14 | 7 << 22;

const FEATURE_CONTROL: u32 = 0x3a;
const BASIC: u32 = 0x480;
const TRANSLATION_FEATURES: u32 = 0x48c;

const NEEDS_MORE: &str =
    "its CPU's VMX lacks EPT, VPIDs or unrestricted guests. Use the kitten class, or another node";

unsafe extern "C" {
    safe static vmx_exit: [u8; 0];
}

pub fn read(field: u64) -> u64 {
    let value;
    // SAFETY: reading a field changes nothing.
    unsafe { asm!("vmread {}, {}", out(reg) value, in(reg) field, options(nostack, nomem)) };
    value
}

/// # Safety
///
/// The guest must stay confined, and the host's state true.
pub unsafe fn write(field: u64, value: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("vmwrite {}, {}", in(reg) field, in(reg) value, options(nostack, nomem)) };
}

fn capability(register: u32) -> u64 {
    // SAFETY: each is read only once an earlier one has announced it.
    unsafe { read_msr(register) }
}

/// A control with the bits that are `needed`, those that are `wanted` if the CPU has them, and those that it insists on.
fn control(register: u32, needed: u32, wanted: u32) -> Result<u64, &'static str> {
    let (forced, allowed) = (capability(register) as u32, (capability(register) >> 32) as u32);
    if needed & !allowed == 0 { Ok((forced | needed | wanted & allowed).into()) } else { Err(NEEDS_MORE) }
}

fn controls() -> Result<[(u64, u64); 5], &'static str> {
    // Only the "true" capabilities let a guest change CR3 without an exit.
    if capability(BASIC) >> 55 & 1 == 0 {
        return Err(NEEDS_MORE);
    }
    let controls = [
        // Interrupts and NMIs exit, and the guest's NMIs are its own.
        (0x4000, control(0x48d, 1 << 0 | 1 << 3 | 1 << 5, 0)?),
        // `mwait`, `rdpmc`, CR8, ports and `monitor` exit. There is a bitmap of registers, and a second control.
        (EXECUTION_CONTROLS, control(0x48e, 3 << 10 | 3 << 19 | 1 << 24 | 3 << 28 | 1 << 31, 0)?),
        // EPT, `rdtscp`, VPIDs, an exit for `wbinvd` and an unrestricted guest. Then `invpcid`.
        (0x401e, control(0x48b, 1 << 1 | 1 << 3 | 7 << 5, 1 << 12)?),
        // The host has 64 bits. The debug controls, the PAT and EFER are switched, both ways.
        (0x400c, control(0x48f, 1 << 2 | 1 << 9 | 15 << 18, 0)?),
        (ENTRY_CONTROLS, control(0x490, 1 << 2 | 3 << 14, 0)?),
    ];
    // Four levels, write-back tables, large pages, and both kinds of flush for all contexts.
    let needed = 1 << 6 | 1 << 14 | 1 << 16 | 1 << 20 | 1 << 26 | 1 << 32 | 1 << 42;
    if capability(TRANSLATION_FEATURES) & needed == needed { Ok(controls) } else { Err(NEEDS_MORE) }
}

fn host_state() -> impl Iterator<Item = (u64, u64)> {
    let (tables, cr0, cr3, cr4): (_, u64, u64, u64);
    tables = host_tables();
    // SAFETY: reading these has no effect. None changes while the core hosts a guest.
    unsafe {
        asm!("mov {}, cr0", "mov {}, cr3", "mov {}, cr4", out(reg) cr0, out(reg) cr3, out(reg) cr4, options(nomem, nostack))
    };
    let zero = [0x0c00, 0x0c06, 0x0c08, 0x0c0a, 0x4c00, 0x6c06, 0x6c10, 0x6c12];
    [
        (0x0c02, tables.code.into()),
        (0x0c04, tables.data.into()),
        (0x0c0c, tables.task.into()),
        (0x2c00, capability(0x277)),
        (0x2c02, capability(EFER)),
        (0x6c00, cr0),
        (0x6c02, cr3),
        (0x6c04, cr4),
        (0x6c08, tables.gs_base),
        (0x6c0a, tables.task_state),
        (0x6c0c, tables.descriptors),
        (0x6c0e, tables.gates),
        (0x6c16, vmx_exit.as_ptr() as u64),
    ]
    .into_iter()
    .chain(zero.map(|field| (field, 0)))
}

/// Starts VMX, and loads a structure that lacks only the guest's state.
pub fn create(nested_root: u64) -> Result<(), &'static str> {
    const LOCKED: u64 = 1;
    const VMX_ALLOWED: u64 = 1 << 2;
    const DISABLED: &str = "VMX is locked off. Enable it in the firmware, and build Linux with KVM_INTEL";

    let (controls, features) = (controls()?, capability(FEATURE_CONTROL));
    if features & (LOCKED | VMX_ALLOWED) == LOCKED {
        return Err(DISABLED);
    }
    let [region, structure] = [(); 2].map(|()| Pages::allocate(1));
    for page in [region, structure] {
        page.words()[0].store(capability(BASIC) & 0x7fff_ffff, Relaxed);
    }
    // 1 KiB for the reads of each range of registers, and then the same for writes.
    let reading = passed_through().map(|register| (register >> 31) * 0x2000 + (register & 0x1fff));
    let rest = [
        (0x0000, 1),
        (0x2004, bitmap(1, reading.flat_map(|bit| [bit, bit + 0x4000]))),
        (0x201a, nested_root | 3 << 3 | 6),
        (0x2800, u64::MAX),
        // A loop of debug exceptions or of alignment checks would never reach an instruction boundary.
        (0x4004, 1 << 1 | 1 << 17 | 1 << 18),
        (0x6000, CR0_OWNED),
        (0x6002, CR4_OWNED),
    ];
    // No page fault exits, no CR3 targets, no lists of registers, and a shadow of CR4 without our bits.
    let zero = [0x4006, 0x4008, 0x400a, 0x400e, 0x4010, 0x4014, 0x6006].map(|field| (field, 0));
    // SAFETY: the CPU and the firmware allow all this, and the pages are the CPU's for good.
    unsafe {
        if features & LOCKED == 0 {
            write_msr(FEATURE_CONTROL, features | LOCKED | VMX_ALLOWED);
        }
        if !enter_vmx(region) {
            return Err(DISABLED);
        }
        asm!("vmclear [{0}]", "vmptrld [{0}]", in(reg) &structure.address(), options(nostack));
        controls
            .into_iter()
            .chain(rest)
            .chain(zero)
            .chain(host_state())
            .for_each(|(field, value)| write(field, value));
    }
    Ok(())
}

/// Drops what the core remembers of any guest's translations.
pub fn flush() {
    const ALL_CONTEXTS: u64 = 2;

    // SAFETY: it only drops cached translations.
    unsafe {
        asm!("invept {0}, [{1}]", "invvpid {0}, [{1}]", in(reg) ALL_CONTEXTS, in(reg) &[0_u64; 2], options(nostack))
    };
}
