use skerry_abi::boot::ARM64_TIMER_PPI;
use skerry_abi::guest::*;
use skerry_abi::monitor::RESUME_DONE;

use super::gic::Lists;
use super::vcpu::{Processor, Resume, Vcpu};
use super::{Board, affinity, core_with, psci};
use crate::devices::Access;
use crate::ending::Ending;
use crate::testing::Rig;

fn store(board: &Board, address: u64, value: u64) {
    board.access(Access { address, size: 4, written: Some(value) }).unwrap();
}

fn enable_private(board: &Board, core: u64) {
    store(board, GUEST_ARM64_REDISTRIBUTORS + core * 0x2_0000 + 0x1_0100, u32::MAX.into());
}

/// The interrupts that a vCPU would get now.
fn taken(board: &Board, core: usize) -> Vec<u32> {
    let mut lists = Lists::default();
    board.gic.fill(core, &mut lists);
    lists.iter().filter(|list| **list != 0).map(|list| *list as u32).collect()
}

#[test]
fn an_spi_waits_until_it_is_enabled_and_follows_its_route() {
    let rig = Rig::new();
    let board = Board::new(rig.guest(20));
    board.gic.raise(9);
    store(&board, GUEST_ARM64_DISTRIBUTOR + 0x6000 + 41 * 8, affinity(17));
    assert_eq!(taken(&board, 17), []);
    store(&board, GUEST_ARM64_DISTRIBUTOR + 0x104, 1 << 9);
    assert_eq!([taken(&board, 0), taken(&board, 17), taken(&board, 17)], [vec![], vec![41], vec![]]);
}

#[test]
fn a_vcpu_that_goes_off_hands_its_spis_on() {
    let rig = Rig::new();
    let (board, mut lists) = (Board::new(rig.guest(2)), Lists::default());
    store(&board, GUEST_ARM64_DISTRIBUTOR + 0x104, 0b11 << 8);
    board.gic.raise(8);
    board.gic.fill(0, &mut lists);
    board.gic.raise(9);
    [40, 41].into_iter().for_each(|id| store(&board, GUEST_ARM64_DISTRIBUTOR + 0x6000 + id * 8, 1));
    board.gic.leave(0, &lists);
    assert_eq!([taken(&board, 0), taken(&board, 1)], [vec![], vec![40, 41]]);
}

#[test]
fn an_sgi_reaches_those_that_it_names() {
    let rig = Rig::new();
    let board = Board::new(rig.guest(20));
    (0..20).for_each(|core| enable_private(&board, core));
    let reached = |value: u64| {
        board.gic.send(3, 5 << 24 | value, &board.guest);
        (0..20).filter(|core| taken(&board, *core) == [5]).collect::<Vec<_>>()
    };
    assert_eq!(reached(0b101), [0, 2]);
    assert_eq!(reached(1 << 16 | 0xfff8), [19]);
    assert_eq!(reached(1 << 32 | 1), []);
    assert_eq!(reached(1 << 40).len(), 19);
}

#[test]
fn no_interrupt_is_lost_or_listed_twice() {
    const PENDING: u64 = 1 << 62;
    const ACTIVE: u64 = 1 << 63;

    let (rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(2));
    let (board, mut lists, mut owed) = (Board::new(rig.guest(1)), Lists::default(), 0_u64);
    enable_private(&board, 0);
    for step in 0..5000 {
        if step < 4000 && random.bool() {
            let id = random.u64(..8);
            board.gic.interrupt(0, id);
            owed |= 1 << id;
        }
        board.gic.fill(0, &mut lists);
        let mut ids: Vec<u32> =
            lists.iter().filter(|list| *list >> 62 != 0).map(|list| *list as u32).collect();
        ids.sort_unstable();
        assert!(ids.windows(2).all(|pair| pair[0] != pair[1]));
        // The guest ends an interrupt, or takes one.
        let list = &mut lists[random.usize(..4)];
        if *list & (ACTIVE | PENDING) == PENDING {
            owed &= !(1 << *list as u32);
            *list ^= PENDING | ACTIVE;
        } else {
            *list &= !ACTIVE;
        }
    }
    assert_eq!(owed, 0);
    board.gic.interrupt(0, ARM64_TIMER_PPI);
    board.gic.fill(0, &mut lists);
    assert_eq!((lists[0] >> 61, lists[0] >> 32 & 0x3ff), (3, ARM64_TIMER_PPI));
}

#[test]
fn psci_starts_a_vcpu_once() {
    let rig = Rig::new();
    let guest = rig.guest(18);
    let start = |target| psci::call(&guest, 0, [0xc400_0003, target, 0x8_0000, 7]).unwrap();
    assert_eq!([start(0x101), start(0x101), start(0x102), start(0x10), start(1 << 32)], [0, -4, -2, -2, -2]);
    assert!((0..18).all(|core| core_with(&guest, affinity(core)) == Some(core)));
    assert_eq!(psci::call(&guest, 0, [0xc600_5c07, 0, 0, 0]), Ok(-1));
    assert_eq!(psci::call(&guest, 0, [0x8400_0008, 0, 0, 0]), Err(Ending::PoweredOff));
}

struct Hostile(fastrand::Rng, u32);

impl Processor for Hostile {
    fn reset(&mut self, _: GuestStart, _: u64) -> Result<(), Ending> {
        Ok(())
    }

    fn run(&mut self, (how, _): Resume, _: bool, _: &mut Lists) -> (u64, [u64; 4]) {
        let random = &mut self.0;
        self.1 += u32::from(how == RESUME_DONE);
        let class = random.choice([0x01, 0x16, 0x18, 0x20, 0x24, 0x24, 0x24]).unwrap();
        let places = [
            GUEST_ARM64_DISTRIBUTOR,
            GUEST_ARM64_DISTRIBUTOR + 0x6000,
            GUEST_ARM64_REDISTRIBUTORS + 0x1_0000,
        ];
        let address = match random.u8(..8) {
            0 => random.u64(..),
            1 => 0xc400_0000 + random.u64(..12),
            _ => random.choice(places).unwrap() + random.u64(..0x500),
        };
        let details = if class == 0x18 && random.bool() { 0x3a_3016 } else { random.u64(..1 << 26) };
        (class << 26 | details, [address, random.u64(..) >> random.u32(..64), 0, 0])
    }
}

#[test]
fn whatever_a_guest_does_is_served_or_ends_it() {
    let rig = Rig::new();
    let (board, mut processor) = (Board::new(rig.guest(3)), Hostile(fastrand::Rng::with_seed(3), 0));
    let mut vcpu = Vcpu::new(&board, 0, &mut processor);
    let endings = (0..200_000).filter(|_| vcpu.step().is_err()).count();
    assert!(endings > 1000 && processor.1 > 50_000, "{endings} endings, {} served", processor.1);
}
