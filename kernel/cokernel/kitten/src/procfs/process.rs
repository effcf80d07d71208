//! The short files on a process or a thread. Most are Linux's text, less what describes only the proxy.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::RLIM_NLIMITS;

use super::{PART, rewrite};
use crate::limits::{Limits, UNLIMITED};
use crate::memory::{Access, PAGE_SIZE, Region, Role};
use crate::process::{self, Process};
use crate::sched::{self, CoreSet};
use crate::thread::Thread;
use crate::time::TICK;

pub struct Subject {
    pub process: Arc<Process>,
    /// The one that was named, or else the one that stands for the process.
    thread: Arc<Thread>,
    is_whole: bool,
}

fn is_code(region: &Region) -> bool {
    region.access.contains(Access::EXECUTE) && !region.is_writable()
}

impl Subject {
    pub fn find(pid: u32, named: Option<u32>) -> Option<Self> {
        let process = process::by_pid(pid).ok()?;
        let thread = match named {
            Some(id) => process.thread(id).ok()?,
            None => process.thread(pid).ok().or_else(|| process.threads.lock().values().next().cloned())?,
        };
        Some(Self { process, thread, is_whole: named.is_none() })
    }

    /// Linux sees a sleeping twin while the thread computes.
    fn hides_running(&self, linuxs_state: &str) -> bool {
        linuxs_state.starts_with('S') && (self.thread.is_running() || self.thread.placement.is_queued())
    }

    /// As in Linux, a title that the program has written over the end of its arguments ends at its first zero.
    pub async fn command_line(&self) -> Vec<u8> {
        const LONGEST: u64 = 4 * PART as u64;

        let space = self.process.space();
        let origin = space.lock().origin.clone();
        let start = origin.arguments.start;
        let mut bytes = vec![0; (origin.environment.end - start).min(LONGEST) as usize];
        let arguments = bytes.len().min((origin.arguments.end - start) as usize);
        let length = match space.read_bytes(start, &mut bytes).await {
            Ok(()) if bytes[..arguments].ends_with(&[0]) => arguments,
            Ok(()) => bytes.iter().position(|byte| *byte == 0).map_or(bytes.len(), |end| end + 1),
            Err(_) => 0,
        };
        bytes.truncate(length);
        bytes
    }

    /// Linux's table has a heading and then a row for each resource, in columns of fixed width.
    pub fn limits(&self, original: &str) -> String {
        let limits = self.process.limits.lock().clone();
        let column = |value: u64| if value == UNLIMITED { "unlimited".into() } else { value.to_string() };
        let rows = (0..=RLIM_NLIMITS).zip(original.lines()).map(|(row, line)| {
            match (
                row.checked_sub(1).filter(|resource| Limits::is_local(*resource)),
                line.get(..26),
                line.get(68..),
            ) {
                (Some(resource), Some(name), Some(unit)) => {
                    let limit = limits.get(resource);
                    format!("{name}{:21}{:21}{unit}\n", column(limit.soft), column(limit.hard))
                }
                _ => format!("{line}\n"),
            }
        });
        rows.collect()
    }

    /// The resident bytes that belong to files. Most of a large job's memory need not be looked at for that.
    async fn file_bytes(&self) -> u64 {
        self.process.space().census(0..u64::MAX, |region| region.backing.is_some()).await.of_files()
    }

    /// `statm`.
    pub async fn sizes(&self) -> String {
        let (of_files, space) = (self.file_bytes().await, self.process.space());
        let space = space.lock();
        let [size, resident, shared, code, data] = [
            space.mapped_bytes(|_| true),
            space.resident_bytes(),
            of_files,
            space.mapped_bytes(is_code),
            space.mapped_bytes(|region| region.is_data() || region.role == Role::Stack),
        ]
        .map(|bytes| bytes / PAGE_SIZE);
        format!("{size} {resident} {shared} {code} 0 {data} 0\n")
    }

