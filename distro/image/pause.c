/* Holds namespaces open: as the first process of a pod's sandbox, and on the node for a VM. */
#include <signal.h>

int main(void)
{
	sigset_t stop;
	int received;

	/* In a shared PID namespace orphans come here; this has the kernel reap them. */
	signal(SIGCHLD, SIG_IGN);

	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, 0);
	return sigwait(&stop, &received);
}
