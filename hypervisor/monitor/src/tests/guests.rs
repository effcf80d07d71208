use super::*;
use crate::arch::Stage2;
use crate::tables::LARGE_PAGE_SIZE;
use crate::vcpu::{Vcpu, VcpuStart};

fn guest_with_one_page(node: &Node, core: Core) -> Stage2 {
    assert_eq!(node.ask(core, &[MONITOR_MAP_GUEST, 0, BLOCK + LARGE_PAGE_SIZE]), (0, Outcome::Resume));
    match node.ask(core, &[MONITOR_RESET_VCPU, 1, 2, 3]) {
        (0, Outcome::ResetVcpu(VcpuStart { stage2, entry: 1, context: 2, affinity: 3, secure: None })) => {
            stage2
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_guest_gets_only_what_its_enclave_holds() {
    let node = Node::new();
    let (vmid, other) = (node.enclave(BLOCK), BLOCK + BLOCK_SIZE);
    let core = node.start(vmid, CORES[1], BLOCK);
    assert_eq!(node.ask(core, &[MONITOR_RESET_VCPU]), (refused(MONITOR_INVALID), Outcome::Resume));
    let guest = guest_with_one_page(&node, core);
    assert!(![vmid, node.enclave(other)].contains(&guest.vmid.into()));
    assert_eq!(node.call(&[MONITOR_SHARE, vmid, other, 1]), 0);

    for (address, target, failure) in [
        (LARGE_PAGE_SIZE, other, MONITOR_DENIED),
        (LARGE_PAGE_SIZE, 0x5000_0000, MONITOR_DENIED),
        (0, BLOCK, MONITOR_DENIED),
        (5 << 30, BLOCK, MONITOR_DENIED),
        (4096, BLOCK, MONITOR_INVALID),
        (1 << 44, BLOCK, MONITOR_INVALID),
        (LARGE_PAGE_SIZE, BLOCK + 4096, MONITOR_INVALID),
    ] {
        assert_eq!(node.ask(core, &[MONITOR_MAP_GUEST, address, target]).0, refused(failure), "{target:#x}");
    }
    assert_eq!(node.call(&[MONITOR_MAP_GUEST, LARGE_PAGE_SIZE, BLOCK]), refused(MONITOR_DENIED));
    let reached =
        [8, LARGE_PAGE_SIZE, BLOCK].map(|address| Some(node.machine().translate(guest, address)?.address));
    assert_eq!(reached, [Some(BLOCK + LARGE_PAGE_SIZE + 8), None, None]);
}

#[test]
fn linux_shows_a_guest_pages_above_its_memory() {
    const APERTURE: u64 = 512 << 30;
    let node = Node::new();
    let (vmid, other) = (node.enclave(BLOCK), BLOCK + BLOCK_SIZE);
    let show = |address, target, flags| node.call(&[MONITOR_SHOW_GUEST, vmid, address, target, flags]);
    let hide = |address, large| node.call(&[MONITOR_HIDE_GUEST, vmid, address, large]);
    assert_eq!(show(APERTURE, other, 0), refused(MONITOR_INVALID));
    let core = node.start(vmid, CORES[1], BLOCK);
    let guest = guest_with_one_page(&node, core);
    let seen = |address| node.machine().translate(guest, address).map(|page| (page.address, page.writable));

    let large = APERTURE + LARGE_PAGE_SIZE;
    assert_eq!([show(APERTURE, other + 4096, 0), show(large, other, SHOW_LARGE | SHOW_WRITABLE)], [0, 0]);
    assert_eq!(
        [APERTURE, APERTURE + 4096, large + 8192].map(seen),
        [Some((other + 4096, false)), None, Some((other + 8192, true))]
    );
    for (address, target, flags, failure) in [
        (APERTURE, other, 0, MONITOR_DENIED),
        (APERTURE, other, SHOW_LARGE, MONITOR_DENIED),
        (large + 4096, other, 0, MONITOR_DENIED),
        (LARGE_PAGE_SIZE, other, 0, MONITOR_DENIED),
        (APERTURE + 4096, 0x5000_0000, 0, MONITOR_DENIED),
        (APERTURE + 4096, other, 4, MONITOR_INVALID),
        (1 << 44, other, 0, MONITOR_INVALID),
    ] {
        assert_eq!(show(address, target, flags), refused(failure), "{address:#x} {target:#x} {flags}");
    }
    // Neither the guest's own memory nor a part of a large page can be taken.
    assert_eq!([hide(0, 1), hide(large, 0)], [refused(MONITOR_DENIED); 2]);
    assert_eq!([hide(APERTURE, 0), hide(large, 1)], [0, 0]);
    assert_eq!([APERTURE, large].map(seen), [None, None]);
    assert_eq!(show(APERTURE, other, SHOW_LARGE), 0);
}

#[test]
fn a_guest_ends_with_its_enclave() {
    let node = Node::new();
    let free_pages = || node.0.state.lock().pool.free_pages();
    let (before, vmid) = (free_pages(), node.enclave(BLOCK));
    let core = node.start(vmid, CORES[1], BLOCK);
    let guest = guest_with_one_page(&node, core);
    assert!(node.machine().translate(guest, 0).is_some());
    assert_eq!(node.call(&[MONITOR_RECALL, vmid]), 0);
    assert!(node.machine().translate(guest, 0).is_none() && !node.store(core, BLOCK));
    assert_eq!((node.call(&[MONITOR_DESTROY, vmid]), free_pages()), (0, before));
}

#[test]
fn an_exit_shows_and_changes_only_its_operand() {
    const ABORT: u64 = 0x9300_0006;
    let start =
        VcpuStart { stage2: Stage2 { root: 0, vmid: 0 }, entry: 0, context: 0, affinity: 0, secure: None };
    // The syndrome, what the enclave sees as the value, and x7 after an answer of 0x1ff80.
    for (syndrome, shown, x7) in [
        (ABORT | 1 << 22 | 7 << 16 | 1 << 6, 0x7788, 0x5566_7788),
        (ABORT | 2 << 22 | 31 << 16 | 1 << 6, 0, 0x5566_7788),
        (ABORT | 1 << 22 | 7 << 16, 0, 0xff80),
        (ABORT | 1 << 21 | 7 << 16, 0, 0xffff_ff80),
        (ABORT | 1 << 21 | 7 << 16 | 1 << 15, 0, 0xffff_ffff_ffff_ff80),
        (0x6200_0000 | 7 << 5 | 1, 0, 0x1_ff80),
    ] {
        let mut expected = registers(&[0, 1, 2, 3, 4, 5, 6, 0x5566_7788]);
        let mut vcpu = Vcpu::new(start, expected.clone());
        assert_eq!(vcpu.show(trap(syndrome, 0xd000_0050))[2..], [shown, 0, 0], "{syndrome:#x}");
        // The second answer has no question.
        assert!(!vcpu.resume(RESUME_DONE, 0x1_ff80) && !vcpu.resume(RESUME_DONE, 1));
        (expected.x[7], expected.pc) = (x7, PC + 4);
        assert_eq!(vcpu.registers, expected, "{syndrome:#x}");
    }
}
