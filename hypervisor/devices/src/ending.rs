//! What the program says on stderr, and how it ends: with 0 once the enclave has stopped, or else with one
//! line and 1.

use std::fmt::Arguments;
use std::io::{Cursor, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use anyhow::{Context, Result};
use vmm_sys_util::signal::register_signal_handler;

use crate::enclave::{Guest, stops_within};

/// The guest's memory may vanish a moment before its descriptor hangs up.
const STOP_DELAY_MILLISECONDS: i32 = 2000;
const COMPLAINTS_IN_FULL: u64 = 16;

static GUEST: AtomicI32 = AtomicI32::new(-1);

/// Neither allocates nor locks, so a signal handler may call it.
fn say(message: Arguments) {
    let mut buffer = [b'\n'; 1024];
    let mut line = Cursor::new(&mut buffer[..1023]);
    // A line that is too long is cut.
    let _ = write!(line, "devices: {message}");
    let length = line.position() as usize + 1;
    // SAFETY: the buffer has that many bytes.
    unsafe { libc::write(libc::STDERR_FILENO, buffer.as_ptr().cast(), length) };
}

/// Reports something that the guest can cause at will, ever more rarely.
pub fn complain(message: Arguments) {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    match COUNT.fetch_add(1, Relaxed) + 1 {
        ..=COMPLAINTS_IN_FULL => say(message),
        count if count.is_power_of_two() => say(format_args!("{message} (complaint {count})")),
        _ => {}
    }
}

fn quit(status: i32) -> ! {
    // SAFETY: nothing is buffered, and no thread has anything to finish.
    unsafe { libc::_exit(status) }
}

/// A signal handler may call this.
pub fn fail(message: Arguments) -> ! {
    say(message);
    quit(1)
}

/// Ends the program, from any thread. An error that follows from the enclave's end is none.
pub fn exit(result: Result<()>) -> ! {
    let Err(error) = result else { quit(0) };
    let code = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::raw_os_error);
    if code == Some(libc::ESRCH) || stops_within(GUEST.load(Relaxed), 0) {
        quit(0);
    }
    fail(format_args!("{error:#}"))
}

extern "C" fn on_bus_error(_: i32, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    if stops_within(GUEST.load(Relaxed), STOP_DELAY_MILLISECONDS) {
        quit(0);
    }
    fail(format_args!("a bus error occurred while the enclave was running"))
}

/// Prepares for the enclave's end, and keeps panics to one line.
pub fn watch(guest: &Guest) -> Result<()> {
    GUEST.store(guest.descriptor(), Relaxed);
    std::panic::set_hook(Box::new(|panic| {
        complain(format_args!("{}", panic.to_string().replace('\n', " ")))
    }));
    register_signal_handler(libc::SIGBUS, on_bus_error).context("cannot handle SIGBUS")
}
