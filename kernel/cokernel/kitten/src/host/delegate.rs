//! System calls that a thread's twin makes in Linux.

use alloc::boxed::Box;

use skerry_abi::message::{Message, UP_CALL, UP_INTERRUPT, UP_MAY_INSPECT};

use super::{Reply, message, request, tell};
use crate::caller::Caller;
use crate::errno::{EINTR, Errno, READ_SIGNALS, RESTART, Result};

/// Has Linux make a call for the kernel's own purposes. No signal interrupts it.
macro_rules! linux {
    ($caller:expr, $name:ident $(, $argument:expr)*) => {
        $caller.call_linux(const { $crate::calls::number(stringify!($name)) }, [$($argument as u64),*])
    };
}
pub(crate) use linux;

impl Caller {
    /// A message for this thread's twin.
    pub fn for_twin<const N: usize>(&self, kind: u64, args: [u64; N]) -> Message {
        Message { process: self.process().id, thread: self.thread.id, ..message(kind, args) }
    }

    /// Sends the twin a request that may use the program's memory.
    pub fn ask_twin(&self, request_message: Message) -> Reply {
        self.space.lock().update_mirrors();
        request(request_message)
    }

    /// Fails unless the thread's real ids, or else those for files, let it inspect the process with this id.
    pub async fn may_inspect(&self, process: u32, by_real_ids: bool) -> Result<()> {
        request(self.for_twin(UP_MAY_INSPECT, [process.into(), by_real_ids.into()])).await.map(drop)
    }

    pub async fn call_linux<const N: usize>(&self, number: u32, args: [u64; N]) -> Result {
        Ok(self.ask_twin(Message { number: number.into(), ..self.for_twin(UP_CALL, args) }).await?[0])
    }

    /// Passes the program's call on. If a signal interrupts it, it fails with `restart`.
    pub async fn delegate(&self, args: [u64; 6], restart: Errno) -> Result {
        let (number, _) = self.context.call();
        let call =
            Message { number: number.into(), flags: self.terminal_stops(), ..self.for_twin(UP_CALL, args) };
        let mut reply = self.ask_twin(call);
        let answer = match self.thread.interruptible(&mut reply).await {
            // The proxy has caught a terminal's signal, which another thread has taken.
            Some(Err(EINTR)) if call.flags != 0 && restart == RESTART => Err(RESTART),
            Some(answer) => answer,
            None => {
                tell(Message { token: reply.token, ..self.for_twin(UP_INTERRUPT, []) });
                (&mut reply).await.map_err(|errno| if errno == EINTR { restart } else { errno })
            }
        };
        match answer {
            Err(READ_SIGNALS) => {
                Box::pin(self.read_signals(reply.answer().map_or(0, |[_, set, ..]| set))).await
            }
            answer => Ok(answer?[0]),
        }
    }
}
