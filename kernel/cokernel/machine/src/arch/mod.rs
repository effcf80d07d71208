//! The one interface to the CPU. Each architecture provides the names below, and nothing outside this
//! directory asks which one it is. Host unit tests run on `fake`.

#[cfg_attr(not(target_os = "none"), path = "fake/mod.rs")]
#[cfg_attr(all(target_os = "none", target_arch = "x86_64"), path = "x86_64/mod.rs")]
#[cfg_attr(all(target_os = "none", target_arch = "aarch64"), path = "aarch64/mod.rs")]
mod selected;

// What the kernel above may use: Linux's ABI on this architecture.
pub use selected::{AUDIT_ARCH, CALL_NAMES, Context, ELF_MACHINE, NAME, RED_ZONE, signal_frame};
pub use selected::{architecture_call, architecture_control, auxiliary_vector, clone_arguments, core_notes};
// Translation tables, TLBs and caches.
pub(crate) use selected::{DIRECT_MAP, entry, flush_page, flush_tlb, load_root, prepare_root};
pub(crate) use selected::{publish_code, publish_entries};
// Cores, interrupts and time.
pub(crate) use selected::{
    counter, halt, hardware_id, relax, ring_linux, send_interrupt, set_timer, this_cpu,
};
// User mode.
pub(crate) use selected::{ExtendedRegisters, run_user};
// Booting and failing.
#[cfg(target_os = "none")]
pub use selected::provoke_fault;
#[cfg(target_os = "none")]
pub(crate) use selected::{
    IMAGE_MAP, catch_faults, frame_pointer, start_core, stop, switch_stack, use_kernel_tables,
};
// Guests.
#[cfg(target_os = "none")]
pub(crate) use selected::hosting;
// The test's view of the fake machine.
#[cfg(not(target_os = "none"))]
pub use selected::Machine;

/// The outcome of a call, or of an option of `prctl`, that only this architecture has.
pub enum ArchitectureCall {
    Value(u64),
    /// Store `value` at `address` in the program's memory.
    Store {
        address: u64,
        value: u64,
    },
    NotPermitted,
    Invalid,
}
