//! Resource limits on what is local. Linux enforces the others on the proxy.

use alloc::sync::Arc;

use linux_raw_sys::general::{
    RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_MEMLOCK, RLIMIT_SIGPENDING, RLIMIT_STACK,
};
use skerry_abi::proxy::RESOURCE_LIMITS;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::memory::SpaceLimits;
use crate::process::Process;

pub const UNLIMITED: u64 = u64::MAX;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Limit {
    pub soft: u64,
    pub hard: u64,
}

#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Limits([Limit; RESOURCE_LIMITS as usize]);

impl Default for Limits {
    fn default() -> Self {
        Self([Limit { soft: UNLIMITED, hard: UNLIMITED }; _])
    }
}

impl Limits {
    pub fn is_local(resource: u32) -> bool {
        matches!(resource, RLIMIT_AS | RLIMIT_CPU | RLIMIT_DATA | RLIMIT_SIGPENDING | RLIMIT_STACK)
    }

    /// Whether both sides need it: Linux counts the pages that it pins against this one.
    pub fn is_shared(resource: u32) -> bool {
        resource == RLIMIT_MEMLOCK
    }

    pub fn get(&self, resource: u32) -> Limit {
        self.0[resource as usize]
    }

    pub fn set(&mut self, resource: u32, limit: Limit) {
        self.0[resource as usize] = limit;
    }
}

impl SpaceLimits {
    /// The limit on locked memory depends on a capability too, so each call that locks sets it.
    fn adopt(&mut self, limits: &Limits) {
        let soft = |resource| limits.get(resource).soft;
        (self.stack, self.total, self.data) = (soft(RLIMIT_STACK), soft(RLIMIT_AS), soft(RLIMIT_DATA));
    }
}

impl Process {
    /// Puts the process's limits into effect.
    pub fn apply_limits(self: &Arc<Self>) {
        let limits = self.limits.lock().clone();
        self.space().lock().limits.adopt(&limits);
        self.limit_cpu_time(limits.get(RLIMIT_CPU));
    }
}
