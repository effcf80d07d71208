//! Core files.
//!
//! Each thread of a crashed process leaves its registers behind. The one that took the signal lays out an ELF file
//! as a list of parts in the program's memory, from which Linux writes it, if its own rules call for a dump.

mod notes;

use alloc::vec::Vec;
use core::ops::Range;

use elf::abi::{ET_CORE, PT_LOAD, PT_NOTE};
use linux_raw_sys::general::*;
use skerry_abi::message::CorePart;
use skerry_machine::arch::ELF_MACHINE;
use skerry_machine::memory::usage;
use zerocopy::IntoBytes;

use crate::caller::Caller;
use crate::errno::{ENOMEM, Result, require};
use crate::memory::{
    Access, AddressSpace, PAGE_SIZE, Region, Regions, Role, Scratch, Source, ensure_kernel_memory,
};
use crate::signal::{Info, bit};

const DUMPING: u64 = bit(SIGQUIT)
    | bit(SIGILL)
    | bit(SIGTRAP)
    | bit(SIGABRT)
    | bit(SIGBUS)
    | bit(SIGFPE)
    | bit(SIGSEGV)
    | bit(SIGXCPU)
    | bit(SIGXFSZ)
    | bit(SIGSYS);
const FILE_HEADER_SIZE: u64 = 64;
const SEGMENT_HEADER_SIZE: u64 = 56;

/// What is known of a process that a signal is ending.
pub struct Crash {
    pub info: Info,
    /// The notes of each thread. Debuggers take the first for the one that has crashed.
    threads: Vec<Vec<u8>>,
}

impl Crash {
    pub fn new(info: Info) -> Self {
        Self { info, threads: Vec::new() }
    }

    fn dumps_core(&self) -> bool {
        DUMPING & bit(self.info.signal()) != 0
    }

    /// Records the running thread, and returns whether a core file may be written.
    pub fn witness(&mut self, caller: &Caller, is_culprit: bool) -> bool {
        if self.dumps_core() && ensure_kernel_memory().is_ok() {
            let place = if is_culprit { 0 } else { self.threads.len() };
            self.threads.insert(place, notes::of_thread(caller, self.info.signal()));
        }
        self.dumps_core()
    }
}

/// The arguments of `UP_EXIT`, for the thread that has taken the fatal signal.
pub async fn conclude(caller: &Caller) -> [u64; 4] {
    let crash =
        caller.process().crash.lock().as_mut().map(|crash| core::mem::replace(crash, Crash::new(crash.info)));
    let crash = crash.expect("the culprit has recorded the crash");
    // Without room for the file's headers, the process dies all the same.
    let [parts, count] =
        if crash.dumps_core() { plan(caller, &crash).await.unwrap_or_default() } else { [0; 2] };
    let signal = u64::from(crash.info.signal());
    // The exit code counts if a tracer suppresses the signal.
    [128 + signal, signal, parts, count]
}

/// Writes one thing after another into the program's memory. The kernel's heap could not hold them all.
struct Writer<'a> {
    space: &'a AddressSpace,
    room: Range<u64>,
}

impl Writer<'_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        require(bytes.len() as u64 <= self.room.end - self.room.start, ENOMEM)?;
        self.space.write_bytes(self.room.start, bytes).await?;
        self.room.start += bytes.len() as u64;
        Ok(())
    }

    async fn write_part(&mut self, part: CorePart) -> Result<()> {
        self.write([part.offset, part.address, part.size].as_bytes()).await
    }
}

