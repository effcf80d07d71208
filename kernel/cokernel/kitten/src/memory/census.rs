//! What an address space holds, for those who report on it.

use core::ops::Range;

use super::{AddressSpace, Backing, Region, Space, overlap, window};
use crate::sched;

/// The resident bytes of a region, as `smaps` sorts them.
#[derive(Default)]
pub struct Census {
    /// Each page divided among the mappings that show it.
    pub proportional: u64,
    /// Private and shared pages of files, and then private and shared anonymous ones.
    pub by_kind: [u64; 4],
    pub in_large_pages: u64,
}

impl Census {
    pub fn of_files(&self) -> u64 {
        self.by_kind[..2].iter().sum()
    }

    pub fn anonymous(&self) -> u64 {
        self.by_kind[2..].iter().sum()
    }

    pub fn resident(&self) -> u64 {
        self.by_kind.iter().sum()
    }
}

impl Space {
    pub fn is_resident(&self, address: u64) -> bool {
        self.table.leaf(address).is_some()
    }

    pub fn resident_bytes(&self) -> u64 {
        self.table.mapped_bytes()
    }

    pub fn peak_resident_bytes(&self) -> u64 {
        self.peak_resident_bytes.max(self.resident_bytes())
    }

    /// The bytes of the regions that `counts` chooses.
    pub fn mapped_bytes(&self, counts: impl Fn(&Region) -> bool) -> u64 {
        self.mapped_bytes_in(&(0..u64::MAX), counts)
    }

    /// Likewise, within `range`.
    pub fn mapped_bytes_in(&self, range: &Range<u64>, counts: impl Fn(&Region) -> bool) -> u64 {
        let chosen = self.regions.overlapping(range.clone()).filter(|(_, region)| counts(region));
        chosen.map(|(around, _)| overlap(&around, range)).map(|part| part.end - part.start).sum()
    }

    /// The first run of resident pages in `range`.
    pub fn first_resident(&self, range: Range<u64>) -> Option<Range<u64>> {
        let mut leaves = self.table.leaves(range.clone()).map(|leaf| overlap(&leaf.range(), &range));
        let mut run = leaves.next()?;
        while let Some(next) = leaves.next().filter(|next| next.start == run.end) {
            run.end = next.end;
        }
        Some(run)
    }

    /// Whether the program has written to a private mapping.
    pub fn has_copies(&self, range: &Range<u64>, backing: &Backing) -> bool {
        self.table.leaves(range.clone()).any(|leaf| !backing.holds(&leaf))
    }

    fn count(&self, census: &mut Census, range: Range<u64>, region: &Region) {
        for leaf in self.table.leaves(range) {
            let is_cached = region.backing.as_ref().is_some_and(|backing| backing.holds(&leaf));
            let sharers = (leaf.holders() - u64::from(is_cached)).max(1);
            census.proportional += leaf.size() / sharers;
            let is_anonymous = !is_cached && !leaf.is_borrowed();
            census.by_kind[2 * usize::from(is_anonymous) + usize::from(sharers > 1)] += leaf.size();
            census.in_large_pages += if leaf.pages() > 1 { leaf.size() } else { 0 };
        }
    }
}

impl AddressSpace {
    /// Counts the pages of the regions in `range` that `counts` chooses. Faults are served in between.
    pub async fn census(&self, mut range: Range<u64>, counts: impl Fn(&Region) -> bool) -> Census {
        const STEP: u64 = 64 << 20;

        let (mut census, mut paused_at) = (Census::default(), 0);
        loop {
            {
                let space = self.lock();
                let chosen = space.regions.overlapping(range.clone()).filter(|(_, region)| counts(region));
                let mut populated = chosen.filter_map(|(around, region)| {
                    let part = overlap(&around, &range);
                    Some((space.table.leaves(part.clone()).next()?.address..part.end, region))
                });
                let Some((part, region)) = populated.next() else { return census };
                let part = window(part.start, STEP, &part);
                range.start = part.end;
                space.count(&mut census, part, region);
            }
            if census.resident() - paused_at >= STEP {
                paused_at = census.resident();
                sched::pause().await;
            }
        }
    }
}
