use std::collections::BTreeMap;

use linux_raw_sys::general::*;
use skerry_abi::message::*;
use skerry_machine::memory::{LARGE_PAGE_SIZE, usage};

use super::*;
use crate::caller::Caller;
use crate::host;
use crate::testing::{Linux, machine};

pub const BASE: u64 = 1 << 30;
pub const READ_WRITE: u64 = (PROT_READ | PROT_WRITE) as u64;
const FIXED: u64 = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED) as u64;

pub fn map(linux: &mut Linux, caller: &mut Caller, address: u64, length: u64, protection: u64) {
    assert_eq!(linux.call(caller, "mmap", &[address, length, protection, FIXED]), address as i64);
}

/// Touches the mirror as Linux would, and returns the arguments of the loan.
fn borrow(linux: &mut Linux, caller: &Caller, address: u64, write: bool) -> [u64; 6] {
    let fault = host::message(DOWN_FAULT, [address, write.into()]);
    linux.machine.send(Message { process: caller.process().id, ..fault });
    linux.take(UP_LEND)[0]
}

#[test]
fn random_calls_agree_with_a_model_and_leak_no_frame() {
    const PAGES: u64 = 3 * LARGE_PAGE_SIZE / PAGE_SIZE;

    let mut linux = machine();
    let mut random = fastrand::Rng::with_seed(4);
    let mut caller = linux.process();
    let before = usage().available;
    // The protection and the first word of each mapped page.
    let mut model = BTreeMap::<u64, (u64, u64)>::new();
    let address = |page: u64| BASE + page * PAGE_SIZE;
    for step in 1..3000 {
        let first = random.u64(..PAGES);
        let most = if random.bool() { 8 } else { PAGES };
        let pages = first..(first + random.u64(1..=most)).min(PAGES);
        let (start, length) = (address(first), (pages.end - first) * PAGE_SIZE);
        let protection = [0, 1, READ_WRITE, READ_WRITE][random.usize(..4)];
        let is_mapped = pages.clone().all(|page| model.contains_key(&page));
        match random.u8(..8) {
            0 | 1 => {
                map(&mut linux, &mut caller, start, length, protection);
                model.extend(pages.map(|page| (page, (protection, 0))));
            }
            2 => {
                assert_eq!(linux.call(&mut caller, "munmap", &[start, length]), 0);
                model.retain(|page, _| !pages.contains(page));
            }
            3 => {
                assert_eq!(linux.call(&mut caller, "mprotect", &[start, length, protection]) == 0, is_mapped);
                model.range_mut(pages).filter(|_| is_mapped).for_each(|(_, page)| page.0 = protection);
            }
            4 => {
                assert_eq!(
                    linux.call(&mut caller, "madvise", &[start, length, MADV_DONTNEED.into()]) == 0,
                    is_mapped
                );
                model.range_mut(pages).for_each(|(_, page)| page.1 = 0);
            }
            5 => {
                let target = random.u64(..=PAGES - (pages.end - first));
                let flags = (MREMAP_MAYMOVE | MREMAP_FIXED).into();
                if linux.call(&mut caller, "mremap", &[start, length, length, flags, address(target)]) > 0 {
                    let moved: Vec<_> =
                        pages.map(|page| (page - first + target, model.remove(&page).unwrap())).collect();
                    model.extend(moved);
                }
            }
            _ => {}
        }
        for page in (0..20).map(|_| random.u64(..PAGES)) {
            let expected = model.get(&page).filter(|(protection, _)| *protection != 0).map(|(_, word)| *word);
            assert_eq!(linux.run(caller.space.read::<u64>(address(page))).ok(), expected);
            let writable = model.get_mut(&page).filter(|(protection, _)| *protection == READ_WRITE);
            assert_eq!(linux.run(caller.space.write::<u64>(address(page), step)).is_ok(), writable.is_some());
            writable.into_iter().for_each(|page| page.1 = step);
        }
    }
    linux.call(&mut caller, "munmap", &[BASE, PAGES * PAGE_SIZE]);
    // A few page tables stay, and the heap is the host's.
    assert!(before - usage().available <= 8 * PAGE_SIZE);
}

#[test]
fn a_lent_frame_is_revoked_and_stays_in_quarantine_until_linux_returns_it() {
    let mut linux = machine();
    let mut caller = linux.process();
    map(&mut linux, &mut caller, BASE, PAGE_SIZE, READ_WRITE);
    let [address, frame, pages, writable, ..] = borrow(&mut linux, &caller, BASE, false);
    assert_eq!([address, pages, writable], [BASE, 1, 1]);
    linux.machine.write_physical(frame, b"L");
    assert_eq!(linux.run(caller.space.read::<u8>(BASE)), Ok(b'L'));

    linux.call(&mut caller, "munmap", &[BASE, PAGE_SIZE]);
    linux.settle();
    assert!(linux.received.iter().map(|message| u64::from(message.kind)).eq([UP_REVOKE, UP_RECALL]));
    assert_eq!(usage().quarantined, PAGE_SIZE);
    assert_eq!(borrow(&mut linux, &caller, BASE, false)[2], 0);

    let (available, recalled) = (usage().available, linux.take(UP_RECALL)[0]);
    linux.machine.send(host::message(DOWN_RETURN, recalled));
    linux.settle();
    assert_eq!((usage().quarantined, usage().available), (0, available + PAGE_SIZE));
}

