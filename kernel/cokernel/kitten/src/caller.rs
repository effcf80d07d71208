//! A thread as it sees itself, and its life: run the program until it traps, serve the trap, repeat.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use linux_raw_sys::general::{BUS_ADRERR, SEGV_ACCERR, SEGV_MAPERR, SIGBUS, SIGSEGV};
use skerry_abi::message::{UP_END_TWIN, UP_EXIT};
use skerry_machine::clock;
use skerry_machine::user::{self, Context, ExtendedState, SignalStack, Trap};

use crate::dump::{self, Crash};
use crate::errno::Errno;
use crate::memory::{Access, AddressSpace, Fault};
use crate::process::Process;
use crate::seccomp::Filters;
use crate::signal::Info;
use crate::thread::{Life, Thread};
use crate::time::SECOND;
use crate::{calls, futex, host, sched};

/// What a new thread takes over from the one that makes it.
#[derive(Clone, Default)]
pub struct Inherited {
    /// The twin's real and effective user id, then its real and effective group id.
    pub ids: [u32; 4],
    /// See `host::spares`.
    pub lineage: u64,
    pub no_new_privileges: bool,
    /// The mode of `set_mempolicy`.
    pub memory_policy: u32,
    /// Its personality asks for programs at fixed addresses.
    pub fixed_layout: bool,
}

pub struct Caller {
    pub thread: Arc<Thread>,
    pub space: Arc<AddressSpace>,
    pub context: Context,
    pub inherited: Inherited,
    /// A copy of the thread's, so that calls take no lock for them.
    pub filters: Filters,
    pub permissions: calls::Permissions,
    pub signal_stack: SignalStack,
    /// The mask to go back to, after a call that waited under another.
    pub saved_mask: Option<u64>,
    /// How a signal interrupted the last call, until that is repeated or has failed.
    pub interruption: Option<Errno>,
    /// When an interrupted sleep would have ended, until that is repeated or a handler runs.
    pub sleep_deadline: Option<u64>,
    /// The word to clear and wake when the thread ends.
    pub clear_on_exit: u64,
    /// Set when the thread has asked to end.
    pub exit_code: Option<u8>,
    /// Set when the thread has ended its whole process, and so must tell Linux.
    ending: Option<Ending>,
    /// See `Process::presence`.
    _presence: Arc<()>,
}

/// How long the end of a process waits for its threads. One may be in a call that only the proxy's death ends.
const PATIENCE: u64 = SECOND;

#[derive(Clone, Copy)]
enum Ending {
    Code(u8),
    Signal,
}

/// Why a thread has stopped computing.
enum Need {
    End,
    Signals,
    Hold,
    Settle,
    Yield,
    Call,
    Page(u64, Access),
}

impl Caller {
    /// Adds `thread` to its process.
    pub fn new(thread: Arc<Thread>, context: Context, inherited: Inherited) -> Self {
        thread.process.threads.lock().insert(thread.id, thread.clone());
        Self {
            space: thread.process.space(),
            _presence: thread.process.presence.clone(),
            thread,
            context,
            inherited,
            filters: Filters::default(),
            permissions: calls::Permissions::default(),
            signal_stack: SignalStack::default(),
            saved_mask: None,
            interruption: None,
            sleep_deadline: None,
            clear_on_exit: 0,
            exit_code: None,
            ending: None,
        }
    }

    #[inline]
    pub fn process(&self) -> &Arc<Process> {
        &self.thread.process
    }

    pub fn start(self, state: ExtendedState) {
        self.thread.clone().start(state, self.live());
    }

    pub fn live(self) -> Life {
        Box::pin(self.run())
    }

    async fn run(mut self) {
        loop {
            match self.compute() {
                Need::End => return Box::pin(self.leave()).await,
                Need::Signals => Box::pin(self.take_signals()).await,
                Need::Hold => {
                    self.thread.held.store(false, SeqCst);
                    self.stop(0).await;
                }
                Need::Settle => Box::pin(self.settle()).await,
                Need::Yield => sched::yield_now().await,
                Need::Call => calls::serve(&mut self).await,
                Need::Page(address, access) => self.serve_fault(address, access).await,
            }
        }
    }

