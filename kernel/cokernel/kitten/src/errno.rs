//! Linux's error numbers.

use skerry_machine::memory::OutOfMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u32);

pub type Result<T = u64> = core::result::Result<T, Errno>;

macro_rules! errors {
    ($($name:ident)*) => { $(pub const $name: Errno = Errno(linux_raw_sys::errno::$name);)* };
}

errors!(E2BIG EACCES EAGAIN EBADF EBUSY EDEADLK EEXIST EFAULT EINTR EINVAL ELOOP ENAMETOOLONG ENODEV ENOENT);
errors!(ENOEXEC ENOMEM ENOSYS ENOTTY EOPNOTSUPP EOVERFLOW EPERM ESRCH ETIMEDOUT);

// A signal interrupted the call. Programs never see these.
/// Repeat the call, unless a handler without `SA_RESTART` runs.
pub const RESTART: Errno = Errno(512);
/// Repeat the call.
pub const RESTART_ALWAYS: Errno = Errno(skerry_abi::message::CALL_NOT_STARTED as u32);
/// Repeat the call, unless a handler runs.
pub const RESTART_UNHANDLED: Errno = Errno(514);

/// The call reads a signal descriptor.
pub const READ_SIGNALS: Errno = Errno(skerry_abi::message::CALL_READ_SIGNALS as u32);

/// The call has set the registers itself, or the thread has ended.
pub const NO_RESULT: Errno = Errno(u32::MAX);

impl Errno {
    /// Reads a return value in Linux's convention.
    pub fn check(value: u64) -> Result {
        if value > -4096_i64 as u64 { Err(Self(value.wrapping_neg() as u32)) } else { Ok(value) }
    }

    pub fn negated(self) -> u64 {
        u64::from(self.0).wrapping_neg()
    }
}

impl From<OutOfMemory> for Errno {
    fn from(_: OutOfMemory) -> Self {
        ENOMEM
    }
}

pub fn require(condition: bool, otherwise: Errno) -> Result<()> {
    if condition { Ok(()) } else { Err(otherwise) }
}
