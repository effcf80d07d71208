//! A thread takes its signals: default actions, handlers and their frames, and interrupted calls.

use alloc::vec;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;
use skerry_abi::message::{MESSAGE_STOP_ON_READ, MESSAGE_STOP_ON_WRITE, UP_STOP};
use skerry_machine::arch::{RED_ZONE, signal_frame};
use skerry_machine::user::{Delivery, SignalStack, SignalState};

use super::{Action, DEFAULT, IGNORE, Info, STOPPING, bit};
use crate::caller::Caller;
use crate::errno::{EFAULT, EINTR, EINVAL, ENOMEM, EPERM, RESTART, RESTART_ALWAYS, Result, require};
use crate::host;
use crate::limits::UNLIMITED;

impl Caller {
    /// Raises a signal for a fault. If no handler can take it, the process dies, even as process 1.
    pub fn force(&mut self, info: Info) {
        let signal = info.signal();
        let handler = self.process().actions.lock().of(signal).handler;
        if matches!(handler, DEFAULT | IGNORE)
            || self.thread.holds(signal)
            || self.thread.pending.add(info, UNLIMITED).is_err()
        {
            self.die(info);
        }
    }

    pub async fn take_signals(&mut self) {
        while !self.process().is_ending() {
            let Some(info) = self.thread.take_signal(!self.thread.mask.load(Relaxed)) else { break };
            let signal = info.signal();
            let action = self.take_action(signal);
            if self.process().ignores(signal, &action) && !info.is_irresistible() {
                continue;
            }
            if action.handler != DEFAULT {
                if self.call_handler(info, &action).await.is_err() {
                    let failure = Info::from_kernel(SIGSEGV);
                    if signal == SIGSEGV { self.die(failure) } else { self.force(failure) }
                }
            } else if STOPPING & bit(signal) != 0 {
                self.stop(signal).await;
            } else {
                self.die(info);
            }
        }
        if self.interruption.take().is_some() {
            self.context.repeat_call();
        }
        self.restore_mask();
    }

    /// Has Linux stop the proxy by `signal`, unless that is 0, and waits for as long as it is stopped.
    pub async fn stop(&self, signal: u32) {
        // It fails only if the proxy has been killed, of which we hear next.
        let _ = host::request(self.for_twin(UP_STOP, [signal.into()])).await;
    }

    /// The flags of a delegated call that let a terminal signal this thread.
    #[inline]
    pub fn terminal_stops(&self) -> u16 {
        let stops = self.process().heeded_stops.load(Relaxed) & !self.thread.mask.load(Relaxed);
        let flag = |signal, flag| if stops & bit(signal) != 0 { flag as u16 } else { 0 };
        flag(SIGTTIN, MESSAGE_STOP_ON_READ) | flag(SIGTTOU, MESSAGE_STOP_ON_WRITE)
    }

    fn take_action(&self, signal: u32) -> Action {
        let mut actions = self.process().actions.lock();
        let action = *actions.of(signal);
        if action.has(SA_RESETHAND) && action.handler != IGNORE {
            actions.of(signal).handler = DEFAULT;
        }
        action
    }

    /// Ends the wait under a temporary mask.
    pub fn restore_mask(&mut self) {
        if let Some(mask) = self.saved_mask.take() {
            self.thread.set_mask(mask);
        }
    }

    async fn call_handler(&mut self, info: Info, action: &Action) -> Result<()> {
        self.sleep_deadline = None;
        match self.interruption.take() {
            Some(RESTART_ALWAYS) => self.context.repeat_call(),
            Some(RESTART) if action.has(SA_RESTART) => self.context.repeat_call(),
            Some(_) => self.context.set_result(EINTR.negated()),
            None => {}
        }
        let (mask, stack) = (self.thread.mask.load(Relaxed), self.describe_signal_stack());
        let switches = action.has(SA_ONSTACK) && stack.flags & (SS_ONSTACK | SS_DISABLE) == 0;
        let delivery = Delivery {
            signal: info.signal() as u8,
            info: info.expanded(),
            handler: action.handler,
            restorer: if action.has(SA_RESTORER) { action.restorer } else { self.space.lock().signal_return },
            stack_top: if switches {
                stack.base.wrapping_add(stack.size)
            } else {
                self.context.stack_pointer().wrapping_sub(RED_ZONE)
            },
            saved: SignalState { mask: self.saved_mask.unwrap_or(mask), stack },
        };
        let (address, frame) = signal_frame::build(&self.context, &delivery);
        require(address >= stack.base || !(switches || stack.flags & SS_ONSTACK != 0), EFAULT)?;
        self.space.write_bytes(address, &frame).await?;
        signal_frame::enter(&mut self.context, &delivery, address);
        self.saved_mask = None;
        self.thread
            .set_mask(mask | action.mask | if action.has(SA_NODEFER) { 0 } else { bit(info.signal()) });
        if stack.flags & SS_AUTODISARM != 0 {
            self.signal_stack = SignalStack::default();
        }
        Ok(())
    }

    /// `rt_sigreturn`.
    pub async fn return_from_handler(&mut self) -> Result<()> {
        let (address, length) = signal_frame::place(&self.context);
        let mut frame = vec![0; length];
        self.space.read_bytes(address, &mut frame).await?;
        let (address, length) = signal_frame::continuation(&frame).unwrap_or_default();
        let mut continuation = vec![0; length];
        self.space.read_bytes(address, &mut continuation).await?;
        let saved = signal_frame::restore(&mut self.context, &frame, &continuation).ok_or(EINVAL)?;
        self.thread.set_mask(saved.mask);
        // As in Linux, a stack that cannot be restored is no reason to fail.
        let _ = self.set_signal_stack(SignalStack { flags: saved.stack.flags & !SS_ONSTACK, ..saved.stack });
        Ok(())
    }

    /// The alternate stack, as `sigaltstack` reports it.
    pub fn describe_signal_stack(&self) -> SignalStack {
        let stack = self.signal_stack;
        let depth = self.context.stack_pointer().wrapping_sub(stack.base);
        let is_on_it = stack.flags & SS_AUTODISARM == 0 && (1..=stack.size).contains(&depth);
        let state = if stack.size == 0 { SS_DISABLE } else { u32::from(is_on_it) * SS_ONSTACK };
        SignalStack { flags: stack.flags | state, ..stack }
    }

    pub fn set_signal_stack(&mut self, stack: SignalStack) -> Result<()> {
        require(self.describe_signal_stack().flags & SS_ONSTACK == 0, EPERM)?;
        self.signal_stack = match stack.flags & !SS_AUTODISARM {
            SS_DISABLE => SignalStack::default(),
            0 | SS_ONSTACK if stack.size < MINSIGSTKSZ.into() => return Err(ENOMEM),
            0 | SS_ONSTACK => SignalStack { flags: stack.flags & SS_AUTODISARM, padding: 0, ..stack },
            _ => return Err(EINVAL),
        };
        Ok(())
    }
}
