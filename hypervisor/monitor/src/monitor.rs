//! The monitor's state, and a core's way into a world and out of it.
//!
//! One lock guards ownership. Ringing a doorbell and suspending a core, which are frequent, do not take
//! it. Lock order: `state`, then one of `launches`.

use core::ops::Range;

use smccc::psci::PSCI_CPU_ON_64;
use smccc::psci::error::{ALREADY_ON, INTERNAL_FAILURE, INVALID_PARAMETERS, SUCCESS};
use spin::mutex::SpinMutex;

use crate::arch::{Hardware, Stage2};
use crate::attestation::Keys;
use crate::cores::{AFFINITY_MASK, Cores, Launch, MAX_CORES, World};
use crate::dma::Masters;
use crate::enclaves::Enclaves;
use crate::node_map::NodeMap;
use crate::platform::Platform;
use crate::tables::{NoRoom, Pool, Tables};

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
    /// There are some exactly if the platform has `protection`.
    pub keys: Option<Keys>,
}

pub(crate) struct State {
    pub pool: Pool,
    pub cores: Cores,
    pub enclaves: Enclaves,
    pub node: NodeMap,
    pub masters: Option<Masters>,
}

pub struct Monitor<H> {
    pub hardware: H,
    pub(crate) config: Config,
    pub(crate) state: SpinMutex<State>,
    launches: [SpinMutex<Option<Launch>>; MAX_CORES],
    pub(crate) node: Stage2,
    /// An empty stage 2, for a core on its way off.
    nowhere: Stage2,
}

impl<H: Hardware> Monitor<H> {
    pub fn new(hardware: H, config: Config, mut pool: Pool) -> Result<Self, NoRoom> {
        let nowhere =
            Stage2 { root: Tables::new(&mut pool, config.address_bits)?.root(), vmid: NOWHERE_VMID };
        let mut map = NodeMap::new(&mut pool, &config)?;
        let node = Stage2 { root: map.tables.root(), vmid: NODE_VMID };
        let take_over = |devices| Masters::take_over(&hardware, &mut pool, &mut map.tables, node, devices);
        let masters = config.platform.protection.as_ref().map(|it| &it.masters).map(take_over).transpose()?;
        hardware.publish_entries();
        let cores = Cores::new(config.boot_affinity);
        let state = State { pool, cores, enclaves: Enclaves::new(), node: map, masters };
        let launches = [const { SpinMutex::new(None) }; MAX_CORES];
        Ok(Self { hardware, config, state: SpinMutex::new(state), launches, node, nowhere })
    }

    /// Whether guests can be secure.
    pub fn protects(&self) -> bool {
        self.config.keys.is_some()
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
