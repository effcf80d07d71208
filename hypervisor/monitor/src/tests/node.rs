use skerry_abi::ABI_VERSION;
use smccc::psci::error::{ALREADY_ON, DENIED, INVALID_ADDRESS, INVALID_PARAMETERS};
use smccc::psci::*;

use super::*;
use crate::arch::fake::{CORE_ENTRY, Translation};
use crate::cores::MAX_CORES;

const CPU_ON: u64 = PSCI_CPU_ON_64 as u64;

#[test]
fn linux_reaches_everything_but_the_monitor() {
    for bits in [32, 36, 40, 42, 44, 48] {
        let node = Node::with(bits, 600);
        let translate = |address| node.machine().translate(node.0.in_node(0, 0).stage2, address).unwrap();
        for address in [0, DISTRIBUTOR, RESERVED.start - 1, RESERVED.end, (1 << bits) - 1] {
            assert_eq!(translate(address), Translation { address, writable: true });
        }
        let zeros = translate(RESERVED.start);
        assert!(!zeros.writable);
        assert!(RESERVED.step_by(4096).all(|page| translate(page) == zeros));
    }
}

#[test]
fn linux_survives_its_faults() {
    let node = Node::new();
    let after = |syndrome| {
        let mut registers = registers(&[]);
        (node.0.handle(0, World::Node, trap(syndrome, RESERVED.start), &mut registers), registers)
    };
    let mut expected = Registers { pc: PC + 4, ..registers(&[]) };
    let (store_x3, load_xzr, load_x3) = (0x93c3_804f, 0x93df_8004, 0x93c3_8004);
    assert_eq!(after(store_x3), (Outcome::Resume, expected.clone()));
    assert_eq!(after(load_xzr), (Outcome::Resume, expected.clone()));
    expected.x[3] = 0;
    assert_eq!(after(load_x3), (Outcome::Resume, expected));
    assert_eq!(after(0x6200_0000), (Outcome::Undefined, registers(&[])));
}

#[test]
fn the_probe_answers_with_or_without_the_sve_hint() {
    for function in [MONITOR_PROBE, MONITOR_PROBE | 1 << 16] {
        assert_eq!(Node::new().results(&[function]), [MONITOR_MAGIC, ABI_VERSION, 0, 0]);
    }
}

#[test]
fn cores_start_and_resume_in_the_monitor() {
    let node = Node::new();
    for function in [CPU_ON, PSCI_CPU_SUSPEND_64.into()] {
        assert_eq!(node.call(&[function, CORES[4], 0x4100_0000, 9]), 0);
        assert_eq!(
            node.machine().firmware_calls.borrow().last().unwrap()[..3],
            [function, CORES[4], CORE_ENTRY]
        );
        assert_eq!(node.arrival().launch, node.0.in_node(0x4100_0000, 9));
    }
    assert_eq!(node.call(&[CPU_ON, CORES[1], RESERVED.start]) as i32, INVALID_ADDRESS);
}

#[test]
fn linux_cannot_start_a_core_that_runs() {
    let node = Node::new();
    node.start(node.enclave(BLOCK), CORES[1], BLOCK);
    assert_eq!(node.call(&[PSCI_CPU_OFF.into()]) as i32, DENIED);
    node.machine().firmware_calls.take();
    for core in &CORES[..2] {
        assert_eq!(node.call(&[CPU_ON, *core, PC]) as i32, ALREADY_ON);
    }
    assert!(node.machine().firmware_calls.take().is_empty());
}

#[test]
fn cores_that_do_not_exist_use_no_slot() {
    let node = Node::new();
    for affinity in 0x1000..0x1000 + MAX_CORES as u64 {
        assert_eq!(node.call(&[CPU_ON, affinity, PC]) as i32, INVALID_PARAMETERS);
    }
    assert_eq!(node.call(&[CPU_ON, CORES[1], PC]), 0);
}

#[test]
fn only_known_calls_reach_the_firmware() {
    let node = Node::new();
    // These would start a core at EL2 behind the monitor's back, or hand an address to the firmware.
    for function in
        [PSCI_CPU_ON_32, PSCI_SYSTEM_SUSPEND_64, PSCI_CPU_DEFAULT_SUSPEND_64, 0xc400_0021, 0xc200_0001]
    {
        assert_eq!(node.call(&[function.into(), CORES[1], PC]), u64::MAX);
        assert_eq!(node.call(&[PSCI_FEATURES.into(), function.into()]), u64::MAX);
    }
    assert!(node.machine().firmware_calls.take().is_empty());
    for call in [[PSCI_FEATURES.into(), CPU_ON, 0, 0], [PSCI_AFFINITY_INFO_64.into(), CORES[1], 0, 0]] {
        node.call(&call);
        assert_eq!(node.machine().firmware_calls.take(), [call]);
    }
}

#[test]
fn a_core_is_on_from_its_start_until_it_leaves() {
    let node = Node::new();
    let state = || node.call(&[PSCI_AFFINITY_INFO_64.into(), CORES[1], 0]);
    let core = node.start(node.enclave(BLOCK), CORES[1], BLOCK);
    assert_eq!(state(), AffinityState::On as u64);
    node.trap(core, trap(SMC, 0), &[PSCI_CPU_OFF.into()]);
    assert_eq!(state(), AffinityState::Off as u64);
}
