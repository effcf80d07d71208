use std::collections::BTreeMap;

use linux_raw_sys::general::*;
use skerry_abi::message::*;
use skerry_machine::memory::{LARGE_PAGE_SIZE, usage};

use super::tests::{BASE, READ_WRITE, map};
use super::*;
use crate::host;
use crate::testing::machine;

/// Linux's record must never name a frame that the program does not see there, and must know each page that it wrote.
#[test]
fn publications_follow_random_changes() {
    const PAGES: u64 = 2 * LARGE_PAGE_SIZE / PAGE_SIZE;

    let mut linux = machine();
    let mut random = fastrand::Rng::with_seed(5);
    let mut caller = linux.process();
    let exported = BASE + 3 * PAGE_SIZE..BASE + (PAGES - 5) * PAGE_SIZE;
    map(&mut linux, &mut caller, BASE, PAGES * PAGE_SIZE, READ_WRITE);
    linux.run(caller.space.write(BASE, 1_u8)).unwrap();
    linux.run(caller.space.export(caller.process().id, 1, exported.clone()));
    let mut published = BTreeMap::new();
    for _ in 0..2000 {
        let start = BASE + random.u64(..PAGES) * PAGE_SIZE;
        let length = random.u64(1..40) * PAGE_SIZE;
        let mut is_written = false;
        match random.u8(..8) {
            0 if random.u8(..16) == 0 => map(&mut linux, &mut caller, BASE, LARGE_PAGE_SIZE, READ_WRITE),
            0 => map(&mut linux, &mut caller, start, length, READ_WRITE),
            1 => _ = linux.call(&mut caller, "munmap", &[start, PAGE_SIZE]),
            2 => _ = linux.call(&mut caller, "mprotect", &[start, length, random.u64(..4)]),
            3 => _ = linux.call(&mut caller, "madvise", &[start, length, MADV_DONTNEED.into()]),
            _ => is_written = linux.run(caller.space.write(start, 1_u8)).is_ok(),
        }
        linux.settle();
        let before = published.clone();
        for Message { kind, args: [address, second, pages, writable, ..], .. } in
            std::mem::take(&mut linux.received)
        {
            match u64::from(kind) {
                UP_REVOKE => published.retain(|page, _| !(address..second).contains(page)),
                UP_PUBLISH => published
                    .extend((0..pages).map(|page| {
                        (address + page * PAGE_SIZE, (second + page * PAGE_SIZE, writable == 1))
                    })),
                UP_RECALL => linux.machine.send(host::message(DOWN_RETURN, [address, second])),
                _ => {}
            }
        }
        let has_lost_any = before.iter().any(|(page, was)| published.get(page) != Some(was));
        assert!(caller.space.is_unsettled() || !has_lost_any);
        caller.space.unsettled.store(0, core::sync::atomic::Ordering::Relaxed);
        assert!(published.contains_key(&start) || !is_written || !exported.contains(&start));
        let space = caller.space.lock();
        for (page, (frame, writable)) in &published {
            let leaf = space.table.leaf(*page).unwrap();
            assert!(exported.contains(page) && leaf.is_lent());
            assert_eq!(
                (leaf.start().0 + (page - leaf.address), leaf.access.contains(Access::WRITE)),
                (*frame, *writable)
            );
        }
    }
    assert!(!published.is_empty());
    assert_eq!(linux.call(&mut caller, "munmap", &[BASE, 2 * PAGES * PAGE_SIZE]), 0);
    for [frames, pages, ..] in linux.take(UP_RECALL) {
        linux.machine.send(host::message(DOWN_RETURN, [frames, pages]));
    }
    linux.settle();
    assert_eq!(usage().quarantined, 0);
}
