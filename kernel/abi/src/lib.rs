//! Every structure that crosses a boundary between Skerry's parts, defined once.
//!
//! The C and Go views are generated from these definitions: run `cargo run -p skerry-abi` after a
//! change, and raise [`ABI_VERSION`] if a layout or a meaning changed.

#![no_std]
#![forbid(unsafe_code)]

#[macro_use]
pub mod schema;

pub mod boot;
pub mod bridge;
pub mod device;
pub mod guest;
pub mod message;
pub mod monitor;
pub mod proxy;
pub mod xemem;

abi! {
    constants {
        /// The module, the co-kernel, the proxy and the shim work together only at equal versions.
        ABI_VERSION = 1;
        /// The pool's unit of memory. Blocks are aligned to their size.
        BLOCK_SIZE = 128 << 20;
        /// The lowest address that a program can map.
        USER_START = 0x1_0000;
        /// The end of a program's address space. The proxy keeps its own memory above it.
        USER_END = 0x7000_0000_0000;
    }
}
