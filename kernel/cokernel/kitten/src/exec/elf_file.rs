//! Checking and mapping an ELF file, which may be damaged or hostile.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use elf::abi::{EI_NIDENT, ET_DYN, ET_EXEC, PF_R, PF_W, PF_X, PT_GNU_STACK, PT_INTERP, PT_LOAD};
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader, parse_ident};
use elf::segment::{ProgramHeader, SegmentTable};
use linux_raw_sys::general::PATH_MAX;
use skerry_abi::USER_END;
use skerry_machine::arch::ELF_MACHINE;

use super::Refusal;
use crate::errno::{ENOEXEC, Errno, Result};
use crate::memory::{Access, AddressSpace, Backing, Object, PAGE_SIZE, Place, Region, page_down};

pub const HEADER_SIZE: u64 = 56;
const MAX_HEADERS: u16 = 1024;

const fn refusal(reason: &'static str) -> Refusal {
    Refusal { errno: ENOEXEC, reason }
}

const NOT_ELF: Refusal = refusal("it is neither an ELF program nor a #! script; check the command");
const FOREIGN: Refusal = refusal("it is built for another architecture; use an image for this node's");
const TRUNCATED: Refusal = refusal("the ELF file is truncated; rebuild the image");
const DAMAGED: Refusal = refusal("the ELF file's headers are damaged; rebuild the image");

pub struct ElfFile {
    pub file: Arc<Object>,
    header: FileHeader<LittleEndian>,
    segments: Vec<ProgramHeader>,
}

/// Where a file has been mapped.
pub struct Loaded {
    /// What was added to the file's own addresses.
    pub bias: u64,
    pub entry: u64,
    pub headers: u64,
    pub end: u64,
}

async fn read(file: &Object, offset: u64, length: u64) -> core::result::Result<Vec<u8>, Refusal> {
    let mut bytes = vec![0; length as usize];
    file.read(offset, &mut bytes).await.or(Err(TRUNCATED))?;
    Ok(bytes)
}

impl ElfFile {
    pub async fn open(file: Arc<Object>) -> core::result::Result<Self, Refusal> {
        if read(&file, 0, 4).await.ok().is_none_or(|magic| magic != b"\x7fELF") {
            return Err(NOT_ELF);
        }
        let start = read(&file, 0, 64).await?;
        let (identity, tail) = start.split_at(EI_NIDENT);
        let header = parse_ident(identity)
            .and_then(|identity| FileHeader::parse_tail(identity, tail))
            .or(Err(FOREIGN))?;
        if header.class != Class::ELF64 || header.e_machine != ELF_MACHINE {
            return Err(FOREIGN);
        }
        if !matches!(header.e_type, ET_EXEC | ET_DYN)
            || u64::from(header.e_phentsize) != HEADER_SIZE
            || header.e_phnum > MAX_HEADERS
        {
            return Err(DAMAGED);
        }
        let table = read(&file, header.e_phoff, u64::from(header.e_phnum) * HEADER_SIZE).await?;
        let segments = SegmentTable::new(LittleEndian, Class::ELF64, &table).iter().collect();
        let elf = Self { file, header, segments };
        elf.check_segments().map(|()| elf)
    }

    fn check_segments(&self) -> core::result::Result<(), Refusal> {
        for segment in self.loadable() {
            let fits = segment.p_vaddr.checked_add(segment.p_memsz).is_some_and(|end| end <= USER_END);
            if !fits
                || segment.p_filesz > segment.p_memsz
                || segment.p_vaddr % PAGE_SIZE != segment.p_offset % PAGE_SIZE
            {
                return Err(DAMAGED);
            }
            if segment.p_filesz > 0 && segment.p_offset.saturating_add(segment.p_filesz) > self.file.size {
                return Err(TRUNCATED);
            }
        }
        self.loadable().next().map(drop).ok_or(DAMAGED)
    }

    fn loadable(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(|segment| segment.p_type == PT_LOAD && segment.p_memsz > 0)
    }

    fn segment(&self, kind: u32) -> Option<&ProgramHeader> {
        self.segments.iter().find(|segment| segment.p_type == kind)
    }

    pub fn header_count(&self) -> u64 {
        self.header.e_phnum.into()
    }

    pub fn stack_access(&self) -> Access {
        Access::READ | Access::WRITE | self.segment(PT_GNU_STACK).map_or(Access::empty(), access)
    }

    /// The path of the dynamic linker, if the file names one.
    pub async fn interpreter(&self) -> core::result::Result<Option<Vec<u8>>, Refusal> {
        let Some(segment) = self.segment(PT_INTERP) else { return Ok(None) };
        let mut path = read(&self.file, segment.p_offset, segment.p_filesz.min(PATH_MAX.into())).await?;
        if path.pop() == Some(0) { Ok(Some(path)) } else { Err(DAMAGED) }
    }

