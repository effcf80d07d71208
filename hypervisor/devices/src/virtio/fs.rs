//! The shared file system (section 5.11): virtiofsd's FUSE server, on this program's root.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use vhost_user_backend::bitmap::BitmapMmapRegion;
use virtio_bindings::virtio_ids::VIRTIO_ID_FS;
use virtiofsd::descriptor_utils::{Reader, Writer};
use virtiofsd::fuse::{InHeader, Opcode};
use virtiofsd::passthrough::{CachePolicy, Config, PassthroughFs};
use virtiofsd::server::Server;
use vm_memory::{Address, Bytes, GuestMemory, GuestMemoryMmap, GuestMemoryRegion};

use super::queue::Request;
use super::{Description, Device, Job, Queue, Round, Watcher, vsock};
use crate::confine::Share;
use crate::enclave::{Memory, describe_memory};

const TAG: &[u8] = b"kataShared";
const TAG_SIZE: usize = 36;
/// The high-priority queue, and one for requests. Linux limits a request to its queue's size in pages.
const QUEUE_SIZES: &[u16] = &[128, 512];
/// How many requests must block before the next one waits.
const THREADS: usize = 8;
/// How long a change on the node, as to a ConfigMap, may stay hidden from the guest.
const CACHE_TIME: Duration = Duration::from_secs(1);
/// What the guest's files must leave to the devices, and to requests in progress.
const RESERVED_DESCRIPTORS: u64 = vsock::MAX_CONNECTIONS as u64 + 128;

struct Files {
    server: Server<PassthroughFs>,
    /// The guest's memory again, in the type that virtiofsd insists on.
    memory: GuestMemoryMmap<BitmapMmapRegion>,
}

impl Files {
    /// Linux cannot pin the guest's memory, so no file may be open with `O_DIRECT` here. virtiofsd drops that
    /// flag when it opens a file, but not when it creates one. So we clear it in the request.
    fn forbid_direct_creation(&self, request: &Request) -> Option<()> {
        const BIT: u32 = libc::O_DIRECT.trailing_zeros();
        let header: InHeader = Reader::new(&self.memory, request.chain.clone()).ok()?.read_obj().ok()?;
        if header.opcode != Opcode::Create as u32 {
            return None;
        }
        // The flags come first after the header.
        let mut offset = size_of::<InHeader>() as u32 + BIT / 8;
        let address = request.chain.clone().readable().find_map(|part| {
            let found = part.addr().checked_add(offset.into()).filter(|_| offset < part.len());
            offset = offset.saturating_sub(part.len());
            found
        })?;
        let byte: u8 = self.memory.read_obj(address).ok()?;
        self.memory.write_obj(byte & !(1 << (BIT % 8)), address).ok()
    }

    fn answer(&self, request: Request) -> Result<usize> {
        self.forbid_direct_creation(&request);
        let chain = request.chain;
        let (reader, writer) = (Reader::new(&self.memory, chain.clone())?, Writer::new(&self.memory, chain)?);
        Ok(self.server.handle_message(reader, writer, None::<&mut ()>)?)
    }
}

pub struct FileSystem(Arc<Files>);

impl FileSystem {
    pub fn new(memory: &'static Memory, share: Share) -> Result<Self> {
        let passthrough = PassthroughFs::new(Config {
            // Or each `open` would drop the file's pages, even those of a library that is in use.
            cache_policy: CachePolicy::Always,
            entry_timeout: CACHE_TIME,
            attr_timeout: CACHE_TIME,
            xattr: true,
            announce_submounts: true,
            readdirplus: true,
            // Spares the guest a question about `security.capability` before each write.
            killpriv_v2: true,
            proc_sfd_rawfd: Some(share.own_descriptors),
            guest_fd_limit: share.descriptor_limit.saturating_sub(RESERVED_DESCRIPTORS),
            ..Config::default()
        })?;
        let parts = memory.iter().map(|region| (region.start_addr(), region.as_ptr(), region.len()));
        // SAFETY: `memory` lives for ever.
        let memory = unsafe { describe_memory(parts) }?;
        Ok(Self(Arc::new(Files { server: Server::new(passthrough), memory })))
    }
}

impl Device for FileSystem {
    fn describe(&self) -> Description {
        let mut configuration = TAG.to_vec();
        configuration.resize(TAG_SIZE, 0);
        configuration.extend((QUEUE_SIZES.len() as u32 - 1).to_le_bytes());
        Description {
            name: "file system",
            id: VIRTIO_ID_FS,
            features: 0,
            queue_sizes: QUEUE_SIZES,
            configuration,
            threads: THREADS,
        }
    }

    /// Takes one request, and calls for another thread if more are waiting.
    fn serve(&mut self, queues: &mut [Queue], _: &Watcher) -> Result<Round> {
        let mut round = Round::default();
        for (index, queue) in queues.iter_mut().enumerate() {
            if round.job.is_none() {
                let Some(request) = queue.pop()? else { continue };
                let files = self.0.clone();
                round.job = Some(Job {
                    queue: index,
                    head: request.head,
                    run: Box::new(move || files.answer(request)),
                });
            }
            round.unfinished |= queue.has_more()?;
        }
        Ok(round)
    }
}
