//! The real CPU behind `Hardware`.

use skerry_monitor::arch::{Hardware, Stage2};

use crate::registers::{read, set, synchronize};

unsafe extern "C" {
    fn core_entry();
}

pub struct Cpu {
    pub distributor: u64,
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
        let register = self.distributor + GICD_ISPENDR + u64::from(interrupt / 32) * 4;
        // Linux's handler must find the message that the interrupt announces.
        synchronize!("dsb st");
        // SAFETY: the distributor's first page is mapped, and holds this register for every SPI.
        unsafe { (register as *mut u32).write_volatile(1 << (interrupt % 32)) };
    }
}
