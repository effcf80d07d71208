/* A twin: the thread that makes the calls of one enclave thread. */

#include "proxy.h"

const long not_started = -(long)SKERRY_CALL_NOT_STARTED;

/*
 * A kick marks the request that it is meant for. One that comes after the call marks a request
 * that is finished, and the module overwrites the mark with the next: so it hits no later call.
 */
static volatile __u16 *kick_mark(struct skerry_exchange *exchange)
{
	return &exchange->request.flags;
}

void cancel_own_call(void *context)
{
	__u64 *next = arch_resume_address(context);

	*kick_mark(own_exchange()) = 1;
	if (*next >= (__u64)window_start && *next < (__u64)window_end)
		*next = (__u64)window_cancelled;
}

static long perform(struct skerry_exchange *exchange)
{
	const struct skerry_message *request = &exchange->request;

	switch (request->kind) {
	case SKERRY_UP_CALL:
		return delegate(request, kick_mark(exchange));
	case SKERRY_UP_NEW_TWIN:
		return start_thread(TWIN_FLAGS, serve);
	case SKERRY_UP_FORK:
		return fork_proxy(request);
	case SKERRY_UP_EXEC:
		return execute_proxy(request);
	case SKERRY_UP_SIGNAL_ACTION:
		return set_action(request->args[0], request->args[1], request->args[2]);
	case SKERRY_UP_STOP:
		if (request->args[0])
			raise_by_default(request->args[0]);
		return 0;
	case SKERRY_UP_END_TWIN:
		return SYSCALL(exit, 0);
	case SKERRY_UP_EXIT:
		/* If the request names a signal, the module has raised that. */
		exit_process(request->args[0]);
	default:
		return -ENOSYS;
	}
}

void serve(void)
{
	struct skerry_exchange *exchange = own_exchange();

	set_blocked_signals(~SIGNAL_BIT(SKERRY_KICK_SIGNAL));
	while (module_call(SKERRY_IOCTL_SERVE, exchange) >= 0)
		exchange->result = perform(exchange);
	/* The module has ended the process, and its SIGKILL is on the way. */
	exit_process(128 + SIGKILL);
}
