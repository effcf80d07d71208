/* Probes of a container's limits. They print what happened; the test compares that with runc. */
#include <linux/capability.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "probe.h"
#include "skerry_abi.h"

static void print_credentials(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[2];

	require(!syscall(SYS_capget, &header, sets), "capget");
	printf("uid %d/%d, gid %d/%d\n", getuid(), geteuid(), getgid(), getegid());
	printf("capabilities %x/%x, permitted %x/%x\n", sets[0].effective, sets[1].effective,
	       sets[0].permitted, sets[1].permitted);
	printf("no new privileges %d, seccomp %d\n", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0),
	       prctl(PR_GET_SECCOMP));
}

static void try_code_on_noexec_mount(void)
{
	int file = open("/dev/shm/code", O_CREAT | O_RDWR, 0700);
	void *view;

	require(file >= 0 && !ftruncate(file, getpagesize()), "creating a file in /dev/shm");
	report("map code from a noexec mount",
	       (long)mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE, file, 0));
	view = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
	require(view != MAP_FAILED, "mmap");
	report("make it code afterwards", mprotect(view, 1, PROT_READ | PROT_EXEC));
}

int probe_privileges(char **arguments)
{
	print_credentials();
	report("write to the root", open("/tmp/new", O_CREAT | O_WRONLY, 0600));
	report("read root's file", open("/etc/root-only", O_RDONLY));
	report("become root", syscall(SYS_setuid, 0));
	report("change the root", chroot("/"));
	report("make a mount namespace", unshare(CLONE_NEWNS));
	report("raise the priority", setpriority(PRIO_PROCESS, 0, -5));
	report("use real-time scheduling",
	       syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &(int){1}));
	require(!setrlimit(RLIMIT_STACK, &(struct rlimit){MIB, MIB}), "setrlimit");
	report("raise a hard limit", setrlimit(RLIMIT_STACK, &(struct rlimit){MIB, 2 * MIB}));
	report("map address zero",
	       (long)mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	try_code_on_noexec_mount();
	print_credentials();
	return 0;
}

/* Whether any descriptor of this process answers a request that only the pool's device should. */
static bool holds_the_pool(void)
{
	for (int descriptor = 0; descriptor < 1100; descriptor++) {
		uint64_t empty_list[3] = {0};

		if (syscall(SYS_ioctl, descriptor, SKERRY_IOCTL_LIST_ENCLAVES, empty_list) >= 0)
			return true;
	}
	return false;
}

int probe_reach(char **arguments)
{
	dev_t pool = makedev(atoi(arguments[0]), atoi(arguments[1]));
	int ends[2];
	char byte;

	report("open the pool", open("/dev/skerry", O_RDWR));
	require(!mknod("/dev/own-node", S_IFCHR | 0600, pool), "mknod");
	report("open the pool through its own node", open("/dev/own-node", O_RDWR));
	printf("holds the pool: %s\n", holds_the_pool() ? "yes" : "no");
	require(!pipe(ends), "pipe");
	report("send the neighbour's address", write(ends[1], SECRET_ADDRESS, 1));
	report("read it through /proc",
	       pread(open("/proc/self/mem", O_RDONLY), &byte, 1, (off_t)SECRET_ADDRESS));
	require(mmap(SECRET_ADDRESS, MIB, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == SECRET_ADDRESS,
		"mmap");
	printf("its own page there holds: %d\n", *(volatile char *)SECRET_ADDRESS);
	memset(SECRET_ADDRESS, 'X', MIB);
	return 0;
}
