//! A FUSE client. It runs only inside the confinement, since the file system serves the root.

use virtiofsd::fuse::*;
use vm_memory::ByteValued;

use super::driver::Driver;
use super::eventually;

const REQUESTS: usize = 1;
pub const ROOT: u64 = ROOT_ID;

/// A reply's body, or an errno.
pub type Reply<T = Vec<u8>> = Result<T, i32>;

pub fn decode<T: ByteValued + Default>(bytes: &[u8]) -> T {
    let mut value = T::default();
    value.as_mut_slice().copy_from_slice(&bytes[..size_of::<T>()]);
    value
}

pub struct Client(pub Driver);

impl Client {
    pub fn mount(&mut self) {
        self.0.start();
        let flags =
            (FsOptions::SUBMOUNTS | FsOptions::HANDLE_KILLPRIV_V2 | FsOptions::DO_READDIRPLUS).bits() as u32;
        let request = InitInCompat { major: 7, minor: 38, max_readahead: 0, flags };
        assert_eq!(
            decode::<InitOut>(&self.call(Opcode::Init, 0, &[request.as_slice()]).unwrap()).flags,
            flags
        );
    }

    pub fn send(&mut self, opcode: u32, nodeid: u64, parts: &[&[u8]]) {
        let body = parts.concat();
        let len = (size_of::<InHeader>() + body.len()) as u32;
        let header = InHeader { len, opcode, nodeid, ..InHeader::default() };
        self.0.offer(REQUESTS, &[header.as_slice(), &body].concat(), 8192);
    }

    pub fn poll(&mut self) -> Option<Vec<u8>> {
        self.0.collect(REQUESTS)
    }

    pub fn receive(&mut self) -> Reply {
        let reply = eventually(|| self.poll());
        match decode::<OutHeader>(&reply).error {
            0 => Ok(reply[size_of::<OutHeader>()..].into()),
            error => Err(-error),
        }
    }

    pub fn call(&mut self, opcode: Opcode, node: u64, parts: &[&[u8]]) -> Reply {
        self.send(opcode as u32, node, parts);
        self.receive()
    }

    pub fn look_up(&mut self, parent: u64, name: &str) -> Reply<EntryOut> {
        self.call(Opcode::Lookup, parent, &[name.as_bytes(), b"\0"]).map(|reply| decode(&reply))
    }

    #[track_caller]
    pub fn node(&mut self, path: &str) -> u64 {
        self.look_up(ROOT, path).unwrap().nodeid
    }

    pub fn open(&mut self, node: u64, flags: i32) -> Reply<u64> {
        let request = OpenIn { flags: flags as u32, ..OpenIn::default() };
        self.call(Opcode::Open, node, &[request.as_slice()]).map(|reply| decode::<OpenOut>(&reply).fh)
    }

    pub fn make_folder(&mut self, parent: u64, name: &str) -> Reply {
        self.call(
            Opcode::Mkdir,
            parent,
            &[MkdirIn { mode: 0o755, umask: 0 }.as_slice(), name.as_bytes(), b"\0"],
        )
    }

    pub fn read(&mut self, node: u64) -> Vec<u8> {
        let request =
            ReadIn { fh: self.open(node, libc::O_RDONLY).unwrap(), size: 4096, ..ReadIn::default() };
        self.call(Opcode::Read, node, &[request.as_slice()]).unwrap()
    }

    /// Makes a file, and uses it in every way that takes another system call.
    pub fn use_file(&mut self, folder: u64) {
        // If the node obeyed `O_DIRECT`, the short write would fail.
        let request =
            CreateIn { flags: (libc::O_RDWR | libc::O_DIRECT) as u32, mode: 0o644, ..CreateIn::default() };
        let reply = self.call(Opcode::Create, folder, &[request.as_slice(), b"new\0"]).unwrap();
        let (node, fh) =
            (decode::<EntryOut>(&reply).nodeid, decode::<OpenOut>(&reply[size_of::<EntryOut>()..]).fh);
        let write = WriteIn { fh, size: 5, write_flags: WRITE_KILL_PRIV, ..WriteIn::default() };
        let change = SetattrValid::MODE | SetattrValid::UID | SetattrValid::SIZE | SetattrValid::MTIME;
        let change = SetattrIn { valid: change.bits(), mode: 0o600, size: 4, ..SetattrIn::default() };
        let copy = CopyfilerangeIn {
            fh_in: fh,
            nodeid_out: node,
            fh_out: fh,
            off_out: 4,
            len: 4,
            ..Default::default()
        };
        let allocate = FallocateIn { fh, length: 1, ..FallocateIn::default() };
        let fifo = MknodIn { mode: libc::S_IFIFO, ..MknodIn::default() };
        let steps: &[(Opcode, u64, &[&[u8]])] = &[
            (Opcode::Write, node, &[write.as_slice(), b"hello"]),
            (Opcode::Setattr, node, &[change.as_slice()]),
            (Opcode::CopyFileRange, node, &[copy.as_slice()]),
            (Opcode::Fallocate, node, &[allocate.as_slice()]),
            (Opcode::Fsync, node, &[&fh.to_le_bytes(), &[0; 8]]),
            (Opcode::Flush, node, &[&fh.to_le_bytes(), &[0; 16]]),
            (Opcode::Lseek, node, &[&fh.to_le_bytes(), &[0; 16]]),
            (Opcode::Listxattr, node, &[&[0; 8]]),
            (Opcode::Statfs, node, &[]),
            (Opcode::Syncfs, folder, &[&[0; 8]]),
            (Opcode::Link, folder, &[&node.to_le_bytes(), b"second\0"]),
            (Opcode::Rename, folder, &[&folder.to_le_bytes(), b"second\0third\0"]),
            (Opcode::Unlink, folder, &[b"third\0"]),
            (Opcode::Symlink, folder, &[b"link\0new\0"]),
            (Opcode::Mknod, folder, &[fifo.as_slice(), b"fifo\0"]),
        ];
        for &(opcode, node, parts) in steps {
            assert_eq!(self.call(opcode, node, parts).err(), None, "{opcode:?}");
        }
        assert_eq!(self.read(node), b"hellhell");

        let link = self.look_up(folder, "link").unwrap().nodeid;
        assert_eq!(self.call(Opcode::Readlink, link, &[]).unwrap(), b"new");
        assert_eq!(self.call(Opcode::Getxattr, link, &[&[0; 8], b"user.none\0"]), Err(libc::ENODATA));
        let fh = decode::<OpenOut>(&self.call(Opcode::Opendir, folder, &[&[0; 8]]).unwrap()).fh;
        let list = ReadIn { fh, size: 4096, ..ReadIn::default() };
        let listing = self.call(Opcode::Readdirplus, folder, &[list.as_slice()]).unwrap();
        assert!(listing.windows(4).any(|name| name == b"fifo"));
    }
}
