//! Starting a program: scripts, ELF files, the first stack and the vDSO.

mod elf_file;
mod launch;
mod stack;
mod vdso;

use alloc::sync::Arc;
use alloc::vec::Vec;

pub use launch::launch;
use linux_raw_sys::auxvec::*;
use linux_raw_sys::general::RLIMIT_STACK;
use skerry_abi::USER_END;
use skerry_abi::message::{UP_DESCRIBE, UP_OPEN_EXECUTABLE};
use skerry_machine::user::{Context, ExtendedState};
pub use stack::{Origin, Strings};

use self::elf_file::ElfFile;
use crate::caller::Caller;
use crate::errno::{EACCES, ELOOP, ENOENT, ENOEXEC, Errno};
use crate::memory::{AddressSpace, Object, PAGE_SIZE, Scratch, page_down};
use crate::random;

/// Where a position-independent executable goes, before randomisation.
const PROGRAM_BASE: u64 = 0x5555_5555_4000;
/// The least and the most room that is left for the main stack to grow into.
const STACK_ROOM: (u64, u64) = (1 << 30, 1 << 40);
const MAX_SCRIPT_DEPTH: usize = 5;
const SCRIPT_LINE_LIMIT: usize = 256;

/// Why a program cannot run.
pub struct Refusal {
    pub errno: Errno,
    /// The cause and the fix, for people.
    pub reason: &'static str,
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        let reason = match errno {
            ENOENT => "it or its interpreter does not exist; check the command and the image",
            EACCES => "it or its interpreter may not be executed; check its mode and its mount",
            _ => "it could not be loaded",
        };
        Self { errno, reason }
    }
}

/// A program that is loaded into a new address space, and ready to take a process over.
pub struct Program {
    pub space: Arc<AddressSpace>,
    context: Context,
    file: Arc<Object>,
}

impl Caller {
    /// Linux checks the permission to execute.
    async fn open_executable(&self, path: &[u8]) -> Result<Arc<Object>, Errno> {
        let scratch = Scratch::holding(&self.space, path).await?;
        self.ask_twin(self.for_twin(UP_OPEN_EXECUTABLE, [scratch.address])).await.map(Object::of_opened)
    }

    /// Follows `#!` lines to an ELF file, and puts the interpreters before the arguments.
    async fn open_program(&self, path: &[u8], arguments: &mut Strings) -> Result<ElfFile, Refusal> {
        let mut path = path.to_vec();
        for _ in 0..=MAX_SCRIPT_DEPTH {
            let file = self.open_executable(&path).await?;
            let mut start = [0; SCRIPT_LINE_LIMIT];
            let start = &mut start[..SCRIPT_LINE_LIMIT.min(file.size as usize)];
            file.read(0, start).await.map_err(Errno::from)?;
            let Some(line) = start.strip_prefix(b"#!") else { return ElfFile::open(file).await };
            let words = script_words(line)
                .ok_or(Refusal { errno: ENOEXEC, reason: "its #! line names no interpreter" })?;
            arguments.replace_first(words.iter().copied().chain([&path[..]]))?;
            path = words[0].to_vec();
        }
        Err(Refusal { errno: ELOOP, reason: "its #! lines are nested too deeply" })
    }

    /// Loads a program, and leaves the process as it is.
    pub async fn load_program(
        &self,
        path: &[u8],
        mut arguments: Strings,
        environment: Strings,
    ) -> Result<Program, Refusal> {
        let main = self.open_program(path, &mut arguments).await?;
        let interpreter = match main.interpreter().await? {
            Some(path) => Some(ElfFile::open(self.open_executable(&path).await?).await?),
            None => None,
        };

        // A random number of whole pages below `limit` bytes.
        let jitter =
            |limit: u64| if self.inherited.fixed_layout { 0 } else { page_down(random::next() % limit) };
        let stack_limit = self.process().limits.lock().get(RLIMIT_STACK).soft;
        let stack_top = USER_END - PAGE_SIZE - jitter(1 << 34);
        let mapping_top =
            page_down(stack_top - stack_limit.clamp(STACK_ROOM.0, STACK_ROOM.1)) - jitter(1 << 40);
        let space = AddressSpace::new(mapping_top).map_err(Errno::from)?;
        space.lock().large_pages = self.space.lock().large_pages;

        let program = main.load(&space, PROGRAM_BASE + jitter(1 << 40)).await?;
        let heap = program.end + jitter(1 << 25);
        space.lock().heap = heap..heap;
        let interpreter = match &interpreter {
            Some(file) => Some(file.load(&space, 0).await?),
            None => None,
        };

        let [uid, euid, gid, egid] = self.inherited.ids.map(u64::from);
        let auxiliary = [
            (AT_SYSINFO_EHDR, vdso::map(&space)?),
            (AT_PHDR, program.headers),
            (AT_PHENT, elf_file::HEADER_SIZE),
            (AT_PHNUM, main.header_count()),
            (AT_BASE, interpreter.as_ref().map_or(0, |interpreter| interpreter.bias)),
            (AT_ENTRY, program.entry),
            (AT_UID, uid),
            (AT_EUID, euid),
            (AT_GID, gid),
            (AT_EGID, egid),
            (AT_SECURE, (uid != euid || gid != egid).into()),
        ];
        let contents =
            stack::Contents { path, arguments: &arguments, environment: &environment, auxiliary: &auxiliary };
        let origin = stack::build(&space, stack_top, main.stack_access(), contents).await?;
        let context = Context::new(interpreter.unwrap_or(program).entry, origin.stack_pointer);
        space.lock().origin = Arc::new(origin);
        Ok(Program { space, context, file: main.file })
    }

    /// Starts `program`, in whose address space this thread's new process lives.
    pub fn begin(&mut self, program: Program) {
        self.process().apply_limits();
        (self.space, self.context) = (program.space, program.context);
        ExtendedState::reset_running(random::next);
        self.space.lock().update_mirrors();
        let Origin { arguments, environment, name, .. } = &*self.space.lock().origin.clone();
        let file = program.file.handle().unwrap_or_default();
        crate::host::tell(
            self.for_twin(UP_DESCRIBE, [file, arguments.start, environment.start, environment.end, *name]),
        );
    }
}

/// The interpreter that the rest of a `#!` line names, and its one argument if it has one.
fn script_words(line: &[u8]) -> Option<Vec<&[u8]>> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trim = |text: &[u8]| {
        let start = text.iter().position(|byte| !is_blank(byte))?;
        Some(start..text.iter().rposition(|byte| !is_blank(byte))? + 1)
    };
    let line = line.split(|byte| matches!(byte, b'\n' | 0)).next()?;
    let words = line[trim(line)?].splitn(2, is_blank);
    Some(words.filter_map(|word| Some(&word[trim(word)?])).collect())
}

#[cfg(test)]
mod tests {
    use super::script_words;

    #[test]
    fn a_script_line_has_an_interpreter_and_at_most_one_argument() {
        assert_eq!(script_words(b"/bin/sh\necho a").unwrap(), [b"/bin/sh"]);
        assert_eq!(script_words(b" \t/bin/env  python3 -u \n").unwrap(), [&b"/bin/env"[..], b"python3 -u"]);
        assert_eq!(script_words(b"  \n/bin/sh"), None);
    }
}
