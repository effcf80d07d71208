//! The operator's interface: ioctls of `/dev/skerry`, and of the enclave descriptors that it makes.
//!
//! Pointers travel as `u64`, and text ends with a zero byte. A call with an `error` field explains a
//! failure there, with its cause and its fix. A list call fills at most `capacity` entries and sets
//! `count` to the number that exist.
//!
//! `/dev/skerry` polls readable once the pool has changed since this descriptor last listed its cores.
//! An enclave descriptor polls readable once the enclave has crashed.

use crate::boot::REASON_SIZE;
use crate::guest::EXIT_REASONS;
use crate::schema::ioctl;

abi! {
    constants {
        IOCTL_TYPE = 0xb9;
        NAME_SIZE = 128;
        /// System calls below this number are counted one by one.
        COUNTED_CALLS = 512;

        /// On any descriptor: the module's `ABI_VERSION`. This call never changes.
        IOCTL_VERSION = ioctl::<u64>(0);
        /// Take the pool from Linux: all that is asked, or nothing.
        IOCTL_RESERVE = ioctl::<Reserve>(1);
        /// List a `CoreInfo` for each core of the pool.
        IOCTL_LIST_CORES = ioctl::<List>(2);
        /// List a `BlockInfo` for each block of the pool.
        IOCTL_LIST_BLOCKS = ioctl::<List>(3);
        /// List an `EnclaveInfo` for each enclave, and for those that ended most recently.
        IOCTL_LIST_ENCLAVES = ioctl::<List>(4);
        /// List the bytes of the log of the enclave with this `id`.
        IOCTL_LIST_LOG = ioctl::<List>(5);
        /// List, as a `u64` for each system call number, the delegated calls of the enclave with this `id`.
        IOCTL_LIST_CALLS = ioctl::<List>(6);
        /// Boot an enclave and return its descriptor. Fails with `EBUSY` if the pool could meet the
        /// request once other enclaves have ended.
        IOCTL_CREATE = ioctl::<Create>(7);
        /// On an enclave: describe it.
        IOCTL_ENCLAVE_INFO = ioctl::<EnclaveInfo>(8);
        /// On an enclave: return the descriptor for the proxy of one new process. The argument is unused.
        /// The enclave ends when its own descriptor is closed, whatever proxies remain: they are killed.
        IOCTL_NEW_PROCESS = ioctl::<u64>(9);

        RESOURCE_FREE = 0;
        /// Held by an enclave.
        RESOURCE_USED = 1;
        /// On its way back: being wiped, or still referenced by Linux.
        RESOURCE_RETURNING = 2;
        /// A core that could not be stopped or started.
        RESOURCE_LOST = 3;

        ENCLAVE_RUNNING = 0;
        /// The co-kernel failed. Its cores are stopped and its proxies killed.
        ENCLAVE_CRASHED = 1;
        /// Only the record and the log remain. `reason` is not empty if the enclave had crashed.
        ENCLAVE_ENDED = 2;

        /// In `flags`: the kubelet granted the resources, and so accounts for them itself.
        ENCLAVE_FROM_KUBELET = 1;
        /// In `flags`: the co-kernel hosts a guest, and runs no process. However the guest ends, that is a crash.
        ENCLAVE_HOSTS_GUEST = 2;
        /// In `flags`, with `ENCLAVE_HOSTS_GUEST`: the monitor protects the guest from the node.
        ENCLAVE_SECURE = 4;

        /// In `Create.cpus` and `Create.nodes`: let the module choose.
        ANY = 0xffff_ffff;
    }

    struct Reserve {
        /// `core_count` Linux CPU numbers as `u32`, or 0 to let the module choose.
        cpus: u64,
        core_count: u32,
        block_count: u32,
        error: u8[REASON_SIZE],
    }

    struct List {
        id: u64,
        entries: u64,
        capacity: u32,
        count: u32,
    }

    /// A physical core. An enclave runs on its first hardware thread, and the others stay parked.
    struct CoreInfo {
        /// The Linux number of its first hardware thread.
        cpu: u32,
        node: u32,
        threads: u32,
        state: u32,
        /// The enclave that holds it, or held it if it is returning.
        enclave: u64,
        /// Why it is lost.
        reason: u8[REASON_SIZE],
    }

    struct BlockInfo {
        address: u64,
        node: u32,
        state: u32,
        /// The enclave that holds it, or held it if it is returning.
        enclave: u64,
    }

    struct EnclaveInfo {
        /// Never 0, and never used twice while the module is loaded.
        id: u64,
        name: u8[NAME_SIZE],
        state: u32,
        flags: u32,
        core_count: u32,
        block_count: u32,
        /// `CLOCK_REALTIME` nanoseconds.
        started: u64,
        kernel_bytes: u64,
        free_bytes: u64,
        busy_nanoseconds: u64,
        delegated_calls: u64,
        mirror_faults: u64,
        /// Frames that the co-kernel has freed and Linux still references.
        quarantined_frames: u64,
        oom_kills: u64,
        /// A guest's exits, by the `EXIT_` constants.
        exits: u64[EXIT_REASONS],
        reason: u8[REASON_SIZE],
    }

    struct Create {
        name: u8[NAME_SIZE],
        flags: u32,
        core_count: u32,
        block_count: u32,
        filter_length: u32,
        /// For each core, its Linux CPU number or `ANY`, as `u32`.
        cpus: u64,
        /// For each block, its NUMA node or `ANY`, as `u32`.
        nodes: u64,
        /// The container's seccomp filter, as `filter_length` times `FilterInstruction`.
        filter: u64,
        image: u64,
        image_size: u64,
        error: u8[REASON_SIZE],
    }
}
