//! From a core's start to its vCPU's.

use alloc::vec;
use core::convert::Infallible;

use skerry_abi::guest::GuestStart;
use skerry_abi::message::{DOWN_ADD_BLOCK, DOWN_START_GUEST, Message, UP_CORE_READY, UP_GUEST_ENDED};
use skerry_machine::user::ExtendedState;
use skerry_machine::{cpu, link, log};
use spin::Once;

use crate::arch::{self, Board};
use crate::ending::Ending;
use crate::guest::{Guest, Launch};
use crate::memory::Memory;

static BOARD: Once<Board> = Once::new();

/// What every core does once it has booted.
pub fn run() -> ! {
    let Err(ending) = host(cpu::current());
    if log::give_reason(format_args!("{ending}")) {
        tell(UP_GUEST_ENDED);
    }
    cpu::stop()
}

fn host(core: usize) -> Result<Infallible, Ending> {
    // The guest gets the vector registers as they are, and the core's last owner may have left secrets there.
    ExtendedState::reset_running(|| 0);
    let hardware = arch::enable()?;
    if core == 0 {
        log!("Skerry {} palacios VMM on {hardware}", env!("CARGO_PKG_VERSION"));
    }
    tell(UP_CORE_READY);
    if core == 0 {
        let (mut guest, start) = await_start();
        hardware.map(&mut guest.memory)?;
        let board = Board::new(guest);
        BOARD.call_once(|| board).guest.launch(0, Launch::Kernel(start));
    }
    loop {
        match BOARD.get() {
            Some(board) => return hardware.run(board, core),
            None => cpu::halt(),
        }
    }
}

fn await_start() -> (Guest, GuestStart) {
    let (mut blocks, mut order) = (vec![link::first_block().0], None);
    loop {
        link::receive(|Message { kind, args, .. }| match u64::from(kind) {
            DOWN_ADD_BLOCK => blocks.push(args[0]),
            DOWN_START_GUEST => order = Some((GuestStart { entry: args[0], argument: args[1] }, args[2])),
            _ => panic!("Linux sent a message of kind {kind} to a VMM"),
        });
        if let Some((start, cores)) = order {
            return (Guest::new(Memory::new(blocks, link::control().guest.kept), cores as usize), start);
        }
        cpu::halt();
    }
}

fn tell(kind: u64) {
    link::send(Message { kind: kind as u16, ..Message::default() });
}
