use super::secure::*;
use super::*;
use crate::arch::Bus;
use crate::arch::fake::devices::{ITS, REDISTRIBUTORS, SMMU};

const VALID: u64 = 1 << 63;
/// Memory that the guest's enclave holds, and has not donated.
const SPARE: u64 = BLOCK + 4 * LARGE;
const FORBIDDEN: [u64; 4] = [BLOCK, 0x5000_0000, SMMU, 1 << 47];

#[test]
fn linux_reaches_no_register_that_names_memory() {
    let node = Node::protected();
    let writable = |address| node.machine().translate(node.0.node, address).map(|page| page.writable);
    let [first, second] = REDISTRIBUTORS;
    assert_eq!([SMMU, ITS, second + 0x2_0000].map(writable), [None; 3]);
    assert_eq!([first, second, ITS + 0xf000].map(writable), [Some(false); 3]);
    assert_eq!([first + 0x1_0000, ITS + 0x1_0040].map(writable), [Some(true); 2]);

    let before = node.machine().devices.registers.borrow().clone();
    for address in [SMMU + 0x20, SMMU + 0x80, ITS + 0x100, first + 0x74, first + 0xc0] {
        node.fault(address, Some(0));
        assert_eq!(node.fault(address, None), Some(0));
    }
    assert_eq!(*node.machine().devices.registers.borrow(), before);
}

#[test]
fn a_redistributor_gets_tables_only_in_memory_that_stays_linuxs() {
    for register in [0x70, 0x78].map(|offset| REDISTRIBUTORS[1] + offset) {
        let node = Node::protected();
        let guest = node.secure_guest(BLOCK, CORES[1]);
        for table in FORBIDDEN {
            node.fault(register, Some(table));
            node.sized_fault(register, 4, Some(table));
            assert_eq!(node.machine().read(register, 8), 0, "{table:#x}");
        }
        node.fault(register, Some(SPARE));
        assert_eq!(node.machine().read(register, 8), SPARE);
        assert_eq!(
            node.ask(guest.core, &[MONITOR_DONATE, 4 * LARGE, SPARE, LARGE]).0,
            refused(MONITOR_DENIED)
        );
        // The other register still has its value from the reset.
        node.sized_fault(REDISTRIBUTORS[1], 4, Some(1));
        assert_eq!(node.machine().read(REDISTRIBUTORS[1], 4), 0);
    }
}

#[test]
fn the_its_gets_only_commands_that_have_been_checked() {
    const QUEUE: u64 = 0x4100_0000;
    let node = Node::protected();
    let guest = node.secure_guest(BLOCK, CORES[1]);
    node.fault(ITS + 0x80, Some(VALID | BLOCK));
    assert_eq!(node.fault(ITS + 0x80, None), Some(0));
    node.fault(ITS + 0x80, Some(VALID | QUEUE));
    node.sized_fault(ITS, 4, Some(1));

    let mut offset = 0;
    let mut passes = |command: [u64; 4]| {
        node.machine().fill(QUEUE + offset, command.map(u64::to_le_bytes).as_flattened());
        offset = (offset + 32) % 4096;
        node.fault(ITS + 0x88, Some(offset));
        assert_eq!(node.fault(ITS + 0x90, None), Some(offset));
        node.machine().devices.its_commands.take() == [command]
    };
    let map_device = |table| [0x08, 7, VALID | table, 0];
    assert!(!FORBIDDEN.into_iter().chain([BLOCK - 256]).any(|table| passes(map_device(table))));
    // VMAPP names a table too.
    assert!(!passes([0x29, 0, VALID, BLOCK]) && passes(map_device(SPARE)));
    assert!((0..300).all(|event| passes([0x0a, event, 0, 0])));
    assert_eq!(node.ask(guest.core, &[MONITOR_DONATE, 4 * LARGE, SPARE, LARGE]).0, refused(MONITOR_DENIED));
}
