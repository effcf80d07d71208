//! Scattered guest memory, used as one run of bytes. Files and sockets use it in place.

use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Result, ensure};
use vm_memory::{ByteValued, VolatileSlice};
use vmm_sys_util::syscall::SyscallReturnCode;

#[derive(Default)]
pub struct Buffers(Vec<VolatileSlice<'static>>);

impl Buffers {
    pub fn push(&mut self, slice: VolatileSlice<'static>) {
        self.0.push(slice);
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(VolatileSlice::len).sum()
    }

    /// The first `limit` bytes, or all if there are fewer.
    pub fn first(&self, mut limit: usize) -> Self {
        let parts = self.0.iter().filter_map(|slice| {
            let count = slice.len().min(limit);
            limit -= count;
            slice.subslice(0, count).ok()
        });
        Self(parts.collect())
    }

    /// Removes the first `count` bytes, and returns them.
    pub fn take(&mut self, count: usize) -> Result<Self> {
        let (mut whole, mut missing) = (0, count);
        while let Some(slice) = self.0.get(whole).filter(|slice| slice.len() <= missing) {
            missing -= slice.len();
            whole += 1;
        }
        let mut front: Vec<_> = self.0.drain(..whole).collect();
        if missing > 0 {
            ensure!(!self.0.is_empty(), "a buffer of {} bytes should have {count}", count - missing);
            let (head, tail) = self.0[0].split_at(missing)?;
            front.push(head);
            self.0[0] = tail;
        }
        Ok(Self(front))
    }

    /// Fills `bytes` from the front, which it removes.
    pub fn get_bytes(&mut self, mut bytes: &mut [u8]) -> Result<()> {
        for slice in self.take(bytes.len())?.0 {
            let count = slice.copy_to(bytes);
            bytes = &mut bytes[count..];
        }
        Ok(())
    }

    pub fn get<T: ByteValued + Default>(&mut self) -> Result<T> {
        let mut value = T::default();
        self.get_bytes(value.as_mut_slice()).map(|()| value)
    }

    /// Writes `value` to the front, which it removes.
    pub fn put<T: ByteValued>(&mut self, value: T) -> Result<()> {
        let mut bytes = value.as_slice();
        for slice in self.take(bytes.len())?.0 {
            slice.copy_from(bytes);
            bytes = &bytes[slice.len()..];
        }
        Ok(())
    }

    fn transfer(&self, call: impl FnOnce(*const libc::iovec, i32) -> isize) -> io::Result<usize> {
        let vector = |slice: &VolatileSlice| libc::iovec {
            iov_base: slice.ptr_guard_mut().as_ptr().cast(),
            iov_len: slice.len(),
        };
        let vectors: Vec<_> = self.0.iter().map(vector).collect();
        Ok(SyscallReturnCode(call(vectors.as_ptr(), vectors.len() as i32)).into_result()? as usize)
    }

    pub fn read_from(&self, source: &impl AsRawFd) -> io::Result<usize> {
        // SAFETY: the vectors cover guest memory, to which no reference exists.
        self.transfer(|vectors, count| unsafe { libc::readv(source.as_raw_fd(), vectors, count) })
    }

    pub fn read_from_at(&self, source: &impl AsRawFd, offset: u64) -> io::Result<usize> {
        // SAFETY: as in `read_from`.
        self.transfer(|vectors, count| unsafe {
            libc::preadv(source.as_raw_fd(), vectors, count, offset as i64)
        })
    }

    pub fn write_to(&self, sink: &impl AsRawFd) -> io::Result<usize> {
        // SAFETY: as in `read_from`.
        self.transfer(|vectors, count| unsafe { libc::writev(sink.as_raw_fd(), vectors, count) })
    }
}
