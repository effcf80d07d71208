//! A fake device descriptor, and the VMM's side of it.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Condvar, Mutex};

use skerry_abi::guest::DeviceEvent;
use vmm_sys_util::eventfd::{EFD_NONBLOCK, EventFd};

use super::PATIENCE;
use crate::virtio::Slot;

#[derive(Default)]
struct State {
    event: DeviceEvent,
    answer: Option<u64>,
    interrupts: Vec<u32>,
}

#[derive(Clone)]
pub struct FakeSlot {
    doorbell: Arc<EventFd>,
    state: Arc<Mutex<State>>,
    answered: Arc<Condvar>,
}

impl FakeSlot {
    pub fn new() -> Self {
        let doorbell = Arc::new(EventFd::new(EFD_NONBLOCK).unwrap());
        Self { doorbell, state: Arc::default(), answered: Arc::default() }
    }

    pub fn notify(&self, queue: usize) {
        self.state.lock().unwrap().event.queues |= 1 << queue;
        self.doorbell.write(1).unwrap();
    }

    pub fn access(&self, access: u64, offset: u64, size: u32, value: u64) -> u64 {
        let mut state = self.state.lock().unwrap();
        state.event = DeviceEvent { access: access as u32, size, offset, value, ..state.event };
        self.doorbell.write(1).unwrap();
        let (mut state, _) =
            self.answered.wait_timeout_while(state, PATIENCE, |state| state.answer.is_none()).unwrap();
        state.answer.take().expect("an access got no answer")
    }

    /// The causes of each interrupt since the last call.
    pub fn interrupts(&self) -> Vec<u32> {
        std::mem::take(&mut self.state.lock().unwrap().interrupts)
    }
}

impl AsRawFd for FakeSlot {
    fn as_raw_fd(&self) -> RawFd {
        self.doorbell.as_raw_fd()
    }
}

impl Slot for FakeSlot {
    fn event(&self) -> io::Result<DeviceEvent> {
        let mut state = self.state.lock().unwrap();
        let _ = self.doorbell.read();
        Ok(std::mem::take(&mut state.event))
    }

    fn answer(&self, value: u64) -> io::Result<()> {
        self.state.lock().unwrap().answer = Some(value);
        self.answered.notify_one();
        Ok(())
    }

    fn interrupt(&self, causes: u32) -> io::Result<()> {
        self.state.lock().unwrap().interrupts.push(causes);
        Ok(())
    }
}
