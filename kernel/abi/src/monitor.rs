//! Calls to the EL2 monitor on arm64.
//!
//! They are SMCCC fast calls in the vendor hypervisor range, made with `smc`, which the monitor traps.
//! Firmware answers `MONITOR_NOT_SUPPORTED` to all of them, which is how Linux learns that there is no
//! monitor. The function is in x0 and the arguments follow. Results start at x0, which is negative on
//! failure. Every register from x4 on is preserved.
//!
//! An enclave is named by its VMID. Its stage 2 maps its blocks at their own addresses, and
//! otherwise only the pages that Linux shares with it.
//! From an enclave, only `MONITOR_RING` and PSCI's `CPU_OFF` are allowed.

abi! {
    constants {
        /// Returns `MONITOR_MAGIC`, and `ABI_VERSION` in x1.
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
        /// Forgets enclave x1, whose cores have all left it.
        MONITOR_DESTROY = 0xc600_5c06;
        /// From an enclave: raises its doorbell in Linux.
        MONITOR_RING = 0xc600_5c07;
        /// Lets enclave x1 use the page at x2 too, or the large page if x3 is 1. It has no part of that yet.
        MONITOR_SHARE = 0xc600_5c08;
        /// Takes that back, given the same arguments.
        MONITOR_UNSHARE = 0xc600_5c09;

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
}