    /// `stat`, whose fields have the numbers that proc_pid_stat(5) gives them.
    pub fn fields(&self, original: &str) -> String {
        const STATE: usize = 3;

        let Self { process, thread, .. } = self;
        let Some((name, rest)) = original.trim_end().rsplit_once(") ") else { return original.into() };
        let (size, resident, heap, origin) = {
            let space = process.space();
            let space = space.lock();
            (space.mapped_bytes(|_| true), space.resident_bytes(), space.heap.start, space.origin.clone())
        };
        let (ignored, caught) = process.actions.lock().ignored_and_caught();
        let (threads, standard) = (process.threads.lock().len() as u64, |set: u64| set & 0x7fff_ffff);
        let field = |(number, linuxs): (usize, &str)| {
            // Linux has put zeros where the reader may not see addresses.
            let address = |address: u64| if linuxs == "0" { 0 } else { address };
            let value = match number {
                STATE if self.hides_running(linuxs) => return "R".into(),
                14 => (if self.is_whole { process.runtime() } else { thread.runtime() }) / TICK,
                16 => process.children.lock().runtime / TICK,
                20 => threads,
                23 => size,
                24 => resident / PAGE_SIZE,
                28 => address(origin.stack_pointer),
                31 => standard(thread.pending.set()),
                32 => standard(thread.mask.load(Relaxed)),
                33 => standard(ignored),
                34 => standard(caught),
                39 => thread.placement.last_core() as u64,
                47 => address(heap),
                48 => address(origin.arguments.start),
                49 => address(origin.arguments.end),
                50 => address(origin.environment.start),
                51 => address(origin.environment.end),
                _ => return linuxs.into(),
            };
            value.to_string()
        };
        format!("{name}) {}\n", (STATE..).zip(rest.split(' ')).map(field).collect::<Vec<String>>().join(" "))
    }

    pub async fn status(&self, original: &str) -> String {
        let of_files = self.file_bytes().await;
        let Self { process, thread, .. } = self;
        let sizes = {
            let space = process.space();
            let space = space.lock();
            let (resident, size) = (space.resident_bytes(), space.mapped_bytes(|_| true));
            [
                ("VmPeak", size),
                ("VmSize", size),
                ("VmLck", space.mapped_bytes(|region| region.locked)),
                ("VmHWM", space.peak_resident_bytes()),
                ("VmRSS", resident),
                ("RssAnon", resident.saturating_sub(of_files)),
                ("RssFile", of_files),
                ("RssShmem", 0),
                ("VmData", space.mapped_bytes(Region::is_data)),
                ("VmStk", space.mapped_bytes(|region| region.role == Role::Stack)),
                ("VmLib", space.mapped_bytes(is_code)),
            ]
        };
        let allowed = *thread.placement.allowed.lock();
        let (ignored, caught) = process.actions.lock().ignored_and_caught();
        let (state, set) =
            (original.split_once("\nState:\t").unwrap_or_default().1, |set: u64| format!("{set:016x}"));
        rewrite(original, |key| match key {
            "State" => self.hides_running(state).then(|| "R (running)".into()),
            "Threads" => Some(process.threads.lock().len().to_string()),
            "SigPnd" => Some(set(thread.pending.set())),
            "ShdPnd" => Some(set(process.pending.set())),
            "SigBlk" => Some(set(thread.mask.load(Relaxed))),
            "SigIgn" => Some(set(ignored)),
            "SigCgt" => Some(set(caught)),
            "Cpus_allowed" => Some(mask(&allowed, sched::core_count())),
            "Cpus_allowed_list" => Some(list(&allowed.iter().collect::<Vec<_>>())),
            "Mems_allowed" => Some("00000000,00000001".into()),
            "Mems_allowed_list" => Some("0".into()),
            _ => {
                sizes.iter().find(|(name, _)| *name == key).map(|(_, bytes)| format!("{:8} kB", bytes >> 10))
            }
        })
    }
}

/// Hexadecimal digits, in groups of eight.
fn mask(set: &CoreSet, count: usize) -> String {
    let digit = |index: usize| {
        let value: usize = (0..4)
            .filter(|bit| 4 * index + bit < count && set.contains(4 * index + bit))
            .map(|bit| 1 << bit)
            .sum();
        format!("{value:x}{}", if index > 0 && index.is_multiple_of(8) { "," } else { "" })
    };
    (0..count.div_ceil(4)).rev().map(digit).collect()
}

fn list(cores: &[usize]) -> String {
    let runs = cores.chunk_by(|left, right| left + 1 == *right).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_of_cores_read_as_in_linux() {
        assert_eq!(list(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
        assert_eq!([2, 38].map(|count| mask(&CoreSet::all(), count)), ["3", "3f,ffffffff"]);
    }
}