    /// Maps the file: near `hint` if it is position-independent.
    pub async fn load(&self, space: &AddressSpace, hint: u64) -> Result<Loaded> {
        let low = page_down(self.loadable().map(|segment| segment.p_vaddr).min().unwrap_or(0));
        let high = self.loadable().map(|segment| segment.p_vaddr + segment.p_memsz).max().unwrap_or(0);
        let length = high.next_multiple_of(PAGE_SIZE) - low;
        let bias = if self.header.e_type == ET_DYN {
            let asked =
                self.loadable().map(|segment| segment.p_align).filter(|align| align.is_power_of_two());
            let alignment = asked.fold(PAGE_SIZE, u64::max).min(1 << 30);
            let room = space.lock().choose(Place::Near(hint), length + alignment - PAGE_SIZE)?;
            room.start.next_multiple_of(alignment).wrapping_sub(low)
        } else {
            0
        };
        for segment in self.loadable() {
            self.map_segment(space, segment, segment.p_vaddr.wrapping_add(bias)).await?;
        }
        let table = self.header.e_phoff;
        let holder = self.loadable().find(|segment| table.wrapping_sub(segment.p_offset) < segment.p_filesz);
        let headers = holder.map_or(0, |segment| table - segment.p_offset + segment.p_vaddr);
        let [entry, headers, end] =
            [self.header.e_entry, headers, low + length].map(|address| address.wrapping_add(bias));
        Ok(Loaded { bias, entry, headers, end })
    }

    async fn map_segment(
        &self,
        space: &AddressSpace,
        segment: &ProgramHeader,
        address: u64,
    ) -> core::result::Result<(), Errno> {
        let (start, access) = (page_down(address), access(segment));
        let (data_end, end) =
            (address + segment.p_filesz, (address + segment.p_memsz).next_multiple_of(PAGE_SIZE));
        let file_end = if segment.p_filesz > 0 { data_end.next_multiple_of(PAGE_SIZE) } else { start };
        if file_end > start {
            let backing = Some(Backing::new(self.file.clone(), address, segment.p_offset, false));
            space.lock().map(Place::Replacing(start), file_end - start, |_| Region {
                backing,
                ..Region::anonymous(access)
            })?;
            if segment.p_memsz > segment.p_filesz && access.contains(Access::WRITE) {
                space.write_bytes(data_end, &vec![0; (file_end - data_end) as usize]).await?;
            }
        }
        if end > file_end {
            space.lock().map(Place::Replacing(file_end), end - file_end, |_| Region::anonymous(access))?;
        }
        Ok(())
    }
}

fn access(segment: &ProgramHeader) -> Access {
    let flags = [(PF_R, Access::READ), (PF_W, Access::WRITE), (PF_X, Access::EXECUTE)];
    flags.into_iter().filter(|(flag, _)| segment.p_flags & flag != 0).map(|(_, access)| access).collect()
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;
    use crate::testing::{Linux, machine};

    /// A position-independent file with one writable segment: its own 120 bytes, and a page of zeros.
    fn sample() -> Vec<u8> {
        let kind = u64::from(ET_DYN) | u64::from(ELF_MACHINE) << 16 | 1 << 32;
        let header = [0x0001_0102_464c_457f, 0, kind, 0x70, 64, 0, 64 << 32 | 56 << 48, 1];
        [header.as_bytes(), [1_u64 | 6 << 32, 0, 0, 0, 120, 120 + PAGE_SIZE, PAGE_SIZE].as_bytes()].concat()
    }

    fn load(
        linux: &mut Linux,
        bytes: Vec<u8>,
    ) -> core::result::Result<(Arc<AddressSpace>, Loaded), &'static str> {
        let (file, space) = (linux.file(bytes), AddressSpace::new(USER_END).unwrap());
        let elf = linux.run(ElfFile::open(file)).map_err(|refusal| refusal.reason)?;
        let loaded = linux.run(elf.load(&space, 0)).or(Err("it does not fit"))?;
        Ok((space, loaded))
    }

    #[test]
    fn maps_the_file_and_zeros_after_it() {
        let mut linux = machine();
        let (space, loaded) = load(&mut linux, [sample(), vec![0xff; 64]].concat()).unwrap();
        assert_eq!([loaded.entry, loaded.headers], [loaded.bias + 0x70, loaded.bias + 64]);
        assert_eq!(linux.run(space.read(loaded.bias + 112)), Ok([PAGE_SIZE, 0]));
    }

    #[test]
    fn says_what_is_wrong() {
        let mut linux = machine();
        let mut foreign = sample();
        foreign[18] ^= 1;
        for (bytes, refusal) in
            [(b"echo".to_vec(), NOT_ELF), (foreign, FOREIGN), (sample()[..100].to_vec(), TRUNCATED)]
        {
            assert_eq!(load(&mut linux, bytes).err(), Some(refusal.reason));
        }
    }

    #[test]
    fn damaged_files_are_loaded_or_refused_without_a_panic() {
        let mut linux = machine();
        let mut random = fastrand::Rng::with_seed(6);
        let outcomes = (0..5000).map(|_| {
            let mut bytes = sample();
            for _ in 0..random.u8(1..4) {
                bytes[random.usize(16..120)] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            load(&mut linux, bytes).is_ok()
        });
        assert!((100..4900).contains(&outcomes.filter(|loaded| *loaded).count()));
    }
}
