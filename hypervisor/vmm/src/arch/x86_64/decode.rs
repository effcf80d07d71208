//! The instructions with which a 64-bit driver reaches a device: `mov` and `movzx`. The exit has told the
//! address, so only the length and the other operand are needed (Intel SDM volume 2, chapter 2).

use skerry_machine::memory::PAGE_SIZE;

use crate::memory::Memory;

const LONGEST: usize = 15;

/// A part of a general register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Register {
    pub number: usize,
    pub size: u8,
    /// 8 for `ah` to `bh`.
    pub shift: u8,
}

pub fn mask(size: u8) -> u64 {
    u64::MAX >> (64 - 8 * size)
}

impl Register {
    pub fn read(self, registers: &[u64; 16]) -> u64 {
        registers[self.number] >> self.shift & mask(self.size)
    }

    pub fn write(self, registers: &mut [u64; 16], value: u64) {
        let kept = if self.size >= 4 { 0 } else { registers[self.number] & !(mask(self.size) << self.shift) };
        registers[self.number] = kept | (value & mask(self.size)) << self.shift;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Load(Register),
    Store(Register),
    StoreConstant(u64),
}

#[derive(Debug, PartialEq)]
pub struct Move {
    pub operation: Operation,
    /// Of the access.
    pub size: u8,
    pub length: u64,
}

/// The guest's physical address for a virtual one, by its four levels of tables.
fn translate(memory: &Memory, root: u64, address: u64) -> Option<u64> {
    const PRESENT: u64 = 1;
    const LARGE: u64 = 1 << 7;
    const FRAME: u64 = 0x000f_ffff_ffff_f000;

    let mut table = root & FRAME;
    for shift in [39, 30, 21, 12] {
        let (page, offset) = memory.page(table + (address >> shift & 511) * 8, 8)?;
        let mut bytes = [0; 8];
        page.read(offset, &mut bytes);
        let entry = Some(u64::from_le_bytes(bytes)).filter(|entry| entry & PRESENT != 0)?;
        table = entry & FRAME;
        if shift == 12 || entry & LARGE != 0 {
            return Some(table >> shift << shift | address & ((1 << shift) - 1));
        }
    }
    None
}

pub fn fetch(memory: &Memory, root: u64, rip: u64) -> Option<Move> {
    let (mut code, mut length) = ([0; LONGEST], 0);
    while length < LONGEST {
        let address = rip.wrapping_add(length as u64);
        let part = (LONGEST - length).min((PAGE_SIZE - address % PAGE_SIZE) as usize);
        let place = translate(memory, root, address).and_then(|physical| memory.page(physical, part));
        let Some((page, offset)) = place else { break };
        page.read(offset, &mut code[length..][..part]);
        length += part;
    }
    decode(&code[..length])
}

pub fn decode(code: &[u8]) -> Option<Move> {
    let prefixes =
        code.iter().take_while(|byte| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67)).count();
    let (rex, rest) = match &code[prefixes..] {
        [rex @ 0x40..=0x4f, rest @ ..] => (*rex, rest),
        rest => (0, rest),
    };
    let wide = match (rex & 8 != 0, code[..prefixes].contains(&0x66)) {
        (true, _) => 8,
        (false, true) => 2,
        (false, false) => 4,
    };
    let (opcode, rest) = match rest {
        [0x0f, opcode @ (0xb6 | 0xb7), rest @ ..] | [opcode @ (0x88..=0x8b | 0xc6 | 0xc7), rest @ ..] => {
            (*opcode, rest)
        }
        _ => return None,
    };
    let (field, mut rest) = skip_address(rest)?;
    let register = |size| match (size, rex, field) {
        (1, 0, 4..) => Register { number: field - 4, size, shift: 8 },
        _ => Register { number: field | usize::from(rex & 4) << 1, size, shift: 0 },
    };
    let size = match opcode {
        0xb7 => 2,
        _ if opcode & 1 == 0 => 1,
        _ => wide,
    };
    let operation = match opcode {
        0x88 | 0x89 => Operation::Store(register(size)),
        0x8a | 0x8b => Operation::Load(register(size)),
        0xb6 | 0xb7 => Operation::Load(register(wide)),
        _ => {
            let (constant, mut bytes);
            (constant, rest) = rest.split_at_checked(size.min(4).into())?;
            bytes = [0; 4];
            bytes[..constant.len()].copy_from_slice(constant);
            Operation::StoreConstant(i64::from(i32::from_le_bytes(bytes)) as u64 & mask(size))
        }
    };
    Some(Move { operation, size, length: (code.len() - rest.len()) as u64 })
}

/// Returns the register field of a ModR/M byte that names memory, and what follows the address.
fn skip_address(code: &[u8]) -> Option<(usize, &[u8])> {
    let (&byte, mut rest) = code.split_first()?;
    let mut base = byte & 7;
    if base == 4 {
        (base, rest) = rest.split_first().map(|(index, rest)| (index & 7, rest))?;
    }
    let displacement = match (byte >> 6, base) {
        (0, 5) | (2, _) => 4,
        (0, _) => 0,
        (1, _) => 1,
        _ => return None,
    };
    Some((usize::from(byte >> 3 & 7), rest.get(displacement..)?))
}
