use skerry_abi::guest::{GUEST_DEVICES, GUEST_WINDOW};
use smccc::psci::{PSCI_SYSTEM_OFF, PSCI_SYSTEM_RESET, PSCI_SYSTEM_RESET2_64};

use super::secure::*;
use super::*;

const OTHER: u64 = BLOCK + BLOCK_SIZE;

#[test]
fn each_bad_donation_is_refused_and_changes_nothing() {
    let node = Node::protected();
    let Guest { vmid, core, .. } = node.secure_guest(BLOCK, CORES[1]);
    let (place, free, window, lent) = (4 * LARGE, BLOCK + 4 * LARGE, BLOCK + 6 * LARGE, BLOCK + 7 * LARGE);
    let other = node.enclave(OTHER);
    assert_eq!(node.ask(core, &[MONITOR_MAP_GUEST, GUEST_WINDOW, window]).0, 0);
    assert_eq!(node.call(&[MONITOR_SHARE, other, lent + 4096, 0]), 0);
    assert_eq!(node.call(&[MONITOR_SHARE, vmid, OTHER, 1]), 0);
    assert_eq!(node.call(&[MONITOR_GRANT, vmid, OCCUPIED]), 0);

    for (why, address, start, size, failure) in [
        ("repeated", place, BLOCK, LARGE, MONITOR_DENIED),
        ("overlapping memory", place, free - LARGE, 2 * LARGE, MONITOR_DENIED),
        ("overlapping addresses", place - LARGE, free, 2 * LARGE, MONITOR_DENIED),
        ("unaligned memory", place, free + 4096, LARGE, MONITOR_INVALID),
        ("unaligned address", place + 4096, free, LARGE, MONITOR_INVALID),
        ("unaligned size", place, free, 4096, MONITOR_INVALID),
        ("empty", place, free, 0, MONITOR_INVALID),
        ("wrapping", place, free, LARGE.wrapping_neg(), MONITOR_INVALID),
        ("across blocks", place, OTHER - LARGE, 2 * LARGE, MONITOR_INVALID),
        ("another enclave's", place, OTHER + LARGE, LARGE, MONITOR_DENIED),
        ("borrowed", place, OTHER, LARGE, MONITOR_DENIED),
        ("Linux's", place, MEMORY[0].start, LARGE, MONITOR_DENIED),
        ("the monitor's", place, 0x5000_0000, LARGE, MONITOR_DENIED),
        ("a device's", place, DISTRIBUTOR, LARGE, MONITOR_DENIED),
        ("in use at boot", place, OCCUPIED, LARGE, MONITOR_DENIED),
        ("its own window", place, window, LARGE, MONITOR_DENIED),
        ("partly lent", place, lent, LARGE, MONITOR_DENIED),
        ("among devices", GUEST_DEVICES, free, LARGE, MONITOR_DENIED),
        ("far away", 1 << 40, free, LARGE, MONITOR_DENIED),
    ] {
        assert_eq!(node.ask(core, &[MONITOR_DONATE, address, start, size]).0, refused(failure), "{why}");
        assert!(
            node.linux_reaches(free) && node.reaches(node.guest_stage2(vmid).unwrap(), place).is_none(),
            "{why}"
        );
    }
    assert_eq!(node.call(&[MONITOR_DONATE, place, free, LARGE]), refused(MONITOR_DENIED));
    assert_eq!(node.ask(core, &[MONITOR_DONATE, place, free, LARGE]).0, 0);
}

#[test]
fn a_node_without_protection_takes_no_donation() {
    let node = Node::new();
    let core = node.start(node.enclave(BLOCK), CORES[1], BLOCK);
    assert_eq!(node.ask(core, &[MONITOR_DONATE, 0, BLOCK, LARGE]).0, refused(MONITOR_NOT_SUPPORTED));
}

