//! Memory's way into a secure guest, and back.
//!
//! A donated large page is in exactly one stage 2, at one address. Linux's map marks it, and every call that
//! would map it elsewhere looks there first. It is wiped before that mark goes.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use skerry_abi::BLOCK_SIZE;
use skerry_abi::guest::{GUEST_HIGH_MEMORY, GUEST_LOW_MEMORY};
use skerry_abi::monitor::{MONITOR_DENIED, MONITOR_INVALID, MONITOR_NOT_SUPPORTED};

use crate::arch::Hardware;
use crate::attestation::Measurements;
use crate::enclaves::{Enclaves, Life, Refusal, require};
use crate::monitor::{Monitor, State};
use crate::secure_vcpu::Power;
use crate::tables::{Access, LARGE_PAGE_SIZE, large_pages, overlap};

#[derive(Default)]
pub(crate) struct Secure {
    /// The large pages that it has.
    pub pages: u64,
    /// None of them lies below this address of the guest's.
    reclaimed_to: u64,
    /// Its launch has begun.
    pub sealed: bool,
    pub measurements: Measurements,
    pub power: Power,
}

impl Enclaves {
    pub fn secure(&mut self, vmid: u64) -> Result<&mut Secure, Refusal> {
        self.find(vmid)?.guest()?.secure.as_mut().ok_or(Refusal(MONITOR_INVALID))
    }
}

impl<H: Hardware> Monitor<H> {
    /// For a core that is in the enclave.
    pub(crate) fn with_secure<T>(&self, vmid: u8, action: impl FnOnce(&mut Secure) -> T) -> T {
        action(self.state.lock().enclaves.secure(vmid.into()).ok().expect("a guest outlives its cores"))
    }

    pub(crate) fn donate(&self, vmid: u8, address: u64, start: u64, size: u64) -> Result<(), Refusal> {
        require(self.protects(), MONITOR_NOT_SUPPORTED)?;
        self.aligned(address, LARGE_PAGE_SIZE)?;
        self.aligned(start, LARGE_PAGE_SIZE)?;
        let fits = (1..=BLOCK_SIZE - start % BLOCK_SIZE).contains(&size);
        require(fits && size.is_multiple_of(LARGE_PAGE_SIZE), MONITOR_INVALID)?;
        let (place, memory) = (address..address + size, start..start + size);
        let state = &mut *self.state.lock();
        self.check_donation(state, vmid, &place, &memory)?;
        self.provide_guest(state, vmid.into(), true)?;

        let enclave = state.enclaves.find(vmid.into())?;
        self.hardware.remember(state.node.donate(&state.pool, &memory));
        for page in large_pages(&memory) {
            enclave.tables.large_entry(&state.pool, page).expect("the enclave holds it").store(0, Relaxed);
        }
        self.hardware.flush(enclave.stage2());
        self.hardware.flush(self.node);
        state.masters.iter_mut().for_each(|masters| masters.flush(&self.hardware));

        let guest = enclave.guest()?;
        for (address, page) in large_pages(&place).zip(large_pages(&memory)) {
            // Or the node could leave other bytes in a cache than in memory, and have the wrong ones measured.
            self.hardware.clean(page..page + LARGE_PAGE_SIZE);
            let mapped = guest.tables.alias_large(&mut state.pool, address, page, Access::STAGE2_ALL);
            mapped.expect("`provide_guest` has left enough tables");
        }
        state.enclaves.secure(vmid.into())?.pages += size / LARGE_PAGE_SIZE;
        self.hardware.publish_entries();
        Ok(())
    }

    fn check_donation(
        &self,
        State { enclaves, pool, node, .. }: &mut State,
        vmid: u8,
        place: &Range<u64>,
        memory: &Range<u64>,
    ) -> Result<(), Refusal> {
        let enclave = enclaves.find_running(vmid.into())?;
        let among_devices = overlap(place, &(GUEST_LOW_MEMORY..GUEST_HIGH_MEMORY));
        let end = enclave.end_of_guest_memory().min(1 << self.config.address_bits);
        require(!among_devices && place.end <= end, MONITOR_DENIED)?;
        require(large_pages(memory).all(|page| enclave.tables.holds(pool, page)), MONITOR_DENIED)?;
        if let Some(guest) = &enclave.guest {
            let is_open = guest.secure.as_ref().is_some_and(|secure| !secure.sealed);
            require(is_open && !guest.tables.touches(pool, place.clone()), MONITOR_DENIED)?;
        }
        let shared =
            enclaves.iter().any(|other| other.vmid != vmid && other.tables.touches(pool, memory.clone()));
        let shown = enclaves.guests().any(|guest| guest.has_shared && guest.tables.shows(pool, memory));
        require(!shared && !shown && node.can_donate(pool, memory), MONITOR_DENIED)
    }

    /// Wipes one large page of an enclave that has ended, and gives it back. Returns whether there was one.
    pub(crate) fn reclaim(&self, State { enclaves, pool, node, masters, .. }: &mut State, vmid: u64) -> bool {
        let Ok(guest) = enclaves.find(vmid).and_then(|enclave| enclave.guest()) else { return false };
        let Some(secure) = &mut guest.secure else { return false };
        let Some((address, page)) = guest.tables.next_held(pool, secure.reclaimed_to) else { return false };
        self.hardware.wipe(page..page + LARGE_PAGE_SIZE);
        node.restore(pool, page, || {
            self.hardware.flush(self.node);
            masters.iter_mut().for_each(|masters| masters.flush(&self.hardware));
        });
        self.hardware.publish_entries();
        (secure.pages, secure.reclaimed_to) = (secure.pages - 1, address + LARGE_PAGE_SIZE);
        if node.has_all() {
            self.hardware.remember(0..0);
        }
        true
    }

    /// Ends every secure guest, wherever its cores are, and wipes its memory.
    pub(crate) fn reclaim_all(&self, state: &mut State) {
        for vmid in 0..=u8::MAX.into() {
            if state.enclaves.secure(vmid).is_ok()
                && let Ok(enclave) = state.enclaves.find(vmid)
            {
                enclave.end(Life::Recalled, &state.pool, &self.hardware);
                while self.reclaim(state, vmid) {}
            }
        }
    }

    /// Wipes what may have been a guest's when the machine was reset, except the bytes of `spared`.
    pub fn wipe_after_reset(&self, remembered: Range<u64>, spared: &Range<u64>) {
        let State { pool, node, .. } = &*self.state.lock();
        for start in large_pages(&remembered).take_while(|&page| self.is_addressable(page)) {
            let end = start + LARGE_PAGE_SIZE;
            if self.config.platform.memory.covers(&(start..end)) && node.can_donate(pool, &(start..end)) {
                self.hardware.wipe(start..spared.start.clamp(start, end));
                self.hardware.wipe(spared.end.clamp(start, end)..end);
            }
        }
        self.hardware.remember(0..0);
    }
}
