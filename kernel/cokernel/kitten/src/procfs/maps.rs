//! `/proc/PID/maps`, which can take megabytes, and so is written in parts.

use alloc::format;
use alloc::string::String;
use alloc::vec;
use core::ops::Range;

use skerry_abi::message::UP_NAME_FILE;

use super::{Output, PART};
use crate::errno::Result;
use crate::memory::{Access, Region, Role};
use crate::process::Process;

const NO_FILE: &str = "00:00 0 ";

pub async fn write(output: &mut Output<'_>, process: &Process) -> Result<()> {
    let (space, mut text, mut next) = (process.space(), String::new(), 0);
    // The mappings of one file follow each other, so Linux is asked once for each.
    let mut named = (None, String::from(NO_FILE));
    loop {
        let found = space.lock().regions.first_from(next);
        let Some((range, region)) = found else { return output.append(&text).await };
        next = range.end;
        let handle = region.backing.as_ref().and_then(|backing| backing.object.handle());
        if handle.is_some() && handle != named.0 {
            named = (handle, name(output, handle.unwrap_or_default()).await?);
        }
        text += &line(range, &region, if handle.is_some() { &named.1 } else { NO_FILE });
        if text.len() > PART {
            output.append(&core::mem::take(&mut text)).await?;
        }
    }
}

async fn name(Output { caller, scratch, .. }: &Output<'_>, handle: u64) -> Result<String> {
    let [length, ..] = caller.ask_twin(caller.for_twin(UP_NAME_FILE, [handle, scratch.address])).await?;
    let mut bytes = vec![0; length as usize];
    caller.space.read_bytes(scratch.address, &mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).replace('\n', "\\012"))
}

/// `file` is its device, its inode and its path.
fn line(range: Range<u64>, region: &Region, file: &str) -> String {
    let letters = [(Access::READ, 'r'), (Access::WRITE, 'w'), (Access::EXECUTE, 'x')];
    let mode: String = letters
        .map(|(access, letter)| if region.access.contains(access) { letter } else { '-' })
        .iter()
        .collect();
    let sharing = if region.is_shared() { 's' } else { 'p' };
    let offset = region.backing.as_ref().map_or(0, |backing| backing.offset(range.start));
    let (identity, path) = file.split_at(file.match_indices(' ').nth(1).map_or(0, |(index, _)| index + 1));
    let start = format!("{:08x}-{:08x} {mode}{sharing} {offset:08x} {identity}", range.start, range.end);
    let name = match region.role {
        Role::Plain | Role::Segment => path,
        Role::Heap => "[heap]",
        Role::Stack => "[stack]",
        Role::Vdso if region.access.contains(Access::EXECUTE) => "[vdso]",
        Role::Vdso => "[vvar]",
    };
    if name.is_empty() { start + "\n" } else { format!("{start:73}{name}\n") }
}
