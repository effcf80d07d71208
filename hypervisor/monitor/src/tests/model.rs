//! Random calls and accesses, checked step by step against a plain model of who owns what.

use std::collections::BTreeMap;

use fastrand::Rng;
use smccc::psci::PSCI_CPU_OFF;

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Running,
    Recalled,
    Stopped { address: u64 },
}

struct Model {
    node: Node,
    random: Rng,
    enclaves: BTreeMap<u64, Life>,
    /// From a block to its enclave.
    owners: BTreeMap<u64, u64>,
    /// From an affinity to its enclave.
    cores: BTreeMap<u64, (u64, Core)>,
}

impl Model {
    /// Mostly one that the enclave holds, if `favour` names one. Otherwise near the edges of memory.
    fn block(&mut self, favour: u64) -> u64 {
        let held: Vec<_> =
            self.owners.iter().filter(|&(_, &owner)| owner == favour).map(|(&at, _)| at).collect();
        let near = if self.random.bool() { 0x3800_0000 } else { 0x8_f000_0000 };
        let any = near + self.random.u64(..11) * BLOCK_SIZE;
        self.random.choice(held).filter(|_| self.random.u8(..8) != 0).unwrap_or(any)
    }

    /// Makes a call on an enclave, and returns whether it succeeded. The first failure that applies wins.
    fn expect(&self, call: &[u64], failures: &[(bool, u64)]) -> bool {
        let unknown = (!self.enclaves.contains_key(&call[1]), MONITOR_INVALID);
        let failure =
            [unknown].iter().chain(failures).find(|(applies, _)| *applies).map(|&(_, failure)| failure);
        assert_eq!(self.node.call(call), failure.map_or(0, refused), "{call:x?}");
        failure.is_none()
    }

    fn call(&mut self) {
        let vmid = self.random.u64(1..7);
        let life = self.enclaves.get(&vmid).copied();
        let ended = (life != Some(Life::Running), MONITOR_DENIED);
        match self.random.u8(..12) {
            0 | 1 if self.enclaves.len() < 4 => {
                assert!(self.enclaves.insert(self.node.create(), Life::Running).is_none());
            }
            2..=5 => {
                let block = self.block(0);
                let is_memory =
                    MEMORY.iter().any(|bank| bank.start <= block && block + BLOCK_SIZE <= bank.end);
                let is_monitor = block < RESERVED.end && RESERVED.start < block + BLOCK_SIZE;
                let denied = !is_memory || is_monitor || self.owners.contains_key(&block);
                if self.expect(&[MONITOR_GRANT, vmid, block], &[ended, (denied, MONITOR_DENIED)]) {
                    self.owners.insert(block, vmid);
                }
            }
            6..=8 => {
                let (affinity, entry) = (CORES[self.random.usize(..CORES.len())], self.block(vmid));
                let foreign = (self.owners.get(&entry) != Some(&vmid), MONITOR_DENIED);
                let busy = (affinity == CORES[0] || self.cores.contains_key(&affinity), MONITOR_BUSY);
                if self.expect(&[MONITOR_START, vmid, affinity, entry], &[ended, foreign, busy]) {
                    let core = self.node.arrival();
                    assert!(core.slot != 0 && self.cores.values().all(|(_, other)| other.slot != core.slot));
                    self.cores.insert(affinity, (vmid, core));
                }
            }
            9 if self.random.bool() => {
                if self.expect(&[MONITOR_RECALL, vmid], &[]) && life == Some(Life::Running) {
                    self.enclaves.insert(vmid, Life::Recalled);
                }
            }
            10 => {
                let busy = (self.cores.values().any(|&(owner, _)| owner == vmid), MONITOR_BUSY);
                if self.expect(&[MONITOR_DESTROY, vmid], &[busy]) {
                    self.enclaves.remove(&vmid);
                    self.owners.retain(|_, owner| *owner != vmid);
                }
            }
            _ => match life {
                Some(Life::Stopped { address }) => {
                    assert_eq!(self.node.results(&[MONITOR_VIOLATION, vmid]), [1, STORE_FAULT, address, PC]);
                }
                _ => _ = self.expect(&[MONITOR_VIOLATION, vmid], &[]),
            },
        }
    }

    /// Lets an enclave's core act, and returns whether that was a violation.
    fn run(&mut self) -> bool {
        let Some(&(vmid, core)) = self.random.choice(self.cores.values()) else { return false };
        if self.random.u8(..10) == 0 {
            assert_eq!(self.node.trap(core, trap(SMC, 0), &[PSCI_CPU_OFF.into()]), Outcome::PowerOff);
            self.cores.remove(&core.affinity);
            return false;
        }
        let block = self.block(vmid);
        let address = block + if self.random.bool() { 0 } else { BLOCK_SIZE - 1 };
        let running = self.enclaves[&vmid] == Life::Running;
        let allowed = running && self.owners.get(&block) == Some(&vmid);
        assert_eq!(self.node.store(core, address), allowed, "enclave {vmid} at {address:#x}");
        if !allowed {
            self.cores.remove(&core.affinity);
        }
        if running && !allowed {
            self.enclaves.insert(vmid, Life::Stopped { address });
        }
        running && !allowed
    }
}

#[test]
fn ownership_follows_the_model() {
    let mut violations = 0;
    for seed in 0..60 {
        println!("seed {seed}");
        // So few pages that a leak would exhaust them.
        let node = Node::with([36, 40, 42, 44][seed as usize % 4], 96);
        let (enclaves, owners, cores) = Default::default();
        let mut model = Model { node, random: Rng::with_seed(seed), enclaves, owners, cores };
        for _ in 0..3000 {
            model.call();
            let violated = model.run();
            assert_eq!(model.node.machine().interrupts.take().len(), usize::from(violated));
            violations += usize::from(violated);
        }
    }
    assert!(violations > 500, "only {violations} runs got as far as a violation");
}