    /// Runs the program, and serves all that cannot block without going through a future.
    #[inline(never)]
    fn compute(&mut self) -> Need {
        while self.exit_code.is_none() {
            if self.thread.has_work() || self.interruption.is_some() {
                return if self.process().is_ending() { Need::End } else { Need::Signals };
            } else if self.thread.held.load(SeqCst) {
                return Need::Hold;
            } else if self.space.is_unsettled() {
                return Need::Settle;
            } else if sched::must_yield(&self.thread.placement) {
                return Need::Yield;
            }
            match user::run(&mut self.context, &self.space.translation) {
                Trap::Call if calls::serve_at_once(self) => {}
                Trap::Call => return Need::Call,
                Trap::Interrupt => sched::serve_events(),
                Trap::PageFault { address, access } => return Need::Page(address, access),
                Trap::Exception { signal, code, address } => {
                    self.force(Info::fault(signal.into(), code, address))
                }
            }
        }
        Need::End
    }

    async fn serve_fault(&mut self, address: u64, access: Access) {
        let (signal, code) = match self.space.with(|space| space.page(address, access).map(drop)).await {
            // Out of memory, the process has been killed.
            Ok(()) | Err(Fault::OutOfMemory) => return,
            Err(Fault::Unmapped) => (SIGSEGV, SEGV_MAPERR),
            Err(Fault::Denied) => (SIGSEGV, SEGV_ACCERR),
            Err(_) => (SIGBUS, BUS_ADRERR),
        };
        self.force(Info::fault(signal, code as i32, address));
    }

    /// Ends the whole process with an exit code.
    pub fn exit_process(&mut self, code: u8) {
        if self.process().end() {
            self.ending = Some(Ending::Code(code));
        }
    }

    /// Ends the whole process as killed by a signal.
    pub fn die(&mut self, info: Info) {
        let mut crash = self.thread.process.crash.lock();
        if self.process().end() {
            self.ending = Some(Ending::Signal);
            *crash = Some(Crash::new(info));
        }
    }

    /// The other threads need their twins to release their locks, and a core file needs their registers.
    async fn outlast_others(&self) {
        let deadline = clock::monotonic() + PATIENCE;
        while Arc::strong_count(&self.process().presence) > 2 && clock::monotonic() < deadline {
            sched::sleep_for(200_000).await;
        }
    }

    async fn leave(mut self) {
        let process = self.process().clone();
        let is_culprit = matches!(self.ending, Some(Ending::Signal));
        let is_dumped = process.crash.lock().as_mut().is_some_and(|crash| crash.witness(&self, is_culprit));
        let was_last = {
            let mut threads = process.threads.lock();
            threads.remove(&self.thread.id);
            process.past_runtime.fetch_add(self.thread.runtime(), Relaxed);
            threads.is_empty()
        };
        if let Some(code) = self.exit_code.filter(|_| was_last) {
            self.exit_process(code);
        }
        process.retarget(process.pending.set());
        // Other processes may share these words, so they are settled before Linux reports the end.
        futex::release_robust_list(&self).await;
        // A debugger finds the threads of a core file by this word.
        if self.clear_on_exit != 0 && !is_dumped && self.space.write(self.clear_on_exit, 0_u32).await.is_ok()
        {
            futex::wake_one(&self, self.clear_on_exit).await;
        }
        if self.ending.is_some() {
            self.outlast_others().await;
        }
        match self.ending {
            Some(Ending::Signal) => host::tell(self.for_twin(UP_EXIT, dump::conclude(&self).await)),
            Some(Ending::Code(code)) => host::tell(self.for_twin(UP_EXIT, [code.into()])),
            None if !process.is_ending() => host::tell(self.for_twin(UP_END_TWIN, [])),
            None => {}
        }
    }
}
