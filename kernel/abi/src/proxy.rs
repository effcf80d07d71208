//! The proxy's interface: ioctls of a process descriptor.
//!
//! The program is assumed to control its proxy, so the module trusts nothing that arrives here, and the
//! descriptor reaches the memory of one process and nothing more. Mapping it gives the mirror: the file
//! offset is the program's address.

use crate::device::List;
use crate::message::Message;
use crate::schema::ioctl;

abi! {
    constants {
        /// List the container's seccomp filter, as `FilterInstruction`.
        IOCTL_LIST_FILTER = ioctl::<List>(32);
        /// Start the process, once. The argument, by value, is a descriptor of its `Launch` record.
        /// A process that a fork or an exec has made needs none.
        IOCTL_LAUNCH = ioctl::<u64>(33);
        /// Answer the calling twin's last request, and wait for its next one.
        IOCTL_SERVE = ioctl::<Exchange>(34);
        /// Pass a signal in. The argument is a `Message` with the `thread` and `args` of `DOWN_SIGNAL`.
        IOCTL_SIGNAL = ioctl::<Message>(35);
        /// Pass in every signal that is sent to the process from now on. The argument is unused.
        IOCTL_PASS_SIGNALS = ioctl::<u64>(36);

        /// In `Launch.flags`: the container runs with `no_new_privs`.
        LAUNCH_NO_NEW_PRIVILEGES = 1;
        RESOURCE_LIMITS = 16;
        /// `SIGSTKFLT`, which Linux never raises. With `SI_KERNEL` it interrupts a twin's call.
        KICK_SIGNAL = 16;
    }

    struct Exchange {
        /// The result of the last request, if the twin has had one.
        result: u64,
        /// Its `flags` arrive as 0, and are the proxy's to use.
        request: Message,
    }

    /// The start of a launch record. Strings follow, each ended by a zero byte: the path of the
    /// executable, then the arguments, then the environment.
    struct Launch {
        flags: u32,
        reserved: u32,
        argument_count: u32,
        environment_count: u32,
        /// The real and effective user id, then the real and effective group id.
        ids: u32[4],
        /// The signals that the process inherits as ignored, and as blocked.
        ignored_signals: u64,
        blocked_signals: u64,
        /// The soft and the hard value of each resource limit, in Linux's order.
        limits: u64[2 * RESOURCE_LIMITS],
    }
}
