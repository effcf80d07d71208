//! Calls that add seccomp filters.

use alloc::vec;
use alloc::vec::Vec;

use linux_raw_sys::general::CAP_SYS_ADMIN;
use linux_raw_sys::ptrace::*;
use skerry_abi::boot::{FilterInstruction, MAX_FILTER_LENGTH};
use zerocopy::IntoBytes;

use super::process::is_capable;
use super::{lacking, number};
use crate::caller::Caller;
use crate::errno::{EACCES, EINVAL, EOPNOTSUPP, ESRCH, Result, require};

pub async fn seccomp(caller: &Caller, operation: u64, flags: u64, argument: u64) -> Result {
    match (operation as u32, flags as u32) {
        (SECCOMP_SET_MODE_STRICT, 0) if argument == 0 => enter_strict_mode(caller),
        (SECCOMP_SET_MODE_FILTER, flags) => add_filter(caller, flags, argument).await,
        (SECCOMP_GET_ACTION_AVAIL, 0) => match caller.space.read(argument).await? {
            SECCOMP_RET_KILL_PROCESS
            | SECCOMP_RET_KILL_THREAD
            | SECCOMP_RET_TRAP
            | SECCOMP_RET_ERRNO
            | SECCOMP_RET_TRACE
            | SECCOMP_RET_LOG
            | SECCOMP_RET_ALLOW => Ok(0),
            _ => Err(EOPNOTSUPP),
        },
        _ => Err(EINVAL),
    }
}

async fn add_filter(caller: &Caller, flags: u32, program: u64) -> Result {
    const KNOWN: u32 = SECCOMP_FILTER_FLAG_TSYNC
        | SECCOMP_FILTER_FLAG_TSYNC_ESRCH
        | SECCOMP_FILTER_FLAG_LOG
        | SECCOMP_FILTER_FLAG_SPEC_ALLOW;

    if flags & SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
        return Err(lacking("a seccomp listener", "filters run in the co-kernel", EINVAL));
    }
    require(flags & !KNOWN == 0, EINVAL)?;
    let [length, address]: [u64; 2] = caller.space.read(program).await?;
    let length = u64::from(length as u16);
    require((1..=MAX_FILTER_LENGTH).contains(&length), EINVAL)?;
    require(caller.inherited.no_new_privileges || is_capable(caller, CAP_SYS_ADMIN).await?, EACCES)?;
    let mut words = vec![0_u64; length as usize];
    caller.space.read_bytes(address, words.as_mut_bytes()).await?;
    let code: Vec<_> = words
        .iter()
        .map(|word| instruction(*word as u16, (word >> 16) as u8, (word >> 24) as u8, (word >> 32) as u32))
        .collect();
    match caller.add_filter(&code, flags & SECCOMP_FILTER_FLAG_TSYNC != 0)? {
        None => Ok(0),
        Some(_) if flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH != 0 => Err(ESRCH),
        Some(thread) => Ok(thread.into()),
    }
}

/// Strict mode is a filter that allows four calls.
fn enter_strict_mode(caller: &Caller) -> Result {
    const LOAD: u16 = 0x20;
    const IF_EQUAL: u16 = 0x15;
    const RETURN: u16 = 0x06;

    require(caller.filters.is_empty(), EINVAL)?;
    let code = [
        instruction(LOAD, 0, 0, 0),
        instruction(IF_EQUAL, 4, 0, const { number("read") }),
        instruction(IF_EQUAL, 3, 0, const { number("write") }),
        instruction(IF_EQUAL, 2, 0, const { number("exit") }),
        instruction(IF_EQUAL, 1, 0, const { number("rt_sigreturn") }),
        instruction(RETURN, 0, 0, SECCOMP_RET_KILL_THREAD),
        instruction(RETURN, 0, 0, SECCOMP_RET_ALLOW),
    ];
    caller.add_filter(&code, false).map(|_| 0)
}

fn instruction(code: u16, if_true: u8, if_false: u8, operand: u32) -> FilterInstruction {
    FilterInstruction { code, if_true, if_false, operand }
}
