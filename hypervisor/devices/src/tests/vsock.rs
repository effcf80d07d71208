//! Connections from the Unix socket to the guest.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};

use vm_memory::ByteValued;
use vmm_sys_util::tempdir::TempDir;

use super::driver::Driver;
use super::{MOMENT, PATIENCE, eventually, noise, within};
use crate::virtio::Vsock;
use crate::virtio::vsock::MAX_CONNECTIONS;
use crate::virtio::vsock::packet::*;

const HEADER_SIZE: usize = size_of::<Header>();

pub struct Guest {
    pub driver: Driver,
    folder: TempDir,
    has_buffer: bool,
    /// The header of the guest's packets.
    header: Header,
}

impl Guest {
    pub fn new() -> Self {
        let folder = TempDir::new_with_prefix(std::env::temp_dir().join("vsock")).unwrap();
        let listener = UnixListener::bind(folder.as_path().join("socket")).unwrap();
        let driver = Driver::new(|_| Vsock::new(listener));
        let header = Header::to_guest(1024, 0, 0);
        let header =
            Header { source_cid: GUEST_CID, destination_cid: HOST_CID, buffer_size: 10_000, ..header };
        Self { driver, folder, has_buffer: false, header }
    }

    pub fn dial(&self, greeting: &str) -> UnixStream {
        let mut client = UnixStream::connect(self.folder.as_path().join("socket")).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.write_all(greeting.as_bytes()).unwrap();
        client
    }

    pub fn start(&mut self) {
        self.driver.start();
        self.has_buffer = false;
    }

    pub fn send(&mut self, operation: u16, flags: u32, data: &[u8]) {
        let header = Header { operation, flags, length: data.len() as u32, ..self.header };
        self.driver.call(1, &[header.as_slice(), data].concat(), 0);
    }

    fn poll(&mut self) -> Option<(Header, Vec<u8>)> {
        if !std::mem::replace(&mut self.has_buffer, true) {
            self.driver.offer(0, &[], HEADER_SIZE + 4096);
        }
        let packet = self.driver.collect(0)?;
        self.has_buffer = false;
        Some((*Header::from_slice(&packet[..HEADER_SIZE]).unwrap(), packet[HEADER_SIZE..].into()))
    }

    #[track_caller]
    fn expect(&mut self, operation: u16) -> (Header, Vec<u8>) {
        let (header, data) = eventually(|| self.poll());
        assert_eq!(({ header.operation }, header.length as usize), (operation, data.len()));
        (header, data)
    }

    fn expect_request(&mut self) {
        let (request, _) = self.expect(REQUEST);
        assert_eq!(({ request.destination_cid }, { request.destination_port }), (GUEST_CID, 1024));
        self.header.destination_port = request.source_port;
    }

    pub fn accept(&mut self, client: &mut UnixStream) {
        self.expect_request();
        self.send(RESPONSE, 0, b"");
        expect_bytes(client, format!("OK {}\n", { self.header.destination_port }).as_bytes());
    }

    /// The client has sent `GREETING`.
    pub fn round_trip(&mut self, mut client: UnixStream) {
        self.accept(&mut client);
        client.write_all(b"question").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        assert_eq!(self.expect(DATA).1, b"question");
        assert_eq!({ self.expect(SHUTDOWN).0.flags }, SENDS_NO_MORE);
        self.send(DATA, 0, b"answer");
        self.send(SHUTDOWN, SENDS_NO_MORE, b"");
        assert_eq!(rest(&mut client), b"answer");
        self.expect(RESET);
    }
}

pub const GREETING: &str = "CONNECT 1024\n";

fn expect_bytes(client: &mut UnixStream, expected: &[u8]) {
    let mut bytes = vec![0; expected.len()];
    client.read_exact(&mut bytes).unwrap();
    assert_eq!(bytes, expected);
}

fn rest(client: &mut UnixStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    client.read_to_end(&mut bytes).unwrap();
    bytes
}

fn connected() -> (Guest, UnixStream) {
    let mut guest = Guest::new();
    guest.start();
    let mut client = guest.dial(GREETING);
    guest.accept(&mut client);
    (guest, client)
}

