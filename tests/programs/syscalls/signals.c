/* Sending, masking, queueing and handling signals. */
#include <sys/signalfd.h>

#include "test.h"

TEST(signals, siginfo_names_the_sender)
{
	record(SIGUSR1, 0);
	OK(kill(getpid(), SIGUSR1));
	EVENTUALLY(signals_seen == 1);
	EQ(last_signal.si_code, SI_USER);
	EQ(last_signal.si_pid, getpid());
	EQ(last_signal.si_uid, getuid());
	OK(syscall(SYS_tgkill, getpid(), thread_id(), SIGUSR1));
	EQ(signals_seen, 2);
	EQ(last_signal.si_code, SI_TKILL);
}

TEST(signals, bad_arguments)
{
	struct sigaction ignore = {.sa_handler = SIG_IGN};

	FAILS(sigaction(SIGKILL, &ignore, NULL), EINVAL);
	FAILS(kill(getpid(), 65), EINVAL);
	FAILS(syscall(SYS_tgkill, getpid(), 0x3fffffff, 0), ESRCH);
	FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &ignore, NULL, 4), EINVAL);
	FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 8, NULL, 8), EFAULT);
	FAILS(sigaltstack(&(stack_t){.ss_sp = &ignore, .ss_size = 16}, NULL), ENOMEM);
	block(SIGKILL);
	CHECK(!is_blocked(SIGKILL));
}

TEST(signals, blocked_ones_merge_and_wait)
{
	sigset_t pending;

	record(SIGUSR1, 0);
	block(SIGUSR1);
	raise(SIGUSR1);
	raise(SIGUSR1);
	OK(sigpending(&pending));
	CHECK(sigismember(&pending, SIGUSR1));
	EQ(signals_seen, 0);
	unblock(SIGUSR1);
	EQ(signals_seen, 1);
}

TEST(signals, ignoring_discards_pending)
{
	block(SIGUSR1);
	raise(SIGUSR1);
	signal(SIGUSR1, SIG_IGN);
	record(SIGUSR1, 0);
	unblock(SIGUSR1);
	EQ(signals_seen, 0);
}

static volatile bool first_blocked, second_blocked;

static void sample_mask(int number, siginfo_t *info, void *context)
{
	first_blocked = is_blocked(SIGUSR1);
	second_blocked = is_blocked(SIGUSR2);
}

TEST(signals, handler_mask_and_flags)
{
	struct sigaction action = {
		.sa_sigaction = sample_mask, .sa_mask = set_of(SIGUSR2), .sa_flags = SA_SIGINFO};

	OK(sigaction(SIGUSR1, &action, NULL));
	raise(SIGUSR1);
	CHECK(first_blocked && second_blocked);
	CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));

	handle(SIGUSR1, sample_mask, SA_NODEFER | SA_RESETHAND);
	raise(SIGUSR1);
	CHECK(!first_blocked && !second_blocked);
	OK(sigaction(SIGUSR1, NULL, &action));
	CHECK(action.sa_handler == SIG_DFL);
}

static void nest(int number, siginfo_t *info, void *context)
{
	if (++signals_seen < 10)
		raise(number);
}

TEST(signals, handlers_nest)
{
	handle(SIGUSR1, nest, SA_NODEFER);
	raise(SIGUSR1);
	EQ(signals_seen, 10);
}

static char *volatile handler_frame;
static stack_t stack_in_handler;

static void sample_stack(int number, siginfo_t *info, void *context)
{
	handler_frame = __builtin_frame_address(0);
	sigaltstack(NULL, &stack_in_handler);
}

TEST(signals, alternate_stack)
{
	static char stack[64 * KIB];

	OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL));
	handle(SIGUSR1, sample_stack, SA_ONSTACK);
	raise(SIGUSR1);
	CHECK(handler_frame > stack && handler_frame < stack + sizeof(stack));
	EQ((uintptr_t)handler_frame % 16, 0);
	EQ(stack_in_handler.ss_flags, SS_ONSTACK);
	handle(SIGUSR1, sample_stack, 0);
	raise(SIGUSR1);
	EQ(stack_in_handler.ss_flags, 0);
}

TEST(signals, realtime_ones_queue_in_order)
{
	sigset_t set = set_of(SIGRTMIN);
	siginfo_t info;

	sigaddset(&set, SIGRTMIN + 1);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
	for (int i = 0; i < 40; i++)
		OK(sigqueue(getpid(), SIGRTMIN + (i < 20), (union sigval){.sival_int = i}));
	for (int i = 0; i < 40; i++) {
		EQ(sigtimedwait(&set, &info, &(struct timespec){0}), SIGRTMIN + (i >= 20));
		EQ(info.si_code, SI_QUEUE);
		EQ(info.si_value.sival_int, (i + 20) % 40);
	}
	FAILS(sigtimedwait(&set, &info, &(struct timespec){0, 10 * MS}), EAGAIN);
}

static atomic_int handled_by;

static void note_thread(int number, siginfo_t *info, void *context)
{
	handled_by = thread_id();
}

static void *spin_until_handled(void *unused)
{
	CHECK(is_blocked(SIGUSR1));
	unblock(SIGUSR1);
	while (!handled_by)
		;
	EQ(handled_by, thread_id());
	return NULL;
}

static pthread_t start_receiver(void)
{
	pthread_t receiver;

	handled_by = 0;
	handle(SIGUSR1, note_thread, 0);
	block(SIGUSR1);
	receiver = spawn(spin_until_handled, NULL);
	sleep_for(20 * MS);
	return receiver;
}

TEST(signals, reach_a_spinning_thread)
{
	pthread_t receiver = start_receiver();

	EQ(pthread_kill(receiver, SIGUSR1), 0);
	join(receiver);
}

TEST(signals, for_the_process_find_a_willing_thread)
{
	pthread_t receiver = start_receiver();

	OK(kill(getpid(), SIGUSR1));
	join(receiver);
}

TEST(signals, descriptor_reads_a_pending_one)
{
	sigset_t set = set_of(SIGUSR1);
	int descriptor = OK(signalfd(-1, &set, SFD_NONBLOCK));
	struct signalfd_siginfo info;

	block(SIGUSR1);
	FAILS(read(descriptor, &info, sizeof(info)), EAGAIN);
	OK(kill(getpid(), SIGUSR1));
	EQ(read(descriptor, &info, sizeof(info)), sizeof(info));
	EQ(info.ssi_signo, SIGUSR1);
	close(descriptor);
}

TEST(signals, broken_pipe)
{
	int ends[2];

	OK(pipe(ends));
	close(ends[0]);
	record(SIGPIPE, 0);
	FAILS(write(ends[1], "x", 1), EPIPE);
	EQ(signals_seen, 1);
	signal(SIGPIPE, SIG_IGN);
	FAILS(write(ends[1], "x", 1), EPIPE);
	close(ends[1]);
}
