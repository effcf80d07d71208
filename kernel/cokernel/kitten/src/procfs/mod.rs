//! The files of `/proc` in which Linux would describe the proxy or the node, and not the program.
//!
//! Linux opens the file as usual, which settles the permission and the descriptor's number. We then put
//! a memory file with the true text in its place.

mod maps;
mod text;

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec;

use linux_raw_sys::general::{MFD_CLOEXEC, O_CLOEXEC};

use crate::caller::Caller;
use crate::errno::Result;
use crate::host::linux;
use crate::memory::Scratch;
use crate::process::{self, Process};
use crate::sched;

/// The most text that passes to or from Linux at once.
const PART: usize = 32 << 10;

pub enum File {
    Memory,
    Processors,
    Activity,
    Maps(Arc<Process>),
    Status(Arc<Process>),
}

impl File {
    pub fn at(path: &[u8], caller: &Caller) -> Option<Self> {
        let path = str::from_utf8(path).ok()?.strip_prefix("/proc/")?;
        let owner = |name: &str| match name {
            "self" | "thread-self" => Some(caller.process().clone()),
            pid => process::by_pid(pid.parse().ok()?).ok(),
        };
        match path.split_once('/') {
            None if path == "meminfo" => Some(Self::Memory),
            None if path == "cpuinfo" => Some(Self::Processors),
            None if path == "stat" => Some(Self::Activity),
            Some((name, "maps")) => owner(name).map(Self::Maps),
            Some((name, "status")) => owner(name).map(Self::Status),
            _ => None,
        }
    }
}

/// The memory file that is being written.
struct Output<'a> {
    caller: &'a Caller,
    scratch: Scratch,
    descriptor: u64,
    length: u64,
}

impl Output<'_> {
    async fn append(&mut self, text: &str) -> Result<()> {
        for part in text.as_bytes().chunks(PART) {
            self.caller.space.write_bytes(self.scratch.address, part).await?;
            self.length +=
                linux!(self.caller, pwrite64, self.descriptor, self.scratch.address, part.len(), self.length)
                    .await?;
        }
        Ok(())
    }

    /// The start of what Linux would have said.
    async fn read_original(&self, descriptor: u64) -> Result<String> {
        let mut bytes =
            vec![0; linux!(self.caller, read, descriptor, self.scratch.address, PART).await? as usize];
        self.caller.space.read_bytes(self.scratch.address, &mut bytes).await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    async fn write(&mut self, file: File, original: u64) -> Result<()> {
        match file {
            File::Memory => self.append(&text::memory()).await,
            File::Activity => {
                self.append(&text::activity(&self.read_original(original).await?, &sched::busy_times())).await
            }
            File::Status(process) => {
                self.append(&text::status(&self.read_original(original).await?, &process)).await
            }
            File::Maps(process) => maps::write(self, &process).await,
            File::Processors => {
                let (original, count) = (self.read_original(original).await?, sched::core_count());
                for core in 0..count {
                    self.append(&text::processor(&original, core, count)).await?;
                }
                Ok(())
            }
        }
    }
}

/// Makes `descriptor`, which was opened with `flags`, read as `file`.
pub async fn substitute(caller: &Caller, file: File, descriptor: u64, flags: u64) -> Result<()> {
    let scratch = Scratch::new(&caller.space, PART)?;
    let copy = linux!(caller, memfd_create, scratch.address, MFD_CLOEXEC).await?;
    let filled = async {
        Output { caller, scratch, descriptor: copy, length: 0 }.write(file, descriptor).await?;
        linux!(caller, dup3, copy, descriptor, flags & u64::from(O_CLOEXEC)).await
    };
    let outcome = filled.await;
    linux!(caller, close, copy).await?;
    outcome.map(drop)
}
