//! The calls with which Linux manages enclaves. `skerry_abi::monitor` states their contract.
//!
//! An enclave's stage 2 is the only record of the blocks that it holds, less what it has donated.

use core::ops::Range;

use skerry_abi::monitor::*;
use skerry_abi::{ABI_VERSION, BLOCK_SIZE};
use smccc::psci::error::{ALREADY_ON, INTERNAL_FAILURE, INVALID_PARAMETERS, ON_PENDING, SUCCESS};

use crate::arch::{Hardware, Stage2};
use crate::cores::{Launch, World};
use crate::guests::Guest;
use crate::monitor::{FIRST_ENCLAVE_VMID, Monitor, State};
use crate::tables::{Access, LARGE_PAGE_SIZE, NoRoom, PAGE_SIZE, Pool, Tables, overlap};

const SPIS: Range<u64> = 32..1020;
/// The pages of the pool that sharing and guests never take.
pub(crate) const KEPT_TABLES: usize = 64;

/// One of the ABI's failures.
pub(crate) struct Refusal(pub u64);

impl Refusal {
    pub fn results(&self) -> [u64; 4] {
        [self.0.wrapping_neg(), 0, 0, 0]
    }
}

impl From<NoRoom> for Refusal {
    fn from(_: NoRoom) -> Self {
        Self(MONITOR_NO_ROOM)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Violation {
    pub syndrome: u64,
    pub address: u64,
    pub pc: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Life {
    Running,
    Recalled,
    Stopped(Violation),
}

pub(crate) struct Enclave {
    pub vmid: u8,
    doorbell: u32,
    pub tables: Tables,
    life: Life,
    /// The pages of the pool that its tables and its guest's have taken for shared pages.
    pub sharing_tables: usize,
    pub blocks: u64,
    pub guest: Option<Guest>,
}

impl Enclave {
    fn world(&self) -> World {
        World::Enclave { vmid: self.vmid, doorbell: self.doorbell }
    }

    pub fn stage2(&self) -> Stage2 {
        Stage2 { root: self.tables.root(), vmid: self.vmid }
    }

    /// Lets `map` add a shared page. No enclave takes more tables than it leaves, so none can keep others from starting.
    pub fn spend_on_sharing(
        &mut self,
        pool: &mut Pool,
        map: impl FnOnce(&mut Self, &mut Pool) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let free = pool.free_pages();
        require(self.sharing_tables + KEPT_TABLES < free, MONITOR_NO_ROOM)?;
        map(self, pool)?;
        self.sharing_tables += free - pool.free_pages();
        Ok(())
    }

    /// Empties its stage 2 and its guest's, unless the enclave has ended already. Returns whether it did.
    pub fn end(&mut self, life: Life, pool: &Pool, hardware: &impl Hardware) -> bool {
        let running = matches!(self.life, Life::Running);
        if running {
            self.life = life;
            self.tables.withdraw(pool);
            hardware.flush(self.stage2());
            if let Some(guest) = &mut self.guest {
                guest.tables.withdraw(pool);
                hardware.flush(guest.stage2());
            }
        }
        running
    }
}

/// Indexed by VMID. Every CPU has at least 8 bits of those.
pub(crate) struct Enclaves([Option<Enclave>; 256]);

impl Enclaves {
    pub fn new() -> Self {
        Self([const { None }; 256])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Enclave> {
        self.0.iter().flatten()
    }

    pub fn guests(&self) -> impl Iterator<Item = &Guest> {
        self.iter().filter_map(|enclave| enclave.guest.as_ref())
    }

    pub fn unused_vmid(&self) -> Result<u8, NoRoom> {
        let unused =
            |&vmid: &u8| self.0[usize::from(vmid)].is_none() && self.guests().all(|guest| guest.vmid != vmid);
        (FIRST_ENCLAVE_VMID..=u8::MAX).find(unused).ok_or(NoRoom)
    }

    pub fn find(&mut self, vmid: u64) -> Result<&mut Enclave, Refusal> {
        self.0.get_mut(vmid as usize).and_then(Option::as_mut).ok_or(Refusal(MONITOR_INVALID))
    }

    pub fn find_running(&mut self, vmid: u64) -> Result<&mut Enclave, Refusal> {
        let enclave = self.find(vmid)?;
        require(matches!(enclave.life, Life::Running), MONITOR_DENIED)?;
        Ok(enclave)
    }
}

pub(crate) fn require(condition: bool, failure: u64) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(Refusal(failure)) }
}

impl<H: Hardware> Monitor<H> {
    /// Serves one of the monitor's own calls for Linux.
    pub(crate) fn manage(&self, function: u64, [x1, x2, x3, x4]: [u64; 4]) -> Result<[u64; 4], Refusal> {
        let state = &mut *self.state.lock();
        match function {
            MONITOR_PROBE => {
                return Ok([MONITOR_MAGIC, ABI_VERSION, self.protects().into(), state.node.denials]);
            }
            MONITOR_CREATE => return Ok([self.create(state, x1, x2)?.into(), 0, 0, 0]),
            MONITOR_GRANT => self.grant(state, x1, x2)?,
            MONITOR_SHARE => self.share(state, x1, self.page_at(x2, x3)?)?,
            MONITOR_UNSHARE => self.unshare(state, x1, self.page_at(x2, x3)?)?,
            MONITOR_SHOW_GUEST => self.show_guest(state, x1, x2, x3, x4)?,
            MONITOR_HIDE_GUEST => self.hide_guest(state, x1, self.page_at(x2, x3)?)?,
            MONITOR_START => self.start(state, x1, x2, x3, x4)?,
            MONITOR_RECALL => _ = state.enclaves.find(x1)?.end(Life::Recalled, &state.pool, &self.hardware),
            MONITOR_VIOLATION => {
                if let Life::Stopped(Violation { syndrome, address, pc }) = state.enclaves.find(x1)?.life {
                    return Ok([1, syndrome, address, pc]);
                }
            }
            MONITOR_DESTROY => self.destroy(state, x1)?,
            MONITOR_RECLAIM => {
                self.end_without_cores(state, x1)?;
                return Ok([self.reclaim(state, x1).into(), 0, 0, 0]);
            }
            MONITOR_RING | MONITOR_MAP_GUEST..=MONITOR_RUN_VCPU | MONITOR_DONATE | MONITOR_LAUNCH => {
                return Err(Refusal(MONITOR_DENIED));
            }
            _ => return Err(Refusal(MONITOR_NOT_SUPPORTED)),
        }
        Ok([0; 4])
    }

    /// Stops an enclave on all its cores and tells Linux. The faults that follow a recall or a first
    /// violation are how the cores leave, so they are not reported.
    pub(crate) fn stop(&self, vmid: u8, violation: Violation) {
        let state = &mut *self.state.lock();
        let enclave = state.enclaves.0[usize::from(vmid)].as_mut().expect("an enclave outlives its cores");
        if enclave.end(Life::Stopped(violation), &state.pool, &self.hardware) {
            self.hardware.ring(enclave.doorbell);
        }
    }

    fn create(&self, state: &mut State, doorbell: u64, distributor: u64) -> Result<u8, Refusal> {
        require(
            SPIS.contains(&doorbell) && distributor == self.config.platform.distributor,
            MONITOR_INVALID,
        )?;
        let vmid = state.enclaves.unused_vmid()?;
        let tables = Tables::new(&mut state.pool, self.config.address_bits)?;
        state.enclaves.0[usize::from(vmid)] = Some(Enclave {
            vmid,
            doorbell: doorbell as u32,
            tables,
            life: Life::Running,
            sharing_tables: 0,
            blocks: 0,
            guest: None,
        });
        Ok(vmid)
    }

    fn grant(&self, state: &mut State, vmid: u64, start: u64) -> Result<(), Refusal> {
        state.enclaves.find_running(vmid)?;
        let block = self.aligned(start, BLOCK_SIZE)?;
        self.check_is_nodes(state, &block)?;
        let held = state.enclaves.iter().any(|enclave| enclave.tables.touches(&state.pool, block.clone()));
        require(!held, MONITOR_DENIED)?;

        // A block lies within one level 2 table, so a lack of room leaves none of it mapped.
        let enclave = state.enclaves.find(vmid)?;
        enclave.tables.map(&mut state.pool, block, Access::STAGE2_ALL)?;
        enclave.blocks += 1;
        self.hardware.publish_entries();
        Ok(())
    }

    /// The page may be another enclave's: Linux can read and write that itself, and decides who else may.
    fn share(&self, state: &mut State, vmid: u64, page: Range<u64>) -> Result<(), Refusal> {
        self.check_is_nodes(state, &page)?;
        let enclave = state.enclaves.find_running(vmid)?;
        require(enclave.tables.is_vacant(&state.pool, &page), MONITOR_DENIED)?;
        enclave.spend_on_sharing(&mut state.pool, |enclave, pool| {
            Ok(enclave.tables.map(pool, page, Access::STAGE2_SHARED)?)
        })?;
        self.hardware.publish_entries();
        Ok(())
    }

    fn unshare(&self, state: &mut State, vmid: u64, page: Range<u64>) -> Result<(), Refusal> {
        let enclave = state.enclaves.find(vmid)?;
        let stage2 = enclave.stage2();
        enclave.sharing_tables -= self.remove_shared(&mut enclave.tables, stage2, &mut state.pool, page)?;
        Ok(())
    }

    /// Returns the number of tables that are freed.
    pub(crate) fn remove_shared(
        &self,
        tables: &mut Tables,
        stage2: Stage2,
        pool: &mut Pool,
        page: Range<u64>,
    ) -> Result<usize, Refusal> {
        require(tables.shares(pool, &page), MONITOR_DENIED)?;
        let free = pool.free_pages();
        tables.remove_page(pool, page.start, || self.hardware.flush(stage2));
        Ok(pool.free_pages() - free)
    }

    pub(crate) fn page_at(&self, start: u64, large: u64) -> Result<Range<u64>, Refusal> {
        require(large <= 1, MONITOR_INVALID)?;
        self.aligned(start, if large == 1 { LARGE_PAGE_SIZE } else { PAGE_SIZE })
    }

    pub(crate) fn aligned(&self, start: u64, size: u64) -> Result<Range<u64>, Refusal> {
        require(start.is_multiple_of(size) && self.is_addressable(start), MONITOR_INVALID)?;
        Ok(start..start + size)
    }

    /// Checks that a range is memory, and neither the monitor's nor a secure guest's.
    pub(crate) fn check_is_nodes(&self, state: &State, range: &Range<u64>) -> Result<(), Refusal> {
        let is_memory = self.config.platform.memory.covers(range) && !overlap(range, &self.config.reserved);
        require(is_memory && !state.node.has_donated(&state.pool, range), MONITOR_DENIED)
    }

    fn start(
        &self,
        state: &mut State,
        vmid: u64,
        core: u64,
        entry: u64,
        context: u64,
    ) -> Result<(), Refusal> {
        let enclave = state.enclaves.find_running(vmid)?;
        require(entry.is_multiple_of(4) && self.is_addressable(entry), MONITOR_INVALID)?;
        require(enclave.tables.holds(&state.pool, entry), MONITOR_DENIED)?;
        let launch = Launch { world: enclave.world(), stage2: enclave.stage2(), entry, context };
        match self.start_core(&mut state.cores, core, launch) {
            SUCCESS => Ok(()),
            ALREADY_ON | ON_PENDING => Err(Refusal(MONITOR_BUSY)),
            INVALID_PARAMETERS => Err(Refusal(MONITOR_INVALID)),
            INTERNAL_FAILURE => Err(Refusal(MONITOR_NO_ROOM)),
            _ => Err(Refusal(MONITOR_DENIED)),
        }
    }

    fn end_without_cores(&self, state: &mut State, vmid: u64) -> Result<(), Refusal> {
        let enclave = state.enclaves.find(vmid)?;
        require(!state.cores.any_in(enclave.world()), MONITOR_BUSY)?;
        enclave.end(Life::Recalled, &state.pool, &self.hardware);
        Ok(())
    }

    fn destroy(&self, state: &mut State, vmid: u64) -> Result<(), Refusal> {
        // The next enclave gets this VMID and these pages, so no TLB may remember either.
        self.end_without_cores(state, vmid)?;
        require(state.enclaves.secure(vmid).map_or(true, |secure| secure.pages == 0), MONITOR_BUSY)?;
        if let Some(enclave) = state.enclaves.0[vmid as usize].take() {
            enclave.tables.release(&mut state.pool);
            enclave.guest.into_iter().for_each(|guest| guest.tables.release(&mut state.pool));
        }
        Ok(())
    }

    pub(crate) fn is_addressable(&self, address: u64) -> bool {
        address >> self.config.address_bits == 0
    }
}
