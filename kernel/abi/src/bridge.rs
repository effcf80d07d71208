//! The bridge, over which `skerry.ko` in a guest and on its node call each other, for XEMEM.
//!
//! It is the device in `BRIDGE_SLOT`, and exists once the guest has joined a group. The guest writes the address
//! of a `Mailbox` to `BRIDGE_MAILBOX`, once and in one store. After each call and each answer it writes 0 to
//! `QueueNotify`, and the node raises `BRIDGE_MAIL`. The node trusts nothing that the guest writes.
//!
//! A window that crosses the bridge has a *lender*, who finds its frames, and a *borrower*. Frames are always
//! named by the guest's addresses: its own lie in its memory, and the node's in the *aperture*. The guest chooses
//! the *keys* of windows and processes, and uses none twice. A result is not negative, or else a negated error number.

use core::sync::atomic::AtomicU32;

use crate::guest::MAX_GUEST_DEVICES;

abi! {
    constants {
        BRIDGE_SLOT = MAX_GUEST_DEVICES - 1;
        BRIDGE_MAILBOX = 0;
        /// In `InterruptStatus`: a box has changed.
        BRIDGE_MAIL = 1;
        /// In `InterruptStatus`: the group has a new name, and a lookup has asked to hear of that.
        BRIDGE_NEWS = 2;

        /// The aperture starts at the first multiple of its size above the guest's memory.
        APERTURE_SIZE = 512 << 30;

        /// The boxes of one direction. The first half is for prompt calls, which so never wait behind others.
        BRIDGE_BOXES = 16;
        BRIDGE_BODY_SIZE = 2024;
        /// The node ends a guest that takes longer over a prompt call, or whose late answers add up to that.
        BRIDGE_PROMPT_SECONDS = 10;

        // Prompt calls. A guest answers them without a call of its own.
        /// From a lender: stop using the `BridgeRange`.
        BRIDGE_WITHDRAW = 1;
        /// From the node: signal the segment whose key is the body.
        BRIDGE_SIGNAL = 2;
        BRIDGE_LAST_PROMPT = 15;

        /// From a borrower: fill in a `BridgeFinding`, and return the number of runs. `EBUSY` asks for another try.
        BRIDGE_FIND = 16;
        /// From a guest: it no longer uses the window whose key is the body.
        BRIDGE_CLOSE = 17;
        /// From a guest: make the call of `/dev/xpmem` that a `BridgeRequest` describes.
        BRIDGE_IOCTL = 18;
        /// From a guest: the process whose key is the body gives up all it has.
        BRIDGE_LEAVE = 19;

        BRIDGE_RUNS = 62;
        BRIDGE_GROUPS = 456;
    }

    struct BridgeBox {
        /// The caller counts this up after the rest of the call.
        asked: AtomicU32,
        /// The other end makes this equal after the rest of the answer.
        answered: AtomicU32,
        kind: u16,
        /// While this is not 0, the caller watches `answered` and needs no interrupt.
        watching: u16,
        /// The bytes of the body that travel, each way.
        size: u32,
        result: u64,
        body: u8[BRIDGE_BODY_SIZE],
    }

    /// It is aligned to its size, and starts as zeros.
    struct Mailbox {
        from_guest: BridgeBox[BRIDGE_BOXES],
        from_node: BridgeBox[BRIDGE_BOXES],
    }

    /// Addresses of a window, which are the exporter's.
    struct BridgeRange {
        window: u64,
        start: u64,
        end: u64,
    }

    /// Adjacent frames at adjacent addresses. They last until they are withdrawn.
    struct BridgeRun {
        address: u64,
        frames: u64,
        size: u64,
        writable: u64,
    }

    struct BridgeFinding {
        /// No run reaches out of this.
        range: BridgeRange,
        /// The first run holds this, and each other starts where the one before ends.
        address: u64,
        runs: BridgeRun[BRIDGE_RUNS],
    }

    /// A process exists on the node from its first request on. Some calls differ from their ioctls:
    ///
    /// - An attachment is lent, and not mapped. Its `address` comes back as the start of the window, and the
    ///   result is the kind of access.
    /// - A lookup never waits. Any `milliseconds` but 0 ask for `BRIDGE_NEWS`.
    /// - A list's `entries` is the index of the first that is wanted. They come back in `more` without their
    ///   owners, and the result is their number.
    struct BridgeRequest {
        process: u64,
        /// The key of a new segment, which is that of its window too, or of a new attachment.
        window: u64,
        command: u32,
        /// The caller's effective ids.
        user: u32,
        group: u32,
        group_count: u32,
        argument: u64[16],
        /// Its other groups.
        more: u32[BRIDGE_GROUPS],
    }
}

const _: () = assert!(size_of::<Mailbox>() == 64 << 10);
const _: () = assert!(size_of::<BridgeFinding>() as u64 <= BRIDGE_BODY_SIZE);
const _: () = assert!(size_of::<BridgeRequest>() as u64 <= BRIDGE_BODY_SIZE);
