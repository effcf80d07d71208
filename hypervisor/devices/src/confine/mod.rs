//! Gives up everything that serving the guest does not need.

mod arch;
mod seccomp;

use std::env::set_current_dir;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;

use anyhow::{Context, Result};
use virtiofsd::oslib::{fchdir, mount, move_mount, open_tree, umount2};
use vmm_sys_util::syscall::SyscallReturnCode;

pub use seccomp::filter_system_calls;

/// What it takes to act for any of the guest's users. They count only in this user namespace.
const CAPABILITIES: [&str; 7] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETFCAP", "SETGID", "SETUID"];

/// What the file server needs, now that the share is the root.
pub struct Share {
    /// `/proc/self/fd`, through which it reopens files.
    pub own_descriptors: File,
    pub descriptor_limit: u64,
}

/// Makes `share` the root and drops capabilities. Only threads that start later inherit the latter.
pub fn enter(share: &Path) -> Result<Share> {
    let descriptor_limit = raise_descriptor_limit().context("cannot raise the limit on open files")?;
    // Mounts still arrive from the parent's namespace, but none goes back.
    mount(None, "/", None, libc::MS_SLAVE | libc::MS_REC)
        .context("cannot change mounts; start this program as root of new user and mount namespaces")?;
    // In a tree of its own, ".." leads nowhere.
    let own_descriptors = copy_tree(c"/proc/self/fd", 0).context("cannot open /proc/self/fd")?;
    pivot_into(share).with_context(|| format!("cannot make {} the root", share.display()))?;
    drop_capabilities().context("cannot drop capabilities")?;
    Ok(Share { own_descriptors, descriptor_limit })
}

fn raise_descriptor_limit() -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid.
    SyscallReturnCode(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) }).into_result()?;
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: the pointer is valid.
    SyscallReturnCode(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }).into_result()?;
    Ok(limit.rlim_cur)
}

fn copy_tree(path: &std::ffi::CStr, flags: u32) -> io::Result<File> {
    let fd = open_tree(None, path, libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | flags)?;
    // SAFETY: the descriptor is new.
    Ok(unsafe { File::from_raw_fd(fd) })
}

fn pivot_into(share: &Path) -> io::Result<()> {
    set_current_dir(share)?;
    // Linux pivots only to a mount that this user namespace has made.
    let root = copy_tree(c".", libc::AT_RECURSIVE as u32)?;
    make_top_read_only(&root)?;
    move_mount(Some(&root), c"", None, c".", libc::MOVE_MOUNT_F_EMPTY_PATH)?;
    fchdir(root.as_raw_fd())?;
    // SAFETY: both paths are C strings.
    let result = unsafe { libc::syscall(libc::SYS_pivot_root, c".".as_ptr(), c".".as_ptr()) };
    SyscallReturnCode(result).into_result()?;
    // The old root now lies on top of the new one.
    umount2(".", libc::MNT_DETACH)?;
    set_current_dir("/")
}

/// The shim mounts onto names in the share's top folder, so the guest must not plant links there.
fn make_top_read_only(tree: &File) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, size) = (tree.as_raw_fd(), size_of_val(&change));
    // SAFETY: the path is a C string, and the size is that of the structure.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), libc::AT_EMPTY_PATH, &change, size)
    };
    SyscallReturnCode(result).into_empty_result()
}

fn drop_capabilities() -> capng::Result<()> {
    capng::clear(capng::Set::BOTH);
    capng::updatev(capng::Action::ADD, capng::Type::PERMITTED | capng::Type::EFFECTIVE, CAPABILITIES.into())?;
    capng::apply(capng::Set::BOTH)
}