/// Returns the address and the number of the parts.
async fn plan(caller: &Caller, crash: &Crash) -> Result<[u64; 2]> {
    let (regions, resident) = {
        let space = caller.space.lock();
        (space.regions.try_clone()?, space.resident_bytes())
    };
    let (space, count) = (&caller.space, regions.count() as u64);
    let notes_offset = FILE_HEADER_SIZE + (1 + count) * SEGMENT_HEADER_SIZE;
    let list_size = ((resident + usage().total) / PAGE_SIZE + count + 2) * size_of::<CorePart>() as u64;
    let head_room = notes_offset + notes::greatest_size(crash, count);
    let scratch = Scratch::new(space, (list_size + head_room) as usize)?;
    let (list, head) = (scratch.address, scratch.address + list_size);

    let mut notes = Writer { space, room: head + notes_offset..head + head_room };
    notes::write(&mut notes, caller, crash, &regions).await?;
    let head_size = notes.room.start - head;
    let mut headers = Writer { space, room: head..head + notes_offset };
    headers.write(file_header(1 + count).as_bytes()).await?;
    headers.write([PT_NOTE.into(), notes_offset, 0, 0, head_size - notes_offset, 0, 4].as_bytes()).await?;

    let mut parts = Writer { space, room: list..head };
    parts.write_part(CorePart { offset: 0, address: head, size: head_size }).await?;
    let end = add_segments(&mut headers, &mut parts, &regions, head_size.next_multiple_of(PAGE_SIZE)).await?;
    parts.write_part(CorePart { offset: end, address: 0, size: 0 }).await?;
    *caller.process().core_plan.lock() = Some(scratch);
    let mut space = space.lock();
    // Linux could otherwise read a page that a relative shares only after we had copied it.
    if !space.has_been_shared {
        for (range, _) in regions.iter().filter(|(_, region)| region.is_data() || region.role == Role::Stack)
        {
            let _ = space.protect(range, Access::READ);
        }
    }
    space.update_mirrors();
    Ok([list, (parts.room.start - list) / size_of::<CorePart>() as u64])
}

fn file_header(segments: u64) -> [u64; 8] {
    /// 64 bits, little-endian, version 1.
    const IDENTITY: u64 = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");

    let kind = u64::from(ET_CORE) | u64::from(ELF_MACHINE) << 16 | 1 << 32;
    let sizes = FILE_HEADER_SIZE << 32 | SEGMENT_HEADER_SIZE << 48;
    [IDENTITY, 0, kind, 0, FILE_HEADER_SIZE, 0, sizes, segments]
}

/// Lays the regions out from `offset` on, and returns where the file ends.
async fn add_segments(
    headers: &mut Writer<'_>,
    parts: &mut Writer<'_>,
    regions: &Regions,
    mut offset: u64,
) -> Result {
    for (range, region) in regions.iter() {
        let size = dumped_size(parts.space, &range, region);
        let flags: u64 = [(Access::READ, 4), (Access::WRITE, 2), (Access::EXECUTE, 1)]
            .map(|(access, flag)| if region.access.contains(access) { flag } else { 0 })
            .iter()
            .sum();
        let kind = u64::from(PT_LOAD) | flags << 32;
        headers
            .write([kind, offset, range.start, 0, size, range.end - range.start, PAGE_SIZE].as_bytes())
            .await?;
        let mut rest = range.start..range.start + size;
        while !rest.is_empty() {
            // Anonymous pages that were never touched stay holes, or reading them would use the grant up.
            let present = match &region.backing {
                None => parts.space.lock().first_resident(rest.clone()),
                Some(backing) if backing.object.source == Source::Zeros => backing.first_cached(rest.clone()),
                Some(_) => Some(rest.clone()),
            };
            let Some(Range { start, end }) = present else { break };
            let part = CorePart { offset: offset + (start - range.start), address: start, size: end - start };
            parts.write_part(part).await?;
            rest.start = end;
        }
        offset += size;
    }
    Ok(offset)
}

/// As with Linux's default `coredump_filter`: what no file has, and the headers of mapped files.
fn dumped_size(space: &AddressSpace, range: &Range<u64>, region: &Region) -> u64 {
    let whole = range.end - range.start;
    match &region.backing {
        _ if region.access.is_empty() || !region.in_core_file => 0,
        Some(_) if region.is_borrowed() && region.role != Role::Segment => 0,
        Some(backing) if backing.object.handle().is_some() && !space.lock().has_copies(range, backing) => {
            if backing.offset(range.start) == 0 {
                PAGE_SIZE
            } else {
                0
            }
        }
        _ => whole,
    }
}
