//! The header of a vsock packet (section 5.10.6). Both CPUs are little-endian, as it is.

use vm_memory::ByteValued;

pub const HOST_CID: u64 = 2;
pub const GUEST_CID: u64 = 3;
pub const STREAM: u16 = 1;

pub const REQUEST: u16 = 1;
pub const RESPONSE: u16 = 2;
pub const RESET: u16 = 3;
pub const SHUTDOWN: u16 = 4;
pub const DATA: u16 = 5;
pub const CREDIT_UPDATE: u16 = 6;
pub const CREDIT_REQUEST: u16 = 7;

// The flags of `SHUTDOWN`, which speak of its sender.
pub const RECEIVES_NO_MORE: u32 = 1;
pub const SENDS_NO_MORE: u32 = 2;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed)]
pub struct Header {
    pub source_cid: u64,
    pub destination_cid: u64,
    pub source_port: u32,
    pub destination_port: u32,
    pub length: u32,
    pub kind: u16,
    pub operation: u16,
    pub flags: u32,
    /// How many bytes the sender can hold for this connection.
    pub buffer_size: u32,
    /// How many it has passed on so far.
    pub forwarded: u32,
}

// SAFETY: it consists of integers, without padding.
unsafe impl ByteValued for Header {}

impl Header {
    pub fn to_guest(source_port: u32, destination_port: u32, operation: u16) -> Self {
        let (source_cid, destination_cid) = (HOST_CID, GUEST_CID);
        Self {
            source_cid,
            destination_cid,
            source_port,
            destination_port,
            kind: STREAM,
            operation,
            ..Self::default()
        }
    }

    /// The answer to a packet that belongs to no connection.
    pub fn refusal(&self) -> Self {
        let reset = Self::to_guest(self.destination_port, self.source_port, RESET);
        Self { source_cid: self.destination_cid, kind: self.kind, ..reset }
    }
}
