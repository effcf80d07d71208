//! The bootable image.

#![no_std]
#![no_main]

skerry_machine::entry!(kitten::run);
