//! `/proc/PID/task`, where Linux also lists the proxy's spare twins and its signal thread.
//!
//! Libraries such as hwloc act on every thread that they find there.

use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;

use super::{PART, locate};
use crate::caller::Caller;
use crate::errno::{RESTART, Result};
use crate::memory::Scratch;
use crate::process;

/// Where a `struct linux_dirent64` has its length and its name.
const LENGTH: usize = 16;
const NAME: usize = 19;

fn entries(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    core::iter::from_fn(move || {
        let length = u16::from_le_bytes(*bytes.get(LENGTH..)?.first_chunk()?);
        bytes.split_off(..usize::from(length)).filter(|entry| entry.len() > NAME)
    })
}

fn number(entry: &[u8]) -> Option<u32> {
    CStr::from_bytes_until_nul(&entry[NAME..]).ok()?.to_str().ok()?.parse().ok()
}

/// `getdents64`.
pub async fn list_directory(caller: &Caller, args: [u64; 6]) -> Result {
    let [descriptor, buffer, ..] = args;
    loop {
        let length = caller.delegate(args, RESTART).await?;
        // After the two dots, a list of threads has only numbers.
        let mut start = [0; 128];
        let start = &mut start[..length.min(128) as usize];
        caller.space.read_bytes(buffer, start).await?;
        if entries(start).find(|entry| entry[NAME] != b'.').and_then(number).is_none() {
            return Ok(length);
        }
        let path = locate(caller, &Scratch::new(&caller.space, 128)?, descriptor).await;
        let pid = path.and_then(|path| path.strip_suffix("/task")?.parse().ok());
        let Some(process) = pid.and_then(|pid| process::by_pid(pid).ok()) else { return Ok(length) };

        let is_real =
            |entry: &&[u8]| number(entry).is_none_or(|id| id == process.pid || process.thread(id).is_ok());
        let (mut read, mut kept) = (0, 0);
        while read < length {
            let mut part = vec![0; PART.min((length - read) as usize)];
            caller.space.read_bytes(buffer + read, &mut part).await?;
            let real: Vec<u8> = entries(&part).filter(is_real).flatten().copied().collect();
            caller.space.write_bytes(buffer + kept, &real).await?;
            kept += real.len() as u64;
            // The program may have spoiled the buffer meanwhile.
            read += entries(&part).map(|entry| entry.len() as u64).sum::<u64>().max(1);
        }
        // To return nothing would end the listing.
        if kept > 0 {
            return Ok(kept);
        }
    }
}