#[test]
fn an_early_client_waits_for_the_driver() {
    let mut guest = Guest::new();
    let client = guest.dial(GREETING);
    guest.start();
    guest.round_trip(client);
}

#[test]
fn data_may_follow_the_greeting_and_the_client_may_leave() {
    let mut guest = Guest::new();
    let mut client = guest.dial("CONNECT 1024\nlast words");
    guest.start();
    guest.accept(&mut client);
    assert_eq!(guest.expect(DATA).1, b"last words");
    drop(client);
    assert_eq!({ guest.expect(SHUTDOWN).0.flags }, RECEIVES_NO_MORE);
    guest.expect(RESET);
}

#[test]
fn a_client_that_leaves_before_the_answer_is_forgotten() {
    let mut guest = Guest::new();
    drop(guest.dial(GREETING));
    guest.start();
    assert!(within(MOMENT, || guest.poll()).is_none());

    let client = guest.dial(GREETING);
    guest.expect_request();
    drop(client);
    guest.expect(RESET);
}

#[test]
fn a_refusal_a_bad_greeting_or_a_reset_closes_the_client() {
    let (mut guest, mut open) = connected();
    for greeting in ["HELLO\n", "CONNECT x\n", "CONNECT 4294967296\n", "CONNECT 111111111111"] {
        assert_eq!(rest(&mut guest.dial(greeting)), b"");
    }
    let mut refused = guest.dial(GREETING);
    guest.expect_request();
    guest.send(RESET, 0, b"");
    assert_eq!(rest(&mut refused), b"");
    guest.start();
    assert_eq!(rest(&mut open), b"");
}

#[test]
fn the_guest_cannot_connect_out() {
    let mut guest = Guest::new();
    guest.start();
    guest.header.destination_port = 80;
    guest.send(REQUEST, 0, b"");
    assert_eq!({ guest.expect(RESET).0.source_port }, 80);
}

#[test]
fn input_outlives_output() {
    let (mut guest, mut client) = connected();
    guest.send(SHUTDOWN, SENDS_NO_MORE, b"");
    assert_eq!(rest(&mut client), b"");
    guest.expect(SHUTDOWN);
    client.write_all(b"more").unwrap();
    assert_eq!(guest.expect(DATA).1, b"more");
}

#[test]
fn input_stops_at_the_end_of_the_credit() {
    let (mut guest, mut client) = connected();
    let (input, mut received) = (noise(3, 30_000), Vec::new());
    client.write_all(&input).unwrap();
    for limit in [10_000, 20_000, 30_000] {
        while received.len() < limit {
            received.extend(guest.expect(DATA).1);
        }
        assert_eq!(received.len(), limit);
        assert!(within(MOMENT, || guest.poll()).is_none());
        guest.header.forwarded = limit as u32;
        guest.send(CREDIT_UPDATE, 0, b"");
    }
    assert!(received == input);
}

#[test]
fn a_slow_client_gets_all_output_even_after_a_reset() {
    let (mut guest, mut client) = connected();
    let (mut output, mut limit) = (Vec::new(), 64 << 10);
    while output.len() < limit {
        let data = noise(output.len() as u64, (limit - output.len()).min(40_000));
        guest.send(DATA, 0, &data);
        output.extend(data);
        if let Some((update, _)) = within(MOMENT, || guest.poll()) {
            assert_eq!({ update.operation }, CREDIT_UPDATE);
            limit = (update.forwarded + update.buffer_size) as usize;
        }
    }
    assert!(output.len() > 64 << 10);
    guest.send(RESET, 0, b"");
    assert!(rest(&mut client) == output);
}

#[test]
fn a_guest_that_ignores_its_credit_loses_the_connection() {
    let (mut guest, _client) = connected();
    (0..200).for_each(|_| guest.send(DATA, 0, &[0; 60_000]));
    guest.expect(RESET);
}

#[test]
fn clients_beyond_the_limit_wait() {
    let (mut guest, _first) = connected();
    let mut silent: Vec<_> = (1..MAX_CONNECTIONS).map(|_| guest.dial("")).collect();
    let client = guest.dial(GREETING);
    assert!(within(MOMENT, || guest.poll()).is_none());
    silent.pop();
    guest.round_trip(client);
}
