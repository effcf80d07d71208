//! Random requests about a few large pages. After each, what everyone reaches is checked against a plain model.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use skerry_abi::guest::{GUEST_ARM64_KERNEL, GUEST_ARM64_TREE, GUEST_WINDOW};

use super::secure::*;
use super::*;

const BLOCKS: [u64; 3] = [BLOCK, BLOCK + BLOCK_SIZE, 0x9_0000_0000];
const PAGES_IN_PLAY: u64 = 6;
const APERTURE: u64 = 512 << 30;
const PLACES: [u64; 8] = [0, LARGE, 2 * LARGE, 3 * LARGE, 4 * LARGE, 5 * LARGE, GUEST_WINDOW, APERTURE];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    NoGuest,
    Plain,
    Open,
    Sealed,
}

struct Tenant {
    block: u64,
    core: Core,
    has_core: bool,
    running: bool,
    kind: Kind,
    borrowed: BTreeSet<u64>,
    /// From an address of its guest's to the page there.
    places: BTreeMap<u64, u64>,
}

struct Model {
    node: Node,
    random: Rng,
    tenants: BTreeMap<u64, Tenant>,
    /// From a page to the enclave whose guest has it.
    donated: BTreeMap<u64, u64>,
    donations: usize,
}

fn pages() -> impl Iterator<Item = u64> {
    BLOCKS.into_iter().flat_map(|block| (0..PAGES_IN_PLAY).map(move |page| block + page * LARGE))
}

fn block_of(page: u64) -> u64 {
    page & !(BLOCK_SIZE - 1)
}

impl Model {
    fn expect(&self, core: Option<Core>, call: &[u64], allowed: bool) -> bool {
        let result = core.map_or_else(|| self.node.call(call), |core| self.node.ask(core, call).0);
        assert_eq!(result == 0, allowed, "{call:x?} gave {result:#x}");
        allowed
    }

    fn holds(&self, tenant: &Tenant, page: u64) -> bool {
        tenant.running && block_of(page) == tenant.block && !self.donated.contains_key(&page)
    }

    fn is_lent(&self, page: u64) -> bool {
        self.tenants
            .values()
            .any(|it| it.borrowed.contains(&page) || it.places.values().any(|&at| at == page))
    }

    fn admit(&mut self) {
        let (vmid, index) = (self.node.create(), self.random.usize(..BLOCKS.len()));
        let block = BLOCKS[index];
        let touches =
            |it: &Tenant| it.block == block || it.borrowed.iter().any(|&page| block_of(page) == block);
        if !self.expect(None, &[MONITOR_GRANT, vmid, block], !self.tenants.values().any(touches)) {
            return assert_eq!(self.node.call(&[MONITOR_DESTROY, vmid]), 0);
        }
        let (core, (borrowed, places)) = (self.node.start(vmid, CORES[1 + index], block), Default::default());
        let tenant =
            Tenant { block, core, has_core: true, running: true, kind: Kind::NoGuest, borrowed, places };
        self.tenants.insert(vmid, tenant);
    }

    fn donate(&mut self, vmid: u64, place: u64, start: u64) {
        let (it, size) = (&self.tenants[&vmid], self.random.u64(1..3) * LARGE);
        let pairs: Vec<_> = (0..size).step_by(LARGE as usize).map(|at| (place + at, start + at)).collect();
        let is_free =
            |&(place, page)| !it.places.contains_key(&place) && self.holds(it, page) && !self.is_lent(page);
        let allowed = matches!(it.kind, Kind::NoGuest | Kind::Open)
            && place < GUEST_WINDOW
            && pairs.iter().all(is_free);
        if self.expect(Some(it.core), &[MONITOR_DONATE, place, start, size], allowed) {
            for &(_, page) in &pairs {
                self.node.machine().fill(page + LARGE - 6, b"secret");
                self.donated.insert(page, vmid);
            }
            let it = self.tenant(vmid);
            it.kind = Kind::Open;
            it.places.extend(pairs);
            self.donations += 1;
        }
    }

    fn tenant(&mut self, vmid: u64) -> &mut Tenant {
        self.tenants.get_mut(&vmid).unwrap()
    }

