//! Page faults. Whatever is mapped ahead of its first touch can be taken back by `reclaim`.

use core::ops::Range;

use skerry_machine::memory::{self, Contents, Frames, LARGE_PAGE_SIZE, Leaf, MAX_RUN};

use super::{Access, Backing, Fault, PAGE_SIZE, Region, Role, Space, page_down, window};

/// How much anonymous memory one fault maps when a large page does not fit.
const ANONYMOUS_WINDOW: u64 = 16 * PAGE_SIZE;
/// A stack stops growing this far from the mapping below it, as in Linux.
const STACK_GUARD: u64 = 256 * PAGE_SIZE;

impl Space {
    /// The page that allows `wanted` at `address`, mapped now if need be.
    #[inline]
    pub fn page(&mut self, address: u64, wanted: Access) -> Result<Leaf<'_>, Fault> {
        if !self.table.leaf(address).is_some_and(|leaf| leaf.access.contains(wanted)) {
            let mapped = self.resolve(address, wanted)?;
            self.publish_exported(mapped);
        }
        self.table.leaf(address).ok_or(Fault::Unmapped)
    }

    /// Returns the addresses at which it may have mapped something.
    fn resolve(&mut self, address: u64, wanted: Access) -> Result<Range<u64>, Fault> {
        if self.regions.find(address).is_none() {
            self.grow_stack(address).ok_or(Fault::Unmapped)?;
        }
        let (range, region) = self.regions.find(address).ok_or(Fault::Unmapped)?;
        let (region, page) = (region.clone(), page_down(address));
        if !region.effective_access().contains(wanted) {
            return Err(Fault::Denied);
        }
        if region.is_borrowed() {
            return Err(Fault::NotBorrowed(page, wanted));
        }
        if self.table.leaf(page).is_some() {
            self.make_writable(page, &region)?;
            return Ok(self.table.leaf(page).ok_or(Fault::Unmapped)?.range());
        }
        match &region.backing {
            None => self.fill_anonymous(page, &range, &region),
            Some(backing) if wanted.contains(Access::WRITE) && !backing.shared => {
                self.map_copy(page, &cached(backing, page, page + PAGE_SIZE)?, region.effective_access())?;
                Ok(page..page + PAGE_SIZE)
            }
            Some(backing) => self.fill_from_object(page, &range, &region, backing),
        }
    }

    fn grow_stack(&mut self, address: u64) -> Option<()> {
        let (above, stack) = self.regions.first_from(address)?;
        let lowest = page_down(above.end.saturating_sub(self.limits.stack).saturating_add(PAGE_SIZE - 1));
        let start = (address - address % ANONYMOUS_WINDOW).max(lowest);
        let has_room = self.regions.is_vacant(&(start.checked_sub(STACK_GUARD)?..above.start));
        (stack.role == Role::Stack && start <= address && has_room).then_some(())?;
        self.add_region(start..above.start, stack);
        Some(())
    }

    fn fill_anonymous(
        &mut self,
        page: u64,
        range: &Range<u64>,
        region: &Region,
    ) -> Result<Range<u64>, Fault> {
        let usage = memory::usage();
        // Near the end of the grant, mapping ahead would only have to be undone.
        let plentiful = usage.available > usage.total / 32;
        let large = window(page, LARGE_PAGE_SIZE, range);
        if plentiful
            && self.large_pages
            && region.large_pages
            && large.end - large.start == LARGE_PAGE_SIZE
            && self.table.has_room_for_large_page(page)
            && let Ok(frames) = Frames::allocate_large(Contents::Zero)
        {
            self.table.map(large.start, &frames, region.effective_access())?;
            return Ok(large);
        }
        let wanted = window(page, if plentiful { ANONYMOUS_WINDOW } else { PAGE_SIZE }, range);
        let frames = Frames::allocate(((wanted.end - wanted.start) / PAGE_SIZE) as usize, Contents::Zero)?;
        let start = page.min(wanted.end - frames.size());
        self.table.map(start, &frames, region.effective_access())?;
        Ok(start..start + frames.size())
    }

    /// Maps `page`, and those of its neighbours that the object has at hand.
    fn fill_from_object(
        &mut self,
        page: u64,
        range: &Range<u64>,
        region: &Region,
        backing: &Backing,
    ) -> Result<Range<u64>, Fault> {
        let access = region.effective_access() - if backing.shared { Access::empty() } else { Access::WRITE };
        self.table.map(page, &cached(backing, page, page + PAGE_SIZE)?, access)?;
        let Range { start, end } = window(page, MAX_RUN as u64 * PAGE_SIZE, range);
        let mut next = start;
        while next < end {
            next += match backing.object.cached(backing.page(next), backing.page(end)) {
                Some(frames) => self.table.map(next, &frames, access).map(|()| frames.size())?,
                None => PAGE_SIZE,
            };
        }
        Ok(start..end)
    }

    /// Serves a write to a page that is mapped, but not yet for writing.
    fn make_writable(&mut self, page: u64, region: &Region) -> Result<(), Fault> {
        let is_ours = |leaf: &Leaf| region.is_shared() || leaf.is_exclusive();
        if !self.table.leaf(page).is_some_and(|leaf| is_ours(&leaf)) {
            self.table.split(page)?;
        }
        let leaf = self.table.leaf(page).ok_or(Fault::Unmapped)?;
        if is_ours(&leaf) {
            self.table.protect(page..page + PAGE_SIZE, |_| region.effective_access());
            return Ok(());
        }
        let original = leaf.share(0, 1);
        self.map_copy(page, &original, region.effective_access())
    }

    fn map_copy(&mut self, page: u64, original: &Frames, access: Access) -> Result<(), Fault> {
        let copy = Frames::allocate(1, Contents::Any)?;
        copy.copy_from(original);
        self.revoke(page..page + PAGE_SIZE);
        self.table.replace(page, copy, access)?;
        Ok(())
    }
}

fn cached(backing: &Backing, start: u64, end: u64) -> Result<Frames, Fault> {
    let page = backing.page(start);
    backing
        .object
        .cached(page, backing.page(end))
        .ok_or_else(|| Fault::NotCached(backing.object.clone(), page))
}
