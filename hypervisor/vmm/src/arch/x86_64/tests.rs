use std::sync::atomic::Ordering::Relaxed;

use skerry_abi::guest::*;

use super::decode::{Move, Operation, Register, decode};
use super::processor::*;
use super::vcpu::Vcpu;
use super::{Board, cpuid};
use crate::devices::Access;
use crate::ending::Ending;
use crate::guest::Launch;
use crate::testing::Rig;

/// A CPU whose next exit the test chooses. It takes every interrupt that is offered.
#[derive(Default)]
struct Fake {
    exit: Option<Exit>,
    registers: [u64; 16],
    state: [u64; 6],
    taken: Vec<u8>,
    raised: Option<Exception>,
    flushes: u32,
}

impl Processor for Fake {
    fn reset(&mut self, _: Launch) {}

    fn run(&mut self, offer: Option<u8>) -> (Exit, bool) {
        self.taken.extend(offer);
        (self.exit.take().unwrap_or(Exit::Served), true)
    }

    fn forget_translations(&mut self) {
        self.flushes += 1;
    }

    fn registers(&mut self) -> &mut [u64; 16] {
        &mut self.registers
    }

    fn get(&self, state: State) -> u64 {
        self.state[state as usize]
    }

    fn set(&mut self, state: State, value: u64) {
        self.state[state as usize] = value;
    }

    fn skip(&mut self, length: u64) {
        self.set(State::Rip, self.get(State::Rip).wrapping_add(length));
    }

    fn raise(&mut self, exception: Exception) {
        self.raised = Some(exception);
    }

    fn inject_nmi(&mut self) -> bool {
        true
    }

    fn cpuid(&self, leaf: u32, _: u32) -> [u32; 4] {
        if leaf == 0xd { [0xe7, 0x100, 0, 0] } else { [u32::MAX; 4] }
    }

    fn set_vector_states(&mut self, _: u64) {}
}

fn exit(vcpu: &mut Vcpu<Fake>, exit: Exit) -> Result<Option<Exception>, Ending> {
    vcpu.processor.exit = Some(exit);
    vcpu.step().map(|()| vcpu.processor.raised.take())
}

/// Returns whether the write was accepted.
fn write_msr(vcpu: &mut Vcpu<Fake>, register: u32, value: u64) -> bool {
    vcpu.processor.registers[..3].copy_from_slice(&[value, register.into(), value >> 32]);
    exit(vcpu, Exit::WriteMsr) == Ok(None)
}

/// The interrupts that the guest takes, if it ends none.
fn taken(vcpu: &mut Vcpu<Fake>) -> Vec<u8> {
    (0..4).for_each(|_| vcpu.step().unwrap());
    std::mem::take(&mut vcpu.processor.taken)
}

fn with_vcpu(cores: usize, test: impl FnOnce(&Rig, &mut Vcpu<Fake>)) {
    let rig = Rig::new();
    let (board, mut processor) = (Board::new(rig.guest(cores)), Fake::default());
    let mut vcpu = Vcpu::new(&board, 0, &mut processor);
    assert!(write_msr(&mut vcpu, 0x80f, 0x1ff));
    test(&rig, &mut vcpu);
}

#[test]
fn interrupts_come_by_priority() {
    with_vcpu(1, |_, vcpu| {
        [0x31, 0x32, 0x41, 5].into_iter().for_each(|vector| vcpu.board.interrupt(0, vector));
        assert_eq!(taken(vcpu), [0x41]);
        vcpu.board.interrupt(0, 0xec);
        for expected in [&[0xec][..], &[], &[0x32], &[0x31], &[]] {
            assert_eq!(taken(vcpu), expected);
            write_msr(vcpu, 0x80b, 0);
        }
    });
}

#[test]
fn the_timer_fires_once_at_its_deadline() {
    with_vcpu(1, |rig, vcpu| {
        write_msr(vcpu, 0x832, 2 << 17 | 0xec);
        write_msr(vcpu, 0x6e0, skerry_machine::hosting::counter() + 100);
        rig.0.advance(99);
        assert_eq!(taken(vcpu), []);
        rig.0.advance(1);
        assert_eq!((taken(vcpu), vcpu.apic.deadline), (vec![0xec], 0));
    });
}

#[test]
fn an_ipi_reaches_those_that_it_names() {
    with_vcpu(20, |_, vcpu| {
        let mut reached = |command: u64| {
            write_msr(vcpu, 0x830, command | 4 << 8);
            (0..20).filter(|core| vcpu.board.inboxes[*core].nmi.swap(false, Relaxed)).collect::<Vec<_>>()
        };
        assert_eq!(reached(19 << 32), [19]);
        assert_eq!(reached(20 << 32), []);
        assert_eq!(reached(0x1_8005 << 32 | 1 << 11), [16, 18]);
        assert_eq!(reached(3 << 18), (1..20).collect::<Vec<_>>());
    });
}

#[test]
fn only_the_first_start_up_ipi_counts() {
    with_vcpu(2, |_, vcpu| {
        for command in [0xc500, 0x8500, 0x699, 0x642] {
            write_msr(vcpu, 0x830, 1 << 32 | command);
        }
        assert!(matches!(vcpu.board.guest.await_launch(1, drop), Launch::Page(0x99)));
    });
}

