/* All that the proxy needs from an architecture. Each directory under arch/ implements it. */
#ifndef PROXY_ARCH_H
#define PROXY_ARCH_H

#include <linux/types.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* The AUDIT_ARCH_ value that seccomp reports for our calls. */
extern const __u32 arch_audit_id;

/* Newer architectures have only dup3. */
bool arch_is_dup2(long number);

/* Returns the result, or a negated error number. */
long arch_syscall(long number, const __u64 arguments[6]);

/*
 * Makes a call unless *cancelled is not 0, and then returns not_started. Between the test of the
 * flag and the start of the call lies a window. A signal handler that sets the flag sends a thread
 * that is in the window to window_cancelled.
 */
long arch_cancellable_syscall(long number, const __u64 arguments[6],
			      const volatile __u16 *cancelled);
extern const char window_start[], window_end[], window_cancelled[];
extern const long not_started;
/* Where a thread goes on after a signal handler, which got @context as its third argument. */
__u64 *arch_resume_address(void *context);

/* Starts a thread in @function. Linux writes 0 to *@running when it has left its stack. */
long arch_start_thread(unsigned long flags, void *stack_top, void (*function)(void), int *running);
_Noreturn void arch_run_on_stack(void *stack_top, void (*function)(void));

/* Where a signal handler returns to. */
void arch_signal_return(void);

/* The entry point calls this with the stack that Linux has prepared. */
_Noreturn void proxy_main(long *stack);

#pragma GCC visibility pop

#endif