    fn step(&mut self) {
        let Some(&vmid) = self.random.choice(self.tenants.keys()).filter(|_| self.random.u8(..8) != 0) else {
            return self.admit();
        };
        let it = &self.tenants[&vmid];
        let block = if self.random.bool() { it.block } else { BLOCKS[self.random.usize(..BLOCKS.len())] };
        let (page, place) =
            (block + self.random.u64(..PAGES_IN_PLAY) * LARGE, PLACES[self.random.usize(..PLACES.len())]);
        let (core, is_nodes, is_vacant) =
            (Some(it.core), !self.donated.contains_key(&page), !it.places.contains_key(&place));
        match self.random.u8(..24) {
            0..8 if it.has_core => self.donate(vmid, place, page),
            8..10 if it.has_core => {
                let fits = match it.kind {
                    Kind::NoGuest | Kind::Plain => place != APERTURE,
                    Kind::Open => place == GUEST_WINDOW,
                    Kind::Sealed => false,
                };
                if self.expect(
                    core,
                    &[MONITOR_MAP_GUEST, place, page],
                    fits && is_vacant && self.holds(it, page),
                ) {
                    let it = self.tenant(vmid);
                    it.kind = if it.kind == Kind::NoGuest { Kind::Plain } else { it.kind };
                    it.places.insert(place, page);
                }
            }
            10 => {
                let allowed = it.running && is_nodes && block != it.block && !it.borrowed.contains(&page);
                if self.expect(None, &[MONITOR_SHARE, vmid, page, 1], allowed) {
                    self.tenant(vmid).borrowed.insert(page);
                }
            }
            11..14 => {
                let page = it.borrowed.first().copied().unwrap_or(page);
                self.expect(None, &[MONITOR_UNSHARE, vmid, page, 1], it.borrowed.contains(&page));
                self.tenant(vmid).borrowed.remove(&page);
            }
            14 | 15 => {
                let allowed =
                    it.running && is_nodes && it.kind == Kind::Plain && !it.places.contains_key(&APERTURE);
                if self.expect(None, &[MONITOR_SHOW_GUEST, vmid, APERTURE, page, SHOW_LARGE], allowed) {
                    self.tenant(vmid).places.insert(APERTURE, page);
                }
            }
            16 if it.has_core => {
                let has_boot =
                    [GUEST_ARM64_TREE, GUEST_ARM64_KERNEL].iter().all(|at| it.places.contains_key(at));
                self.expect(core, &[MONITOR_LAUNCH], it.kind == Kind::Open && has_boot);
                let it = self.tenant(vmid);
                it.kind = if it.kind == Kind::Open { Kind::Sealed } else { it.kind };
            }
            17 if it.has_core => {
                self.node.leave(it.core);
                self.tenant(vmid).has_core = false;
            }
            18 if !is_nodes => _ = self.node.fault(page, self.random.bool().then_some(1)),
            _ => self.end(vmid),
        }
    }

    fn end(&mut self, vmid: u64) {
        let it = &self.tenants[&vmid];
        let next = it.places.values().copied().find(|page| self.donated.get(page) == Some(&vmid));
        if self.expect(None, &[MONITOR_DESTROY, vmid], !it.has_core && next.is_none()) {
            self.tenants.remove(&vmid);
        } else if it.has_core {
            assert_eq!(self.node.call(&[MONITOR_RECLAIM, vmid]), refused(MONITOR_BUSY));
        } else {
            assert_eq!(self.node.call(&[MONITOR_RECLAIM, vmid]), 1);
            self.donated.remove(&next.unwrap());
            self.tenant(vmid).running = false;
        }
    }

    fn check(&self) {
        for page in pages() {
            let is_donated = self.donated.contains_key(&page);
            assert_eq!(self.node.linux_reaches(page), !is_donated, "{page:#x}");
            assert_eq!(self.node.machine().is_blank(page..page + LARGE), !is_donated, "{page:#x}");
            assert!(!is_donated || self.node.machine().remembered.borrow().contains(&page));
            for it in self.tenants.values() {
                let allowed = self.holds(it, page) || it.running && it.borrowed.contains(&page);
                assert_eq!(self.node.reaches(it.core.launch.stage2, page), allowed.then_some(page));
            }
        }
        for (&vmid, it) in &self.tenants {
            for place in PLACES {
                let reached =
                    self.node.guest_stage2(vmid).and_then(|stage2| self.node.reaches(stage2, place));
                assert_eq!(reached, it.places.get(&place).copied().filter(|_| it.running));
                assert!(reached.and_then(|page| self.donated.get(&page)).is_none_or(|&owner| owner == vmid));
            }
        }
    }
}

#[test]
fn donations_follow_the_model() {
    let mut donations = 0;
    for seed in 0..12 {
        println!("seed {seed}");
        let (tenants, donated) = Default::default();
        let mut model =
            Model { node: Node::protected(), random: Rng::with_seed(seed), tenants, donated, donations: 0 };
        for _ in 0..3000 {
            model.step();
            model.check();
        }
        donations += model.donations;
    }
    assert!(donations > 1000, "only {donations} donations succeeded");
}