#[test]
fn the_mirror_is_writable_exactly_where_the_program_may_write() {
    const PAGES: usize = 40;

    let mut linux = machine();
    let mut random = fastrand::Rng::with_seed(5);
    let mut caller = linux.process();
    let mut mirror = [true; PAGES];
    for _ in 0..3000 {
        let first = random.u64(..PAGES as u64);
        let length = random.u64(1..=3).min(PAGES as u64 - first) * PAGE_SIZE;
        map(&mut linux, &mut caller, BASE + first * PAGE_SIZE, length, [0, 1, READ_WRITE][random.usize(..3)]);
        caller.space.lock().update_mirrors();
        for [start, end, writable, ..] in linux.take(UP_PROTECT) {
            let changed = (0..PAGES).filter(|page| (start..end).contains(&(BASE + *page as u64 * PAGE_SIZE)));
            changed.for_each(|page| mirror[page] = writable == 1);
        }
        for (range, region) in
            caller.space.lock().regions.iter().filter(|(_, region)| !region.access.is_empty())
        {
            let pages =
                ((range.start - BASE) / PAGE_SIZE) as usize..((range.end - BASE) / PAGE_SIZE) as usize;
            assert!(mirror[pages].iter().all(|writable| *writable == region.is_writable()));
        }
    }
}

#[test]
fn private_mappings_share_a_file_until_they_write() {
    let mut linux = machine();
    let file = linux.file(vec![7; PAGE_SIZE as usize + 1]);
    let [first, second] = [linux.process(), linux.process()].map(|caller| {
        let backing = Some(Backing::new(file.clone(), BASE, 0, false));
        let region = Region { backing, ..Region::anonymous(Access::READ | Access::WRITE) };
        caller.space.lock().map(Place::Exactly(BASE), 3 * PAGE_SIZE, |_| region).unwrap();
        assert_eq!(linux.run(caller.space.read::<[u8; 2]>(BASE + PAGE_SIZE)), Ok([7, 0]));
        caller
    });
    let frame = |caller: &Caller| caller.space.lock().page(BASE, Access::READ).ok().unwrap().start();
    assert_eq!(frame(&first), frame(&second));
    linux.run(first.space.write(BASE, 1_u8)).unwrap();
    assert_eq!(
        [&first, &second].map(|caller| linux.run(caller.space.read::<[u8; 2]>(BASE))),
        [Ok([1, 7]), Ok([7, 7])]
    );
    let past_the_end = first.space.with(|space| space.page(BASE + 2 * PAGE_SIZE, Access::READ).map(drop));
    assert!(matches!(linux.run(past_the_end), Err(Fault::NoContents)));
}

#[test]
fn sparse_use_of_a_huge_mapping_fits_and_dense_use_is_killed() {
    let mut linux = machine();
    let mut caller = linux.process();
    let size = 8 * usage().total;
    map(&mut linux, &mut caller, BASE, size, READ_WRITE);
    let touched = || (BASE..BASE + size).step_by(LARGE_PAGE_SIZE as usize);
    assert!(touched().all(|address| linux.run(caller.space.write(address, address)).is_ok()));
    assert!(touched().all(|address| linux.run(caller.space.read(address)) == Ok(address)));
    assert!(linux.take(UP_OUT_OF_MEMORY).is_empty());

    let pages = (BASE..BASE + size).step_by(PAGE_SIZE as usize);
    let filled =
        pages.take_while(|address| linux.run(caller.space.write(*address, 1_u8)).is_ok()).count() as u64;
    assert!(filled * PAGE_SIZE > usage().total - (8 << 20));
    assert!(caller.process().is_ending() && linux.take(UP_OUT_OF_MEMORY).len() == 1);
}

#[test]
fn a_fork_shares_pages_until_a_write_but_never_one_that_linux_has() {
    let mut linux = machine();
    let mut caller = linux.process();
    let (plain, lent) = (BASE, BASE + LARGE_PAGE_SIZE);
    map(&mut linux, &mut caller, BASE, 2 * LARGE_PAGE_SIZE, READ_WRITE);
    [plain, lent].into_iter().for_each(|address| linux.run(caller.space.write(address, 1_u8)).unwrap());
    let [_, frame, ..] = borrow(&mut linux, &caller, lent, true);

    let before = usage().available;
    let (parent, child) = (caller.space.clone(), linux.run(caller.space.fork()).unwrap());
    assert!(before - usage().available < LARGE_PAGE_SIZE / 8);
    linux.machine.write_physical(frame, &[2]);
    linux.run(child.write(plain, 3_u8)).unwrap();
    let seen = [(&parent, plain), (&parent, lent), (&child, plain), (&child, lent)];
    assert_eq!(seen.map(|(space, address)| linux.run(space.read::<u8>(address)).unwrap()), [1, 2, 3, 1]);
}

#[test]
fn a_page_that_linux_withdraws_before_it_is_mapped_is_borrowed_again() {
    #[repr(align(4096))]
    struct Page([u8; PAGE_SIZE as usize]);

    let mut linux = machine();
    let caller = linux.process();
    let backing = Some(Backing::new(Object::of_linux(PAGE_SIZE), BASE, 0, true));
    let region = Region { backing, ..Region::anonymous(Access::READ) };
    caller.space.lock().map(Place::Exactly(BASE), PAGE_SIZE, |_| region).unwrap();
    let pages = [1, 2].map(|byte| Box::new(Page([byte; _])));

    let mut reading = std::pin::pin!(caller.space.read::<u8>(BASE));
    for (token, page) in (1..).zip(&pages) {
        assert!(linux.poll(reading.as_mut()).is_pending());
        let request = linux.received.pop().filter(|message| u64::from(message.kind) == UP_BORROW).unwrap();
        linux.reply(&request, page.0.as_ptr() as u64);
        if token == 1 {
            let withdrawal = host::message(DOWN_WITHDRAW, [BASE, BASE + PAGE_SIZE]);
            linux.machine.send(Message { process: caller.process().id, token, ..withdrawal });
        }
        linux.settle();
    }
    assert_eq!(linux.poll(reading), std::task::Poll::Ready(Ok(2)));
}
