//! Unpredictable numbers for address layouts and stack canaries: SipHash of a counter, under Linux's seed.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use siphasher::sip::SipHasher24;
use skerry_machine::link;

pub fn next() -> u64 {
    static COUNTER: AtomicU64 = AtomicU64::new(0);

    let key = link::control().seed.first_chunk().expect("the seed is longer than a key");
    SipHasher24::new_with_key(key).hash(&COUNTER.fetch_add(1, Relaxed).to_le_bytes())
}
