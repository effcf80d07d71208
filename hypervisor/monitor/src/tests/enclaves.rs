use smccc::psci::{PSCI_CPU_OFF, PSCI_CPU_ON_64, PSCI_SYSTEM_OFF};

use super::*;

#[test]
fn a_stray_store_stops_every_core_of_that_enclave_alone() {
    let node = Node::new();
    let (bad, good) = (node.enclave(BLOCK), node.enclave(BLOCK + BLOCK_SIZE));
    let (first, second) = (node.start(bad, CORES[1], BLOCK), node.start(bad, CORES[2], BLOCK));
    let neighbour = node.start(good, CORES[3], BLOCK + BLOCK_SIZE);
    assert_eq!((first.launch.entry, first.launch.context), (BLOCK, 7));
    assert!(node.store(second, BLOCK));

    let stray = BLOCK + BLOCK_SIZE + 0x1238;
    assert!(!node.store(first, stray));
    assert!(!node.store(second, BLOCK));
    assert!(node.store(neighbour, stray));
    assert_eq!(node.results(&[MONITOR_VIOLATION, bad]), [1, STORE_FAULT, stray, PC]);
    assert_eq!(node.call(&[MONITOR_VIOLATION, good]), 0);
    assert_eq!(node.machine().interrupts.take(), [DOORBELL as u32]);
}

#[test]
fn an_enclave_may_only_ring_and_turn_its_core_off() {
    let node = Node::new();
    let vmid = node.enclave(BLOCK);
    let core = node.start(vmid, CORES[1], BLOCK);
    assert_eq!(node.trap(core, trap(SMC, 0), &[MONITOR_RING]), Outcome::Resume);
    assert_eq!(node.machine().interrupts.take(), [DOORBELL as u32]);
    assert_eq!(node.trap(core, trap(SMC, 0), &[PSCI_CPU_OFF.into()]), Outcome::PowerOff);
    assert_eq!(node.call(&[MONITOR_VIOLATION, vmid]), 0);
    assert_eq!(node.call(&[MONITOR_DESTROY, vmid]), 0);

    for function in [MONITOR_PROBE, MONITOR_GRANT, PSCI_CPU_ON_64.into(), PSCI_SYSTEM_OFF.into()] {
        let vmid = node.enclave(BLOCK);
        let core = node.start(vmid, CORES[1], BLOCK);
        node.machine().firmware_calls.take();
        assert_eq!(
            node.trap(core, trap(SMC, 0x5000), &[function, vmid, BLOCK + BLOCK_SIZE]),
            Outcome::PowerOff
        );
        assert!(node.machine().firmware_calls.take().is_empty());
        assert_eq!(node.results(&[MONITOR_VIOLATION, vmid]), [1, SMC, 0, PC]);
        assert_eq!(node.call(&[MONITOR_DESTROY, vmid]), 0);
    }
}

#[test]
fn a_recall_is_not_a_violation_and_frees_the_core() {
    let node = Node::new();
    let vmid = node.enclave(BLOCK);
    let core = node.start(vmid, CORES[1], BLOCK);
    assert!(node.store(core, BLOCK));
    assert_eq!(node.call(&[MONITOR_RECALL, vmid]), 0);
    assert_eq!(node.call(&[MONITOR_DESTROY, vmid]), refused(MONITOR_BUSY));
    assert!(!node.store(core, BLOCK));
    assert_eq!(node.call(&[MONITOR_VIOLATION, vmid]), 0);
    assert_eq!(node.call(&[MONITOR_DESTROY, vmid]), 0);
    assert!(node.store(node.start(node.enclave(BLOCK), CORES[1], BLOCK), BLOCK));
}

#[test]
fn a_shared_page_is_within_reach_until_it_is_taken_back() {
    const OTHER: u64 = BLOCK + BLOCK_SIZE;
    const PAGE: u64 = BLOCK + 2 * BLOCK_SIZE + 0x20_1000;

    let node = Node::new();
    let (vmid, other) = (node.enclave(BLOCK), node.enclave(OTHER));
    let core = node.start(vmid, CORES[1], BLOCK);
    assert_eq!(node.call(&[MONITOR_SHARE, vmid, PAGE, 0]), 0);
    assert!(node.store(core, PAGE));
    assert!(node.machine().translate(core.launch.stage2, PAGE + 4096).is_none());
    for page in [PAGE, BLOCK, RESERVED.start, DISTRIBUTOR] {
        assert_eq!(node.call(&[MONITOR_SHARE, vmid, page, 0]), refused(MONITOR_DENIED));
    }
    for (vmid, page) in [(vmid, BLOCK), (other, PAGE)] {
        assert_eq!(node.call(&[MONITOR_UNSHARE, vmid, page, 0]), refused(MONITOR_DENIED));
    }
    let grant = [MONITOR_GRANT, other, BLOCK + 2 * BLOCK_SIZE];
    assert_eq!(node.call(&grant), refused(MONITOR_DENIED));

    assert_eq!(node.call(&[MONITOR_UNSHARE, vmid, PAGE, 0]), 0);
    assert!(!node.store(core, PAGE));
    assert_eq!(node.call(&grant), 0);
}

