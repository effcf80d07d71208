//! The kernel's heap, which grows out of the grant.

use core::alloc::{GlobalAlloc, Layout};

use talc::{OomHandler, Span, Talc};

use super::{Frames, MAX_RUN, PAGE_SIZE};
use crate::SpinLock;

#[global_allocator]
static HEAP: Heap = Heap(SpinLock::new(Talc::new(Grow)));

struct Heap(SpinLock<Talc<Grow>>);

struct Grow;

impl OomHandler for Grow {
    fn handle_oom(talc: &mut Talc<Self>, layout: Layout) -> Result<(), ()> {
        // Room for the alignment and for the allocator's own tags.
        let least = (layout.size() + layout.align() + 64).div_ceil(PAGE_SIZE as usize);
        let (start, size) = Frames::allocate_for_kernel(least.max(16)..=MAX_RUN)
            .or_else(|_| Frames::allocate_for_kernel(least..=MAX_RUN))
            .map_err(drop)?;
        // SAFETY: the frames are the heap's alone, for good.
        unsafe { talc.claim(Span::from_base_size(start.pointer(), size as usize)) }.map(drop)
    }
}

/// Gives the heap enough to set up the frame allocator, from which it grows. Called once.
pub(crate) fn start() {
    static mut FIRST: [u8; 32 << 10] = [0; _];
    // SAFETY: nothing else names this array.
    unsafe { HEAP.0.lock().claim(Span::from_array(&raw mut FIRST)) }.expect("the first heap is large enough");
}

// SAFETY: `Talc` upholds the contract, and the lock serialises it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller promises a size that is not zero.
        unsafe { self.0.lock().malloc(layout) }.map_or(core::ptr::null_mut(), |memory| memory.as_ptr())
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller promises memory that `alloc` returned for this layout.
        unsafe { self.0.lock().free(core::ptr::NonNull::new_unchecked(memory), layout) }
    }
}
