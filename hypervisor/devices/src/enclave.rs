//! The guest descriptor and the device descriptors of `skerry.ko`.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;

use anyhow::{Context, Result};
use skerry_abi::guest::*;
use vm_memory::bitmap::NewBitmap;
use vm_memory::{GuestAddress, GuestMemory, GuestMemoryMmap, GuestRegionMmap, MmapRegion};
use vmm_sys_util::syscall::SyscallReturnCode;

use crate::virtio::Slot;

const PROTECTION: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// The guest's memory. It stays mapped until the program ends.
pub type Memory = GuestMemoryMmap;

/// Only a secure guest's memory has a window.
pub fn has_window(memory: &Memory) -> bool {
    memory.address_in_range(GuestAddress(GUEST_WINDOW))
}

/// Describes memory that is mapped already. Each part is a guest address, its mapping and its size.
///
/// # Safety
///
/// The mappings must be readable and writable, and outlive the result.
pub unsafe fn describe_memory<B: NewBitmap>(
    parts: impl Iterator<Item = (GuestAddress, *mut u8, u64)>,
) -> Result<GuestMemoryMmap<B>> {
    let regions = parts.map(|(address, mapping, size)| {
        // SAFETY: the caller vouches for the mapping.
        let region = unsafe { MmapRegion::build_raw(mapping, size as usize, PROTECTION, libc::MAP_SHARED) }?;
        GuestRegionMmap::new(region, address).context("the guest's memory wraps around")
    });
    Ok(GuestMemoryMmap::from_regions(regions.collect::<Result<_>>()?)?)
}

/// Makes one of the guest ABI's calls, none of which follows a pointer inside its argument.
fn call<T>(fd: &OwnedFd, request: u64, argument: &mut T) -> io::Result<i32> {
    assert_eq!(request >> 16 & 0x3fff, size_of::<T>() as u64);
    loop {
        // SAFETY: the argument has the size that the request states, and consists of integers.
        let result = unsafe { libc::ioctl(fd.as_raw_fd(), request, ptr::from_mut(argument)) };
        match SyscallReturnCode(result).into_result() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Waits for the enclave to stop; for ever if `milliseconds` is negative. A signal handler may call this.
pub fn stops_within(guest: RawFd, milliseconds: i32) -> bool {
    let mut entry = libc::pollfd { fd: guest, events: 0, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, milliseconds) > 0 }
}

pub struct Guest {
    fd: OwnedFd,
    info: GuestInfo,
}

impl Guest {
    pub fn new(fd: OwnedFd) -> Result<Self> {
        let mut info = GuestInfo::default();
        call(&fd, IOCTL_GUEST_INFO, &mut info)
            .context("--guest is not a descriptor from IOCTL_OPEN_GUEST")?;
        Ok(Self { fd, info })
    }

    pub fn descriptor(&self) -> RawFd {
        self.fd.as_raw_fd()
    }

    pub fn cores(&self) -> u64 {
        self.info.core_count
    }

    pub fn is_secure(&self) -> bool {
        self.info.secure == 1
    }

    /// Returns all of it, for loading, and the part that its devices use.
    pub fn map_memory(&self) -> Result<[&'static Memory; 2]> {
        let size = self.info.memory_size;
        // SAFETY: a new mapping at an address of Linux's choice disturbs nothing.
        let mapping = unsafe {
            libc::mmap(ptr::null_mut(), size as usize, PROTECTION, libc::MAP_SHARED, self.descriptor(), 0)
        };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error()).context("cannot map the guest's memory");
        }
        let window = if self.is_secure() { GUEST_WINDOW_SIZE } else { 0 };
        let low = (size - window).min(GUEST_LOW_MEMORY);
        let parts = [
            (0, window, low),
            (GUEST_WINDOW, 0, window),
            (GUEST_HIGH_MEMORY, window + low, size - window - low),
        ];
        let describe = |parts: &[(u64, u64, u64)]| -> Result<&'static Memory> {
            let parts = parts.iter().filter(|&&(_, _, size)| size > 0).map(|&(address, offset, size)| {
                (GuestAddress(address), mapping.cast::<u8>().wrapping_add(offset as usize), size)
            });
            // SAFETY: the parts lie in the mapping, which is never unmapped.
            Ok(Box::leak(Box::new(unsafe { describe_memory(parts) }?)))
        };
        Ok([describe(&parts)?, describe(if self.is_secure() { &parts[1..2] } else { &parts })?])
    }

    pub fn open_slot(&self, mut slot: u64) -> Result<DeviceDescriptor> {
        let fd = call(&self.fd, IOCTL_OPEN_DEVICE, &mut slot)
            .with_context(|| format!("cannot open the guest's slot {slot}"))?;
        // SAFETY: the call returns a new descriptor.
        Ok(DeviceDescriptor(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    pub fn start(&self, mut start: GuestStart) -> Result<()> {
        call(&self.fd, IOCTL_START_GUEST, &mut start).map(drop).context("cannot start the guest")
    }
}

pub struct DeviceDescriptor(OwnedFd);

impl AsRawFd for DeviceDescriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Slot for DeviceDescriptor {
    fn event(&self) -> io::Result<DeviceEvent> {
        let mut event = DeviceEvent::default();
        call(&self.0, IOCTL_DEVICE_EVENT, &mut event).map(|_| event)
    }

    fn answer(&self, mut value: u64) -> io::Result<()> {
        call(&self.0, IOCTL_DEVICE_ANSWER, &mut value).map(drop)
    }

    fn interrupt(&self, causes: u32) -> io::Result<()> {
        call(&self.0, IOCTL_DEVICE_INTERRUPT, &mut u64::from(causes)).map(drop)
    }
}
