//! The real CPU behind `Hardware`.

use core::ops::Range;

use skerry_monitor::arch::{Bus, Hardware, Stage2};

use crate::registers::{clean_and_invalidate, read, set, synchronize};
use crate::{ledger, window};

unsafe extern "C" {
    fn core_entry();
}

pub struct Cpu {
    pub distributor: u64,
}

/// The library names only registers that the firmware has described. `install` maps those.
impl Bus for Cpu {
    fn read(&self, address: u64, size: u64) -> u64 {
        synchronize!("dsb sy");
        // SAFETY: see above.
        unsafe {
            match size {
                1 => (address as *const u8).read_volatile().into(),
                2 => (address as *const u16).read_volatile().into(),
                4 => (address as *const u32).read_volatile().into(),
                _ => (address as *const u64).read_volatile(),
            }
        }
    }

    fn write(&self, address: u64, size: u64, value: u64) {
        synchronize!("dsb sy");
        // SAFETY: see above.
        unsafe {
            match size {
                1 => (address as *mut u8).write_volatile(value as u8),
                2 => (address as *mut u16).write_volatile(value as u16),
                4 => (address as *mut u32).write_volatile(value as u32),
                _ => (address as *mut u64).write_volatile(value),
            }
        }
    }
}

impl Hardware for Cpu {
    fn call_firmware(&self, [function, x1, x2, x3]: [u64; 4]) -> [u64; 4] {
        // The call may start a core, or power this one down. What it wrote must have arrived by then.
        synchronize!("dsb ish");
        let mut arguments = [0; 17];
        arguments[..3].copy_from_slice(&[x1, x2, x3]);
        let [x0, x1, x2, x3, ..] = smccc::smc64(function as u32, arguments);
        [x0, x1, x2, x3]
    }

    fn core_entry(&self) -> u64 {
        core_entry as *const () as u64
    }

    fn publish_entries(&self) {
        // No TLB holds an invalid entry, so it is enough that the stores complete.
        synchronize!("dsb ishst");
    }

    fn flush(&self, stage2: Stage2) {
        let own = read!("vttbr_el2");
        // The invalid entries must be visible first, or a walker could refill a TLB with the old ones.
        synchronize!("dsb ishst");
        // `tlbi` acts on the current VMID.
        self.load(stage2);
        // This drops both stages on every core. The `dsb` waits until each has finished the accesses that
        // used them. The second round is for CPUs on which one is not enough (Cortex-A76 erratum 1286807).
        synchronize!("tlbi vmalls12e1is", "dsb ish", "tlbi vmalls12e1is", "dsb ish");
        set!("vttbr_el2", own);
        synchronize!("isb");
    }

    fn load(&self, Stage2 { root, vmid }: Stage2) {
        set!("vttbr_el2", u64::from(vmid) << 48 | root);
        // What follows must see the new VMID.
        synchronize!("isb");
    }

    fn ring(&self, interrupt: u32) {
        const GICD_ISPENDR: u64 = 0x200;
        self.write(self.distributor + GICD_ISPENDR + u64::from(interrupt / 32) * 4, 4, 1 << (interrupt % 32));
    }

    fn copy(&self, address: u64, bytes: &mut [u8]) {
        window::with(address..address + bytes.len() as u64, |seen| {
            // SAFETY: it is mapped. Whatever another core does to it meanwhile, any bytes are valid.
            unsafe { (seen.start as *const u8).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
        });
    }

    fn clean(&self, range: Range<u64>) {
        window::with(range, clean_and_invalidate);
    }

    fn wipe(&self, range: Range<u64>) {
        window::with(range, |seen| {
            // SAFETY: it is mapped, and is not the monitor's.
            unsafe { (seen.start as *mut u8).write_bytes(0, (seen.end - seen.start) as usize) };
            clean_and_invalidate(seen);
        });
    }

    fn remember(&self, range: Range<u64>) {
        ledger::write(range);
    }
}
