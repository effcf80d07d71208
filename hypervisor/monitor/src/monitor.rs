//! The monitor's state, and a core's way into a world and out of it.
//!
//! One lock guards ownership. Ringing a doorbell and suspending a core, which are frequent, do not take
//! it. Lock order: `state`, then one of `launches`.

use core::ops::Range;

use smccc::psci::PSCI_CPU_ON_64;
use smccc::psci::error::{ALREADY_ON, INTERNAL_FAILURE, INVALID_PARAMETERS, SUCCESS};
use spin::mutex::SpinMutex;

use crate::arch::{Hardware, Stage2};
use crate::cores::{AFFINITY_MASK, Cores, Launch, MAX_CORES, World};
use crate::enclaves::Enclaves;
use crate::platform::Platform;
use crate::tables::{Access, NoRoom, PAGE_SIZE, Pool, Tables};

const NOWHERE_VMID: u8 = 0;
const NODE_VMID: u8 = 1;
pub(crate) const FIRST_ENCLAVE_VMID: u8 = 2;

pub struct Config {
    pub platform: Platform,
    /// The monitor's own memory, in whole pages.
    pub reserved: Range<u64>,
    /// The width of the addresses that a stage 2 translates.
    pub address_bits: u32,
    pub boot_affinity: u64,
}

pub(crate) struct State {
    pub pool: Pool,
    pub cores: Cores,
    pub enclaves: Enclaves,
}

pub struct Monitor<H> {
    pub hardware: H,
    pub(crate) config: Config,
    pub(crate) state: SpinMutex<State>,
    launches: [SpinMutex<Option<Launch>>; MAX_CORES],
    node: Stage2,
    /// An empty stage 2, for a core on its way off.
    nowhere: Stage2,
}

impl<H: Hardware> Monitor<H> {
    pub fn new(hardware: H, config: Config, mut pool: Pool) -> Result<Self, NoRoom> {
        let nowhere =
            Stage2 { root: Tables::new(&mut pool, config.address_bits)?.root(), vmid: NOWHERE_VMID };
        let node = Stage2 { root: node_tables(&mut pool, &config)?.root(), vmid: NODE_VMID };
        hardware.publish_entries();
        let state = State { pool, cores: Cores::new(config.boot_affinity), enclaves: Enclaves::new() };
        let launches = [const { SpinMutex::new(None) }; MAX_CORES];
        Ok(Self { hardware, config, state: SpinMutex::new(state), launches, node, nowhere })
    }

    /// A launch of Linux.
    pub fn in_node(&self, entry: u64, context: u64) -> Launch {
        Launch { world: World::Node, stage2: self.node, entry, context }
    }

    /// What the core in `slot` is to run, now that the firmware has started or resumed it.
    pub fn arrive(&self, slot: usize) -> Launch {
        self.launches[slot].lock().take().expect("the firmware started a core that nobody asked for")
    }

    pub(crate) fn expect_arrival(&self, slot: usize, launch: Launch) {
        *self.launches[slot].lock() = Some(launch);
    }

    /// Starts a core that is off, and returns PSCI's status. The caller holds the lock throughout, so the
    /// core cannot leave before its entry is recorded.
    pub(crate) fn start_core(&self, cores: &mut Cores, affinity: u64, launch: Launch) -> i32 {
        if affinity & !AFFINITY_MASK != 0 {
            return INVALID_PARAMETERS;
        }
        let Some(slot) = cores.slot_for(affinity) else { return INTERNAL_FAILURE };
        if cores.is_on(slot) {
            return ALREADY_ON;
        }
        self.expect_arrival(slot, launch);
        let call = [PSCI_CPU_ON_64.into(), affinity, self.hardware.core_entry(), slot as u64];
        let status = self.hardware.call_firmware(call)[0] as i32;
        if status == SUCCESS {
            cores.enter(slot, affinity, launch.world);
        }
        status
    }

    /// Takes this core out of its enclave for good.
    pub(crate) fn leave_enclave(&self, slot: usize) {
        // First, because the enclave's tables may be freed as soon as its last core has left.
        self.hardware.load(self.nowhere);
        self.state.lock().cores.leave(slot);
    }
}

/// Linux has every address at its own place, except the monitor's. Those all lead to one read-only page
/// of zeros, so that any kind of load works there without the monitor decoding it.
fn node_tables(pool: &mut Pool, config: &Config) -> Result<Tables, NoRoom> {
    let mut tables = Tables::new(pool, config.address_bits)?;
    tables.map(pool, 0..config.reserved.start, Access::STAGE2_ALL)?;
    tables.map(pool, config.reserved.end..1 << config.address_bits, Access::STAGE2_ALL)?;
    let zeros = pool.take(1)?;
    for page in config.reserved.clone().step_by(PAGE_SIZE as usize) {
        tables.alias(pool, page, zeros, Access::STAGE2_READ_ONLY)?;
    }
    Ok(tables)
}
