//! A guest's stage 2, and the calls that show it memory which stays the node's.

use core::ops::Range;

use skerry_abi::BLOCK_SIZE;
use skerry_abi::guest::{GUEST_HIGH_MEMORY, GUEST_WINDOW, GUEST_WINDOW_SIZE};
use skerry_abi::monitor::*;

use crate::arch::{Hardware, Stage2};
use crate::donation::Secure;
use crate::enclaves::{Enclave, KEPT_TABLES, Refusal, require};
use crate::monitor::{Monitor, State};
use crate::tables::{Access, LARGE_PAGE_SIZE, Tables};
use crate::vcpu::VcpuStart;

pub(crate) struct Guest {
    pub vmid: u8,
    pub tables: Tables,
    /// Whether it has ever had a shared page. Only then can it be in the way of a donation.
    pub has_shared: bool,
    pub secure: Option<Secure>,
}

impl Guest {
    pub fn stage2(&self) -> Stage2 {
        Stage2 { root: self.tables.root(), vmid: self.vmid }
    }
}

impl Enclave {
    /// Its guest's own memory lies below this, so those tables stay in proportion to the grant.
    pub fn end_of_guest_memory(&self) -> u64 {
        GUEST_HIGH_MEMORY + self.blocks * BLOCK_SIZE
    }

    pub fn guest(&mut self) -> Result<&mut Guest, Refusal> {
        self.guest.as_mut().ok_or(Refusal(MONITOR_INVALID))
    }
}

impl<H: Hardware> Monitor<H> {
    /// Makes sure that an enclave has a guest, and that the pool has the tables for one call's mappings.
    pub(crate) fn provide_guest(&self, state: &mut State, vmid: u64, secure: bool) -> Result<(), Refusal> {
        require(state.pool.free_pages() > KEPT_TABLES, MONITOR_NO_ROOM)?;
        if state.enclaves.find(vmid)?.guest.is_none() {
            state.enclaves.find(vmid)?.guest = Some(Guest {
                vmid: state.enclaves.unused_vmid()?,
                tables: Tables::new(&mut state.pool, self.config.address_bits)?,
                has_shared: false,
                secure: secure.then(Secure::default),
            });
        }
        Ok(())
    }

    pub(crate) fn map_guest(&self, vmid: u8, address: u64, target: u64) -> Result<(), Refusal> {
        let (state, vmid) = (&mut *self.state.lock(), vmid.into());
        self.aligned(target, LARGE_PAGE_SIZE)?;
        let page = self.aligned(address, LARGE_PAGE_SIZE)?;
        let enclave = state.enclaves.find_running(vmid)?;
        require(enclave.tables.holds(&state.pool, target), MONITOR_DENIED)?;
        require(address < enclave.end_of_guest_memory(), MONITOR_DENIED)?;
        self.provide_guest(state, vmid, false)?;

        let guest = state.enclaves.find(vmid)?.guest()?;
        let in_window = (GUEST_WINDOW..GUEST_WINDOW + GUEST_WINDOW_SIZE).contains(&address);
        require(guest.secure.as_ref().is_none_or(|secure| in_window && !secure.sealed), MONITOR_DENIED)?;
        require(guest.tables.is_vacant(&state.pool, &page), MONITOR_DENIED)?;
        let access = if guest.secure.is_some() { Access::STAGE2_WINDOW } else { Access::STAGE2_ALL };
        guest.has_shared |= guest.secure.is_some();
        guest.tables.alias_large(&mut state.pool, address, target, access)?;
        self.hardware.publish_entries();
        Ok(())
    }

    pub(crate) fn show_guest(
        &self,
        state: &mut State,
        vmid: u64,
        address: u64,
        target: u64,
        flags: u64,
    ) -> Result<(), Refusal> {
        let large = flags & !SHOW_WRITABLE;
        let page = self.page_at(address, large)?;
        self.check_is_nodes(state, &self.page_at(target, large)?)?;
        let access =
            if flags & SHOW_WRITABLE == 0 { Access::STAGE2_SHARED_READ_ONLY } else { Access::STAGE2_SHARED };
        let enclave = state.enclaves.find_running(vmid)?;
        require(address >= enclave.end_of_guest_memory(), MONITOR_DENIED)?;
        enclave.spend_on_sharing(&mut state.pool, |enclave, pool| {
            let guest = enclave.guest()?;
            require(guest.secure.is_none() && guest.tables.is_vacant(pool, &page), MONITOR_DENIED)?;
            guest.has_shared = true;
            let alias = if large == SHOW_LARGE { Tables::alias_large } else { Tables::alias };
            Ok(alias(&mut guest.tables, pool, address, target, access)?)
        })?;
        self.hardware.publish_entries();
        Ok(())
    }

    pub(crate) fn hide_guest(&self, state: &mut State, vmid: u64, page: Range<u64>) -> Result<(), Refusal> {
        let enclave = state.enclaves.find(vmid)?;
        let guest = enclave.guest()?;
        require(guest.secure.is_none(), MONITOR_DENIED)?;
        let stage2 = guest.stage2();
        enclave.sharing_tables -= self.remove_shared(&mut guest.tables, stage2, &mut state.pool, page)?;
        Ok(())
    }

    /// The stage 2 lasts as long as any core is in the enclave.
    pub(crate) fn start_vcpu(
        &self,
        vmid: u8,
        [entry, context, affinity]: [u64; 3],
    ) -> Result<VcpuStart, Refusal> {
        let enclaves = &mut self.state.lock().enclaves;
        let guest = enclaves.find(vmid.into())?.guest()?;
        let wanted = guest.secure.as_mut().map(|secure| secure.power.start(affinity)).transpose()?;
        let [entry, context] = wanted.unwrap_or([entry, context]);
        Ok(VcpuStart { stage2: guest.stage2(), entry, context, affinity, secure: wanted.map(|_| vmid) })
    }
}
