//! Booting as a UEFI application.
//!
//! The firmware expects to stay at EL2 while its boot services last, and Linux's own UEFI stub knows best
//! how to fetch the initrd and hand over the firmware's tables. So the monitor starts that stub, and
//! intercepts its call to `ExitBootServices`. The call goes in at EL2 and returns at EL1.

use core::convert::Infallible;
use core::ffi::c_void;
use core::ptr::null_mut;

use dtoolkit::fdt::Fdt;
use r_efi::efi::{self, BootServices, Guid, Handle, MemoryDescriptor, Status, SystemTable};
use r_efi::protocols::loaded_image;
use skerry_monitor::platform::{Error, Platform, Ranges, acpi, device_tree};
use skerry_monitor::tables::{Access, MAX_ADDRESS_BITS, NoRoom, PAGE_SIZE, Tables};

use crate::install::{Handoff, install};
use crate::layout::{self, RESERVED_SIZE};
use crate::{console, controls};

const NO_MEMORY: Error = "the firmware has too little free memory";
const STAGE1_SIZE: u64 = 2 << 20;

/// What the intercepted call needs.
struct Pending {
    exit_boot_services: efi::BootExitBootServices,
    base: u64,
    platform: Platform,
    stage1: u64,
}

static mut PENDING: Option<Pending> = None;

unsafe extern "C" {
    fn suspend_caller(then: extern "C" fn(*const c_void, u64) -> !, argument: *const c_void);
    fn resume_caller();
}

pub extern "efiapi" fn main(image: Handle, system: *mut SystemTable) -> Status {
    let firmware = Firmware { image, system };
    let Err(error) = firmware.boot();
    firmware.print(&["Skerry monitor: cannot boot: ", error, ".\r\n"]);
    Status::LOAD_ERROR
}

extern "efiapi" fn exit_boot_services(image: Handle, map_key: usize) -> Status {
    extern "C" fn take_over(pending: *const c_void, context: u64) -> ! {
        // SAFETY: it lies in the suspended frame below.
        let pending: &Pending = unsafe { &*pending.cast() };
        let (platform, entry) = (pending.platform.clone(), resume_caller as *const () as u64);
        // SAFETY: the firmware has reserved the memory and parked the other cores. `install` maps the console.
        unsafe {
            console::attach(platform.console);
            install(pending.base, Handoff { platform, entry, context, stage1: Some(pending.stage1) })
        }
    }

    // SAFETY: one core runs. `PENDING` was written before this function was put in the firmware's table.
    unsafe {
        let Some(pending) = (&raw const PENDING).read() else { return Status::NOT_READY };
        let status = (pending.exit_boot_services)(image, map_key);
        if !status.is_error() {
            suspend_caller(take_over, (&raw const pending).cast());
        }
        status
    }
}

fn check(status: Status, error: Error) -> Result<(), Error> {
    if status.is_error() { Err(error) } else { Ok(()) }
}

/// The arguments of the application. Its methods rely on UEFI's promises about them: the tables are
/// valid, memory is mapped at its own addresses, and one core runs.
struct Firmware {
    image: Handle,
    system: *mut SystemTable,
}

/// Pages that go back to the firmware if the boot fails.
struct Pages<'a> {
    firmware: &'a Firmware,
    start: u64,
    count: usize,
}

impl Drop for Pages<'_> {
    fn drop(&mut self) {
        // SAFETY: they came from `allocate`.
        unsafe { ((*self.firmware.services()).free_pages)(self.start, self.count) };
    }
}

impl Firmware {
    fn boot(&self) -> Result<Infallible, Error> {
        controls::check()?;
        let (memory, devices) = self.memory_map()?;
        let platform = self.describe(memory)?;
        let reserved = self.allocate(efi::RESERVED_MEMORY_TYPE, RESERVED_SIZE)?;
        // Linux replaces these tables with its own before it reuses a loader's memory.
        let tables = self.allocate(efi::LOADER_DATA, STAGE1_SIZE)?;
        let stage1 = identity_map(&tables, &platform.memory, &devices).or(Err(NO_MEMORY))?;
        let linux = self.load_linux()?;
        // SAFETY: see `Firmware`.
        unsafe {
            let original = (*self.services()).exit_boot_services;
            PENDING = Some(Pending { exit_boot_services: original, base: reserved.start, platform, stage1 });
            self.set_exit_boot_services(exit_boot_services);
            ((*self.services()).start_image)(linux, null_mut(), null_mut());
            self.set_exit_boot_services(original);
        }
        Err("Linux's UEFI stub gave up. Its own message says why")
    }

    fn services(&self) -> *mut BootServices {
        // SAFETY: see `Firmware`.
        unsafe { (*self.system).boot_services }
    }

    fn set_exit_boot_services(&self, function: efi::BootExitBootServices) {
        let (services, mut checksum) = (self.services(), 0);
        // SAFETY: see `Firmware`. The table's checksum is computed with that field as zero.
        unsafe {
            (*services).exit_boot_services = function;
            (*services).hdr.crc32 = 0;
            ((*services).calculate_crc32)(
                services.cast(),
                (*services).hdr.header_size as usize,
                &mut checksum,
            );
            (*services).hdr.crc32 = checksum;
        }
    }

