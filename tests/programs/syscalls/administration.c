/* Host names, terminals, BPF maps and the kernel's log. Nothing here outlasts its process. */
#include <linux/bpf.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/klog.h>
#include <sys/utsname.h>

#include "scratch.h"

static void *expect_names(void *host)
{
	struct utsname names;

	OK(uname(&names));
	SAME_TEXT(names.nodename, host);
	SAME_TEXT(names.domainname, "domain");
	return NULL;
}

TEST_PRIVILEGED(host_name_follows_the_namespace)
{
	int first = OK(open("/proc/thread-self/ns/uts", O_RDONLY));

	OK(sethostname("first", 5));
	OK(setdomainname("domain", 6));
	OK(unshare(CLONE_NEWUTS));
	OK(sethostname("second", 6));
	join(spawn(expect_names, "second"));
	OK(setns(first, CLONE_NEWUTS));
	expect_names("first");
	join(spawn(expect_names, "first"));
}

TEST_PRIVILEGED(vhangup_revokes_the_own_terminal)
{
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY)), terminal;

	OK(unlockpt(master));
	terminal = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
	OK(setsid());
	OK(ioctl(terminal, TIOCSCTTY, 0));
	record(SIGHUP, SA_RESTART);
	EQ(write(terminal, "x", 1), 1);
	OK(vhangup());
	FAILS(write(terminal, "x", 1), EIO);
	EVENTUALLY(signals_seen);
}

TEST_PRIVILEGED(bpf_map_keeps_a_value)
{
	static union bpf_attr shape = {
		.map_type = BPF_MAP_TYPE_HASH, .key_size = 4, .value_size = 8, .max_entries = 1};
	static union bpf_attr element;
	uint32_t key = 7;
	uint64_t value = 42;

	element.map_fd = CALL(bpf, BPF_MAP_CREATE, &shape, sizeof(shape));
	element.key = (uintptr_t)&key;
	element.value = (uintptr_t)&value;
	FAILS(RAW(bpf, BPF_MAP_LOOKUP_ELEM, &element, sizeof(element)), ENOENT);
	CALL(bpf, BPF_MAP_UPDATE_ELEM, &element, sizeof(element));
	value = 0;
	CALL(bpf, BPF_MAP_LOOKUP_ELEM, &element, sizeof(element));
	EQ(value, 42);
}

TEST_PRIVILEGED(kernel_log_can_be_read)
{
	const int read_without_clearing = 3;
	char tail[4 * KIB];
	int size = OK(klogctl(read_without_clearing, tail, sizeof(tail)));

	/* Whole lines, each with its level first. */
	GE(size, 4);
	CHECK(tail[0] == '<' && tail[size - 1] == '\n');
}