#[test]
fn a_large_page_of_another_enclave_is_shared_whole_or_by_pages() {
    const OTHER: u64 = BLOCK + BLOCK_SIZE;
    const LARGE: u64 = OTHER + (2 << 20);
    const NEXT: u64 = LARGE + (2 << 20);

    let node = Node::new();
    let (vmid, other) = (node.enclave(BLOCK), node.enclave(OTHER));
    let core = node.start(vmid, CORES[1], BLOCK);
    assert_eq!(node.call(&[MONITOR_SHARE, vmid, LARGE + 4096, 1]), refused(MONITOR_INVALID));
    assert_eq!(node.call(&[MONITOR_SHARE, vmid, LARGE, 1]), 0);
    assert_eq!(node.call(&[MONITOR_SHARE, vmid, NEXT + 4096, 0]), 0);
    assert!(node.store(core, NEXT - 8) && node.store(core, NEXT + 4096));
    assert!(node.machine().translate(core.launch.stage2, NEXT).is_none());
    for [call, vmid, address, large] in [
        [MONITOR_SHARE, vmid, LARGE + 4096, 0],
        [MONITOR_SHARE, vmid, NEXT, 1],
        [MONITOR_UNSHARE, vmid, LARGE, 0],
        [MONITOR_UNSHARE, vmid, NEXT, 1],
        [MONITOR_UNSHARE, other, LARGE, 1],
    ] {
        assert_eq!(node.call(&[call, vmid, address, large]), refused(MONITOR_DENIED));
    }
    assert_eq!(node.call(&[MONITOR_START, vmid, CORES[2], LARGE, 0]), refused(MONITOR_DENIED));

    assert_eq!(node.call(&[MONITOR_UNSHARE, vmid, LARGE, 1]), 0);
    assert!(!node.store(core, LARGE));
}

#[test]
fn one_enclave_cannot_take_all_tables_for_shared_pages() {
    let node = Node::new();
    let greedy = node.enclave(BLOCK);
    let share = |vmid, region: u64| node.call(&[MONITOR_SHARE, vmid, (40 << 30) + (region << 21), 0]);
    let last = (0..).find(|region| share(greedy, *region) != 0).unwrap();
    assert_eq!(share(greedy, last), refused(MONITOR_NO_ROOM));
    assert_eq!(share(node.enclave(BLOCK + BLOCK_SIZE), last), 0);
}

#[test]
fn a_reused_vmid_remembers_nothing() {
    let node = Node::new();
    let vmid = node.enclave(BLOCK);
    let core = node.start(vmid, CORES[1], BLOCK);
    assert!(node.store(core, BLOCK));
    node.trap(core, trap(SMC, 0), &[PSCI_CPU_OFF.into()]);
    assert_eq!(node.call(&[MONITOR_DESTROY, vmid]), 0);
    assert_eq!(node.enclave(BLOCK + BLOCK_SIZE), vmid);
    assert!(!node.store(node.start(vmid, CORES[1], BLOCK + BLOCK_SIZE), BLOCK));
}

#[test]
fn bad_arguments_are_refused() {
    let node = Node::new();
    let vmid = node.enclave(BLOCK);
    let cases: [(&[u64], u64); 19] = [
        (&[MONITOR_CREATE, 31, DISTRIBUTOR], MONITOR_INVALID),
        (&[MONITOR_CREATE, 1020, DISTRIBUTOR], MONITOR_INVALID),
        (&[MONITOR_CREATE, DOORBELL, RESERVED.start], MONITOR_INVALID),
        (&[MONITOR_GRANT, 1, BLOCK + BLOCK_SIZE], MONITOR_INVALID),
        (&[MONITOR_GRANT, vmid + 256, BLOCK + BLOCK_SIZE], MONITOR_INVALID),
        (&[MONITOR_GRANT, vmid, BLOCK + BLOCK_SIZE + 4096], MONITOR_INVALID),
        (&[MONITOR_GRANT, vmid, BLOCK_SIZE.wrapping_neg()], MONITOR_INVALID),
        (&[MONITOR_GRANT, vmid, BLOCK], MONITOR_DENIED),
        (&[MONITOR_GRANT, vmid, 0x4800_0000], MONITOR_DENIED),
        (&[MONITOR_GRANT, vmid, 0x5000_0000], MONITOR_DENIED),
        (&[MONITOR_GRANT, vmid, 0x8000_0000], MONITOR_DENIED),
        (&[MONITOR_GRANT, vmid, 0x2800_0000], MONITOR_DENIED),
        (&[MONITOR_START, vmid, CORES[1], BLOCK + 2], MONITOR_INVALID),
        (&[MONITOR_START, vmid, CORES[1], BLOCK + BLOCK_SIZE], MONITOR_DENIED),
        (&[MONITOR_START, vmid, CORES[1] | 1 << 31, BLOCK], MONITOR_INVALID),
        (&[MONITOR_START, vmid, 0x42, BLOCK], MONITOR_INVALID),
        (&[MONITOR_START, vmid, CORES[0], BLOCK], MONITOR_BUSY),
        (&[MONITOR_RING], MONITOR_DENIED),
        (&[MONITOR_RECLAIM + 1], MONITOR_NOT_SUPPORTED),
    ];
    for (call, failure) in cases {
        assert_eq!(node.call(call), refused(failure), "{call:x?}");
    }
    assert_eq!(node.call(&[MONITOR_DESTROY, vmid]), 0);
}

#[test]
fn running_out_of_vmids_or_tables_loses_nothing() {
    let node = Node::with(44, 512);
    assert!((2..=255).all(|vmid| node.create() == vmid));
    assert_eq!(node.create(), refused(MONITOR_NO_ROOM));

    let node = Node::with(44, 64);
    let fill = || {
        let vmid = node.create();
        let grant = |gibibyte: &u64| node.call(&[MONITOR_GRANT, vmid, gibibyte << 30]);
        let last = (36..60).find(|gibibyte| grant(gibibyte) != 0).unwrap();
        assert_eq!(grant(&last), refused(MONITOR_NO_ROOM));
        assert_eq!(node.call(&[MONITOR_DESTROY, vmid]), 0);
        last
    };
    assert_eq!(fill(), fill());
}
