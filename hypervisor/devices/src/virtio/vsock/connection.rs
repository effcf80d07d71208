//! One client of the Unix socket, joined to a port of the guest.
//!
//! *Input* flows from the client to the guest, as far as the guest gives credit. *Output* flows back, and waits
//! here only while the client's socket is full. Each direction ends by itself, and the connection after both.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use anyhow::Result;
use vmm_sys_util::epoll::EventSet;

use super::packet::*;
use crate::virtio::buffers::Buffers;

/// The guest's credit, and so the most output that can wait.
const BUFFER_SIZE: u32 = 64 << 10;
const LONGEST_GREETING: usize = "CONNECT 4294967295\r".len();

#[derive(PartialEq)]
enum State {
    /// The client has sent this much of its first line.
    Greeting(Vec<u8>),
    MustRequest,
    Requested,
    Open,
    /// The guest has broken the protocol, or the client has left before its answer.
    MustReset,
    /// The guest knows of no such connection. Output may still be waiting.
    Closed,
}

pub struct Connection {
    stream: UnixStream,
    state: State,
    host_port: u32,
    guest_port: u32,
    /// The directions that have ended, and those of which the guest knows, as flags of our `SHUTDOWN`.
    ended: u32,
    announced: u32,

    readable: bool,
    sent: u32,
    /// The value of `sent` at which the guest's credit ends.
    send_limit: u32,

    waiting: VecDeque<u8>,
    guest_sends_no_more: bool,
    forwarded: u32,
    reported_forwarded: u32,
    credit_requested: bool,
}

impl Connection {
    pub fn new(stream: UnixStream, host_port: u32) -> Self {
        Self {
            stream,
            state: State::Greeting(Vec::new()),
            host_port,
            guest_port: 0,
            ended: 0,
            announced: 0,
            readable: false,
            sent: 0,
            send_limit: 0,
            waiting: VecDeque::new(),
            guest_sends_no_more: false,
            forwarded: 0,
            reported_forwarded: 0,
            credit_requested: false,
        }
    }

    pub fn joins(&self, guest_port: u32) -> bool {
        matches!(self.state, State::Requested | State::Open) && guest_port == self.guest_port
    }

    pub fn is_over(&self) -> bool {
        self.state == State::Closed && self.waiting.is_empty()
    }

    /// Follows an event of the client's socket.
    pub fn note(&mut self, events: EventSet) {
        self.readable |= events.contains(EventSet::IN);
        self.read_greeting();
        if events.contains(EventSet::HANG_UP) {
            match self.state {
                State::MustRequest => self.state = State::Closed,
                State::Requested => self.state = State::MustReset,
                _ => {}
            }
            self.end_output();
        }
        self.flush();
    }

    /// Reads single bytes, since data may follow the line.
    fn read_greeting(&mut self) {
        while let State::Greeting(line) = &mut self.state {
            let mut byte = [0];
            match self.stream.read(&mut byte) {
                Ok(1) if byte == *b"\n" => {
                    let port = str::from_utf8(line).ok().and_then(|line| line.strip_prefix("CONNECT "));
                    (self.state, self.guest_port) = match port.and_then(|port| port.trim().parse().ok()) {
                        Some(port) => (State::MustRequest, port),
                        None => (State::Closed, 0),
                    };
                    self.readable = true;
                }
                Ok(1) if line.len() < LONGEST_GREETING => line.extend(byte),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => self.state = State::Closed,
            }
        }
    }

