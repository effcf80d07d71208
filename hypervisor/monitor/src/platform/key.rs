//! Where the platform keeps its secret key.

use core::array::from_fn;

use dtoolkit::Node;
use dtoolkit::fdt::Fdt;
use dtoolkit::standard::NodeStandard;

use super::protection::{first_register, number};
use crate::arch::{Bus, Hardware};

const FW_CFG_DATA: u64 = 0;
const FW_CFG_SELECTOR: u64 = 8;
const FW_CFG_DIRECTORY: u16 = 0x19;
const FW_CFG_FILE: &[u8] = b"opt/skerry/platform-key\0";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeySource {
    /// 32 bytes that the firmware has left for the monitor to take.
    Memory(u64),
    /// A file of QEMU's `fw_cfg` device. This is a development key.
    Emulator { device: u64, file: u16 },
}

fn select(bus: &impl Bus, device: u64, file: u16) {
    bus.write(device + FW_CFG_SELECTOR, 2, file.swap_bytes().into());
}

fn next<const N: usize>(bus: &impl Bus, device: u64) -> [u8; N] {
    from_fn(|_| bus.read(device + FW_CFG_DATA, 1) as u8)
}

impl KeySource {
    /// The page of registers that `take` needs.
    pub fn device(self) -> Option<u64> {
        match self {
            Self::Memory(_) => None,
            Self::Emulator { device, .. } => Some(device),
        }
    }

    /// This reads no secret, so it may run in memory that Linux will get.
    pub fn find(tree: Fdt, bus: &impl Bus) -> Option<Self> {
        if let Some(address) = number(tree.find_node("/chosen")?, "skerry,platform-key") {
            return Some(Self::Memory(address));
        }
        let node = tree.root().children().find(|node| node.is_compatible("qemu,fw-cfg-mmio"))?;
        let device = first_register(node).ok()?.start;
        select(bus, device, FW_CFG_DIRECTORY);
        (0..u32::from_be_bytes(next(bus, device))).find_map(|_| {
            let (size, file) = (u32::from_be_bytes(next(bus, device)), u16::from_be_bytes(next(bus, device)));
            let rest: [u8; 58] = next(bus, device);
            (size == 32 && rest[2..].starts_with(FW_CFG_FILE)).then_some(Self::Emulator { device, file })
        })
    }

    pub fn take(self, hardware: &impl Hardware) -> [u8; 32] {
        match self {
            Self::Memory(address) => {
                let mut secret = [0; 32];
                hardware.copy(address, &mut secret);
                hardware.wipe(address..address + 32);
                secret
            }
            Self::Emulator { device, file } => {
                select(hardware, device, file);
                next(hardware, device)
            }
        }
    }
}
