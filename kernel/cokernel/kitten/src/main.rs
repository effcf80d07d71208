//! The bootable image.

#![no_std]
#![no_main]

skerry_machine::entry!(run);

fn run() -> ! {
    if skerry_machine::hosting::hosts_guest() { skerry_vmm::run() } else { kitten::run() }
}
