//! Which world each core runs. A core gets a slot, and with it a stack, when it is first started.

use crate::arch::Stage2;

pub const MAX_CORES: usize = 512;
/// The bits of MPIDR that name a core.
pub const AFFINITY_MASK: u64 = 0xff_00ff_ffff;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum World {
    /// Linux.
    Node,
    Enclave {
        vmid: u8,
        doorbell: u32,
    },
}

/// What a core runs at EL1 when it next comes out of reset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    pub world: World,
    pub stage2: Stage2,
    pub entry: u64,
    pub context: u64,
}

#[derive(Clone, Copy)]
struct Core {
    affinity: u64,
    /// Set from the call that starts the core until it leaves.
    world: Option<World>,
}

/// A core keeps its slot for ever: one that has left is on that stack until the firmware turns it off.
pub(crate) struct Cores([Option<Core>; MAX_CORES]);

impl Cores {
    /// The boot core has slot 0.
    pub fn new(boot_affinity: u64) -> Self {
        let mut cores = Self([None; MAX_CORES]);
        cores.enter(0, boot_affinity, World::Node);
        cores
    }

    /// The core's slot, or else an unused one.
    pub fn slot_for(&self, affinity: u64) -> Option<usize> {
        self.0.iter().position(|core| core.is_none_or(|core| core.affinity == affinity))
    }

    pub fn is_on(&self, slot: usize) -> bool {
        self.0[slot].is_some_and(|core| core.world.is_some())
    }

    pub fn any_in(&self, world: World) -> bool {
        self.0.iter().flatten().any(|core| core.world == Some(world))
    }

    pub fn enter(&mut self, slot: usize, affinity: u64, world: World) {
        self.0[slot] = Some(Core { affinity, world: Some(world) });
    }

    /// Returns the core's affinity.
    pub fn leave(&mut self, slot: usize) -> u64 {
        let core = self.0[slot].as_mut().expect("a running core has a slot");
        core.world = None;
        core.affinity
    }
}
