//! What the tests of secure guests share.

use skerry_abi::guest::{GUEST_ARM64_KERNEL, GUEST_ARM64_TREE};

use super::*;
use crate::arch::Stage2;
use crate::arch::fake::devices::{ITS, REDISTRIBUTORS, SMMU};
use crate::dma::Places;
use crate::platform::key::KeySource;
pub use crate::tables::LARGE_PAGE_SIZE as LARGE;
use crate::vcpu::{Exit, Vcpu};

pub const PLATFORM_KEY: [u8; 32] = [42; 32];
/// Where the boot loader has left something.
pub const OCCUPIED: u64 = 0x7800_0000;
pub const HVC: u64 = 0x5a00_0000;
pub const TREE: &[u8] = b"\xd0\x0d\xfe\xed\0\0\0\x0ctree";
/// Its header says that it ends in the second large page.
pub const KERNEL: &[u8] = b"a kernel's head.\x08\0\x20\0\0\0\0\0";

pub struct Guest {
    pub vmid: u64,
    pub core: Core,
    pub block: u64,
}

impl Node {
    pub fn protected() -> Self {
        let mut masters = Places { address_bits: 44, ..Places::default() };
        (masters.smmus[0], masters.translators[0]) = (Some(SMMU), Some(ITS));
        masters.redistributors = REDISTRIBUTORS[0]..0x0900_0000;
        let mut protection = Protection {
            key: KeySource::Memory(0),
            seed: [1; 32],
            devices: Ranges::default(),
            masters,
            occupied: Ranges::default(),
            initrd: 0..0,
        };
        protection.occupied.add(OCCUPIED + 4096, 4096).unwrap();
        let keys = Keys::new(&PLATFORM_KEY, &protection.seed, true);
        Self::build(44, 512, Some((protection, keys)))
    }

    /// A guest with the first four large pages of `block`, which has not been launched.
    pub fn secure_guest(&self, block: u64, affinity: u64) -> Guest {
        let vmid = self.enclave(block);
        let core = self.start(vmid, affinity, block);
        self.machine().fill(block + GUEST_ARM64_TREE, TREE);
        self.machine().fill(block + GUEST_ARM64_KERNEL, KERNEL);
        assert_eq!(self.ask(core, &[MONITOR_DONATE, 0, block, 4 * LARGE]).0, 0);
        Guest { vmid, core, block }
    }

    pub fn launch(&self, guest: &Guest) -> Vcpu {
        assert_eq!(self.ask(guest.core, &[MONITOR_LAUNCH]).0, 0);
        self.vcpu(guest.core, 0).unwrap()
    }

    pub fn vcpu(&self, core: Core, affinity: u64) -> Result<Vcpu, u64> {
        match self.ask(core, &[MONITOR_RESET_VCPU, 0xbad, 0xbad, affinity]) {
            (0, Outcome::ResetVcpu(start)) => Ok(Vcpu::new(start, registers(&[]))),
            (refusal, _) => Err(refusal.wrapping_neg()),
        }
    }

    pub fn hypercall(&self, vcpu: &mut Vcpu, arguments: &[u64]) -> Exit {
        vcpu.registers = registers(arguments);
        self.0.exit(vcpu, Some(trap(HVC, 0)))
    }

    pub fn guest_stage2(&self, vmid: u64) -> Option<Stage2> {
        Some(self.0.state.lock().enclaves.find(vmid).ok()?.guest().ok()?.stage2())
    }

    pub fn reaches(&self, stage2: Stage2, address: u64) -> Option<u64> {
        Some(self.machine().translate(stage2, address)?.address)
    }

    /// Whether Linux's cores and its devices, which must agree, reach the memory at `address`.
    pub fn linux_reaches(&self, address: u64) -> bool {
        let by_core = self.machine().translate(self.0.node, address);
        assert_eq!(self.machine().dma(0x1234, address), by_core, "{address:#x}");
        by_core.is_some_and(|translation| translation.address == address)
    }

    /// Linux traps on a load or a store of 8 bytes. Returns what it has read, unless it must try again.
    pub fn fault(&self, address: u64, written: Option<u64>) -> Option<u64> {
        self.sized_fault(address, 8, written)
    }

    pub fn sized_fault(&self, address: u64, size: u64, written: Option<u64>) -> Option<u64> {
        let syndrome = 0x9300_8006 | u64::from(size.ilog2()) << 22 | u64::from(written.is_some()) << 6;
        let mut after = registers(&[written.unwrap_or(0x55)]);
        assert_eq!(self.0.handle(0, World::Node, trap(syndrome, address), &mut after), Outcome::Resume);
        (after.pc != PC).then_some(after.x[0])
    }

    pub fn leave(&self, core: Core) {
        assert_eq!(self.trap(core, trap(SMC, 0), &[smccc::psci::PSCI_CPU_OFF.into()]), Outcome::PowerOff);
    }
}
