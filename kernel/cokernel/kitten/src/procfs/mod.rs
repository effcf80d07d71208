//! The files of `/proc` in which Linux would describe the proxy or the node, and not the program.
//!
//! Linux opens the file as usual, which settles the permission and the descriptor's number. We then put
//! a memory file with the true text in its place.

mod maps;
mod names;
mod node;
mod process;
mod tasks;

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use linux_raw_sys::general::{AT_FDCWD, MFD_CLOEXEC, O_CLOEXEC};
pub use names::FileNames;
pub use tasks::list_directory;
use zerocopy::IntoBytes;

use self::process::Subject;
use crate::caller::Caller;
use crate::errno::{EACCES, Result};
use crate::host::linux;
use crate::memory::Scratch;
use crate::sched;

/// The most text that passes to or from Linux at once.
const PART: usize = 32 << 10;

#[derive(Clone, Copy)]
enum OfNode {
    Memory,
    Processors,
    Activity,
}

#[derive(Clone, Copy)]
enum OfProcess {
    Auxiliary,
    CommandLine,
    Limits,
    Maps,
    DetailedMaps,
    MapsSummary,
    Fields,
    Sizes,
    Status,
}

const OF_NODE: [(&str, OfNode); 3] =
    [("meminfo", OfNode::Memory), ("cpuinfo", OfNode::Processors), ("stat", OfNode::Activity)];
const OF_PROCESS: [(&str, OfProcess); 9] = [
    ("auxv", OfProcess::Auxiliary),
    ("cmdline", OfProcess::CommandLine),
    ("limits", OfProcess::Limits),
    ("maps", OfProcess::Maps),
    ("smaps", OfProcess::DetailedMaps),
    ("smaps_rollup", OfProcess::MapsSummary),
    ("stat", OfProcess::Fields),
    ("statm", OfProcess::Sizes),
    ("status", OfProcess::Status),
];

enum File {
    Node(OfNode),
    Process(Subject, OfProcess),
}

fn lookup<T: Copy>(table: &[(&str, T)], wanted: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == wanted).map(|(_, kind)| *kind)
}

impl File {
    /// `path` is as Linux resolves it, and starts below `/proc`.
    fn at(path: &str) -> Option<Self> {
        let (pid, thread, name) = match path.split('/').collect::<Vec<_>>()[..] {
            [name] => return lookup(&OF_NODE, name).map(Self::Node),
            [pid, name] => (pid, None, name),
            [pid, "task", thread, name] => (pid, Some(thread.parse().ok()?), name),
            _ => return None,
        };
        Some(Self::Process(Subject::find(pid.parse().ok()?, thread)?, lookup(&OF_PROCESS, name)?))
    }
}

/// Whether a path, which may be relative to any directory, ends like that of one of our files.
pub fn may_be_ours(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().and_then(|name| str::from_utf8(name).ok());
    name.is_some_and(|name| lookup(&OF_NODE, name).is_some() || lookup(&OF_PROCESS, name).is_some())
}

/// What `descriptor` is open on, if that lies below `/proc`.
async fn locate(caller: &Caller, scratch: &Scratch, descriptor: u64) -> Option<String> {
    const ANSWER: u64 = 64;

    let (link, answer) = (format!("/proc/thread-self/fd/{}\0", descriptor as u32), scratch.address + ANSWER);
    caller.space.write_bytes(scratch.address, link.as_bytes()).await.ok()?;
    let length = linux!(caller, readlinkat, AT_FDCWD, scratch.address, answer, ANSWER).await.ok()?;
    let path: [u8; ANSWER as usize] = caller.space.read(answer).await.ok()?;
    Some(str::from_utf8(path.get(..length as usize)?).ok()?.strip_prefix("/proc/")?.into())
}

