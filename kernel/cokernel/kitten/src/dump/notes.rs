//! The notes of a core file, laid out as Linux has them on 64-bit machines.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use elf::abi::{NT_AUXV, NT_FILE, NT_PRFPREG, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO};
use skerry_machine::arch;
use zerocopy::{Immutable, IntoBytes};

use super::{Crash, Writer};
use crate::caller::Caller;
use crate::errno::Result;
use crate::memory::{PAGE_SIZE, Regions};
use crate::time::Timeval;

/// `struct elf_prstatus`, up to the registers.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct ThreadStatus {
    signal: u32,
    code_and_errno: [u32; 2],
    current_signal: u32,
    pending: u64,
    blocked: u64,
    id: u32,
    relatives: [u32; 3],
    user_time: Timeval,
    other_times: [Timeval; 3],
}

/// `struct elf_prpsinfo`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct ProcessStatus {
    state: [u8; 16],
    uid: u32,
    gid: u32,
    pid: u32,
    relatives: [u32; 3],
    name: [u8; 16],
    arguments: [u8; 80],
}

fn header(owner: &str, kind: u64, size: usize) -> Vec<u8> {
    let mut header =
        [[owner.len() as u32 + 1, size as u32, kind as u32].as_bytes(), owner.as_bytes()].concat();
    header.resize(20, 0);
    header
}

fn note(owner: &str, kind: u64, contents: &[u8]) -> Vec<u8> {
    let mut note = [&header(owner, kind, contents.len()), contents].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

/// The notes of the running thread.
pub fn of_thread(Caller { thread, context, .. }: &Caller, signal: u32) -> Vec<u8> {
    const HAS_VECTOR_STATE: u64 = 1;

    let status = ThreadStatus {
        signal,
        current_signal: signal,
        pending: thread.pending.set(),
        blocked: thread.mask.load(Relaxed),
        id: thread.id,
        user_time: Timeval::new(thread.runtime()),
        ..ThreadStatus::default()
    };
    let registers = arch::core_notes(context);
    let status = [status.as_bytes(), registers.general.as_bytes(), HAS_VECTOR_STATE.as_bytes()].concat();
    let mut notes = note("CORE", NT_PRSTATUS, &status);
    for (kind, contents) in registers.extended {
        notes.extend(note(
            if u64::from(kind) == NT_PRFPREG { "CORE" } else { "LINUX" },
            kind.into(),
            &contents,
        ));
    }
    notes
}

/// A bound on what `write` writes. Only the pages that it touches cost anything.
pub fn greatest_size(crash: &Crash, regions: u64) -> u64 {
    crash.threads.iter().map(|notes| notes.len() as u64).sum::<u64>() + PAGE_SIZE + regions * (PAGE_SIZE + 24)
}

pub async fn write(out: &mut Writer<'_>, caller: &Caller, crash: &Crash, regions: &Regions) -> Result<()> {
    for (index, notes) in crash.threads.iter().enumerate() {
        out.write(notes).await?;
        // A note belongs to the thread that it follows.
        if index == 0 {
            out.write(&note("CORE", NT_SIGINFO, crash.info.expanded().as_bytes())).await?;
        }
    }
    let origin = caller.space.lock().origin.clone();
    let [uid, _, gid, _] = caller.inherited.ids;
    let (pid, relatives) = (caller.process().pid, [0; 3]);
    let mut status =
        ProcessStatus { state: [0; _], uid, gid, pid, relatives, name: [0; _], arguments: [0; _] };
    status.state[1] = b'R';
    copy_strings(caller, origin.name, origin.name_length, &mut status.name).await;
    copy_strings(
        caller,
        origin.arguments.start,
        origin.arguments.end - origin.arguments.start,
        &mut status.arguments,
    )
    .await;
    out.write(&note("CORE", NT_PRPSINFO, status.as_bytes())).await?;
    out.write(&note("CORE", NT_AUXV, origin.auxiliary.as_bytes())).await?;
    write_files(out, caller, regions).await
}

/// Joins strings of the program's with spaces, as far as they fit and are still mapped.
async fn copy_strings(caller: &Caller, address: u64, length: u64, field: &mut [u8]) {
    let length = (field.len() - 1).min(length as usize);
    if caller.space.read_bytes(address, &mut field[..length]).await.is_ok() {
        field[..length].iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b' ');
    }
}

/// The note that says which file each private mapping shows: all the ranges, and then all the paths.
async fn write_files(out: &mut Writer<'_>, caller: &Caller, regions: &Regions) -> Result<()> {
    let files = || {
        regions.iter().filter_map(|(range, region)| {
            let backing = region.backing.as_ref()?;
            Some(([range.start, range.end, backing.page(range.start)], backing.object.handle()?))
        })
    };
    let start = out.room.start;
    out.write(&header("CORE", NT_FILE, 0)).await?;
    let contents = out.room.start;
    out.write([files().count() as u64, PAGE_SIZE].as_bytes()).await?;
    for (entry, _) in files() {
        out.write(entry.as_bytes()).await?;
    }
    let mut names = crate::procfs::FileNames::new(caller)?;
    for (_, handle) in files() {
        out.write(&[names.of(handle).await?.path.as_bytes(), b"\0"].concat()).await?;
    }
    let size = (out.room.start - contents) as usize;
    out.write(&[0; 3][..size.next_multiple_of(4) - size]).await?;
    out.space.write_bytes(start, &header("CORE", NT_FILE, size)).await
}
