//! The command line.

use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use skerry_abi::bridge::BRIDGE_SLOT;

const USAGE: &str = "usage: devices --guest FD --kernel PATH --root PATH --share DIR --vsock FD \
                     [--tap FD,MAC,MTU]... [--append KERNEL-ARGUMENTS]";
/// The root, the vsock and the share take a slot each.
const MAX_TAPS: usize = BRIDGE_SLOT as usize - 3;
/// IPv4's minimum, below which Linux refuses the device.
const MIN_MTU: u16 = 68;

#[derive(Debug, PartialEq)]
pub struct TapOption {
    pub fd: RawFd,
    pub mac: [u8; 6],
    pub mtu: u16,
}

#[derive(Debug)]
pub struct Options {
    pub guest: RawFd,
    pub kernel: PathBuf,
    pub root: PathBuf,
    pub share: PathBuf,
    pub vsock: RawFd,
    pub taps: Vec<TapOption>,
    pub append: String,
}

impl Options {
    pub fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self> {
        let (mut guest, mut kernel, mut root, mut share, mut vsock) = (None, None, None, None, None);
        let (mut taps, mut append) = (Vec::new(), String::new());
        let mut taken = Vec::new();
        let mut descriptor = |text: &str| {
            let fd = text.parse().ok().filter(|fd| *fd > libc::STDERR_FILENO && !taken.contains(fd));
            taken.extend(fd);
            fd.with_context(|| format!("{text:?} must be a descriptor above 2 that no other option names"))
        };
        while let Some(name) = arguments.next() {
            let value = arguments.next().with_context(|| format!("{name} lacks a value; {USAGE}"))?;
            match name.as_str() {
                "--guest" => guest = Some(descriptor(&value)?),
                "--kernel" => kernel = Some(value.into()),
                "--root" => root = Some(value.into()),
                "--share" => share = Some(value.into()),
                "--vsock" => vsock = Some(descriptor(&value)?),
                "--tap" => {
                    let [fd, mac, mtu] = value.split(',').collect::<Vec<_>>()[..] else {
                        bail!("--tap takes FD,MAC,MTU, not {value:?}");
                    };
                    taps.push(TapOption { fd: descriptor(fd)?, mac: parse_mac(mac)?, mtu: parse_mtu(mtu)? });
                }
                "--append" => append = format!("{append} {value}"),
                _ => bail!("unknown option {name}; {USAGE}"),
            }
        }
        ensure!(taps.len() <= MAX_TAPS, "a guest can have {MAX_TAPS} network interfaces, not {}", taps.len());
        let missing = |name| move || format!("{name} is missing; {USAGE}");
        Ok(Self {
            guest: guest.with_context(missing("--guest"))?,
            kernel: kernel.with_context(missing("--kernel"))?,
            root: root.with_context(missing("--root"))?,
            share: share.with_context(missing("--share"))?,
            vsock: vsock.with_context(missing("--vsock"))?,
            taps,
            append,
        })
    }
}

/// Takes over a descriptor that the parent has left open.
///
/// # Safety
///
/// Nothing else may own `fd`.
pub unsafe fn inherit(fd: RawFd) -> Result<OwnedFd> {
    // SAFETY: F_GETFD touches no memory.
    let flags = unsafe { libc::fcntl(fd, libc::F_GETFD) };
    ensure!(flags >= 0, "descriptor {fd} is not open; the parent must pass it on");
    // SAFETY: it is open, and the caller vouches for the rest.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn parse_mac(text: &str) -> Result<[u8; 6]> {
    let bytes: Option<Vec<u8>> = text.split(':').map(|byte| u8::from_str_radix(byte, 16).ok()).collect();
    let mac = bytes.and_then(|bytes| bytes.try_into().ok());
    mac.with_context(|| format!("{text:?} is not a MAC address like 02:00:00:00:00:01"))
}

fn parse_mtu(text: &str) -> Result<u16> {
    let mtu = text.parse().ok().filter(|mtu| *mtu >= MIN_MTU);
    mtu.with_context(|| format!("the MTU must be from {MIN_MTU} to {}, not {text:?}", u16::MAX))
}
