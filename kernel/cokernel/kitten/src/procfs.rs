//! The files of `/proc` in which Linux would describe the proxy or the node, and not the program.
//!
//! Linux opens the file as usual, which settles the permission and the descriptor's number. We then put
//! a memory file with the true text in its place.

use alloc::format;
use alloc::string::String;
use core::fmt::Write;

use linux_raw_sys::general::{MFD_CLOEXEC, O_CLOEXEC};
use skerry_machine::memory::usage;

use crate::caller::Caller;
use crate::errno::Result;
use crate::host::linux;
use crate::memory::{Access, Region, Role, Scratch};

/// Text is handed to Linux in parts of about this size, since a list of mappings can take megabytes.
const PART: usize = 32 << 10;

#[derive(Clone, Copy)]
pub enum File {
    Maps,
    Memory,
}

impl File {
    pub fn at(path: &[u8], pid: u32) -> Option<Self> {
        let path = str::from_utf8(path).ok()?.strip_prefix("/proc/")?;
        match path.split_once('/') {
            None => (path == "meminfo").then_some(Self::Memory),
            Some((owner, "maps")) if matches!(owner, "self" | "thread-self") || owner.parse() == Ok(pid) => {
                Some(Self::Maps)
            }
            Some(_) => None,
        }
    }

    /// The next part of the text. `cursor` starts at 0, and is `None` after the last part.
    fn part(self, caller: &Caller, cursor: u64) -> (String, Option<u64>) {
        let Self::Maps = self else { return (memory_text(), None) };
        let mut text = String::new();
        for (range, region) in caller.space.lock().regions.overlapping(cursor..u64::MAX) {
            if text.len() > PART {
                return (text, Some(range.start));
            }
            describe(&mut text, range, region);
        }
        (text, None)
    }
}

fn describe(text: &mut String, range: core::ops::Range<u64>, region: &Region) {
    let letters = [(Access::READ, 'r'), (Access::WRITE, 'w'), (Access::EXECUTE, 'x')];
    let mode: String = letters
        .map(|(access, letter)| if region.access.contains(access) { letter } else { '-' })
        .iter()
        .collect();
    let sharing = if region.is_shared() { 's' } else { 'p' };
    let offset = region.backing.as_ref().map_or(0, |backing| backing.offset(range.start));
    let line = format!("{:08x}-{:08x} {mode}{sharing} {offset:08x} 00:00 0 ", range.start, range.end);
    let _ = match region.role {
        Role::Plain => writeln!(text, "{line}"),
        Role::Heap => writeln!(text, "{line:73}[heap]"),
        Role::Stack => writeln!(text, "{line:73}[stack]"),
        Role::Vdso if region.access.contains(Access::EXECUTE) => writeln!(text, "{line:73}[vdso]"),
        Role::Vdso => writeln!(text, "{line:73}[vvar]"),
    };
}

fn memory_text() -> String {
    let usage = usage();
    let sizes =
        [("MemTotal:", usage.total), ("MemFree:", usage.available), ("MemAvailable:", usage.available)];
    let absent =
        ["Buffers:", "Cached:", "SwapCached:", "Active:", "Inactive:", "SwapTotal:", "SwapFree:", "Shmem:"];
    let lines = sizes.into_iter().chain(absent.map(|name| (name, 0)));
    lines.map(|(name, bytes)| format!("{name:16}{:8} kB\n", bytes >> 10)).collect()
}

/// Makes `descriptor`, which was opened with `flags`, read as `file`.
pub async fn substitute(caller: &Caller, file: File, descriptor: u64, flags: u64) -> Result<()> {
    let scratch = Scratch::new(&caller.space, 2 * PART)?;
    let copy = linux!(caller, memfd_create, scratch.address, MFD_CLOEXEC).await?;
    let filled = async {
        let (mut cursor, mut offset) = (Some(0), 0);
        while let Some(next) = cursor {
            let text;
            (text, cursor) = file.part(caller, next);
            caller.space.write_bytes(scratch.address, text.as_bytes()).await?;
            offset += linux!(caller, pwrite64, copy, scratch.address, text.len(), offset).await?;
        }
        linux!(caller, dup3, copy, descriptor, flags & u64::from(O_CLOEXEC)).await
    };
    let outcome = filled.await;
    linux!(caller, close, copy).await?;
    outcome.map(drop)
}
