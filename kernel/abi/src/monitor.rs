//! Calls to the EL2 monitor on arm64.
//!
//! They are SMCCC fast calls in the vendor hypervisor range, made with `smc`, which the monitor traps.
//! Firmware answers `MONITOR_NOT_SUPPORTED` to all of them, which is how Linux learns that there is no
//! monitor. The function is in x0 and the arguments follow. Results start at x0, which is negative on
//! failure. Every register from x4 on is preserved, unless a call says otherwise.
//!
//! An enclave is named by its VMID. Its stage 2 maps its blocks at their own addresses, and
//! otherwise only the pages that Linux shares with it.
//! From an enclave, only `MONITOR_RING`, the calls for its guest and PSCI's `CPU_OFF` are allowed.
//!
//! A guest has a stage 2 and a VMID of its own, and one vCPU on each core that asks for one. The monitor
//! keeps a vCPU's general registers, and shows the enclave only those that an exit is about.
//!
//! A guest whose memory is donated is *secure*. Nobody else can reach that memory, choose where its vCPUs
//! start, or make them take an exception. It calls the monitor itself with `hvc` and the `SECURE_` functions.
//! A digest or a key travels in four registers, as little-endian words.

use crate::schema::ioctl;

abi! {
    constants {
        /// Returns `MONITOR_MAGIC`, and `ABI_VERSION` in x1. x2 is 1 if guests can be secure. x3 counts Linux's
        /// stores to donated memory, and its first load from each large page of that.
        MONITOR_PROBE = 0xc600_5c00;
        /// Makes an enclave with an empty stage 2, whose doorbell is SPI x1 of the distributor at x2.
        /// Returns its VMID.
        MONITOR_CREATE = 0xc600_5c01;
        /// Grants enclave x1 the block at x2, which no enclave holds.
        MONITOR_GRANT = 0xc600_5c02;
        /// Starts the core with the affinity x2, which is off, in enclave x1. It enters at x3, in one of
        /// the enclave's blocks, as PSCI's `CPU_ON` would start it at EL1 with the context x4.
        MONITOR_START = 0xc600_5c03;
        /// Empties the stage 2 of enclave x1, so that each of its cores faults and is turned off. The
        /// caller wakes the cores that sleep, with an interrupt.
        MONITOR_RECALL = 0xc600_5c04;
        /// Returns 1 if the monitor has stopped enclave x1 for what it did, and otherwise 0. Then x1 is
        /// the syndrome, x2 the physical address that it touched, and x3 its program counter. The
        /// monitor rings the doorbell when it stops an enclave.
        MONITOR_VIOLATION = 0xc600_5c05;
        /// Forgets enclave x1, whose cores have all left it, and whose donations have all been reclaimed.
        MONITOR_DESTROY = 0xc600_5c06;
        /// From an enclave: raises its doorbell in Linux.
        MONITOR_RING = 0xc600_5c07;
        /// Lets enclave x1 use the page at x2 too, or the large page if x3 is 1. It has no part of that yet.
        MONITOR_SHARE = 0xc600_5c08;
        /// Takes that back, given the same arguments.
        MONITOR_UNSHARE = 0xc600_5c09;
        /// From an enclave: shows its guest the large page at x2, of its own blocks, at the address x1.
        /// A secure guest takes such pages only in its window.
        MONITOR_MAP_GUEST = 0xc600_5c0a;
        /// From an enclave: resets this core's vCPU, to start at x1 with the context x2 and the affinity x3.
        /// A secure guest's vCPU must be waiting to start, and starts where the guest has said.
        MONITOR_RESET_VCPU = 0xc600_5c0b;
        /// From an enclave: runs this core's vCPU until it exits. x1 is a `RESUME_` constant, and x2 its value.
        /// If x3 is 1, the maintenance interrupt comes when the list registers run low. x5 to x8 are those
        /// registers, in and out.
        ///
        /// Returns the syndrome, or 0 for an interrupt. After a call, x1 to x4 are the guest's x0 to x3.
        /// After an abort, x1 is the guest's address. After a write to that or to a system register, x2 is the value.
        MONITOR_RUN_VCPU = 0xc600_5c0c;
        /// Shows the guest of enclave x1 the page at x3, at the address x2, which is above all its memory. x4 has
        /// the `SHOW_` flags.
        MONITOR_SHOW_GUEST = 0xc600_5c0d;
        /// Takes away the page that the guest of enclave x1 is shown at x2, or the large page if x3 is 1.
        MONITOR_HIDE_GUEST = 0xc600_5c0e;
        /// From an enclave: gives its guest, at the address x1, the x3 bytes at x2. Those are large pages of one
        /// of its blocks, which nobody else has been shown. The guest has no memory yet, or only donations.
        MONITOR_DONATE = 0xc600_5c0f;
        /// From an enclave: measures its secure guest's kernel and device tree, and lets the first vCPU start.
        /// The guest's memory is fixed from here on.
        MONITOR_LAUNCH = 0xc600_5c10;
        /// Ends enclave x1, whose cores have all left it. Wipes one large page that it has donated, and gives that
        /// back to Linux. Returns 1, or 0 if there was none.
        MONITOR_RECLAIM = 0xc600_5c11;

        /// Replaces the guest's register, which starts as zeros, by the SHA-256 of it and the digest in x1 to x4.
        SECURE_EXTEND = 0xc600_5d00;
        /// Returns the digests of the kernel and the device tree and the platform's public key, in x1 to x12,
        /// and the `REPORT_` flags in x13.
        SECURE_DESCRIBE = 0xc600_5d01;
        /// Returns the register in x1 to x4, and in x5 to x12 the platform's Ed25519 signature of: `REPORT_MAGIC`,
        /// the flags, the digests of the kernel and the device tree, the register, and the digest given in x1 to x4.
        SECURE_SIGN = 0xc600_5d02;
        /// "SKERRYR1" in little-endian order.
        REPORT_MAGIC = 0x3152_5952_5245_4b53;
        /// The key is an emulator's.
        REPORT_DEVELOPMENT_KEY = 1;
        /// On a secure guest's `/dev/skerry-attest`: make one of the `SECURE_` calls.
        IOCTL_SECURE_CALL = ioctl::<SecureCall>(56);

        SHOW_LARGE = 1;
        SHOW_WRITABLE = 2;

        /// The vCPU goes on where it was.
        RESUME_AS_IT_WAS = 0;
        /// The instruction of the last exit is done. If it reads or calls, its result is the value.
        RESUME_DONE = 1;
        /// The instruction of the last exit is undefined.
        RESUME_UNDEFINED = 2;
        LIST_REGISTERS = 4;

        /// "SKERRYM" in little-endian order.
        MONITOR_MAGIC = 0x004d_5952_5245_4b53;

        // Failures. A call returns them negated.
        MONITOR_NOT_SUPPORTED = 1;
        MONITOR_INVALID = 2;
        /// The caller may not do that, or may not have that memory.
        MONITOR_DENIED = 3;
        /// The core is on, or the enclave still has cores.
        MONITOR_BUSY = 4;
        MONITOR_NO_ROOM = 6;
    }

    /// The registers from x0 on, in and out.
    struct SecureCall {
        x: u64[14],
    }
}
