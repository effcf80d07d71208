//! An enclave that hosts a guest: the machine that the guest sees, and the back ends' way into it.
//!
//! The co-kernel keeps the start of the first block. The rest of the grant, in the order of its blocks, is
//! the guest's memory. The first `GUEST_LOW_MEMORY` bytes of it lie at guest address 0, and the others from
//! `GUEST_HIGH_MEMORY` on. vCPU `n` owns core `n`, and has the APIC id `n`, or the affinity
//! `n / 16 << 8 | n % 16`.
//!
//! A secure guest's first `GUEST_WINDOW_SIZE` bytes lie at `GUEST_WINDOW` instead, and the others follow from 0.
//! Once it has started, the node can reach only those.
//!
//! The back ends get a *guest descriptor*, whose `mmap` offsets count the bytes of the guest's memory. They
//! load a kernel, open a *device descriptor* for each slot that they fill, and start the guest. A slot is a
//! virtio-mmio device. The VMM serves `QueueNotify`, `InterruptStatus` and `InterruptACK` itself, and passes
//! on every other access, one at a time.
//!
//! A device descriptor polls readable while it has an event. When the enclave stops, every descriptor polls
//! `POLLHUP`, every call fails with `ESRCH`, and a touch of the memory raises `SIGBUS`.

use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::schema::ioctl;

