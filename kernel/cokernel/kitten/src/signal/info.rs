//! The meaningful start of a `siginfo_t`.

use linux_raw_sys::general::{SI_KERNEL, SI_TIMER, SIGKILL, SIGSYS, SYS_SECCOMP};
use skerry_machine::arch::AUDIT_ARCH;

/// The signal and the error number, then the code, then the fields that depend on the code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Info([u64; 6]);

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl Info {
    fn new(signal: u32, code: i32, [first, second]: [u64; 2]) -> Self {
        Self([signal.into(), pair(code as u32, 0), first, second, 0, 0])
    }

    /// `None` if the words name no signal.
    pub fn from_words(words: [u64; 6]) -> Option<Self> {
        (1..=super::LAST).contains(&(words[0] as u32)).then_some(Self(words))
    }

    pub fn from_kernel(signal: u32) -> Self {
        Self::new(signal, SI_KERNEL as i32, [0, 0])
    }

    pub fn from_process(signal: u32, code: i32, pid: u32, uid: u32) -> Self {
        Self::new(signal, code, [pair(pid, uid), 0])
    }

    pub fn fault(signal: u32, code: i32, address: u64) -> Self {
        Self::new(signal, code, [address, 0])
    }

    pub fn timer(signal: u32, id: u32, value: u64) -> Self {
        Self::new(signal, SI_TIMER, [id.into(), value])
    }

    pub fn seccomp(data: u32, address: u64, call: u32) -> Self {
        let mut info = Self::new(SIGSYS, SYS_SECCOMP as i32, [address, pair(call, AUDIT_ARCH)]);
        info.0[0] = pair(SIGSYS, data);
        info
    }

    pub fn signal(&self) -> u32 {
        self.0[0] as u32
    }

    pub fn code(&self) -> i32 {
        self.0[1] as i32
    }

    /// The kernel's own `SIGKILL` ends even process 1.
    pub fn is_irresistible(&self) -> bool {
        self.signal() == SIGKILL && self.code() == SI_KERNEL as i32
    }

    pub fn timer_id(&self) -> Option<u32> {
        (self.code() == SI_TIMER).then_some(self.0[2] as u32)
    }

    pub fn set_overrun(&mut self, overrun: u32) {
        self.0[2] = pair(self.0[2] as u32, overrun);
    }

    /// The whole `siginfo_t`.
    pub fn expanded(&self) -> [u64; 16] {
        core::array::from_fn(|index| self.0.get(index).copied().unwrap_or(0))
    }
}
