//! The enclave's log, which `skerry log` shows.

use core::fmt::{self, Write};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use skerry_abi::boot::{LOG_SIZE, REASON_SIZE};

use crate::{SpinLock, arch, link};

/// Writes one line to the enclave's log.
#[macro_export]
macro_rules! log {
    ($($argument:tt)*) => { $crate::log::line(format_args!($($argument)*)) };
}

/// Text that is cut off at a fixed length, so that logging needs no heap.
struct Line {
    bytes: [u8; REASON_SIZE as usize - 1],
    length: usize,
}

impl Line {
    fn new(text: fmt::Arguments) -> Self {
        let mut line = Self { bytes: [0; _], length: 0 };
        let _ = line.write_fmt(text);
        line
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (place, byte) in self.bytes[self.length..].iter_mut().zip(text.bytes()) {
            // A program chooses some of this text, and must not forge lines with it.
            *place = if byte.is_ascii_control() { b' ' } else { byte };
            self.length += 1;
        }
        Ok(())
    }
}

pub fn line(text: fmt::Arguments) {
    static WRITING: SpinLock<()> = SpinLock::new(());

    let (line, control) = (Line::new(text), link::control());
    let _writing = WRITING.lock();
    let mut length = control.log_length.load(Relaxed);
    for byte in line.bytes().iter().chain(b"\n") {
        control.log[(length % LOG_SIZE) as usize].store(*byte, Relaxed);
        length += 1;
    }
    control.log_length.store(length, Release);
}

static HAS_REASON: AtomicBool = AtomicBool::new(false);

/// Writes why the enclave ends, and returns whether that is the first reason. No other is kept.
pub fn give_reason(text: fmt::Arguments) -> bool {
    static SPOKEN: AtomicBool = AtomicBool::new(false);

    let first = !SPOKEN.swap(true, Relaxed);
    if first {
        for (place, byte) in link::control().reason.iter().zip(Line::new(text).bytes()) {
            place.store(*byte, Relaxed);
        }
        HAS_REASON.store(true, Release);
    }
    first
}

/// Tells Linux that the co-kernel has failed, once `elaborate` has logged more. The module then stops every core.
pub fn last_words(text: fmt::Arguments, elaborate: impl FnOnce()) {
    let control = link::control();
    if give_reason(text) {
        line(text);
        elaborate();
    }
    // A later panic may be one of `elaborate`, and must then finish the job.
    if HAS_REASON.load(Acquire) {
        control.panicked.store(1, Release);
        arch::ring_linux();
    }
}
