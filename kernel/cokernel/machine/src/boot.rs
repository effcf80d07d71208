//! From the architecture's entry code to the kernel's main function, and the way out on a panic.

use core::panic::PanicInfo;

use skerry_abi::BLOCK_SIZE;
use skerry_abi::boot::{CONTROL_OFFSET, Control, IMAGE_OFFSET};

use crate::backtrace::log_callers;
use crate::memory::{self, Physical, kernel_space};
use crate::{arch, cpu, hosting, link, log};

unsafe extern "Rust" {
    /// Defined by `entry!`.
    safe fn skerry_main() -> !;
}

/// Names the function that every core runs once the machine is set up.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        fn skerry_main() -> ! {
            $main()
        }
    };
}

/// Runs on the boot stack and the boot page tables, which map the image and the first block.
///
/// # Safety
///
/// Only the entry code calls this, once for each core, with the arguments that the module passed.
pub(crate) unsafe extern "C" fn start(block: u64, index: usize) -> ! {
    let block = Physical(block);
    arch::catch_faults();
    if index == 0 {
        // SAFETY: the module has filled in the control area, and every field that changes is atomic.
        link::connect(
            unsafe { &*(block + CONTROL_OFFSET).pointer().cast::<Control>() },
            block + CONTROL_OFFSET,
        );
        memory::heap::start();
        let size = if hosting::hosts_guest() { link::control().guest.kept } else { BLOCK_SIZE };
        // SAFETY: that much of the block is ours and mapped, and zero past the image.
        unsafe { memory::frames::add_block(block, IMAGE_OFFSET + kernel_space::image_size()..size) };
        kernel_space::build(block, size);
    }
    // SAFETY: the kernel's tables map the image and the first block where the boot tables do.
    unsafe { arch::use_kernel_tables(kernel_space::root()) };
    arch::start_core(cpu::register(index));
    // SAFETY: the stack is new, and nothing on the boot stack is needed again.
    unsafe { arch::switch_stack(kernel_space::new_stack(index), on_own_stack) }
}

extern "C" fn on_own_stack() -> ! {
    skerry_main()
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    match info.location() {
        Some(place) => log::last_words(format_args!("panic at {place}: {}", info.message()), log_callers),
        None => log::last_words(format_args!("panic: {}", info.message()), log_callers),
    }
    cpu::stop()
}
