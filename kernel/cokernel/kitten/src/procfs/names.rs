//! The names of mapped files, which only Linux knows.

use alloc::string::String;
use alloc::vec;

use skerry_abi::message::UP_NAME_FILE;

use crate::caller::Caller;
use crate::errno::Result;
use crate::memory::{PAGE_SIZE, Scratch};

#[derive(Clone, Debug, PartialEq)]
pub struct FileName {
    /// The device and the inode.
    pub identity: String,
    pub path: String,
}

impl FileName {
    pub fn none() -> Self {
        Self { identity: "00:00 0".into(), path: String::new() }
    }

    /// Reads the end of a line of `maps`.
    pub fn parse(text: &str) -> Self {
        let (identity, path) = text.split_at(text.match_indices(' ').nth(1).map_or(0, |(index, _)| index));
        Self { identity: identity.into(), path: path.trim_start().into() }
    }
}

/// The mappings of one file follow each other, so this remembers the last answer.
pub struct FileNames<'a> {
    caller: &'a Caller,
    scratch: Scratch,
    last: (Option<u64>, FileName),
}

impl<'a> FileNames<'a> {
    pub fn new(caller: &'a Caller) -> Result<Self> {
        Ok(Self {
            caller,
            scratch: Scratch::new(&caller.space, PAGE_SIZE as usize)?,
            last: (None, FileName::none()),
        })
    }

    pub async fn of(&mut self, handle: u64) -> Result<&FileName> {
        let Self { caller, scratch, last } = self;
        if last.0 != Some(handle) {
            let [length, ..] =
                caller.ask_twin(caller.for_twin(UP_NAME_FILE, [handle, scratch.address])).await?;
            let mut bytes = vec![0; length as usize];
            caller.space.read_bytes(scratch.address, &mut bytes).await?;
            *last = (Some(handle), FileName::parse(&String::from_utf8_lossy(&bytes).replace('\n', "\\012")));
        }
        Ok(&last.1)
    }
}
