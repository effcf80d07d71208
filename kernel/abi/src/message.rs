//! The messages between a co-kernel and `skerry.ko`, and the two rings that carry them.
//!
//! Each ring is read in order, and the meaning of the messages relies on that. A request carries a
//! `token`, and is answered exactly once by a `DOWN_REPLY` with that token: also when its process has
//! gone, with `-ESRCH`. A request with token 0 gets no answer. `args[0]` of a reply is the result, or a
//! negated error number.
//!
//! A *twin* is the proxy thread that stands for one enclave thread. Requests for a twin name it by
//! `process` and `thread`, and it serves them in order. They may arrive before it first asks for work.
//! The *mirror* is the proxy's view of the program's memory, at the program's own addresses.

use core::sync::atomic::AtomicU64;

abi! {
    constants {
        RING_SLOTS = 512;

        /// In the `flags` of a request: queue the reply without interrupting a core.
        MESSAGE_QUIET = 1;
        /// In the `flags` of `UP_CALL`: `SIGTTIN`, or `SIGTTOU`, is neither blocked nor ignored, so a terminal may raise it.
        MESSAGE_STOP_ON_READ = 2;
        MESSAGE_STOP_ON_WRITE = 4;

        /// Core `core` is running, and has left the boot stack.
        UP_CORE_READY = 1;
        /// Request for a twin: make system call `number` with `args`. The result is `-CALL_NOT_STARTED`
        /// if an interruption came before the call began.
        UP_CALL = 2;
        /// Interrupt the twin's `UP_CALL` with this `token`, unless that has been answered.
        UP_INTERRUPT = 3;
        /// Request for a twin: start another twin, which inherits its credentials. The result is the
        /// thread id.
        UP_NEW_TWIN = 4;
        /// For a twin: end.
        UP_END_TWIN = 5;
        /// For a twin: end the process with exit code `args[0]` or, if `args[1]` is not 0, by that signal.
        /// If Linux then dumps core, the file consists of the `args[3]` `CorePart`s at `args[2]` in the mirror.
        UP_EXIT = 6;
        /// The grant has run out and `process` is the victim: count that, and kill its proxy.
        UP_OUT_OF_MEMORY = 7;
        /// Request for a twin: open the file at the path `args[0]` in the mirror for execution, as
        /// `execve` would. The reply is that of `UP_OPEN_MAPPED`.
        UP_OPEN_EXECUTABLE = 8;
        /// Request for a twin: take hold of descriptor `args[0]` for a private mapping, with `mmap`'s
        /// checks. The result is a file handle, `args[1]` the size and `args[2]` the `FILE_` flags.
        /// Opens that are sure to see the same contents get the same handle, and each needs a close.
        UP_OPEN_MAPPED = 9;
        /// Request: read `args[2]` bytes at offset `args[1]` of file `args[0]` to the physical address
        /// `args[3]`. The result is the bytes read, which are fewer only at the end of the file.
        UP_READ_FILE = 10;
        /// Drop one open of file `args[0]`.
        UP_CLOSE_FILE = 11;
        /// Answers the `DOWN_FAULT` with this `token`. If `args[2]` is 0 the access fails. Otherwise that
        /// many pages from the address `args[0]`, the faulting one among them, are the frames from the
        /// physical address `args[1]`. They are writable if `args[3]` is 1. Read-only frames may enter
        /// only a part of the mirror that can never become writable. A later `UP_REVOKE` wins.
        UP_LEND = 12;
        /// Unmap the addresses from `args[0]` up to `args[1]` in the mirror of `process`. That happens
        /// before any later request reaches a twin of the process, and soon even if none does.
        UP_REVOKE = 13;
        /// Make the addresses from `args[0]` up to `args[1]` one mapping of the mirror: writable if
        /// `args[2]` is 1, else read-only. That happens before any later request reaches a twin of the
        /// process. A new mirror is one writable mapping.
        UP_PROTECT = 14;
        /// The `args[1]` frames from the physical address `args[0]` were lent and have been revoked
        /// everywhere. Each comes back in a `DOWN_RETURN` when Linux has no reference to it left.
        UP_RECALL = 15;
        /// Request for a twin: let `/proc` show file `args[0]` as the executable, the addresses from
        /// `args[1]` up to `args[2]` as the command line, and from there to `args[3]` as the environment.
        /// The process is named after the string at `args[4]`.
        UP_DESCRIBE = 16;
        /// Request for a twin: fork the proxy, with the `clone` flags `args[1]` and its `parent_tid` in
        /// `args[2]`. The result is the child's pid. The child's mirror is empty, apart from the shared
        /// mappings that it inherits. Its `DOWN_LAUNCH`, or else a `DOWN_STILLBORN`, has `args[0]` as its
        /// token. The module gives the proxy the child's descriptor in `args[5]`.
        UP_FORK = 17;
        /// Request for a twin: execute the proxy anew, so that Linux does all that `execve` does outside
        /// memory. That ends the process, and a successor is announced as for `UP_FORK`. The module gives
        /// the proxy its own executable in `args[4]`, and the successor's descriptor in `args[5]`.
        UP_EXEC = 18;
        /// Request for a twin: stop the proxy by the signal `args[0]`, unless that is 0. Either way, the
        /// answer comes when the proxy may run.
        UP_STOP = 19;
        /// Request for a twin: `signalfd4` with the descriptor `args[0]`, the set `args[1]` and the flags
        /// `args[2]`. Reading it waits for `UP_PENDING`, and then fails with `CALL_READ_SIGNALS`.
        UP_SIGNAL_READER = 20;
        /// The signals that are now pending for `thread`, or for the whole `process` if that is 0, are `args[0]`.
        UP_PENDING = 21;
        /// Request: count those of the `args[1]` frames from the physical address `args[0]` that Linux
        /// still references. At most 512 frames. If it names a `process`, that one's revocations come first.
        UP_COUNT_PINNED = 22;
        /// Request: the frame at the address `args[0]` of a shared mapping in the proxy of `process`, for
        /// writing if `args[1]` is 1. The result is its physical address, and `args[1]` is 1 if it may be
        /// written. The co-kernel may use it until it answers a later `DOWN_WITHDRAW` for that address.
        UP_BORROW = 23;
        /// Request for a twin: write the device, the inode and the path of file `args[0]`, as a line of
        /// `/proc/PID/maps` has them, to the page at `args[1]` in the mirror. The result is the length.
        UP_NAME_FILE = 24;
        /// Unmap the addresses from `args[0]` up to `args[1]`, which lie outside the mirror, in the proxy
        /// of `process`. It is ordered as `UP_PROTECT` is.
        UP_UNMAP = 25;
        /// Request for a twin: give the proxy the handler `args[1]` and the flags `args[2]` for signal `args[0]`.
        /// The handler is `SIG_DFL`, `SIG_IGN` or `HANDLER_FORWARDS`.
        UP_SIGNAL_ACTION = 26;
        /// Request for a twin: fail with `EPERM` unless its credentials let it inspect the process `args[0]`.
        /// Its real ids count if `args[1]` is 1, and otherwise those for files.
        UP_MAY_INSPECT = 27;
        /// The `args[2]` pages from the address `args[0]` of `process` are the frames from the physical address
        /// `args[1]`, which are writable if `args[3]` is 1. Importers may have them as if they were lent.
        /// From now on `UP_REVOKE` is ordered only as `UP_PROTECT` is, and also takes pages from importers.
        UP_PUBLISH = 28;
        /// Request for a twin: do nothing. By the answer, all earlier changes to the mirror have been made.
        UP_SETTLE = 29;
        /// Request: like `UP_BORROW`, for an XEMEM attachment. The result is the number of `Imported` extents
        /// in the page at the physical address `args[2]`. The first has the address, and the others follow it.
        UP_IMPORT = 30;
        /// The guest has ended, or cannot start, for the reason in `Control.reason`.
        UP_GUEST_ENDED = 31;

        /// The block at the physical address `args[0]`, of NUMA node `args[1]`, joins the grant.
        DOWN_ADD_BLOCK = 64;
        /// A proxy has started as `process`, with the twin `thread` whose id is also its process id.
        /// File `args[0]`, of `args[1]` bytes, holds its `Launch` record. One that a fork or an exec has
        /// made has a `token` in place of a record.
        DOWN_LAUNCH = 65;
        /// Answers a request, and interrupts the `core` that the request named. After a long wait, an idle
        /// core takes that one's place if it is busy.
        DOWN_REPLY = 66;
        /// Linux touched the address `args[0]` in the mirror of `process`; it writes if `args[1]` is 1.
        /// If `args[2]` is 1 an importer did, and `UP_PUBLISH` for the page comes before the answer.
        DOWN_FAULT = 67;
        /// The `args[1]` frames from the physical address `args[0]` are free. No core is interrupted.
        DOWN_RETURN = 68;
        /// A signal for `thread`, or for the whole `process` if that is 0. `args` is the start of its
        /// `siginfo_t`. A signal that a call raised comes before the reply to that call.
        DOWN_SIGNAL = 69;
        /// The proxy of `process` has ended, and its mirror is empty. No process id is used twice.
        DOWN_PROCESS_GONE = 70;
        /// Linux is stopping or freezing the twin `thread`, or all of `process` if that is 0. Each thread
        /// concerned sends `UP_STOP` before it computes on.
        /// See `Control.acknowledged`.
        DOWN_HOLD = 71;
        /// The process with this `token` will never be launched.
        DOWN_STILLBORN = 72;
        /// Linux needs the frames back that `process` has borrowed from `args[0]` up to `args[1]`.
        /// See `Control.acknowledged`.
        DOWN_WITHDRAW = 73;
        /// Start the guest on `args[2]` cores. `args[0]` and `args[1]` are the fields of `GuestStart`.
        DOWN_START_GUEST = 74;

        /// In `args[1]` of a reply of `-ESRCH`: no twin had taken the request.
        NEVER_BEGUN = 1;
        /// Linux's `ERESTARTNOINTR`.
        CALL_NOT_STARTED = 513;
        /// The call reads a signal descriptor, which the co-kernel must do. `args[1]` of the reply is its set.
        CALL_READ_SIGNALS = 600;

        /// The signal interrupts the twin's call, and is passed in.
        HANDLER_FORWARDS = 2;

        /// The file lies on a `noexec` mount.
        FILE_NO_EXEC = 1;
        /// The file is `/dev/zero`. No handle was opened.
        FILE_ZERO = 2;
        /// The file is part of the image, so holding it open after its last use hinders nobody.
        FILE_OF_IMAGE = 4;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    struct Message {
        kind: u16,
        flags: u16,
        /// The index of the core that sent the message.
        core: u32,
        process: u32,
        thread: u32,
        token: u64,
        number: u64,
        args: u64[6],
    }

    /// Bytes of the mirror that go into a core file. Parts come in the order of their offsets, and the file
    /// has zeros between them.
    struct CorePart {
        offset: u64,
        address: u64,
        size: u64,
    }

    /// Adjacent frames of an attachment.
    struct Imported {
        address: u64,
        frames: u64,
        size: u64,
        writable: u64,
    }

    /// A `Message` in shared memory. Its reader copies it out before looking at it.
    struct Slot {
        words: AtomicU64[10],
    }

    /// A queue with one writer and one reader. Message `n` is in `slots[n % RING_SLOTS]`.
    ///
    /// Each side publishes its count with release order and reads the other's with acquire order.
    /// A writer that finds the ring full rings the reader's doorbell and waits.
    struct Ring {
        written: AtomicU64,
        writer_padding: u64[15],
        read: AtomicU64,
        reader_padding: u64[15],
        slots: Slot[RING_SLOTS],
    }
}

const _: () = assert!(size_of::<Slot>() == size_of::<Message>());
