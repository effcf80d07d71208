//! A process that Linux starts: the container's first one, or one of `kubectl exec`.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::offset_of;

use skerry_abi::USER_END;
use skerry_abi::message::{Message, UP_OUT_OF_MEMORY};
use skerry_abi::proxy::{LAUNCH_NO_NEW_PRIVILEGES, Launch};
use skerry_machine::log;
use skerry_machine::user::{Context, ExtendedState};
use zerocopy::FromBytes;

use super::{Refusal, Strings};
use crate::caller::{Caller, Inherited};
use crate::errno::{E2BIG, EINVAL, ENOENT, Errno};
use crate::host::{self, linux};
use crate::memory::{AddressSpace, Object, Scratch};
use crate::process::Process;
use crate::sched::CoreSet;
use crate::seccomp::Filters;
use crate::signal::Actions;
use crate::thread::Thread;

/// Serves a `DOWN_LAUNCH`. The process exists on return, so that no later signal is lost.
pub fn launch(message: &Message) {
    let record = Object::of_file(message.args[0], message.args[1]);
    let Ok(space) = AddressSpace::new(USER_END) else {
        return host::tell(Message { process: message.process, ..host::message(UP_OUT_OF_MEMORY, []) });
    };
    let process = Process::create(message.process, message.thread, space);
    let thread = Thread::new(message.thread, process, CoreSet::all(), 0);
    *thread.filters.lock() = Filters::of_container();
    let mut caller = Caller::new(thread.clone(), Context::default(), Inherited::default());
    thread.start(
        ExtendedState::initial(),
        Box::pin(async move {
            let mut path = Vec::new();
            if let Err(refusal) = Box::pin(start(&mut caller, record, &mut path)).await {
                Box::pin(complain(&mut caller, &path, refusal)).await;
            }
            caller.live().await;
        }),
    );
}

async fn start(caller: &mut Caller, record: Arc<Object>, path: &mut Vec<u8>) -> Result<(), Refusal> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(record.size as usize).or(Err(E2BIG))?;
    bytes.resize(record.size as usize, 0);
    record.read(0, &mut bytes).await.map_err(Errno::from)?;
    drop(record);
    let (header, strings) = bytes.split_at_checked(size_of::<Launch>()).ok_or(EINVAL)?;
    macro_rules! field {
        ($name:ident: $kind:ty) => {
            <$kind>::read_from_prefix(&header[offset_of!(Launch, $name)..]).or(Err(EINVAL))?.0
        };
    }

    let process = caller.process().clone();
    process.set_actions(Actions::ignoring(field!(ignored_signals: u64)));
    *process.limits.lock() = field!(limits: crate::limits::Limits);
    caller.thread.set_mask(field!(blocked_signals: u64));
    caller.inherited.ids = field!(ids: [u32; 4]);
    caller.inherited.no_new_privileges = u64::from(field!(flags: u32)) & LAUNCH_NO_NEW_PRIVILEGES != 0;

    let mut strings = strings.split(|byte| *byte == 0);
    *path = strings.next().ok_or(EINVAL)?.to_vec();
    let arguments = Strings::collect(strings.by_ref().take(field!(argument_count: u32) as usize))?;
    let environment = Strings::collect(strings.take(field!(environment_count: u32) as usize))?;
    let program = caller.load_program(path, arguments, environment).await?;
    process.move_to(&program.space);
    caller.begin(program);
    caller.order_spares();
    Ok(())
}

/// Tells the user why, and exits as a shell would.
async fn complain(caller: &mut Caller, path: &[u8], refusal: Refusal) {
    let text = format!(
        "cannot run {}: {} (error {})",
        String::from_utf8_lossy(path),
        refusal.reason,
        refusal.errno.0
    );
    log!("{text}");
    let line = format!("skerry: {text}\n");
    if let Ok(scratch) = Scratch::holding(&caller.space, line.as_bytes()).await {
        // If the stream is closed, the log still has the reason.
        let _ = linux!(caller, write, 2, scratch.address, line.len()).await;
    }
    caller.exit_process(if refusal.errno == ENOENT { 127 } else { 126 });
}
