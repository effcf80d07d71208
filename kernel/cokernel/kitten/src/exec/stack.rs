//! A program's first stack: arguments, environment and auxiliary vector.

use alloc::vec::Vec;
use core::ops::Range;

use linux_raw_sys::auxvec::*;
use skerry_machine::arch;
use zerocopy::IntoBytes;

use crate::errno::{E2BIG, ENOMEM, Result, require};
use crate::memory::{Access, AddressSpace, PAGE_SIZE, Place, Region, Role, page_down};
use crate::random;
use crate::time::{SECOND, TICK};

/// The most that the arguments or the environment may take, with their pointers.
pub const MAX_STRINGS_SIZE: usize = (2 << 20) - 2 * PAGE_SIZE as usize;
const FIRST_SIZE: u64 = 128 << 10;

/// Strings, each ended by a zero byte.
#[derive(Default)]
pub struct Strings {
    bytes: Vec<u8>,
    count: usize,
}

impl Strings {
    pub fn push(&mut self, string: &[u8]) -> Result<()> {
        let added = string.len() + 1;
        require(self.size() + added + 8 <= MAX_STRINGS_SIZE, E2BIG)?;
        self.bytes.try_reserve(added).or_else(|_| self.bytes.try_reserve_exact(added)).or(Err(ENOMEM))?;
        self.bytes.extend_from_slice(string);
        self.bytes.push(0);
        self.count += 1;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + 8 * self.count
    }

    pub fn collect<'a>(strings: impl Iterator<Item = &'a [u8]>) -> Result<Self> {
        let mut collected = Self::default();
        for string in strings {
            collected.push(string)?;
        }
        Ok(collected)
    }

    pub fn replace_first<'a>(&mut self, strings: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let mut replaced = Self::collect(strings)?;
        self.iter().skip(1).try_for_each(|string| replaced.push(string))?;
        *self = replaced;
        Ok(())
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split(|byte| *byte == 0).take(self.count)
    }

    /// The address of each string when they start at `address`, and a null pointer.
    fn pointers(&self, address: u64) -> impl Iterator<Item = u64> {
        let addresses = self
            .iter()
            .scan(address, |next, string| Some(core::mem::replace(next, *next + string.len() as u64 + 1)));
        addresses.chain([0])
    }
}

pub struct Contents<'a> {
    pub path: &'a [u8],
    pub arguments: &'a Strings,
    pub environment: &'a Strings,
    pub auxiliary: &'a [(u32, u64)],
}

/// What a program found on its stack when it started.
#[derive(Default)]
pub struct Origin {
    pub stack_pointer: u64,
    pub arguments: Range<u64>,
    pub environment: Range<u64>,
    /// The last part of its path.
    pub name: u64,
    pub name_length: u64,
    pub auxiliary: Vec<u64>,
}

/// Maps and fills the stack.
pub async fn build(space: &AddressSpace, top: u64, access: Access, contents: Contents<'_>) -> Result<Origin> {
    let Contents { path, arguments, environment, auxiliary } = contents;
    let (platform, [capabilities, more_capabilities, signal_stack_size]) = arch::auxiliary_vector();
    let entropy = [random::next(), random::next()];

    // From the top down. Fresh memory is zero, so a gap of one byte ends a string.
    let path_at = top - 8 - (path.len() as u64 + 1);
    let environment_at = path_at - environment.bytes.len() as u64;
    let arguments_at = environment_at - arguments.bytes.len() as u64;
    let platform_at = arguments_at - (platform.len() as u64 + 1);
    let entropy_at = platform_at - size_of_val(&entropy) as u64;
    let common = [
        (AT_MINSIGSTKSZ, signal_stack_size),
        (AT_HWCAP, capabilities),
        (AT_HWCAP2, more_capabilities),
        (AT_PAGESZ, PAGE_SIZE),
        (AT_CLKTCK, SECOND / TICK),
        (AT_FLAGS, 0),
        (AT_RANDOM, entropy_at),
        (AT_EXECFN, path_at),
        (AT_PLATFORM, platform_at),
        (AT_NULL, 0),
    ];
    let count = 3 + arguments.count + environment.count + 2 * (auxiliary.len() + common.len());
    let mut words = Vec::new();
    words.try_reserve_exact(count).or(Err(E2BIG))?;
    words.push(arguments.count as u64);
    words.extend(arguments.pointers(arguments_at).chain(environment.pointers(environment_at)));
    let auxiliary: Vec<u64> =
        auxiliary.iter().chain(&common).flat_map(|(key, value)| [u64::from(*key), *value]).collect();
    words.extend(&auxiliary);
    let pointer = (entropy_at - 8 * count as u64) & !15;

    let bottom = page_down(pointer) - FIRST_SIZE;
    let region = Region { role: Role::Stack, large_pages: false, ..Region::anonymous(access) };
    space.lock().map(Place::Exactly(bottom), top - bottom, |_| region)?;
    let parts = [
        (path_at, path),
        (environment_at, &environment.bytes),
        (arguments_at, &arguments.bytes),
        (platform_at, platform.as_bytes()),
        (entropy_at, entropy.as_bytes()),
        (pointer, words.as_bytes()),
    ];
    for (address, bytes) in parts {
        space.write_bytes(address, bytes).await?;
    }
    let name_length = path.iter().rev().take_while(|byte| **byte != b'/').count() as u64;
    Ok(Origin {
        stack_pointer: pointer,
        arguments: arguments_at..environment_at,
        environment: environment_at..path_at,
        name: path_at + path.len() as u64 - name_length,
        name_length,
        auxiliary,
    })
}
