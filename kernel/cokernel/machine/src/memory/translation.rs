//! The tables of one address space as the cores see them, and TLB shootdown.
//!
//! The kernel never uses a program's addresses, so a stale entry matters only in user mode. A shootdown
//! therefore marks every core that has the tables loaded, but interrupts and waits for only those that
//! are running the program. They hold no lock, so the wait cannot deadlock. The others flush on their
//! way back. An idle core, or one that runs another process, is never disturbed.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, fence};

use super::table::{ROOT_LEVEL, Table};
use super::{OutOfMemory, PAGE_SIZE};
use crate::cpu::{self, Cpu};
use crate::{SpinLock, arch};

/// Past this many pages, flushing everything is cheaper than flushing each.
const FLUSH_ALL_PAGES: u64 = 32;
/// Retired tables wait for reuse until there are this many, since freeing them wakes idle cores.
const MAX_RETIRED: usize = 64;

/// Owns the tables, but not the frames that they map. A core keeps it alive while it has it loaded.
pub struct Translation {
    pub(super) root: Table,
    /// Removed level-0 tables that a core in the kernel may still walk by speculation. Until it has
    /// flushed they can serve only as the same thing again, so that it never finds other data there.
    retired: SpinLock<Vec<Table>>,
}

impl Translation {
    pub(super) fn new() -> Result<Self, OutOfMemory> {
        let root = Table::allocate()?;
        arch::prepare_root(root.entries());
        Ok(Self { root, retired: SpinLock::default() })
    }

    pub(super) fn new_table(&self, level: u32) -> Result<Table, OutOfMemory> {
        let retired = if level == 0 { self.retired.lock().pop() } else { None };
        retired.map_or_else(Table::allocate, Ok)
    }

    pub(super) fn reach(&self, address: u64, level: u32) -> Result<&AtomicU64, OutOfMemory> {
        self.root.reach(address, level, |level| self.new_table(level))
    }

    /// Takes empty level-0 tables that were detached before the last shootdown.
    pub(super) fn retire(&self, tables: impl Iterator<Item = Table>) {
        let mut retired = self.retired.lock();
        retired.extend(tables);
        if retired.len() < MAX_RETIRED {
            return;
        }
        // A core that waits for a lock flushes too, so this cannot deadlock.
        for cpu in self.cores().filter(|cpu| cpu.stale_tlb.load(Acquire)) {
            arch::send_interrupt(cpu.hardware_id);
        }
        while self.cores().any(|cpu| cpu.stale_tlb.load(Acquire) || cpu.flushing.load(Acquire)) {
            cpu::relax();
        }
        // SAFETY: the tables are detached, and every core has flushed since.
        retired.drain(..).for_each(|table| unsafe { table.free() });
    }

    /// Prepares the core to run the program.
    #[inline]
    pub(crate) fn enter(self: &Arc<Self>, cpu: &Cpu) {
        if cpu.root.load(Relaxed) != self.root.0.0 {
            self.load(cpu);
        }
        // Pairs with `shoot_down`: either it sees this flag, or we see its mark.
        cpu.in_user_mode.store(true, SeqCst);
        cpu.flush_if_stale();
    }

    #[cold]
    fn load(self: &Arc<Self>, cpu: &Cpu) {
        // Pairs with the fence in `shoot_down`: either it sees this root, or we see its new entries.
        cpu.root.store(self.root.0.0, SeqCst);
        fence(SeqCst);
        // SAFETY: the root has the kernel's half, and the reference below keeps it alive.
        unsafe { arch::load_root(self.root.0) };
        let previous = cpu.translation.lock().replace(self.clone());
        drop(previous);
    }

    /// On return, no thread uses an old entry for `range`, and each has passed a full memory barrier.
    pub fn shoot_down(&self, range: Range<u64>) {
        arch::publish_entries();
        fence(SeqCst);
        let this = arch::this_cpu();
        for cpu in self.cores() {
            if cpu.index == this.index && range.end - range.start <= FLUSH_ALL_PAGES * PAGE_SIZE {
                range.clone().step_by(PAGE_SIZE as usize).for_each(arch::flush_page);
                continue;
            }
            cpu.stale_tlb.store(true, SeqCst);
            if cpu.in_user_mode.load(SeqCst) {
                arch::send_interrupt(cpu.hardware_id);
            }
        }
        for cpu in self.cores() {
            while cpu.stale_tlb.load(Acquire) && cpu.in_user_mode.load(Acquire) {
                cpu::relax();
            }
        }
    }

    fn cores(&self) -> impl Iterator<Item = &'static Cpu> {
        cpu::all().filter(|cpu| cpu.root.load(SeqCst) == self.root.0.0)
    }
}

impl Drop for Translation {
    fn drop(&mut self) {
        fn free(table: Table, level: u32) {
            let programs_part = if level == ROOT_LEVEL { 256 } else { 512 };
            for slot in &table.entries()[..programs_part] {
                if let Some(lower) = Table::below(slot.load(Relaxed), level) {
                    free(lower, level - 1);
                }
            }
            // SAFETY: no core has these tables loaded, or it would hold a reference.
            unsafe { table.free() };
        }
        free(self.root, ROOT_LEVEL);
        self.retired.lock().drain(..).for_each(|table| free(table, 0));
    }
}