    /// Follows a packet from the guest.
    pub fn take(&mut self, header: &Header, payload: Buffers) -> Result<()> {
        self.send_limit = header.forwarded.wrapping_add(header.buffer_size.min(i32::MAX as u32));
        let has_room = self.waiting.len() + payload.len() <= BUFFER_SIZE as usize;
        match (&self.state, header.operation) {
            (_, RESET) => self.state = State::Closed,
            (State::Requested, RESPONSE) => {
                self.state = State::Open;
                // The socket is empty, so only a client that has left refuses this.
                if self.stream.write_all(format!("OK {}\n", self.host_port).as_bytes()).is_err() {
                    self.end_output();
                }
            }
            (State::Open, DATA) if has_room && !self.guest_sends_no_more => self.output(payload)?,
            (State::Open, SHUTDOWN) => {
                if header.flags & RECEIVES_NO_MORE != 0 {
                    self.ended |= SENDS_NO_MORE;
                    let _ = self.stream.shutdown(Shutdown::Read);
                }
                self.guest_sends_no_more |= header.flags & SENDS_NO_MORE != 0;
                self.flush();
            }
            (State::Open, CREDIT_REQUEST) => self.credit_requested = true,
            (State::Open, CREDIT_UPDATE) => {}
            _ => self.state = State::MustReset,
        }
        Ok(())
    }

    fn output(&mut self, mut payload: Buffers) -> Result<()> {
        if self.waiting.is_empty() {
            let written = self.count_written(payload.write_to(&self.stream));
            payload.take(written)?;
        }
        if self.ended & RECEIVES_NO_MORE == 0 {
            let mut rest = vec![0; payload.len()];
            payload.get_bytes(&mut rest)?;
            self.waiting.extend(rest);
        }
        Ok(())
    }

    fn count_written(&mut self, result: io::Result<usize>) -> usize {
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock) {
            self.end_output();
        }
        let written = result.unwrap_or(0);
        self.forwarded = self.forwarded.wrapping_add(written as u32);
        written
    }

    fn flush(&mut self) {
        while !self.waiting.is_empty() {
            let result = self.stream.write(self.waiting.as_slices().0);
            match self.count_written(result) {
                0 => return,
                written => drop(self.waiting.drain(..written)),
            }
        }
        self.waiting.shrink_to_fit();
        if self.guest_sends_no_more {
            self.end_output();
        }
    }

    fn end_output(&mut self) {
        self.waiting.clear();
        // Each shutdown causes another event.
        if self.ended & RECEIVES_NO_MORE == 0 {
            self.ended |= RECEIVES_NO_MORE;
            let _ = self.stream.shutdown(Shutdown::Write);
        }
    }

    fn credit(&self) -> usize {
        (self.send_limit.wrapping_sub(self.sent) as i32).max(0) as usize
    }

    fn next_operation(&self) -> Option<u16> {
        let unreported = self.forwarded.wrapping_sub(self.reported_forwarded);
        match self.state {
            State::MustRequest => Some(REQUEST),
            State::MustReset => Some(RESET),
            State::Greeting(_) | State::Requested | State::Closed => None,
            State::Open if self.ended == RECEIVES_NO_MORE | SENDS_NO_MORE => Some(RESET),
            State::Open if self.ended != self.announced => Some(SHUTDOWN),
            State::Open if self.credit_requested || unreported >= BUFFER_SIZE / 2 => Some(CREDIT_UPDATE),
            State::Open => {
                (self.readable && self.ended & SENDS_NO_MORE == 0 && self.credit() > 0).then_some(DATA)
            }
        }
    }

    pub fn has_packet(&self) -> bool {
        self.next_operation().is_some()
    }

    /// Makes the next packet for the guest, with its data in `room`, which must not be empty.
    pub fn give(&mut self, room: &Buffers) -> Option<Header> {
        let mut header = Header::to_guest(self.host_port, self.guest_port, self.next_operation()?);
        match header.operation {
            REQUEST => self.state = State::Requested,
            RESET => self.state = State::Closed,
            SHUTDOWN => (header.flags, self.announced) = (self.ended, self.ended),
            DATA => header.length = self.input(&room.first(self.credit()))?,
            _ => {}
        }
        (header.buffer_size, header.forwarded) = (BUFFER_SIZE, self.forwarded);
        (self.reported_forwarded, self.credit_requested) = (self.forwarded, false);
        Some(header)
    }

    fn input(&mut self, room: &Buffers) -> Option<u32> {
        match room.read_from(&self.stream) {
            Ok(count @ 1..) => {
                self.sent = self.sent.wrapping_add(count as u32);
                return Some(count as u32);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.readable = false,
            _ => self.ended |= SENDS_NO_MORE,
        }
        None
    }
}
