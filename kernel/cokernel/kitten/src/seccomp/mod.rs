//! Seccomp. The container's filter and the program's own are evaluated here on every call, local or not.

mod bpf;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use linux_raw_sys::ptrace::*;
use skerry_abi::boot::FilterInstruction;
use skerry_machine::arch::AUDIT_ARCH;
use skerry_machine::link;

use crate::caller::Caller;
use crate::errno::{EINVAL, ENOMEM, ENOSYS, Errno, NO_RESULT, Result, require};
use crate::memory::ensure_kernel_memory;
use crate::signal::Info;

/// The most instructions in all of a thread's filters, each counted with 4 more, as in Linux.
const MAX_TOTAL_LENGTH: usize = 32768;
const CACHED_CALLS: usize = 512;

struct Stack {
    /// The oldest first.
    programs: Vec<Arc<bpf::Program>>,
    /// The calls that every program allows whatever their arguments.
    always_allowed: [u64; CACHED_CALLS / 64],
}

/// A thread's filters.
#[derive(Clone, Default)]
pub struct Filters(Option<Arc<Stack>>);

impl Filters {
    /// The container's filter, which the shim has compiled.
    pub fn of_container() -> Self {
        static FILTERS: spin::Once<Filters> = spin::Once::new();

        let control = link::control();
        let filters = FILTERS.call_once(|| match &control.filter[..control.filter_length as usize] {
            [] => Self::default(),
            code => Self::default().with(code).expect("the container's seccomp filter is not valid"),
        });
        filters.clone()
    }

    fn programs(&self) -> &[Arc<bpf::Program>] {
        self.0.as_ref().map_or(&[], |stack| &stack.programs)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// These filters and one more.
    pub fn with(&self, code: &[FilterInstruction]) -> Result<Self> {
        let program = bpf::Program::new(code).ok_or(EINVAL)?;
        let before: usize = self.programs().iter().map(|program| program.length() + 4).sum();
        require(before + program.length() <= MAX_TOTAL_LENGTH, ENOMEM)?;
        ensure_kernel_memory()?;
        let mut always_allowed = self.0.as_ref().map_or([!0; _], |stack| stack.always_allowed);
        for call in (0..CACHED_CALLS)
            .filter(|call| program.run(&[*call as u32, AUDIT_ARCH]) != Some(SECCOMP_RET_ALLOW))
        {
            always_allowed[call / 64] &= !(1 << (call % 64));
        }
        let programs = self.programs().iter().cloned().chain([Arc::new(program)]).collect();
        Ok(Self(Some(Arc::new(Stack { programs, always_allowed }))))
    }

    fn extends(&self, older: &Self) -> bool {
        let (ours, theirs) = (self.programs(), older.programs());
        ours.len() >= theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }

    #[inline]
    fn always_allow(&self, call: u32) -> bool {
        let is_set =
            |words: &[u64]| words.get(call as usize / 64).is_some_and(|word| word >> (call % 64) & 1 == 1);
        self.0.as_ref().is_none_or(|stack| is_set(&stack.always_allowed))
    }

    /// The most severe answer, and of equal ones the newest filter's.
    fn answer(&self, call: u32, address: u64, args: [u64; 6]) -> u32 {
        let [a, b, c, d, e, f] = args;
        let data: [u32; bpf::DATA_WORDS] =
            zerocopy::transmute!([u64::from(call) | u64::from(AUDIT_ARCH) << 32, address, a, b, c, d, e, f]);
        let answers = self.programs().iter().rev().filter_map(|program| program.run(&data));
        answers.min_by_key(|answer| (answer & SECCOMP_RET_ACTION_FULL) as i32).unwrap_or(SECCOMP_RET_ALLOW)
    }
}

impl Caller {
    /// `None` if the call may go ahead, and otherwise its result.
    #[inline]
    pub fn filter_call(&mut self, call: u32, args: [u64; 6]) -> Option<Result> {
        if self.thread.filters_changed.load(Relaxed) && self.thread.filters_changed.swap(false, Acquire) {
            self.filters = self.thread.filters.lock().clone();
        }
        if self.filters.always_allow(call) { None } else { self.run_filters(call, args) }
    }

    #[cold]
    fn run_filters(&mut self, call: u32, args: [u64; 6]) -> Option<Result> {
        let address = self.context.instruction_pointer();
        let answer = self.filters.answer(call, address, args);
        let data = answer & SECCOMP_RET_DATA;
        match answer & SECCOMP_RET_ACTION_FULL {
            SECCOMP_RET_ALLOW | SECCOMP_RET_LOG => return None,
            // Not as an error, which could be taken for one of the kernel's own restart codes.
            SECCOMP_RET_ERRNO => return Some(Ok(Errno(data.min(4095)).negated())),
            // There is neither a tracer nor a listener.
            SECCOMP_RET_TRACE | SECCOMP_RET_USER_NOTIF => return Some(Err(ENOSYS)),
            SECCOMP_RET_TRAP => self.force(Info::seccomp(data, address, call)),
            SECCOMP_RET_KILL_THREAD if self.process().threads.lock().len() > 1 => self.exit_code = Some(0),
            _ => self.die(Info::seccomp(data, address, call)),
        }
        Some(Err(NO_RESULT))
    }

    /// Gives a new thread the filters of the one that made it.
    pub fn inherit_filters(&self, parent: &Self) {
        let _threads = parent.process().threads.lock();
        let filters = parent.thread.filters.lock().clone();
        *self.thread.filters.lock() = filters;
    }

    /// Adds a filter to this thread, or to all. Fails with the id of a thread that has gone its own way.
    pub fn add_filter(&self, code: &[FilterInstruction], to_all: bool) -> Result<Option<u32>> {
        // The list's lock keeps threads from starting, and from changing their filters, meanwhile.
        let threads = self.process().threads.lock();
        let filters = self.thread.filters.lock().with(code)?;
        let mut affected = threads.values().filter(|thread| to_all || thread.id == self.thread.id);
        if let Some(diverged) = affected.clone().find(|thread| !filters.extends(&thread.filters.lock())) {
            return Ok(Some(diverged.id));
        }
        for thread in &mut affected {
            *thread.filters.lock() = filters.clone();
            thread.filters_changed.store(true, Release);
        }
        Ok(None)
    }
}
