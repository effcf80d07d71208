//! The short files. Most are Linux's own text, with the lines replaced that would mislead.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use skerry_machine::clock;
use skerry_machine::memory::usage;

use crate::process::Process;
use crate::sched::{self, CoreSet};
use crate::time::TICK;

pub fn memory() -> String {
    let usage = usage();
    let sizes =
        [("MemTotal:", usage.total), ("MemFree:", usage.available), ("MemAvailable:", usage.available)];
    let absent =
        ["Buffers:", "Cached:", "SwapCached:", "Active:", "Inactive:", "SwapTotal:", "SwapFree:", "Shmem:"];
    let lines = sizes.into_iter().chain(absent.map(|name| (name, 0)));
    lines.map(|(name, bytes)| format!("{name:16}{:8} kB\n", bytes >> 10)).collect()
}

/// Lines of the form `key: value`, with the values that `replacement` has for their keys.
fn rewrite(original: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    let line = |line: &str| {
        let (key, value) = line.split_once(':')?;
        Some(format!("{key}:{}{}\n", value.get(..1).unwrap_or(" "), replacement(key.trim_end())?))
    };
    original.lines().map(|original| line(original).unwrap_or_else(|| format!("{original}\n"))).collect()
}

/// One core of `/proc/cpuinfo`, in the likeness of Linux's first.
pub fn processor(original: &str, core: usize, count: usize) -> String {
    let first = original.split("\n\n").next().unwrap_or_default();
    let text = rewrite(first, |key| match key {
        "processor" | "core id" | "apicid" | "initial apicid" => Some(core.to_string()),
        "siblings" | "cpu cores" => Some(count.to_string()),
        "physical id" => Some("0".into()),
        _ => None,
    });
    text + "\n"
}

/// `/proc/stat`, given each core's busy time. Linux's counts of interrupts are left out.
pub fn activity(original: &str, busy: &[u64]) -> String {
    let line = |name: &str, busy: u64, cores: u64| {
        format!(
            "cpu{name} {} 0 0 {} 0 0 0 0 0 0\n",
            busy / TICK,
            (cores * clock::monotonic()).saturating_sub(busy) / TICK
        )
    };
    let cores = busy.iter().enumerate().map(|(core, busy)| line(&core.to_string(), *busy, 1));
    let rest = original
        .lines()
        .filter(|line| !["cpu", "intr", "softirq"].iter().any(|start| line.starts_with(start)));
    [line(" ", busy.iter().sum(), busy.len() as u64)]
        .into_iter()
        .chain(cores)
        .chain(rest.map(|line| format!("{line}\n")))
        .collect()
}

pub fn status(original: &str, process: &Process) -> String {
    let (resident, peak, size) = {
        let space = process.space();
        let space = space.lock();
        (
            space.resident_bytes(),
            space.peak_resident_bytes(),
            space.regions.iter().map(|(range, _)| range.end - range.start).sum(),
        )
    };
    let (count, main) = {
        let threads = process.threads.lock();
        (threads.len(), threads.get(&process.pid).or(threads.values().next()).cloned())
    };
    let allowed = main.as_ref().map_or(CoreSet::all(), |thread| *thread.placement.allowed.lock());
    let (ignored, caught) = process.actions.lock().ignored_and_caught();
    let (kibibytes, set) = (|bytes: u64| format!("{:8} kB", bytes >> 10), |set: u64| format!("{set:016x}"));
    rewrite(original, |key| match key {
        "VmPeak" | "VmSize" => Some(kibibytes(size)),
        "VmHWM" => Some(kibibytes(peak)),
        "VmRSS" | "RssAnon" => Some(kibibytes(resident)),
        "RssFile" | "RssShmem" => Some(kibibytes(0)),
        "Threads" => Some(count.to_string()),
        "SigPnd" => main.as_ref().map(|thread| set(thread.pending.set())),
        "ShdPnd" => Some(set(process.pending.set())),
        "SigBlk" => main.as_ref().map(|thread| set(thread.mask.load(Relaxed))),
        "SigIgn" => Some(set(ignored)),
        "SigCgt" => Some(set(caught)),
        "Cpus_allowed" => Some(mask(&allowed, sched::core_count())),
        "Cpus_allowed_list" => Some(list(&allowed.iter().collect::<Vec<_>>())),
        _ => None,
    })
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
    fn a_processor_is_linuxs_first_with_our_numbers() {
        let original = "processor\t: 0\nflags\t\t: fpu\ncpu cores\t: 64\n\nprocessor\t: 1\n\n";
        assert_eq!(processor(original, 1, 2), "processor\t: 1\nflags\t\t: fpu\ncpu cores\t: 2\n\n");
    }

    #[test]
    fn sets_of_cores_read_as_in_linux() {
        assert_eq!(list(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
        assert_eq!([2, 38].map(|count| mask(&CoreSet::all(), count)), ["3", "3f,ffffffff"]);
    }
}
