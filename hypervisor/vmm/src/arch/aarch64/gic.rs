//! The guest's GICv3: a distributor with 32 edge-triggered SPIs, and a redistributor for each vCPU. All
//! interrupts are in group 1 (Arm's GIC architecture specification, chapter 12).
//!
//! An interrupt waits in its vCPU's inbox until a list register is free. From there on it is the CPU's.

use alloc::boxed::Box;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use skerry_abi::boot::ARM64_TIMER_PPI;
use skerry_abi::guest::{GUEST_ARM64_DISTRIBUTOR, GUEST_ARM64_REDISTRIBUTORS};
use skerry_abi::monitor::LIST_REGISTERS;
use skerry_machine::SpinLock;

use super::{affinity, core_with};
use crate::devices::Access;
use crate::guest::{Guest, kick};

pub type Lists = [u64; LIST_REGISTERS as usize];

const FRAME: u64 = 64 << 10;
const REVISION: u64 = 0xffe8;
const VERSION_3: u64 = 0x30;
const ALL_EDGES: u64 = 0xaaaa_aaaa;

// In a list register.
const GROUP_1: u64 = 1 << 60;
/// Ending it ends the core's own interrupt of that number, too.
const PHYSICAL: u64 = 1 << 61;
const PENDING: u64 = 1 << 62;
const ACTIVE: u64 = 1 << 63;

#[derive(Default)]
struct Priorities([AtomicU8; 32]);

