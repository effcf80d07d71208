//! Each CPU has `arguments`, its part of the kernel's command line, and `load`.

#[cfg(target_arch = "x86_64")]
mod acpi;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::{arguments, load};

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(any(target_arch = "aarch64", test))]
pub mod device_tree;
#[cfg(target_arch = "aarch64")]
pub use aarch64::{arguments, load};
