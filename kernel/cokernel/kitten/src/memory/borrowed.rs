//! Pages of shared files and of XEMEM attachments, which are not ours. We borrow each at its first touch.
//! Linux withdraws it before it writes the page back or moves it, or when its exporter unmaps it.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use skerry_abi::USER_END;
use skerry_abi::message::{Imported, Message, UP_BORROW, UP_IMPORT};
use skerry_machine::memory::{Contents, Frames, LARGE_PAGE_SIZE};
use zerocopy::IntoBytes;

use super::{Access, AddressSpace, Fault, PAGE_SIZE, Space, overlap, window};
use crate::{host, process};

impl Space {
    /// The proxy's own mappings that lie behind `range`, at their addresses there.
    pub fn borrowed_parts(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let borrowed = self.regions.overlapping(range.clone()).filter(|(_, region)| region.is_borrowed());
        borrowed
            .map(|(around, region)| region.in_proxy(overlap(&around, range)))
            .filter(|part| !part.is_empty())
            .collect()
    }

    /// Maps those of the frames that lie in `bounds`, around the pages that are there.
    fn map_borrowed(&mut self, extent: Imported, bounds: &Range<u64>, access: Access) -> Result<(), Fault> {
        let access = if extent.writable == 1 { access } else { access - Access::WRITE };
        let mut rest = overlap(&(extent.address..extent.address + extent.size), bounds);
        while !rest.is_empty() {
            let part = window(rest.start, LARGE_PAGE_SIZE, &rest);
            let frames =
                Frames::borrowed(extent.frames + (part.start - extent.address), part.end - part.start);
            self.table.map(part.start, &frames, access)?;
            rest.start = part.end;
        }
        Ok(())
    }
}

async fn borrow_page(process: u32, page: u64, in_proxy: u64, writes: bool) -> Result<Vec<Imported>, Fault> {
    let request = Message { process, ..host::message(UP_BORROW, [in_proxy, writes.into()]) };
    let [frames, writable, ..] = host::request(request).await.or(Err(Fault::NoContents))?;
    Ok(vec![Imported { address: page, frames, size: PAGE_SIZE, writable }])
}

async fn import(process: u32, page: u64, writes: bool) -> Result<Vec<Imported>, Fault> {
    let list = Frames::allocate(1, Contents::Any)?;
    let request = Message { process, ..host::message(UP_IMPORT, [page, writes.into(), list.start().0]) };
    let [count, ..] = host::request(request).await.or(Err(Fault::NoContents))?;
    let read = |index| {
        let mut words = [0_u64; 4];
        list.read(index * size_of::<Imported>() as u64, words.as_mut_bytes());
        let [address, frames, size, writable] = words;
        Imported { address, frames, size, writable }
    };
    Ok((0..count).map(read).collect())
}

impl AddressSpace {
    pub(super) async fn borrow(&self, page: u64, wanted: Access) -> Result<(), Fault> {
        let (process, asked, withdrawals) = {
            let space = self.lock();
            let region = space.regions.find(page).filter(|(_, region)| region.is_borrowed());
            let Some((_, region)) = region else { return Ok(()) };
            (*space.processes().first().ok_or(Fault::NoContents)?, region.clone(), space.withdrawals)
        };
        let writes = wanted.contains(Access::WRITE);
        let extents = if asked.is_attachment() {
            import(process, page, writes).await
        } else {
            borrow_page(process, page, asked.in_proxy(page..page).start, writes).await
        };
        let mut space = self.lock();
        // After a change meanwhile, here or in Linux, the answer may be about something else. Our caller asks again.
        let unchanged = space.regions.find(page).filter(|(_, region)| **region == asked);
        let Some((bounds, _)) = unchanged.filter(|_| space.withdrawals == withdrawals) else { return Ok(()) };
        let extents = extents?;
        space.table.unmap(page..page + PAGE_SIZE, |leaf| !leaf.access.contains(wanted));
        let mapped = extents
            .into_iter()
            .try_for_each(|extent| space.map_borrowed(extent, &bounds, asked.effective_access()));
        // Tables for the pages ahead are not worth killing a process.
        mapped.or_else(|fault| if space.is_resident(page) { Ok(()) } else { Err(fault) })
    }
}

pub fn serve_withdrawal(message: &Message) {
    if let Some(space) = process::by_id(message.process).map(|process| process.space()) {
        let mut space = space.lock();
        space.withdrawals += 1;
        // Displaced mappings are rare, so we do not look for the one that is meant.
        let range = if message.args[1] > USER_END { 0..USER_END } else { message.args[0]..message.args[1] };
        space.table.unmap(range, |leaf| leaf.is_borrowed());
    }
}
