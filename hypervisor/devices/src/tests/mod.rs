//! The tests play the guest's drivers and the VMM against the real devices and their threads.

mod block;
mod boot;
mod confinement;
mod driver;
mod fs;
mod hostile;
mod net;
mod options;
mod slot;
mod vsock;

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use vm_memory::GuestAddress;
use vmm_sys_util::tempfile::TempFile;

use crate::enclave::Memory;

const PATIENCE: Duration = Duration::from_secs(30);
/// How long a test watches for something that must not happen.
const MOMENT: Duration = Duration::from_millis(100);

fn memory(ranges: &[(u64, usize)]) -> &'static Memory {
    let ranges: Vec<_> = ranges.iter().map(|&(start, size)| (GuestAddress(start), size)).collect();
    Box::leak(Box::new(Memory::from_ranges(&ranges).unwrap()))
}

fn file_with(contents: &[u8]) -> File {
    let mut file = TempFile::new().unwrap().into_file();
    file.write_all(contents).unwrap();
    file
}

fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..size).map(|_| random.u8(..)).collect()
}

fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let result = attempt();
        if result.is_some() || start.elapsed() > limit {
            return result;
        }
        // The seccomp filter forbids `sleep`.
        std::thread::park_timeout(Duration::from_micros(200));
    }
}

#[track_caller]
fn eventually<T>(attempt: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, attempt).expect("the wait timed out")
}
