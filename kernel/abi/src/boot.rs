//! How `skerry.ko` starts a co-kernel, and the memory that the two share from then on.
//!
//! The module copies the image to `IMAGE_OFFSET` of the enclave's first block and fills in the
//! `Control` area at `CONTROL_OFFSET`. Everything else in every block is zero.
//!
//! It then starts one core at the image's first byte, in kernel mode with interrupts masked and no
//! stack. Physical addresses of the first block are valid as they are. Cores have an index, from 0.
//!
//! - On x86-64 the core is in long mode on a four-level identity map, with the local APIC untouched
//!   since INIT. `rdi` holds the block's address, and `rsi` the index.
//! - On arm64 the core is as PSCI leaves it: at EL1 or EL2, with its MMU off and the index in `x0`. The
//!   module has cleaned the image, over all its `memory_size`, to the point of coherency. It has also
//!   woken the core's redistributor, and enabled there only the `ARM64_` interrupts below, in group 1.
//!
//! When that core has sent `UP_CORE_READY`, the module sends the other blocks, and then starts the
//! other cores in the same way. They share a boot stack, so it waits for each to report.

use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::guest::GuestControl;
use crate::message::Ring;

abi! {
    constants {
        /// "SKERRYCK" in little-endian order.
        IMAGE_MAGIC = 0x4b43_5952_5245_4b53;
        /// Where the control area lies in the first block.
        CONTROL_OFFSET = 256 << 10;
        /// Where the image lies in the first block.
        IMAGE_OFFSET = 512 << 10;
        /// The most cores that one enclave can hold.
        MAX_ENCLAVE_CORES = 1024;
        /// The longest seccomp filter, in instructions. Linux has the same limit.
        MAX_FILTER_LENGTH = 4096;
        LOG_SIZE = 32 << 10;
        REASON_SIZE = 256;
        /// The x86-64 vector that the module sends to a core after it has queued a message.
        X86_DOORBELL_VECTOR = 0xf0;
        /// In `Control.platform_flags`: Linux runs the local APICs in x2APIC mode.
        PLATFORM_X2APIC = 1;
        /// In `Control.platform_flags`: the CPU can fault on a lock that spans two cache lines.
        PLATFORM_SPLIT_LOCK = 8;
        /// The arm64 SGI that the module sends to a core after it has queued a message.
        ARM64_DOORBELL_SGI = 0;
        /// The SGI with which an enclave's cores interrupt each other.
        ARM64_PEER_SGI = 1;
        /// The numbers that the Base System Architecture gives the virtual timer and the GIC's maintenance.
        ARM64_TIMER_PPI = 27;
        ARM64_MAINTENANCE_PPI = 25;
        /// In `Control.platform_flags`: the enclave runs under the monitor, and rings Linux through it.
        PLATFORM_MONITOR = 2;
        /// In `Control.platform_flags`: PSCI is called with `hvc`, not `smc`.
        PLATFORM_PSCI_HVC = 4;
    }

    /// The start of a co-kernel image.
    struct ImageHeader {
        /// A jump over this header.
        jump: u64,
        magic: u64,
        abi_version: u32,
        /// The ELF machine number of the architecture.
        machine: u32,
        /// The length of the image file.
        file_size: u64,
        /// The bytes that the image occupies when it runs.
        memory_size: u64,
    }

    /// A line that converts the cycle counter to time:
    /// `monotonic + ((now - counter) * scale >> 32)` nanoseconds, in 128-bit arithmetic.
    struct ClockLine {
        counter: AtomicU64,
        monotonic: AtomicU64,
        scale: AtomicU64,
        /// What to add to the monotonic clock for `CLOCK_REALTIME`, `CLOCK_BOOTTIME` and `CLOCK_TAI`.
        realtime_offset: AtomicU64,
        boottime_offset: AtomicU64,
        tai_offset: AtomicU64,
    }

    /// Linux's clocks. Programs map this page, so it holds nothing else.
    ///
    /// The module fills the line that is not current, and then increments `generation`. A reader takes
    /// `lines[generation % 2]` and retries if `generation` has moved, so it never waits for the writer.
    /// Successive lines never make the monotonic clock step back.
    struct ClockPage {
        generation: AtomicU64,
        lines: ClockLine[2],
        padding: u64[499],
    }

    /// One instruction of classic BPF, laid out as Linux's `struct sock_filter`.
    #[derive(Clone, Copy, Debug)]
    struct FilterInstruction {
        code: u16,
        if_true: u8,
        if_false: u8,
        operand: u32,
    }

    /// What the module and a co-kernel share. Plain fields do not change after the first core starts.
    struct Control {
        clock: ClockPage,
        /// Messages to Linux. The co-kernel rings the doorbell after it has queued one.
        up: Ring,
        /// Messages to the co-kernel.
        down: Ring,
        guest: GuestControl,
        /// The frequency of the cycle counter.
        counter_hz: u64,
        /// The frequency of the local timer before any divider, or 0 if the co-kernel must measure it.
        timer_hz: u64,
        platform_flags: u64,
        /// The physical address of the local APIC, or of the GIC's distributor.
        interrupt_controller: u64,
        /// On arm64, `AT_HWCAP` and `AT_HWCAP2` as Linux gives them.
        capabilities: u64[2],
        /// The doorbell into Linux. On x86-64: the vector, with the APIC id in the upper half.
        /// On arm64: the interrupt id of an SPI.
        /// Linux may move the interrupt, so the co-kernel reads this for every ring.
        doorbell: AtomicU64,
        /// Entropy from Linux, for this enclave alone.
        seed: u8[32],
        /// The container's seccomp filter. A length of 0 means that it has none.
        filter_length: u64,
        filter: FilterInstruction[MAX_FILTER_LENGTH],
        /// Set, and followed by the doorbell, when the co-kernel has panicked and `reason` is written.
        panicked: AtomicU32,
        /// Set, and followed by a doorbell for each core, to make arm64 cores turn themselves off.
        stopping: AtomicU32,
        reason: AtomicU8[REASON_SIZE],
        /// The token of the last `DOWN_WITHDRAW` or `DOWN_HOLD` that has been carried out. Tokens count up.
        /// They are not answered in the other ring, whose reader may be the one who waits.
        acknowledged: AtomicU64,
        /// Bytes of the grant that the co-kernel uses for itself: image, tables and heap.
        kernel_bytes: AtomicU64,
        /// Bytes of the grant that are free.
        free_bytes: AtomicU64,
        /// For each core, the nanoseconds that it has spent on threads, in the upper 63 bits. While the
        /// lowest bit is set the core is busy, and those bits hold the monotonic clock less that time.
        busy: AtomicU64[MAX_ENCLAVE_CORES],
        /// The bytes logged so far. Byte `n` is at `log[n % LOG_SIZE]`.
        log_length: AtomicU64,
        log: AtomicU8[LOG_SIZE],
    }
}

const _: () = assert!(size_of::<ClockPage>() == 4096);
const _: () = assert!(size_of::<Control>() as u64 <= IMAGE_OFFSET - CONTROL_OFFSET);
