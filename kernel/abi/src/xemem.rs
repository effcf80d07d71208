//! The ioctls of `/dev/xpmem`.
//!
//! The first seven are stock XPMEM's, with its numbers and layouts. Ids are positive. Text ends with a zero
//! byte, and a list call works as on `/dev/skerry`. A descriptor serves only the address space that opened
//! it, and gives any other `XPMEM_REOPEN`.

use crate::device::{List, NAME_SIZE};
use crate::schema::ioctl;

abi! {
    constants {
        /// Returns `XPMEM_STOCK_VERSION`.
        XPMEM_IOCTL_VERSION = 0x7800;
        XPMEM_IOCTL_MAKE = 0x7801;
        /// The argument points at the segment's id.
        XPMEM_IOCTL_REMOVE = 0x7802;
        XPMEM_IOCTL_GET = 0x7803;
        /// The argument points at the access id. Its attachments are unmapped.
        XPMEM_IOCTL_RELEASE = 0x7804;
        XPMEM_IOCTL_ATTACH = 0x7805;
        /// The argument points at an address in the attachment. An address that is not mapped is no error.
        XPMEM_IOCTL_DETACH = 0x7806;
        /// The stock library's hooks around `fork`, which have nothing to do here.
        XPMEM_IOCTL_FORK_BEGIN = 0x7807;
        XPMEM_IOCTL_FORK_END = 0x7808;

        XPMEM_STOCK_VERSION = 0x2_7004;
        /// The error number that tells a forked child to open the device again.
        XPMEM_REOPEN = 2004;
        XPMEM_READ_ONLY = 1;
        XPMEM_READ_WRITE = 2;
        XPMEM_PERMIT_MODE = 1;

        /// Fails with `EEXIST` if the group has a segment with that name or requested id.
        XEMEM_IOCTL_MAKE = ioctl::<XememMake>(64);
        /// Fails with `ENOENT` if there is no such segment after `milliseconds`, and with `EINTR` for a signal.
        XEMEM_IOCTL_LOOKUP = ioctl::<XememLookup>(65);
        /// Adds 1 to the segment's event descriptor. The argument points at an access id. Fails with `EINVAL`
        /// if the segment takes no signals.
        XEMEM_IOCTL_SIGNAL = ioctl::<u64>(66);
        /// List a `XememSegment` for each segment of the caller's group.
        XEMEM_IOCTL_LIST = ioctl::<List>(67);
        /// For co-kernels: attach within addresses that are set aside. They start at `address`, and are
        /// `XEMEM_SLACK` longer than `size` if `flags` is 1. With an `address` of 0 the arguments are only checked.
        /// The result is the kind of access.
        XEMEM_IOCTL_ATTACH_WITHIN = ioctl::<XpmemAttach>(68);

        /// With `CAP_SYS_ADMIN`: put a container in a group. That lasts as long as its cgroup. A process in
        /// no such cgroup shares with those of its own cgroup alone. Fails with `ESRCH` for an unknown
        /// process, and with `EOPNOTSUPP` if it is in the root of the cgroup v2 hierarchy.
        XEMEM_IOCTL_ADMIT = ioctl::<XememAdmit>(72);
        /// With `CAP_SYS_ADMIN`: list a `XememSegment` for each segment on the node.
        XEMEM_IOCTL_LIST_SEGMENTS = ioctl::<List>(73);
        /// With `CAP_SYS_ADMIN`: list a `XememAttachment` for each attachment whose segment still exists.
        XEMEM_IOCTL_LIST_ATTACHMENTS = ioctl::<List>(74);
        /// With `CAP_SYS_ADMIN`: list a `XememPins` for each container that has pages pinned.
        XEMEM_IOCTL_LIST_PINS = ioctl::<List>(75);
        /// With `CAP_SYS_ADMIN`: give a guest its bridge, unless it has it. Fails with `ESRCH` if the process or
        /// the guest is unknown, and with `ERANGE` if the CPU's addresses do not reach the aperture.
        XEMEM_IOCTL_JOIN = ioctl::<XememJoin>(76);
        /// The device's minor number in a guest. On the node it varies.
        XEMEM_GUEST_MINOR = 240;

        /// In `XememMake.flags`: the segment has memory. Without it the address and the size are ignored.
        XEMEM_MEMORY = 1;
        /// In `XememMake.flags`: the segment takes signals.
        XEMEM_SIGNAL = 2;
        /// In `XememMake.flags`: the segment gets the id that is asked for.
        XEMEM_REQUEST = 4;
        /// Ids from 1 to this can be asked for, and each group has its own.
        XEMEM_LAST_WELL_KNOWN = 31;
        XEMEM_NAME_SIZE = 64;
        XEMEM_GROUP_SIZE = 192;
        /// Room to give an attachment the same offset in a large page as its segment has.
        XEMEM_SLACK = 2 << 20;
        /// In `XememLookup.milliseconds`.
        XEMEM_FOR_EVER = 0xffff_ffff_ffff_ffff;
    }

    struct XpmemMake {
        address: u64,
        /// All ones mean the rest of the address space.
        size: u64,
        permit_type: u32,
        padding: u32,
        mode: u64,
        /// Out.
        segment: u64,
    }

    struct XpmemGet {
        segment: u64,
        flags: u32,
        permit_type: u32,
        permit_value: u64,
        /// Out.
        access: u64,
    }

    struct XpmemAttach {
        access: u64,
        offset: u64,
        size: u64,
        /// Where to attach, in place of what is there, or 0. Out: where it is.
        address: u64,
        /// The stock library passes its descriptor and no flags. Both are ignored.
        descriptor: u32,
        flags: u32,
    }

    struct XememMake {
        /// With `XEMEM_REQUEST`, its `segment` is the id that is asked for.
        stock: XpmemMake,
        flags: u32,
        /// With `XEMEM_SIGNAL`, an eventfd.
        events: u32,
        /// Empty for none.
        name: u8[XEMEM_NAME_SIZE],
    }

    struct XememLookup {
        name: u8[XEMEM_NAME_SIZE],
        milliseconds: u64,
        /// Out.
        segment: u64,
        /// Out.
        size: u64,
    }

    struct XememAdmit {
        /// A process of the container, in the caller's pid namespace.
        pid: u64,
        /// What listings call the container.
        container: u8[NAME_SIZE],
        /// Containers share if this is the same. It is not empty.
        group: u8[XEMEM_GROUP_SIZE],
    }

    struct XememJoin {
        /// A process in the caller's pid namespace. It stands for all of the guest's, which get its group and
        /// charge its cgroup.
        pid: u64,
        enclave: u64,
    }

    /// A process, and its place in the tree of enclaves. Only an operator's listing fills it in.
    struct XememHolder {
        /// Its id on the node. In an enclave, that of its proxy, and in a guest that of the `XememJoin`.
        pid: u64,
        /// The enclave that runs it, or 0 for the node's Linux.
        enclave: u64,
        container: u8[NAME_SIZE],
        group: u8[XEMEM_GROUP_SIZE],
    }

    struct XememSegment {
        id: u64,
        size: u64,
        flags: u32,
        mode: u32,
        /// The owner's ids.
        user: u32,
        group: u32,
        name: u8[XEMEM_NAME_SIZE],
        owner: XememHolder,
    }

    struct XememAttachment {
        /// A segment of the holder's group.
        segment: u64,
        offset: u64,
        size: u64,
        /// The bytes that have been resolved to frames, which are held for it.
        resident: u64,
        /// `XPMEM_READ_ONLY` or `XPMEM_READ_WRITE`.
        access: u64,
        holder: XememHolder,
    }

    /// Pages of Linux's that attachments hold. They count against the container that exports them.
    struct XememPins {
        bytes: u64,
        limit: u64,
        container: u8[NAME_SIZE],
    }
}
