//! Pages of shared mappings, which are Linux's own. We borrow each at its first touch, and Linux withdraws
//! it before it writes the page back, truncates the file or moves the page.

use alloc::vec::Vec;
use core::ops::Range;

use skerry_abi::USER_END;
use skerry_abi::message::{Message, UP_BORROW};
use skerry_machine::memory::Frames;

use super::{Access, AddressSpace, Fault, PAGE_SIZE, Space, overlap};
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
}

impl AddressSpace {
    pub(super) async fn borrow(&self, page: u64, wanted: Access) -> Result<(), Fault> {
        let (process, address, withdrawals) = {
            let space = self.lock();
            let address =
                space.borrowed_parts(&(page..page + PAGE_SIZE)).first().map_or(page, |part| part.start);
            (*space.processes().first().ok_or(Fault::NoContents)?, address, space.withdrawals)
        };
        let request =
            Message { process, ..host::message(UP_BORROW, [address, wanted.contains(Access::WRITE).into()]) };
        let [frame, writable, ..] = host::request(request).await.or(Err(Fault::NoContents))?;
        let mut space = self.lock();
        let region = space.regions.find(page).filter(|(_, region)| region.is_borrowed());
        // If Linux has withdrawn anything meanwhile, that may have been this page. Our caller asks again.
        if let Some(access) =
            region.filter(|_| space.withdrawals == withdrawals).map(|(_, region)| region.effective_access())
        {
            let withheld = if writable == 1 { Access::empty() } else { Access::WRITE };
            space.table.replace(page, Frames::borrowed(frame), access - withheld)?;
        }
        Ok(())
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