abi! {
    constants {
        /// An I/O APIC names its destination in eight bits, and 255 means all.
        MAX_GUEST_CORES = 255;
        MAX_GUEST_DEVICES = 16;

        GUEST_LOW_MEMORY = 3 << 30;
        GUEST_HIGH_MEMORY = 4 << 30;
        /// The registers of slot `n` are at `GUEST_DEVICES + n * GUEST_DEVICE_SIZE`.
        GUEST_DEVICES = 0xd000_0000;
        GUEST_DEVICE_SIZE = 0x1000;
        /// Slot `n` raises the I/O APIC's pin, or the SPI, `GUEST_FIRST_INTERRUPT + n`, on an edge.
        GUEST_FIRST_INTERRUPT = 8;

        /// Where a secure guest shares memory with its devices.
        GUEST_WINDOW = 0xe000_0000;
        GUEST_WINDOW_SIZE = 16 << 20;

        /// The local APICs are always in x2APIC mode. There is no PIC, PIT, RTC or PCI.
        GUEST_X86_IO_APIC = 0xfec0_0000;
        /// As much of an 8250 as `earlycon` needs. Its lines go to the enclave's log.
        GUEST_X86_CONSOLE_PORT = 0x3f8;
        /// ACPI's sleep control and status register. Any sleep state turns the guest off.
        GUEST_X86_SLEEP_PORT = 0x600;
        /// ACPI's reset register.
        GUEST_X86_RESET_PORT = 0x601;

        /// A GICv3 without an ITS. Each vCPU has 128 KiB of redistributor. PSCI is called with `hvc`.
        GUEST_ARM64_DISTRIBUTOR = 0xc000_0000;
        GUEST_ARM64_REDISTRIBUTORS = 0xc010_0000;
        /// As much of a PL011 as `earlycon` needs.
        GUEST_ARM64_CONSOLE = 0xc001_0000;
        /// Where the device tree and the kernel's Image are loaded. Linux takes 0 for no device tree.
        GUEST_ARM64_TREE = 2 << 20;
        GUEST_ARM64_KERNEL = 4 << 20;

        /// On an enclave that hosts a guest: return its one guest descriptor. The argument is unused.
        IOCTL_OPEN_GUEST = ioctl::<u64>(48);
        /// On a guest: describe it.
        IOCTL_GUEST_INFO = ioctl::<GuestInfo>(49);
        /// On a guest that has not started: return the descriptor of the slot that the argument points at, which is
        /// not the bridge's.
        IOCTL_OPEN_DEVICE = ioctl::<u64>(50);
        /// On a guest: start its first vCPU, once.
        IOCTL_START_GUEST = ioctl::<GuestStart>(51);
        /// On a device: take what has happened since the last call, which may be nothing. It never waits.
        IOCTL_DEVICE_EVENT = ioctl::<DeviceEvent>(52);
        /// On a device: finish the access of the last event. The argument points at the value that was read.
        IOCTL_DEVICE_ANSWER = ioctl::<u64>(53);
        /// On a device: set the bits that the argument points at in `InterruptStatus`, and interrupt the guest.
        IOCTL_DEVICE_INTERRUPT = ioctl::<u64>(54);

        ACCESS_NONE = 0;
        ACCESS_READ = 1;
        ACCESS_WRITE = 2;

        // Why a vCPU has left the guest.
        /// The guest's timer is due.
        EXIT_TIMER = 0;
        /// Another vCPU has sent it an interrupt.
        EXIT_PEER_INTERRUPT = 1;
        /// The node has interrupted it, for a device.
        EXIT_NODE_INTERRUPT = 2;
        /// It has become able to take an interrupt that was waiting.
        EXIT_INTERRUPT_WINDOW = 3;
        /// It has used its interrupt controller or its timer.
        EXIT_INTERRUPT_CONTROLLER = 4;
        /// It has used another model-specific or system register, or asked what the CPU is.
        EXIT_REGISTER = 5;
        EXIT_PORT = 6;
        /// It has used the registers of a device that lie in its address space.
        EXIT_DEVICE = 7;
        /// It has touched any other address that is not mapped.
        EXIT_NESTED_PAGE_FAULT = 8;
        EXIT_HYPERCALL = 9;
        EXIT_OTHER = 10;
        /// Room for the reasons, so that a `VcpuLine` is whole cache lines.
        EXIT_REASONS = 15;

        /// In `VcpuLine.translations`: the core is in the guest.
        TRANSLATIONS_IN_USE = 1;
        /// In `VcpuLine.translations`: the module has removed some, which the core must forget before it enters again.
        TRANSLATIONS_STALE = 2;
    }

    #[derive(Clone, Copy, Debug, Default)]
    struct GuestInfo {
        /// A multiple of 2 MiB.
        memory_size: u64,
        core_count: u64,
        /// 1 for a secure guest.
        secure: u64,
    }

    /// On x86-64 the vCPU starts by Linux's 32-bit boot protocol: in flat protected mode, with `argument` in
    /// `esi`. On arm64 it starts at EL1 with its MMU off, and `argument` in `x0`.
    #[derive(Clone, Copy, Debug, Default)]
    struct GuestStart {
        entry: u64,
        argument: u64,
    }

    /// The guest chooses every field.
    #[derive(Clone, Copy, Debug, Default)]
    struct DeviceEvent {
        /// One bit for each queue that has been notified. Queues from 63 on share the last bit.
        queues: u64,
        /// Unless this is `ACCESS_NONE`, a vCPU waits for `IOCTL_DEVICE_ANSWER`, after a write too.
        access: u32,
        /// 1, 2, 4 or 8 bytes.
        size: u32,
        /// From the start of the slot.
        offset: u64,
        value: u64,
    }

    /// What the module and the VMM share about one slot.
    struct DeviceLine {
        /// The VMM rings Linux only for a bit that was clear, and the module clears them only for a back end.
        /// So a guest cannot interrupt the node faster than its back ends work.
        queues: AtomicU64,
        /// `InterruptStatus`.
        causes: AtomicU32,
        /// The core that the guest has routed the slot's interrupt to.
        target: AtomicU32,
        /// Set by the VMM after the four fields below, and cleared by the module after `value`.
        access: AtomicU32,
        /// The core that waits for the answer.
        asker: AtomicU32,
        size: AtomicU32,
        offset: AtomicU32,
        value: AtomicU64,
        padding: u64[11],
    }

    /// What the module and the VMM share about one vCPU.
    struct VcpuLine {
        /// By reason.
        exits: AtomicU64[EXIT_REASONS],
        /// For x86-64, where no core can empty the TLB of another.
        translations: AtomicU64,
    }

    /// The part of `Control` that concerns a guest.
    struct GuestControl {
        devices: DeviceLine[MAX_GUEST_DEVICES],
        vcpus: VcpuLine[MAX_GUEST_CORES],
        /// The bytes of the first block that the co-kernel keeps, or 0 if the enclave hosts no guest.
        kept: u64,
        /// One bit for each slot that has a back end. Only the bridge can come once the guest has started.
        present: AtomicU32,
        /// One bit for each slot whose interrupt the VMM has yet to pass on.
        raised: AtomicU32,
        /// The guest's address of the aperture, which `bridge.rs` describes.
        aperture: u64,
        /// On x86-64, the module's nested table for it.
        aperture_table: u64,
        /// 1 for a secure guest.
        secure: u64,
        padding: u64[11],
        /// Set while a core is in VMX operation, where it ignores INIT. After `Control.stopping`, an NMI ends that.
        in_vmx: AtomicU8[MAX_GUEST_CORES + 1],
    }
}
