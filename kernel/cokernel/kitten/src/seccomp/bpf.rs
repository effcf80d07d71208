//! Classic BPF, as far as seccomp allows it.

use alloc::boxed::Box;

use skerry_abi::boot::{FilterInstruction, MAX_FILTER_LENGTH};

/// The words of `struct seccomp_data`.
pub const DATA_WORDS: usize = 16;
const MEMORY_WORDS: u32 = 16;

#[derive(Clone, Copy)]
enum Register {
    A,
    X,
}

#[derive(Clone, Copy)]
enum Source {
    Constant(u32),
    Register(Register),
    Memory(u8),
    Data(u8),
}

#[derive(Clone, Copy)]
enum Instruction {
    Load(Register, Source),
    Store(u8, Register),
    /// The operation, in the upper half of the opcode's low byte.
    Compute(u8, Source),
    Skip(u32),
    Branch {
        test: u8,
        with: Source,
        if_true: u8,
        if_false: u8,
    },
    Return(Source),
}

/// A filter that ends on every path, and stays within its data and its memory.
pub struct Program(Box<[Instruction]>);

impl Program {
    pub fn new(code: &[FilterInstruction]) -> Option<Self> {
        let decoded = code.iter().enumerate().map(|(index, raw)| decode(raw, code.len() - index - 1));
        let program: Box<[_]> = decoded.collect::<Option<_>>()?;
        let is_valid = code.len() <= MAX_FILTER_LENGTH as usize
            && matches!(program.last(), Some(Instruction::Return(_)));
        is_valid.then_some(Self(program))
    }

    pub fn length(&self) -> usize {
        self.0.len()
    }

    /// The filter's answer, or `None` if it reads a word of which `data` has no value.
    pub fn run(&self, data: &[u32]) -> Option<u32> {
        let (mut registers, mut memory, mut next) = ([0_u32; 2], [0; MEMORY_WORDS as usize], 0);
        loop {
            let value = |source| match source {
                Source::Constant(value) => Some(value),
                Source::Register(register) => Some(registers[register as usize]),
                Source::Memory(word) => Some(memory[word as usize]),
                Source::Data(word) => data.get(word as usize).copied(),
            };
            let (a, instruction) = (registers[Register::A as usize], self.0[next]);
            next += 1;
            match instruction {
                Instruction::Load(register, source) => registers[register as usize] = value(source)?,
                Instruction::Store(word, register) => memory[word as usize] = registers[register as usize],
                Instruction::Compute(operation, source) => match compute(operation, a, value(source)?) {
                    Some(result) => registers[Register::A as usize] = result,
                    // As in Linux, division by zero ends the filter with 0.
                    None => return Some(0),
                },
                Instruction::Skip(count) => next += count as usize,
                Instruction::Branch { test, with, if_true, if_false } => {
                    let b = value(with)?;
                    let holds = [a == b, a > b, a >= b, a & b != 0][test as usize - 1];
                    next += usize::from(if holds { if_true } else { if_false });
                }
                Instruction::Return(source) => return value(source),
            }
        }
    }
}

fn compute(operation: u8, a: u32, b: u32) -> Option<u32> {
    Some(match operation {
        0x0 => a.wrapping_add(b),
        0x1 => a.wrapping_sub(b),
        0x2 => a.wrapping_mul(b),
        0x3 => a.checked_div(b)?,
        0x4 => a | b,
        0x5 => a & b,
        0x6 => a.wrapping_shl(b),
        0x7 => a.wrapping_shr(b),
        0x8 => a.wrapping_neg(),
        _ => a ^ b,
    })
}

/// `remaining` counts the instructions after this one.
fn decode(
    &FilterInstruction { code, if_true, if_false, operand }: &FilterInstruction,
    remaining: usize,
) -> Option<Instruction> {
    use Instruction::*;
    use Register::{A, X};

    let (constant, operation) = (Source::Constant(operand), (code >> 4) as u8);
    let word = (operand < MEMORY_WORDS).then_some(operand as u8);
    let source = if code & 0x08 == 0 { constant } else { Source::Register(X) };
    let data_size = 4 * DATA_WORDS as u32;
    Some(match code {
        0x20 if operand.is_multiple_of(4) && operand < data_size => {
            Load(A, Source::Data((operand / 4) as u8))
        }
        0x00 => Load(A, constant),
        0x01 => Load(X, constant),
        0x60 => Load(A, Source::Memory(word?)),
        0x61 => Load(X, Source::Memory(word?)),
        0x80 => Load(A, Source::Constant(data_size)),
        0x81 => Load(X, Source::Constant(data_size)),
        0x07 => Load(X, Source::Register(A)),
        0x87 => Load(A, Source::Register(X)),
        0x02 => Store(word?, A),
        0x03 => Store(word?, X),
        0x34 if operand == 0 => return None,
        0x64 | 0x74 if operand >= 32 => return None,
        0x04..=0x84 | 0xa4 | 0xac if code & 7 == 4 => Compute(operation, source),
        0x05 if (operand as usize) < remaining => Skip(operand),
        0x15..=0x4d if code & 7 == 5 && usize::from(if_true.max(if_false)) < remaining => {
            Branch { test: operation, with: source, if_true, if_false }
        }
        0x06 => Return(constant),
        0x16 => Return(Source::Register(A)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(code: &[(u16, u8, u8, u32)]) -> Option<Program> {
        let raw =
            |&(code, if_true, if_false, operand)| FilterInstruction { code, if_true, if_false, operand };
        Program::new(&code.iter().map(raw).collect::<Vec<_>>())
    }

    #[test]
    fn branches_on_the_call_and_needs_arguments_only_where_it_reads_them() {
        // Call 7 answers with its first argument times 3, and any other with 1.
        let code = [
            (0x20, 0, 0, 0),
            (0x15, 0, 3, 7),
            (0x20, 0, 0, 16),
            (0x24, 0, 0, 3),
            (0x16, 0, 0, 0),
            (0x06, 0, 0, 1),
        ];
        let filter = program(&code).unwrap();
        assert_eq!(filter.run(&[7, 0, 0, 0, 5]), Some(15));
        assert_eq!(filter.run(&[7, 0]), None);
        assert_eq!(filter.run(&[8, 0]), Some(1));
    }

    #[test]
    fn refuses_what_linux_refuses() {
        let end = (0x06, 0, 0, 0);
        for bad in [
            (0x20, 0, 0, 64),
            (0x20, 0, 0, 2),
            (0x28, 0, 0, 0),
            (0x34, 0, 0, 0),
            (0x94, 0, 0, 1),
            (0x02, 0, 0, 16),
            (0x05, 0, 0, 1),
            (0x15, 0, 1, 0),
        ] {
            assert!(program(&[bad, end]).is_none(), "{bad:x?}");
        }
        assert!(program(&[]).is_none() && program(&[end, (0x00, 0, 0, 0)]).is_none());
    }

    #[test]
    fn every_accepted_program_gives_an_answer() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut accepted = 0;
        for _ in 0..200_000 {
            let mut instruction = || (random.u16(..0xb0), random.u8(..3), random.u8(..3), random.u32(..20));
            if let Some(filter) = program(&[instruction(), instruction(), instruction(), (0x16, 0, 0, 0)]) {
                assert!(filter.run(&[0; DATA_WORDS]).is_some());
                accepted += 1;
            }
        }
        assert!(accepted > 100);
    }
}
