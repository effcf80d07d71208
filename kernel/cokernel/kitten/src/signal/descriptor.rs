//! `signalfd`. The module's file tells when there is something to read, and we do the reading.

use core::sync::atomic::Ordering::SeqCst;

use linux_raw_sys::general::*;
use skerry_abi::message::UP_SIGNAL_READER;

use super::Info;
use super::pending::WATCHED;
use crate::caller::Caller;
use crate::errno::{EINVAL, RESTART_ALWAYS, Result, require};
use crate::{calls, host, process};

/// `struct signalfd_siginfo`.
type Record = [u32; 32];

impl Caller {
    pub async fn open_signal_descriptor(&self, descriptor: u64, set: u64, flags: u64) -> Result {
        if set & !WATCHED.fetch_or(set, SeqCst) != 0 {
            for process in process::all() {
                process.pending.publish();
                process.threads.lock().values().for_each(|thread| thread.pending.publish());
            }
        }
        Ok(host::request(self.for_twin(UP_SIGNAL_READER, [descriptor, set, (flags as u32).into()])).await?[0])
    }

    /// Serves the thread's `read` or `readv` of a descriptor for `set`.
    pub async fn read_signals(&self, set: u64) -> Result {
        const READ: u32 = calls::number("read");
        const READ_VECTOR: u32 = calls::number("readv");

        let [buffer, size] = match self.context.call() {
            (READ, [_, buffer, size, ..]) => [buffer, size],
            (READ_VECTOR, [_, vector, ..]) => self.space.read(vector).await?,
            _ => return Err(EINVAL),
        };
        let mut done = 0;
        while size - done >= size_of::<Record>() as u64 {
            let Some(info) = self.thread.take_signal(set) else { break };
            self.space.write(buffer.wrapping_add(done), record(info)).await?;
            done += size_of::<Record>() as u64;
        }
        // Another thread may have been quicker.
        require(done > 0, RESTART_ALWAYS).map(|()| done)
    }
}

fn record(info: Info) -> Record {
    let words: [u32; 32] = zerocopy::transmute!(info.expanded());
    let [signal, errno, code, _, first, second, third, fourth, ..] = words;
    let mut record = Record::default();
    record[..3].copy_from_slice(&[signal, errno, code]);
    // The index of each field: pid 3, uid 4, timer 6, overrun 8, status 10, value 11 and 12, address 18.
    let fields: &[(usize, u32)] = match (signal, code as i32) {
        (_, SI_TIMER) => &[(6, first), (8, second), (11, third), (12, third), (13, fourth)],
        (SIGCHLD, 1..) => &[(3, first), (4, second), (10, third)],
        (SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP | SIGSYS, 1..) => &[(18, first), (19, second)],
        (_, ..=-1) => &[(3, first), (4, second), (11, third), (12, third), (13, fourth)],
        _ => &[(3, first), (4, second)],
    };
    fields.iter().for_each(|(index, value)| record[*index] = *value);
    record
}
