//! A vCPU's local APIC: x2APIC only, with edges only, and a TSC-deadline timer (Intel SDM volume 3, "APIC").

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::Board;
use crate::guest::{Launch, kick};

pub const REGISTERS: Range<u32> = 0x800..0x900;
const ID: u32 = 0x802;
const VERSION: u32 = 0x803;
const TASK_PRIORITY: u32 = 0x808;
const PROCESSOR_PRIORITY: u32 = 0x80a;
const END_OF_INTERRUPT: u32 = 0x80b;
const LOGICAL_ID: u32 = 0x80d;
const SPURIOUS: u32 = 0x80f;
const ERROR_STATUS: u32 = 0x828;
const COMMAND: u32 = 0x830;
const FIRST_LOCAL_SOURCE: u32 = 0x832;
const SELF_INTERRUPT: u32 = 0x83f;

const MASKED: u32 = 1 << 16;
const ENABLED: u32 = 1 << 8;

/// The part that other cores write.
#[derive(Default)]
#[repr(align(128))]
pub struct Inbox {
    requested: [AtomicU64; 4],
    pub nmi: AtomicBool,
}

impl Inbox {
    /// Returns whether the request is new.
    pub fn request(&self, vector: u8) -> bool {
        let (word, bit) = place(vector);
        vector >= 16 && self.requested[word].fetch_or(bit, SeqCst) & bit == 0
    }
}

fn place(vector: u8) -> (usize, u64) {
    (usize::from(vector / 64), 1 << (vector % 64))
}

fn highest(set: [u64; 4]) -> Option<u8> {
    set.iter().rposition(|word| *word != 0).map(|word| (word as u32 * 64 + set[word].ilog2()) as u8)
}

fn logical_id(core: usize) -> u32 {
    (core as u32 / 16) << 16 | 1 << (core % 16)
}

pub struct Apic<'a> {
    board: &'a Board,
    core: usize,
    in_service: [u64; 4],
    task_priority: u8,
    spurious: u32,
    /// The timer's entry is the first. No other source ever fires.
    local_sources: [u32; 6],
    /// The counter's value at which the timer fires, or 0.
    pub deadline: u64,
}

impl<'a> Apic<'a> {
    pub fn reset(board: &'a Board, core: usize) -> Self {
        let inbox = &board.inboxes[core];
        inbox.requested.iter().for_each(|word| word.store(0, SeqCst));
        inbox.nmi.store(false, SeqCst);
        let local_sources = [MASKED; 6];
        Self { board, core, in_service: [0; 4], task_priority: 0, spurious: 0xff, local_sources, deadline: 0 }
    }

    fn requested(&self) -> [u64; 4] {
        self.board.inboxes[self.core].requested.each_ref().map(|word| word.load(SeqCst))
    }

    fn priority(&self) -> u8 {
        self.task_priority.max(highest(self.in_service).unwrap_or(0) & 0xf0)
    }

    /// The interrupt that the guest should take next.
    pub fn next(&self) -> Option<u8> {
        highest(self.requested())
            .filter(|vector| self.spurious & ENABLED != 0 && vector & 0xf0 > self.priority())
    }

    /// Whether one interrupt is requested or in service, so that nothing waits for its end.
    pub fn has_only_one(&self) -> bool {
        self.requested().iter().chain(&self.in_service).map(|word| word.count_ones()).sum::<u32>() == 1
    }

    /// Takes a request out while the guest may accept it, so that one which comes meanwhile is not lost.
    pub fn begin(&mut self, vector: u8) {
        let (word, bit) = place(vector);
        self.board.inboxes[self.core].requested[word].fetch_and(!bit, SeqCst);
    }

    /// Settles what `begin` has taken out.
    pub fn settle(&mut self, vector: u8, accepted: bool) {
        let (word, bit) = place(vector);
        if accepted {
            self.in_service[word] |= bit;
        } else {
            self.board.inboxes[self.core].request(vector);
        }
    }

    pub fn end_interrupt(&mut self) {
        if let Some((word, bit)) = highest(self.in_service).map(place) {
            self.in_service[word] &= !bit;
        }
    }

    pub fn run_timer(&mut self, now: u64) {
        if (1..=now).contains(&self.deadline) {
            self.deadline = 0;
            if self.local_sources[0] & MASKED == 0 {
                self.board.interrupt(self.core, self.local_sources[0] as u8);
            }
        }
    }

    /// `None` makes the access fault.
    pub fn read(&self, register: u32) -> Option<u64> {
        let part = |set: [u64; 4]| (set[register as usize % 8 / 2] >> (register % 2 * 32)) as u32;
        let value = match register {
            ID => self.core as u32,
            VERSION => 0x5_0014,
            TASK_PRIORITY => self.task_priority.into(),
            PROCESSOR_PRIORITY => self.priority().into(),
            LOGICAL_ID => logical_id(self.core),
            SPURIOUS => self.spurious,
            0x810..0x818 => part(self.in_service),
            0x820..0x828 => part(self.requested()),
            FIRST_LOCAL_SOURCE..0x838 => self.local_sources[(register - FIRST_LOCAL_SOURCE) as usize],
            // Trigger modes, and the counts and the divider of the timer's other modes.
            0x818..0x820 | ERROR_STATUS | COMMAND | 0x838 | 0x839 | 0x83e => 0,
            _ => return None,
        };
        Some(value.into())
    }

    pub fn write(&mut self, register: u32, value: u64) -> Option<()> {
        match register {
            END_OF_INTERRUPT => self.end_interrupt(),
            COMMAND => self.command(value),
            SELF_INTERRUPT => self.board.interrupt(self.core, value as u8),
            TASK_PRIORITY => self.task_priority = value as u8,
            SPURIOUS => self.spurious = value as u32,
            FIRST_LOCAL_SOURCE..0x838 => {
                self.local_sources[(register - FIRST_LOCAL_SOURCE) as usize] = value as u32
            }
            ERROR_STATUS | 0x838 | 0x83e => {}
            _ => return None,
        }
        Some(())
    }

    fn command(&self, command: u64) {
        const LOGICAL: u64 = 1 << 11;
        const ASSERT: u64 = 1 << 14;

        let (guest, vector, destination) = (&self.board.guest, command as u8, (command >> 32) as u32);
        let is_meant = |&core: &usize| match command >> 18 & 3 {
            0 if destination == u32::MAX => true,
            0 if command & LOGICAL == 0 => destination as usize == core,
            0 => destination >> 16 == logical_id(core) >> 16 && destination & logical_id(core) & 0xffff != 0,
            1 => core == self.core,
            2 => true,
            _ => core != self.core,
        };
        for core in (0..guest.cores()).filter(is_meant) {
            match command >> 8 & 7 {
                0 => self.board.interrupt(core, vector),
                4 => {
                    self.board.inboxes[core].nmi.store(true, Relaxed);
                    kick(core);
                }
                5 if command & ASSERT != 0 => guest.turn_off(core),
                6 => _ = guest.launch(core, Launch::Page(vector)),
                _ => {}
            }
        }
    }
}
