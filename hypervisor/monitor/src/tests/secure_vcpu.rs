use std::array::from_fn;

use fastrand::Rng;
use skerry_abi::guest::{GUEST_ARM64_KERNEL, GUEST_ARM64_TREE, GUEST_DEVICES};
use smccc::psci::{PSCI_CPU_OFF, PSCI_CPU_ON_64};

use super::secure::*;
use super::*;
use crate::firmware_calls::TRNG_RND64;
use crate::vcpu::{Exit, Vcpu};

#[test]
fn a_vcpu_starts_once_and_only_where_the_guest_says() {
    let node = Node::protected();
    let guest = node.secure_guest(BLOCK, CORES[1]);
    let second = node.start(guest.vmid, CORES[2], BLOCK + 4 * LARGE);
    let start = |affinity| node.vcpu(second, affinity).map(|vcpu| (vcpu.start.entry, vcpu.start.context));
    assert_eq!(start(0), Err(MONITOR_DENIED));
    let mut first = node.launch(&guest);
    assert_eq!((first.start.entry, first.start.context), (GUEST_ARM64_KERNEL, GUEST_ARM64_TREE));
    assert_eq!([start(0), start(1), start(1 << 16)], [MONITOR_BUSY, MONITOR_DENIED, MONITOR_DENIED].map(Err));

    let on = u64::from(PSCI_CPU_ON_64);
    assert_eq!(node.hypercall(&mut first, &[on, 1, 0x5ec0, 0x5ec1]), Exit::Shown([0x16 << 26, on, 1, 0, 0]));
    assert_eq!(
        [start(2), start(1), start(1)],
        [Err(MONITOR_DENIED), Ok((0x5ec0, 0x5ec1)), Err(MONITOR_BUSY)]
    );
    node.hypercall(&mut first, &[PSCI_CPU_OFF.into()]);
    assert!(!first.can_run() && start(0) == Err(MONITOR_DENIED));
}

#[test]
fn a_fault_outside_the_devices_ends_the_vcpu() {
    let node = Node::protected();
    let mut vcpu = node.launch(&node.secure_guest(BLOCK, CORES[1]));
    let exit = node.0.exit(&mut vcpu, Some(trap(0x93c3_8046, 9 * LARGE + 0x128)));
    assert!(exit == Exit::Shown([0x24 << 26, 9 * LARGE, 0, 0, 0]) && !vcpu.can_run());
}

#[test]
fn an_exit_tells_and_changes_at_most_one_register() {
    let node = Node::protected();
    let start = node.launch(&node.secure_guest(BLOCK, CORES[1])).start;
    let (mut random, mut shown) = (Rng::with_seed(1), 0);
    for _ in 0..50_000 {
        let number = random.usize(..31);
        let syndrome = match random.u8(..3) {
            0 => 0x9300_0006 | (number as u64) << 16 | random.u64(..) & 0xe0_8040,
            1 => {
                0x6200_0000
                    | (number as u64) << 5
                    | [0x3a_3016, random.u64(..) & 0x3f_fc1f][random.usize(..2)]
            }
            _ => {
                [0x01, 0x07, 0x16, 0x17, 0x19, 0x20, 0x2f, 0x3c][random.usize(..8)] << 26
                    | random.u64(..1 << 26)
            }
        };
        let (trap, value) = (trap(syndrome, GUEST_DEVICES + 0x50), random.u64(..));
        // Two vCPUs that have only that register in common must look alike.
        let exits = [(); 2].map(|()| {
            let mut before =
                Registers { x: from_fn(|_| random.u64(..)), pc: random.u64(..1 << 60), pstate: 5 };
            before.x[number] = value;
            let mut vcpu = Vcpu::new(start, before.clone());
            let exit = node.0.exit(&mut vcpu, Some(trap));
            if matches!(exit, Exit::Shown(_)) {
                assert!(!vcpu.resume(random.u64(..4), random.u64(..)), "{syndrome:#x} was made undefined");
                let is_load = syndrome >> 26 == 0x24 && syndrome & 1 << 6 == 0;
                before.x[number] = if is_load { vcpu.registers.x[number] } else { value };
                before.pc += if vcpu.can_run() { 4 } else { 0 };
                assert_eq!(vcpu.registers, before, "{syndrome:#x}");
                shown += 1;
            }
            exit
        });
        assert_eq!(exits[0], exits[1], "{syndrome:#x}");
    }
    assert!(shown > 50_000, "only {shown} exits reached the enclave");
}

#[test]
fn an_interrupt_tells_and_changes_nothing() {
    let node = Node::protected();
    let mut vcpu = node.launch(&node.secure_guest(BLOCK, CORES[1]));
    assert_eq!(node.0.exit(&mut vcpu, None), Exit::Shown([0; 5]));
    assert!(!vcpu.resume(RESUME_DONE, 1) && !vcpu.resume(RESUME_UNDEFINED, 1));
    assert_eq!(vcpu.registers, registers(&[]));
}

#[test]
fn entropy_comes_from_the_monitor() {
    let node = Node::protected();
    let mut vcpu = node.launch(&node.secure_guest(BLOCK, CORES[1]));
    let [first, second, short] = [192, 192, 70].map(|bits| {
        assert_eq!(node.hypercall(&mut vcpu, &[TRNG_RND64.into(), bits]), Exit::Served);
        <[u64; 4]>::try_from(&vcpu.registers.x[..4]).unwrap()
    });
    assert!(first[0] == 0 && (1..4).all(|word| first[word] != second[word]));
    assert!(short[..2] == [0, 0] && short[2] < 64 && short[3] != 0);
}
