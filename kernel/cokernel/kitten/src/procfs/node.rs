//! The files on the whole machine, which for a program is its enclave.

use alloc::format;
use alloc::string::{String, ToString};

use skerry_machine::clock;
use skerry_machine::memory::usage;

use super::rewrite;
use crate::time::TICK;

pub fn memory() -> String {
    let usage = usage();
    let sizes =
        [("MemTotal:", usage.total), ("MemFree:", usage.available), ("MemAvailable:", usage.available)];
    let absent =
        ["Buffers:", "Cached:", "SwapCached:", "Active:", "Inactive:", "SwapTotal:", "SwapFree:", "Shmem:"];
    super::maps::sizes(sizes.into_iter().chain(absent.map(|name| (name, 0))))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_processor_is_linuxs_first_with_our_numbers() {
        let original = "processor\t: 0\nflags\t\t: fpu\ncpu cores\t: 64\n\nprocessor\t: 1\n\n";
        assert_eq!(processor(original, 1, 2), "processor\t: 1\nflags\t\t: fpu\ncpu cores\t: 2\n\n");
    }
}
