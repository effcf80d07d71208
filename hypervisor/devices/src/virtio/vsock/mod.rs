//! A vsock device (section 5.10) whose connections come from a Unix socket. The guest cannot connect out.

mod connection;
pub mod packet;

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;

use anyhow::{Context, Result, ensure};
use virtio_bindings::virtio_ids::VIRTIO_ID_VSOCK;
use vmm_sys_util::epoll::EventSet;

use super::queue::Request;
use super::{Description, Device, Queue, Round, Watcher};
use connection::Connection;
use packet::{GUEST_CID, HOST_CID, Header, RESET, STREAM};

/// Further clients wait in the listener's backlog.
pub const MAX_CONNECTIONS: usize = 256;
/// Beyond this, a guest that sends stray packets and takes no answers gets none.
const MAX_REFUSALS: usize = 256;

const RECEIVE: usize = 0;
const TRANSMIT: usize = 1;
/// The third queue is for events, of which there are none.
const QUEUE_SIZES: &[u16] = &[256, 256, 8];

/// The listener's token. A connection's is its port on the node.
const LISTENER: u32 = 0;
const PORTS: std::ops::Range<u32> = 1024..u32::MAX;

pub struct Vsock {
    listener: UnixListener,
    listener_readable: bool,
    connections: BTreeMap<u32, Connection>,
    newest_port: u32,
    /// The connection that got the last receive buffer.
    last_served: u32,
    refusals: VecDeque<Header>,
}

impl Vsock {
    pub fn new(listener: UnixListener) -> Self {
        let (connections, refusals) = Default::default();
        Self { listener, listener_readable: false, connections, newest_port: 0, last_served: 0, refusals }
    }

    fn free_port(&mut self) -> u32 {
        loop {
            self.newest_port =
                Some(self.newest_port + 1).filter(|port| PORTS.contains(port)).unwrap_or(PORTS.start);
            if !self.connections.contains_key(&self.newest_port) {
                return self.newest_port;
            }
        }
    }

    fn accept(&mut self, watcher: &Watcher) {
        while self.listener_readable && self.connections.len() < MAX_CONNECTIONS {
            let stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                // After any other error, the next round tries again.
                Err(error) => return self.listener_readable = error.kind() != ErrorKind::WouldBlock,
            };
            let (port, events) = (self.free_port(), EventSet::IN | EventSet::OUT);
            if stream
                .set_nonblocking(true)
                .and_then(|()| watcher.watch(stream.as_raw_fd(), events, port))
                .is_ok()
            {
                self.connections.insert(port, Connection::new(stream, port));
            }
        }
    }

    fn take_packet(&mut self, Request { mut readable, .. }: Request) -> Result<usize> {
        let header: Header = readable.get()?;
        let payload = readable.take(header.length as usize)?;
        let is_ours =
            (header.source_cid, header.destination_cid, header.kind) == (GUEST_CID, HOST_CID, STREAM);
        match self.connections.get_mut(&{ header.destination_port }) {
            Some(connection) if is_ours && connection.joins(header.source_port) => {
                connection.take(&header, payload)?
            }
            _ if header.operation == RESET || self.refusals.len() == MAX_REFUSALS => {}
            _ => self.refusals.push_back(header.refusal()),
        }
        Ok(0)
    }

    fn give_packet(&mut self, Request { mut writable, .. }: Request) -> Result<Option<usize>> {
        let mut header_room = writable.take(size_of::<Header>())?;
        ensure!(writable.len() > 0, "a receive buffer has no room for data");
        let mut header = self.refusals.pop_front();
        // The connections take turns. One that turns out to have nothing stops claiming so.
        while header.is_none() {
            let mut order = self.connections.range(self.last_served + 1..).chain(&self.connections);
            let Some((&port, _)) = order.find(|(_, connection)| connection.has_packet()) else { break };
            self.last_served = port;
            header = self.connections.get_mut(&port).and_then(|connection| connection.give(&writable));
        }
        let Some(header) = header else { return Ok(None) };
        header_room.put(header)?;
        Ok(Some(size_of::<Header>() + header.length as usize))
    }
}

impl Device for Vsock {
    fn describe(&self) -> Description {
        Description {
            name: "vsock",
            id: VIRTIO_ID_VSOCK,
            features: 0,
            queue_sizes: QUEUE_SIZES,
            configuration: GUEST_CID.to_le_bytes().into(),
            threads: 1,
        }
    }

    fn connect(&mut self, watcher: &Watcher) -> Result<()> {
        self.listener.local_addr().context("--vsock does not name a Unix socket")?;
        self.listener.set_nonblocking(true)?;
        Ok(watcher.watch(self.listener.as_raw_fd(), EventSet::IN, LISTENER)?)
    }

    fn note(&mut self, token: u32, events: EventSet) {
        match self.connections.get_mut(&token) {
            Some(connection) => connection.note(events),
            None => self.listener_readable |= token == LISTENER,
        }
    }

    fn reset(&mut self) {
        self.connections.clear();
        self.refusals.clear();
    }

    fn serve(&mut self, queues: &mut [Queue], watcher: &Watcher) -> Result<Round> {
        let mut unfinished = queues[TRANSMIT].drain(|request| self.take_packet(request))?;
        if !self.refusals.is_empty() || self.connections.values().any(Connection::has_packet) {
            unfinished |= queues[RECEIVE].fill(|request| self.give_packet(request))?;
        }
        self.connections.retain(|_, connection| !connection.is_over());
        self.accept(watcher);
        Ok(Round { unfinished, job: None })
    }
}