    fn allocate(&self, kind: efi::MemoryType, size: u64) -> Result<Pages<'_>, Error> {
        let (mut start, count) = (0, size.div_ceil(PAGE_SIZE) as usize);
        // SAFETY: see `Firmware`.
        let status =
            unsafe { ((*self.services()).allocate_pages)(efi::ALLOCATE_ANY_PAGES, kind, count, &mut start) };
        check(status, NO_MEMORY).map(|()| Pages { firmware: self, start, count })
    }

    /// The memory, and the devices that the firmware's runtime services use.
    fn memory_map(&self) -> Result<(Ranges, Ranges), Error> {
        let (mut size, mut key, mut stride, mut version) = (0, 0, 0, 0);
        // SAFETY: see `Firmware`. The buffer is null or has `size` bytes.
        let mut get = |size: &mut usize, buffer: u64| unsafe {
            ((*self.services()).get_memory_map)(size, buffer as *mut _, &mut key, &mut stride, &mut version)
        };
        get(&mut size, 0);
        // The allocation itself adds entries.
        size += PAGE_SIZE as usize;
        let buffer = self.allocate(efi::LOADER_DATA, size as u64)?;
        check(get(&mut size, buffer.start), "the firmware gave no memory map")?;

        let (mut memory, mut devices) = (Ranges::default(), Ranges::default());
        for address in (buffer.start..buffer.start + size as u64).step_by(stride) {
            // SAFETY: the firmware wrote a descriptor there.
            let entry = unsafe { (address as *const MemoryDescriptor).read_unaligned() };
            if entry.r#type == efi::MEMORY_MAPPED_IO {
                devices.add(entry.physical_start, entry.number_of_pages * PAGE_SIZE)?;
            } else if entry.attribute & efi::MEMORY_WB != 0 {
                memory.add(entry.physical_start, entry.number_of_pages * PAGE_SIZE)?;
            }
        }
        Ok((memory, devices))
    }

    fn configuration_table(&self, guid: Guid) -> Option<*mut c_void> {
        // SAFETY: see `Firmware`.
        let tables = unsafe {
            core::slice::from_raw_parts(
                (*self.system).configuration_table,
                (*self.system).number_of_table_entries,
            )
        };
        tables.iter().find(|table| table.vendor_guid == guid).map(|table| table.vendor_table)
    }

    fn describe(&self, memory: Ranges) -> Result<Platform, Error> {
        if let Some(root) = self.configuration_table(efi::ACPI_20_TABLE_GUID) {
            // SAFETY: see `Firmware`. Only the addresses and lengths in its tables are read.
            let read = |address, length| unsafe { core::slice::from_raw_parts(address as *const u8, length) };
            return acpi::describe(root as u64, read, memory);
        }
        let tree = self.configuration_table(efi::DTB_TABLE_GUID);
        // SAFETY: see `Firmware`.
        let tree = tree.and_then(|tree| unsafe { Fdt::from_raw(tree.cast()) }.ok());
        device_tree::describe(tree.ok_or("the firmware has neither ACPI nor a valid device tree")?, memory)
    }

    /// Loads the appended Linux, with our command line and our volume, from which `initrd=` reads.
    fn load_linux(&self) -> Result<Handle, Error> {
        let (file, mut linux) = (layout::linux()?, null_mut());
        let (start, length) = (file.start as *mut c_void, (file.end - file.start) as usize);
        // SAFETY: see `Firmware`. The bytes are our own image's last section.
        unsafe {
            let status = ((*self.services()).load_image)(
                false.into(),
                self.image,
                null_mut(),
                start,
                length,
                &mut linux,
            );
            check(
                status,
                "the firmware refused Linux. It needs CONFIG_EFI_STUB, and a signature under Secure Boot",
            )?;
            let (ours, theirs) = (self.loaded_image(self.image)?, self.loaded_image(linux)?);
            (*theirs).load_options = (*ours).load_options;
            (*theirs).load_options_size = (*ours).load_options_size;
            (*theirs).device_handle = (*ours).device_handle;
        }
        Ok(linux)
    }

    fn loaded_image(&self, image: Handle) -> Result<*mut loaded_image::Protocol, Error> {
        let (mut guid, mut protocol) = (loaded_image::PROTOCOL_GUID, null_mut());
        // SAFETY: see `Firmware`.
        let status = unsafe { ((*self.services()).handle_protocol)(image, &mut guid, &mut protocol) };
        check(status, "the firmware does not describe a loaded image").map(|()| protocol.cast())
    }

    fn print(&self, parts: &[&str]) {
        for unit in parts.iter().flat_map(|part| part.encode_utf16()) {
            // SAFETY: see `Firmware`. The string ends with a zero.
            unsafe {
                ((*(*self.system).con_out).output_string)((*self.system).con_out, [unit, 0].as_mut_ptr())
            };
        }
    }
}

/// The map on which Linux's stub continues at EL1. The firmware's own tables are in EL2's format.
fn identity_map(pages: &Pages, memory: &Ranges, devices: &Ranges) -> Result<u64, NoRoom> {
    // SAFETY: the pages were allocated for this.
    let mut pool = unsafe { layout::pool(pages.start, 0..pages.count as u64 * PAGE_SIZE) };
    let mut tables = Tables::new(&mut pool, MAX_ADDRESS_BITS)?;
    for (ranges, access) in [(memory, Access::EL1_MEMORY), (devices, Access::EL1_DEVICE)] {
        ranges.iter().try_for_each(|range| tables.map(&mut pool, range, access))?;
    }
    Ok(tables.root())
}
