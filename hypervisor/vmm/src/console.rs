//! The guest kernel's messages, which go to the enclave's log.

use alloc::string::String;

use skerry_machine::log;

use crate::ending::Ending;

const LONGEST_LINE: usize = 240;
const PANIC: &str = "Kernel panic - not syncing: ";

#[derive(Default)]
pub struct Console {
    line: String,
    panic: Option<String>,
}

impl Console {
    pub fn put(&mut self, byte: u8) {
        match byte {
            b'\r' => return,
            b'\n' => {}
            b' '..=b'~' => self.line.push(byte.into()),
            _ => self.line.push(' '),
        }
        if byte == b'\n' || self.line.len() == LONGEST_LINE {
            log!("guest: {}", self.line);
            if let Some((_, why)) = self.line.split_once(PANIC) {
                self.panic.get_or_insert_with(|| why.into());
            }
            self.line.clear();
        }
    }

    /// Linux resets the machine after a panic, and only its messages tell the two apart.
    pub fn reset(&mut self) -> Ending {
        self.panic.take().map_or(Ending::Reset, Ending::Panicked)
    }
}

#[cfg(test)]
mod tests {
    use skerry_machine::arch::Machine;

    use super::*;

    #[test]
    fn a_reset_after_a_panic_has_the_reason_of_the_first() {
        let (_machine, mut console) = (Machine::acquire(), Console::default());
        assert_eq!(console.reset(), Ending::Reset);
        let text = format!("{}\n[ 1.5] {PANIC}no\x1binit\r\n{PANIC}again\n", "x".repeat(5000));
        text.bytes().for_each(|byte| console.put(byte));
        assert!(console.line.capacity() < 2 * LONGEST_LINE);
        assert_eq!(console.reset(), Ending::Panicked("no init".into()));
    }
}
