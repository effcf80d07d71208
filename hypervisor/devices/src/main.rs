//! Boots one guest and serves its virtio devices, until its enclave stops.

mod boot;
mod confine;
mod enclave;
mod ending;
mod options;
#[cfg(test)]
mod tests;
mod virtio;

use std::fs::File;
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::{Context, Result};

use enclave::Guest;
use options::Options;
use virtio::{Block, Device, FileSystem, Net, Vsock};

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot open {}", path.display()))
}

fn run() -> Result<()> {
    let options = Options::parse(std::env::args().skip(1))?;
    // SAFETY: the options name each descriptor once, and this program has opened none yet.
    let inherit = |fd| unsafe { options::inherit(fd) };
    let (guest, listener) = (inherit(options.guest)?, inherit(options.vsock)?);
    let taps = options.taps.iter().map(|tap| inherit(tap.fd)).collect::<Result<Vec<_>>>()?;

    let guest = Guest::new(guest)?;
    ending::watch(&guest)?;
    let [all_memory, memory] = guest.map_memory()?;

    let mut devices: Vec<Box<dyn Device>> = vec![
        Box::new(Block::new(open(&options.root)?).context("cannot use --root")?),
        Box::new(Vsock::new(UnixListener::from(listener))),
    ];
    for (tap, option) in taps.into_iter().zip(&options.taps) {
        devices.push(Box::new(Net::new(File::from(tap), option.mac, option.mtu)));
    }
    // The file system comes last, since it can be made only inside the share.
    let slots = devices.len() as u64 + 1;
    let machine = boot::Machine { memory: all_memory, cores: guest.cores(), slots };
    let start = boot::load(&machine, open(&options.kernel)?, &options.append)
        .with_context(|| format!("cannot load {}", options.kernel.display()))?;

    let share = confine::enter(&options.share)?;
    devices.push(Box::new(FileSystem::new(memory, share).context("cannot serve --share")?));
    for (slot, device) in (0..).zip(devices) {
        virtio::spawn(device, guest.open_slot(slot)?, memory)?;
    }
    confine::filter_system_calls()?;

    guest.start(start)?;
    while !enclave::stops_within(guest.descriptor(), -1) {}
    Ok(())
}

fn main() {
    ending::exit(run())
}