#[test]
fn nothing_is_mapped_or_unmapped_after_the_launch() {
    let node = Node::protected();
    let guest = node.secure_guest(BLOCK, CORES[1]);
    let (vmid, free) = (guest.vmid, BLOCK + 4 * LARGE);
    assert_eq!(node.ask(guest.core, &[MONITOR_MAP_GUEST, 4 * LARGE, free]).0, refused(MONITOR_DENIED));
    assert_eq!(node.ask(guest.core, &[MONITOR_MAP_GUEST, GUEST_WINDOW, free]).0, 0);
    node.launch(&guest);
    for call in [
        [MONITOR_DONATE, 4 * LARGE, free + LARGE, LARGE],
        [MONITOR_MAP_GUEST, GUEST_WINDOW + LARGE, free + LARGE, 0],
        [MONITOR_LAUNCH, 0, 0, 0],
    ] {
        assert_eq!(node.ask(guest.core, &call).0, refused(MONITOR_DENIED), "{call:x?}");
    }
    for call in [
        [MONITOR_SHOW_GUEST, vmid, 512 << 30, OTHER, 0],
        [MONITOR_HIDE_GUEST, vmid, GUEST_WINDOW, 1, 0],
        [MONITOR_HIDE_GUEST, vmid, 0, 1, 0],
    ] {
        assert_eq!(node.call(&call), refused(MONITOR_DENIED), "{call:x?}");
    }
}

#[test]
fn linux_reads_zeros_and_its_stores_are_dropped() {
    let node = Node::protected();
    node.secure_guest(BLOCK, CORES[1]);
    assert!(node.fault(BLOCK + 8, Some(1)).is_some() && node.fault(BLOCK + 8, None).is_none());
    let zeros = node.machine().translate(node.0.node, BLOCK + LARGE - 4096).unwrap();
    assert!(!zeros.writable && RESERVED.contains(&zeros.address));
    assert!(node.fault(BLOCK + 8, Some(1)).is_some());
    assert_eq!(node.results(&[MONITOR_PROBE])[2..], [1, 3]);
}

#[test]
fn a_running_guest_is_neither_destroyed_nor_reclaimed() {
    let node = Node::protected();
    let free_pages = || node.0.state.lock().pool.free_pages();
    let before = free_pages();
    let Guest { vmid, core, .. } = node.secure_guest(BLOCK, CORES[1]);
    let end = || [MONITOR_DESTROY, MONITOR_RECLAIM].map(|function| node.call(&[function, vmid]));
    assert_eq!(end(), [refused(MONITOR_BUSY); 2]);
    assert_eq!(node.call(&[MONITOR_RECALL, vmid]), 0);
    assert_eq!(end(), [refused(MONITOR_BUSY); 2]);
    node.leave(core);
    for _ in 0..4 {
        assert_eq!(end(), [refused(MONITOR_BUSY), 1]);
    }
    assert_eq!((node.call(&[MONITOR_DESTROY, vmid]), free_pages()), (0, before));
}

#[test]
fn guests_are_wiped_before_the_power_goes() {
    for function in [PSCI_SYSTEM_OFF, PSCI_SYSTEM_RESET, PSCI_SYSTEM_RESET2_64] {
        let node = Node::protected();
        let guests = [node.secure_guest(BLOCK, CORES[1]), node.secure_guest(OTHER, CORES[2])];
        let vcpu = node.launch(&guests[0]);
        assert_eq!(node.reaches(vcpu.start.stage2, 0), Some(BLOCK));
        node.call(&[function.into()]);
        assert!(
            node.machine().is_blank(BLOCK..OTHER + BLOCK_SIZE)
                && node.reaches(vcpu.start.stage2, 0).is_none()
        );
    }
}

#[test]
fn the_next_boot_wipes_what_a_sudden_reset_left() {
    let (old, new) = (Node::protected(), Node::protected());
    old.secure_guest(OTHER, CORES[1]);
    old.secure_guest(BLOCK, CORES[2]);
    new.machine().bytes.replace(old.machine().bytes.take());
    let initrd = BLOCK + 100..BLOCK + 200;
    new.machine().fill(initrd.start - 1, &[1; 102]);
    new.0.wipe_after_reset(old.machine().remembered.take(), &initrd);
    assert!(new.machine().bytes.take().into_keys().eq(initrd));
}
