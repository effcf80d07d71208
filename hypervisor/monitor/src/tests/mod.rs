//! Host tests. They drive the monitor as EL1 does, through traps, on the fake machine.

mod attestation;
mod dma;
mod donation;
mod donation_model;
mod enclaves;
mod guests;
mod model;
mod node;
mod platform;
mod secure;
mod secure_vcpu;

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use skerry_abi::BLOCK_SIZE;
use skerry_abi::monitor::*;

use crate::arch::fake::{CORES, Machine};
use crate::attestation::Keys;
use crate::cores::{Launch, World};
use crate::monitor::{Config, Monitor};
use crate::platform::protection::Protection;
use crate::platform::{Platform, Ranges};
use crate::tables::Pool;
use crate::trap::{Outcome, Registers, Trap};

/// Two banks. The first ends, and the second starts, in the middle of a block.
const MEMORY: [Range<u64>; 2] = [0x4000_0000..0x8400_0000, 0x8_fc00_0000..0xf_0000_0000];
const RESERVED: Range<u64> = 0x4fc0_1000..0x50c0_1000;
const BLOCK: u64 = 0x6000_0000;
const DISTRIBUTOR: u64 = 0x2f00_0000;
const DOORBELL: u64 = 200;
const PC: u64 = 0x1000;

const SMC: u64 = 0x5e00_0000;
const STORE_FAULT: u64 = 0x9200_0046;

fn refused(failure: u64) -> u64 {
    failure.wrapping_neg()
}

fn trap(syndrome: u64, address: u64) -> Trap {
    Trap {
        syndrome,
        virtual_address: 0xffff_0000_0000_0000 | address & 0xfff,
        fault_page: address >> 12 << 4,
    }
}

fn registers(arguments: &[u64]) -> Registers {
    let mut registers = Registers { x: [0x55; 31], pc: PC, pstate: 5 };
    registers.x[..arguments.len()].copy_from_slice(arguments);
    registers
}

#[derive(Clone, Copy)]
struct Core {
    affinity: u64,
    slot: usize,
    launch: Launch,
}

struct Node(Box<Monitor<Machine>>);

impl Node {
    fn new() -> Self {
        Self::with(44, 256)
    }

    fn with(address_bits: u32, table_pages: usize) -> Self {
        Self::build(address_bits, table_pages, None)
    }

    fn build(address_bits: u32, table_pages: usize, protection: Option<(Protection, Keys)>) -> Self {
        let (protection, keys) = protection.unzip();
        let entries = Vec::leak((0..table_pages * 512).map(|_| AtomicU64::new(u64::MAX)).collect());
        let mut memory = Ranges::default();
        MEMORY.iter().for_each(|bank| memory.add(bank.start, bank.end - bank.start).unwrap());
        let platform = Platform { memory, distributor: DISTRIBUTOR, console: None, protection };
        let config = Config { platform, reserved: RESERVED, address_bits, boot_affinity: CORES[0], keys };
        let machine = Machine::new(entries, RESERVED.start, address_bits);
        Self(Box::new(Monitor::new(machine, config, Pool::new(entries, RESERVED.start)).unwrap()))
    }

    fn machine(&self) -> &Machine {
        &self.0.hardware
    }

    /// Linux makes a call, which must preserve what SMCCC says.
    fn results(&self, arguments: &[u64]) -> [u64; 4] {
        let mut after = registers(arguments);
        assert_eq!(self.0.handle(0, World::Node, trap(SMC, 0), &mut after), Outcome::Resume);
        assert_eq!((&after.x[4..], after.pc), (&registers(arguments).x[4..], PC + 4));
        after.x[..4].try_into().unwrap()
    }

    fn call(&self, arguments: &[u64]) -> u64 {
        self.results(arguments)[0]
    }

    fn create(&self) -> u64 {
        self.call(&[MONITOR_CREATE, DOORBELL, DISTRIBUTOR])
    }

    fn enclave(&self, block: u64) -> u64 {
        let vmid = self.create();
        assert_eq!(self.call(&[MONITOR_GRANT, vmid, block]), 0);
        vmid
    }

    /// The core that the last call to the firmware started.
    fn arrival(&self) -> Core {
        let [_, affinity, _, slot] = *self.machine().firmware_calls.borrow().last().unwrap();
        Core { affinity, slot: slot as usize, launch: self.0.arrive(slot as usize) }
    }

    fn start(&self, vmid: u64, affinity: u64, entry: u64) -> Core {
        assert_eq!(self.call(&[MONITOR_START, vmid, affinity, entry, 7]), 0);
        self.arrival()
    }

    fn trap(&self, core: Core, trap: Trap, arguments: &[u64]) -> Outcome {
        let outcome = self.0.handle(core.slot, core.launch.world, trap, &mut registers(arguments));
        if outcome == Outcome::PowerOff {
            assert_ne!(self.machine().loaded.take().unwrap().vmid, core.launch.stage2.vmid);
            self.machine().powered.borrow_mut().remove(&core.affinity);
        }
        outcome
    }

    /// An enclave's core makes a call.
    fn ask(&self, core: Core, arguments: &[u64]) -> (u64, Outcome) {
        let mut after = registers(arguments);
        let outcome = self.0.handle(core.slot, core.launch.world, trap(SMC, 0), &mut after);
        (after.x[0], outcome)
    }

    /// An enclave's core writes to memory. Returns whether it could.
    fn store(&self, core: Core, address: u64) -> bool {
        let translation = self.machine().translate(core.launch.stage2, address);
        match translation {
            Some(translation) => assert_eq!((translation.address, translation.writable), (address, true)),
            None => assert_eq!(self.trap(core, trap(STORE_FAULT, address), &[]), Outcome::PowerOff),
        }
        translation.is_some()
    }
}

const _: () =
    assert!(RESERVED.start / BLOCK_SIZE != RESERVED.end / BLOCK_SIZE, "it must straddle two blocks");