/// Lines of the form `key: value`, with the values that `replacement` has for their keys.
fn rewrite(original: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    let line = |line: &str| {
        let (key, value) = line.split_once(':')?;
        Some(format!("{key}:{}{}\n", value.get(..1).unwrap_or(" "), replacement(key.trim_end())?))
    };
    original.lines().map(|original| line(original).unwrap_or_else(|| format!("{original}\n"))).collect()
}

/// The memory file that is being written, and Linux's own file.
struct Output<'a> {
    caller: &'a Caller,
    scratch: Scratch,
    descriptor: u64,
    length: u64,
    original: u64,
}

impl Output<'_> {
    async fn append(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        for part in text.as_ref().chunks(PART) {
            self.caller.space.write_bytes(self.scratch.address, part).await?;
            self.length +=
                linux!(self.caller, pwrite64, self.descriptor, self.scratch.address, part.len(), self.length)
                    .await?;
        }
        Ok(())
    }

    /// The next part of what Linux would have said.
    async fn read_original(&self) -> Result<String> {
        let mut bytes =
            vec![0; linux!(self.caller, read, self.original, self.scratch.address, PART).await? as usize];
        self.caller.space.read_bytes(self.scratch.address, &mut bytes).await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    async fn describe_node(&mut self, file: OfNode) -> Result<()> {
        match file {
            OfNode::Memory => self.append(node::memory()).await,
            OfNode::Activity => {
                self.append(node::activity(&self.read_original().await?, &sched::busy_times())).await
            }
            OfNode::Processors => {
                let (original, count) = (self.read_original().await?, sched::core_count());
                for core in 0..count {
                    self.append(node::processor(&original, core, count)).await?;
                }
                Ok(())
            }
        }
    }

    async fn describe_process(&mut self, subject: &Subject, file: OfProcess) -> Result<()> {
        use OfProcess::{Auxiliary, DetailedMaps, Maps, MapsSummary};

        if matches!(file, Auxiliary | Maps | DetailedMaps | MapsSummary)
            && subject.process.pid != self.caller.process().pid
        {
            // Another thread may have swapped the descriptor since Linux checked it.
            self.caller.may_inspect(subject.process.id, false).await.or(Err(EACCES))?;
        }
        let space = subject.process.space();
        let origin = Arc::clone(&space.lock().origin);
        match file {
            OfProcess::Auxiliary => self.append(origin.auxiliary.as_bytes()).await,
            OfProcess::CommandLine => self.append(subject.command_line().await).await,
            OfProcess::Limits => self.append(subject.limits(&self.read_original().await?)).await,
            OfProcess::Maps => maps::write(self, &space, false).await,
            OfProcess::DetailedMaps => maps::write(self, &space, true).await,
            OfProcess::MapsSummary => self.append(maps::summary(&space).await).await,
            OfProcess::Fields => self.append(subject.fields(&self.read_original().await?)).await,
            OfProcess::Sizes => self.append(subject.sizes().await).await,
            OfProcess::Status => self.append(subject.status(&self.read_original().await?).await).await,
        }
    }
}

/// If `descriptor`, which was opened with `flags`, is one of our files, makes it read as it should.
pub async fn substitute(caller: &Caller, descriptor: u64, flags: u64) -> Result<()> {
    let scratch = Scratch::new(&caller.space, PART)?;
    let Some(file) = locate(caller, &scratch, descriptor).await.and_then(|path| File::at(&path)) else {
        return Ok(());
    };
    let copy = linux!(caller, memfd_create, scratch.address, MFD_CLOEXEC).await?;
    let filled = async {
        let mut output = Output { caller, scratch, descriptor: copy, length: 0, original: descriptor };
        match file {
            File::Node(file) => output.describe_node(file).await?,
            File::Process(subject, file) => output.describe_process(&subject, file).await?,
        }
        linux!(caller, dup3, copy, descriptor, flags & u64::from(O_CLOEXEC)).await
    };
    let outcome = filled.await;
    linux!(caller, close, copy).await?;
    outcome.map(drop)
}