#[test]
fn an_edge_on_a_masked_pin_waits() {
    with_vcpu(1, |_, vcpu| {
        vcpu.board.raise(9);
        assert_eq!(taken(vcpu), []);
        for (offset, value) in [(0, 0x10 + 2 * 9), (0x10, 0x25)] {
            vcpu.board.access(Access { address: GUEST_X86_IO_APIC + offset, size: 4, written: Some(value) });
        }
        assert_eq!(taken(vcpu), [0x25]);
    });
}

#[test]
fn what_the_board_lacks_faults_or_ends_the_guest() {
    with_vcpu(1, |_, vcpu| {
        for (register, value) in
            [(0x10, 0), (0xc001_0117, 0), (0xc000_0080, 1 << 12), (0x4b56_4d01, 1 << 40 | 1), (0x1b, 0)]
        {
            assert!(!write_msr(vcpu, register, value), "{register:#x}");
        }
        assert_eq!(exit(vcpu, Exit::NestedPageFault(1 << 40)), Err(Ending::OutsideMemory(1 << 40)));
        assert_eq!(
            exit(vcpu, Exit::NestedPageFault(GUEST_X86_IO_APIC)),
            Err(Ending::OddAccess(GUEST_X86_IO_APIC))
        );
    });
}

#[test]
fn whatever_a_guest_does_is_served_or_ends_it() {
    with_vcpu(3, |_, vcpu| {
        let (mut random, mut faults) = (fastrand::Rng::with_seed(4), 0);
        for _ in 0..100_000 {
            vcpu.processor.registers.fill_with(|| random.u64(..) >> random.u32(..64));
            vcpu.processor.state.fill_with(|| random.u64(..) >> random.u32(..64));
            let registers = [0x800 + random.u64(..0x40), 0x6e0, 0x4b56_4d00 + random.u64(..5), 0xc000_0080];
            vcpu.processor.registers[RCX] = random.choice(registers).unwrap();
            let port = PortAccess {
                port: random.u16(..0x700),
                size: 1 << random.u8(..3),
                reads: random.bool(),
                is_string: false,
                length: 1,
            };
            let fault = Exit::NestedPageFault(GUEST_X86_IO_APIC + random.u64(..0x20));
            let exits =
                [Exit::ReadMsr, Exit::WriteMsr, Exit::Cpuid, Exit::SetVectorStates, Exit::Port(port), fault];
            faults +=
                usize::from(exit(vcpu, random.choice(exits).unwrap()).is_ok_and(|raised| raised.is_some()));
        }
        assert!((1000..50_000).contains(&faults), "{faults}");
    });
}

#[test]
fn a_cpu_with_every_feature_shows_none_that_reaches_past_the_guest() {
    let ask = |leaf| {
        cpuid::answer(leaf, 0, |_, _| [u32::MAX; 4], cpuid::Identity { core: 5, cores: 6, uses_xsave: false })
    };
    // MONITOR, VMX, SVM, and the performance counters.
    assert_eq!([ask(1)[2] & 0x28, ask(0x8000_0001)[2] & 4, ask(0xa)[0], ask(0x8000_000a)[3]], [0; 4]);
    assert_eq!((ask(1)[1] >> 24, ask(0xb)[3], ask(0x8000_0008)[2]), (5, 5, 0x3005));
}

#[test]
fn the_moves_of_drivers_decode() {
    let register = |number, size, shift| Register { number, size, shift };
    let cases: [(&[u8], _, _); 9] = [
        (&[0x8b, 0x40, 0x60], Operation::Load(register(0, 4, 0)), 4),
        (&[0x45, 0x89, 0xac, 0x24, 0, 1, 0, 0], Operation::Store(register(13, 4, 0)), 4),
        (&[0x8b, 0x14, 0x25, 1, 2, 3, 4], Operation::Load(register(2, 4, 0)), 4),
        (&[0x48, 0x8b, 0x35, 1, 2, 3, 4], Operation::Load(register(6, 8, 0)), 8),
        (&[0x66, 0x8b, 0x08], Operation::Load(register(1, 2, 0)), 2),
        (&[0x88, 0x3e], Operation::Store(register(3, 1, 8)), 1),
        (&[0x40, 0x88, 0x3e], Operation::Store(register(7, 1, 0)), 1),
        (&[0x0f, 0xb7, 0x00], Operation::Load(register(0, 4, 0)), 2),
        (&[0x48, 0xc7, 0x00, 0xfe, 0xff, 0xff, 0xff], Operation::StoreConstant(u64::MAX - 1), 8),
    ];
    for (code, operation, size) in cases {
        assert_eq!(
            decode(&[code, &[0x90]].concat()),
            Some(Move { operation, size, length: code.len() as u64 })
        );
        assert!((0..code.len()).all(|end| decode(&code[..end]).is_none()), "{code:x?}");
    }
    assert_eq!([decode(&[0x8b, 0xc0]), decode(&[0xf3, 0xa4])], [None, None]);
}

#[test]
fn stale_translations_are_forgotten_once() {
    let (rig, mut processor) = (Rig::new(), Fake::default());
    let board = Board::new(rig.guest(1));
    let mut vcpu = Vcpu::new(&board, 0, &mut processor);
    let translations = &skerry_machine::link::control().guest.vcpus[0].translations;
    for (left_by_module, flushes) in [(0, 0), (TRANSLATIONS_STALE, 1), (0, 1)] {
        translations.fetch_or(left_by_module, Relaxed);
        assert!(vcpu.step().is_ok());
        assert_eq!((vcpu.processor.flushes, translations.load(Relaxed)), (flushes, 0));
    }
}