impl Priorities {
    fn access(&self, first: u64, access: Access) -> u64 {
        let bytes = self.0.iter().skip(first as usize).take(access.size.into());
        (0..).step_by(8).zip(bytes).fold(0, |read, (shift, byte)| {
            access.written.inspect(|value| byte.store((value >> shift) as u8, Relaxed));
            read | u64::from(byte.load(Relaxed)) << shift
        })
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Redistributor {
    /// One bit for each interrupt, the SPIs among them.
    inbox: AtomicU64,
    enabled: AtomicU32,
    priorities: Priorities,
}

#[derive(Default)]
struct Distributor {
    control: u64,
    enabled: u32,
    /// Those that wait to be enabled.
    pending: u32,
    targets: [usize; 32],
}

pub struct Gic {
    distributor: SpinLock<Distributor>,
    priorities: Priorities,
    redistributors: Box<[Redistributor]>,
}

fn ones(mut bits: u64) -> impl Iterator<Item = u64> {
    core::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros().into());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl Gic {
    pub fn new(cores: usize) -> Self {
        let redistributors = (0..cores).map(|_| Redistributor::default()).collect();
        Self { distributor: SpinLock::default(), priorities: Priorities::default(), redistributors }
    }

    pub fn interrupt(&self, core: usize, id: u64) {
        if self.redistributors[core].inbox.fetch_or(1 << id, SeqCst) >> id & 1 == 0 {
            kick(core);
        }
    }

    /// Forgets the SGIs and the timer of a vCPU that starts afresh.
    pub fn reset(&self, core: usize) {
        self.redistributors[core].inbox.fetch_and(u64::MAX << 32, SeqCst);
    }

    /// Gives the SPIs of a vCPU that has gone off to their present targets, since no device repeats its edge.
    pub fn leave(&self, core: usize, lists: &Lists) {
        let mut distributor = self.distributor.lock();
        let listed =
            lists.iter().filter(|list| *list & PENDING != 0).fold(0, |ids, list| ids | 1 << (list & 63));
        distributor.pending |= ((listed | self.redistributors[core].inbox.swap(0, SeqCst)) >> 32) as u32;
        self.deliver(&mut distributor);
    }

    pub fn raise(&self, spi: usize) {
        let mut distributor = self.distributor.lock();
        distributor.pending |= 1 << spi;
        self.deliver(&mut distributor);
    }

    fn deliver(&self, distributor: &mut Distributor) {
        for spi in ones((distributor.pending & distributor.enabled).into()) {
            self.interrupt(distributor.targets[spi as usize], 32 + spi);
        }
        distributor.pending &= !distributor.enabled;
    }

    /// A write of `value` to ICC_SGI1R_EL1.
    pub fn send(&self, sender: usize, value: u64, guest: &Guest) {
        const ALL_OTHERS: u64 = 1 << 40;

        let id = value >> 24 & 15;
        if value & ALL_OTHERS != 0 {
            (0..guest.cores()).filter(|core| *core != sender).for_each(|core| self.interrupt(core, id));
        } else if value >> 32 == 0 {
            let targets = ones(value & 0xffff).filter_map(|low| core_with(guest, value >> 8 & 0xff00 | low));
            targets.for_each(|core| self.interrupt(core, id));
        }
    }

    /// Moves what it can from the inbox to the list registers, and returns whether more waits.
    pub fn fill(&self, core: usize, lists: &mut Lists) -> bool {
        let own = &self.redistributors[core];
        for id in ones(own.inbox.load(SeqCst) & (u64::MAX << 32 | u64::from(own.enabled.load(SeqCst)))) {
            let in_use = |list: u64| list & (PENDING | ACTIVE) != 0;
            let same = lists.iter().position(|&list| in_use(list) && list as u32 == id as u32);
            let Some(place) = same.or(lists.iter().position(|&list| !in_use(list))) else { return true };
            own.inbox.fetch_and(!(1 << id), SeqCst);
            let priorities = if id < 32 { &own.priorities } else { &self.priorities };
            let priority = u64::from(priorities.0[id as usize % 32].load(Relaxed) & 0xf8);
            let physical = if id == ARM64_TIMER_PPI { PHYSICAL | id << 32 } else { 0 };
            lists[place] = lists[place] & ACTIVE | PENDING | GROUP_1 | physical | priority << 48 | id;
        }
        false
    }

    /// `None` if the address is not the GIC's.
    pub fn access(&self, access: Access, guest: &Guest) -> Option<u64> {
        if access.address / FRAME == GUEST_ARM64_DISTRIBUTOR / FRAME {
            return Some(self.access_distributor(access, guest));
        }
        let offset = access.address.checked_sub(GUEST_ARM64_REDISTRIBUTORS)?;
        let core = Some((offset / (2 * FRAME)) as usize).filter(|core| *core < guest.cores())?;
        Some(self.access_redistributor(core, offset % (2 * FRAME), access))
    }

    fn access_distributor(&self, access: Access, guest: &Guest) -> u64 {
        /// Routing by affinity, and one security state.
        const ALWAYS: u64 = 1 << 4 | 1 << 6;

        let mut state = self.distributor.lock();
        let offset = access.address % FRAME;
        let spi = offset as usize / 8 % 32;
        match (offset, access.written) {
            (0, None) => return state.control | ALWAYS,
            (0, Some(value)) => state.control = value & 3,
            // 64 interrupts, whose numbers have 10 bits.
            (4, None) => return 9 << 19 | 1,
            (0x84, None) => return u32::MAX.into(),
            (0x104 | 0x184, None) => return state.enabled.into(),
            (0x104, Some(bits)) => state.enabled |= bits as u32,
            (0x184, Some(bits)) => state.enabled &= !bits as u32,
            (0x204 | 0x284, None) => return state.pending.into(),
            (0x204, Some(bits)) => state.pending |= bits as u32,
            (0x284, Some(bits)) => state.pending &= !bits as u32,
            (0x420..0x440, _) => return self.priorities.access(offset - 0x420, access),
            (0xc08 | 0xc0c, None) => return ALL_EDGES,
            (0x6100..0x6200, None) if offset.is_multiple_of(8) => return affinity(state.targets[spi]),
            (0x6100..0x6200, Some(target)) if offset.is_multiple_of(8) => {
                state.targets[spi] = core_with(guest, target).unwrap_or(0);
                guest.devices.route(spi, state.targets[spi]);
            }
            (REVISION, None) => return VERSION_3,
            _ => {}
        }
        self.deliver(&mut state);
        0
    }

    fn access_redistributor(&self, core: usize, offset: u64, access: Access) -> u64 {
        let own = &self.redistributors[core];
        let is_last = u64::from(core + 1 == self.redistributors.len());
        match (offset, access.written) {
            (8, None) => return affinity(core) << 32 | (core as u64) << 8 | is_last << 4,
            (0xc, None) => return affinity(core),
            (REVISION, None) => return VERSION_3,
            (0x1_0080, None) => return u32::MAX.into(),
            (0x1_0100 | 0x1_0180, None) => return own.enabled.load(SeqCst).into(),
            (0x1_0100, Some(bits)) => {
                own.enabled.fetch_or(bits as u32, SeqCst);
                kick(core);
            }
            (0x1_0180, Some(bits)) => _ = own.enabled.fetch_and(!bits as u32, SeqCst),
            (0x1_0400..0x1_0420, _) => return own.priorities.access(offset - 0x1_0400, access),
            (0x1_0c00, None) => return ALL_EDGES,
            _ => {}
        }
        0
    }
}
