//! The vDSO, and the clock page below it.

use alloc::sync::Arc;
use alloc::vec::Vec;

use skerry_machine::link;
use skerry_machine::memory::{Contents, Frames, OutOfMemory};
use spin::Once;

use crate::errno::Result;
use crate::memory::{Access, AddressSpace, Backing, Object, PAGE_SIZE, Place, Region, Role};

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/vdso.so"));

/// Where an ELF header holds the entry point.
const ENTRY_FIELD: usize = 24;

fn build() -> core::result::Result<Arc<Object>, OutOfMemory> {
    let mut pages = Vec::from([link::clock_frame()]);
    for bytes in IMAGE.chunks(PAGE_SIZE as usize) {
        let page = Frames::allocate(1, Contents::Zero)?;
        page.write(0, bytes);
        pages.push(page);
    }
    Ok(Object::of_frames(pages))
}

/// Returns the address of the ELF header.
pub fn map(space: &AddressSpace) -> Result {
    static OBJECT: Once<Arc<Object>> = Once::new();

    let object = OBJECT.try_call_once(build)?;
    let access = Access::READ | Access::EXECUTE;
    let mut space = space.lock();
    let clock_page = space.map(Place::Near(0), object.size, |address| Region {
        backing: Some(Backing::new(object.clone(), address, 0, false)),
        ceiling: access,
        role: Role::Vdso,
        ..Region::anonymous(access)
    })?;
    space.protect(clock_page..clock_page + PAGE_SIZE, Access::READ)?;
    let entry = u64::from_le_bytes(*IMAGE[ENTRY_FIELD..].first_chunk().expect("the vDSO has a header"));
    space.signal_return = if entry == 0 { 0 } else { clock_page + PAGE_SIZE + entry };
    Ok(clock_page + PAGE_SIZE)
}
