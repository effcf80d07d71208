//! Parked twins, so that a new thread has its id without waiting for Linux.
//!
//! A twin inherits credentials, namespaces and the like from the twin that made it. Threads whose twins
//! agree in all that share a *lineage*, and a spare serves only its own.

use alloc::collections::VecDeque;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use skerry_abi::message::{MESSAGE_QUIET, Message, UP_END_TWIN, UP_NEW_TWIN};

use super::{Reply, poll, request, tell};
use crate::caller::Caller;
use crate::errno::Result;
use crate::sched;

const WANTED: usize = 2;

#[derive(Default)]
pub struct Spares {
    lineage: u64,
    /// Their replies are quiet, so they disturb no core, and nothing may sleep on one.
    twins: VecDeque<Reply>,
}

impl Caller {
    /// The id of a twin for a new thread.
    pub async fn take_twin(&self) -> Result<u32> {
        if self.process().spares.lock().lineage != self.inherited.lineage {
            self.end_spares().await;
        }
        poll();
        let spare = {
            let mut spares = self.process().spares.lock();
            let ours = spares.lineage == self.inherited.lineage;
            spares.twins.pop_front_if(|reply| ours && reply.has_come())
        };
        let spare = match spare {
            Some(reply) => reply.await.ok(),
            None => None,
        };
        let [id, ..] = match spare {
            Some(answer) => answer,
            None => request(self.for_twin(UP_NEW_TWIN, [])).await?,
        };
        self.order_spares();
        Ok(id as u32)
    }

    pub fn order_spares(&self) {
        let mut spares = self.process().spares.lock();
        if spares.twins.is_empty() {
            spares.lineage = self.inherited.lineage;
        }
        while spares.lineage == self.inherited.lineage && spares.twins.len() < WANTED {
            spares.twins.push_back(request(Message {
                flags: MESSAGE_QUIET as u16,
                ..self.for_twin(UP_NEW_TWIN, [])
            }));
        }
    }

    /// The twin is about to change in a way that its children inherit. No spare keeps what it gives up.
    pub async fn leave_lineage(&mut self) {
        static LINEAGES: AtomicU64 = AtomicU64::new(1);

        self.inherited.lineage = LINEAGES.fetch_add(1, Relaxed);
        self.end_spares().await;
    }

    async fn end_spares(&self) {
        let twins = core::mem::take(&mut self.process().spares.lock().twins);
        for reply in twins {
            poll();
            while !reply.has_come() {
                sched::sleep_for(100_000).await;
            }
            if let Ok([id, ..]) = reply.await {
                tell(Message { thread: id as u32, ..self.for_twin(UP_END_TWIN, []) });
            }
        }
    }
}
