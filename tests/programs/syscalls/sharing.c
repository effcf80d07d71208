/* Memory that processes and files share. */
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "children.h"

/* Both sides see the other's writes while both run. The second page is first touched by the
 * child. */
static void converse(char *area)
{
	atomic_int *turn = (void *)area;

	*turn = 0;
	FORK(child)
	{
		memset(area + PAGE, 'c', PAGE);
		*turn = 1;
		EVENTUALLY(*turn == 2);
		CHECK(all_bytes(area + PAGE, PAGE, 'p'));
	}
	EVENTUALLY(*turn == 1);
	CHECK(all_bytes(area + PAGE, PAGE, 'c'));
	memset(area + PAGE, 'p', PAGE);
	*turn = 2;
	EXITS(child, 0);
}

static bool file_page_is(int file, int index, int byte)
{
	char page[PAGE];

	EQ(pread(file, page, PAGE, index * PAGE), PAGE);
	return all_bytes(page, PAGE, byte);
}

TEST_IN_CHILD(sharing, anonymous)
{
	char *area = map_shared(2 * PAGE, -1);

	converse(area);
	OK(madvise(area, 2 * PAGE, MADV_DONTNEED));
	CHECK(all_bytes(area + PAGE, PAGE, 'p'));
}

TEST_IN_CHILD(sharing, file_across_fork)
{
	int file = paged_file(2);

	converse(map_shared(2 * PAGE, file));
	CHECK(file_page_is(file, 1, 'p'));
}

TEST_IN_CHILD(sharing, file_is_coherent_with_read_and_write)
{
	int file = paged_file(2);
	char *area = map_shared(2 * PAGE, file);

	CHECK(all_bytes(area, PAGE, 1));
	EQ(pwrite(file, map_filled(PAGE, 7), PAGE, 0), PAGE);
	CHECK(all_bytes(area, PAGE, 7));
	memset(area + PAGE, 8, PAGE);
	CHECK(file_page_is(file, 1, 8));
	OK(msync(area, 2 * PAGE, MS_SYNC));
	memset(area + PAGE, 9, PAGE);
	OK(munmap(area, 2 * PAGE));
	FAILS(msync(area, PAGE, MS_SYNC), ENOMEM);
	CHECK(file_page_is(file, 1, 9));
}

TEST_IN_CHILD(sharing, truncation_raises_sigbus)
{
	int file = paged_file(2);
	char *area = map_shared(2 * PAGE, file);
	siginfo_t fault;

	CHECK(writable(area + PAGE));
	FORK(child) OK(ftruncate(file, PAGE));
	EXITS(child, 0);
	fault = fault_of(read_byte, area + PAGE);
	EQ(fault.si_signo, SIGBUS);
	EQ(fault.si_addr, area + PAGE);
	CHECK(all_bytes(area, PAGE, 1));
	OK(ftruncate(file, 2 * PAGE));
	CHECK(all_bytes(area + PAGE, PAGE, 0));
}

/* Linux announces this as a change to every address, up to the very last. */
TEST_IN_CHILD(sharing, truncation_raises_sigbus_after_clear_refs)
{
	int file = paged_file(1);
	char *area = map_shared(PAGE, file);

	CHECK(writable(area));
	EQ(write(OK(open("/proc/self/clear_refs", O_WRONLY)), "4", 1), 1);
	OK(ftruncate(file, 0));
	EQ(fault_of(read_byte, area).si_signo, SIGBUS);
}

TEST_IN_CHILD(sharing, mprotect)
{
	int file = paged_file(2);
	char *area = map_shared(2 * PAGE, file), *view;

	CHECK(writable(area));
	OK(mprotect(area, PAGE, PROT_READ));
	CHECK(!writable(area) && writable(area + PAGE));
	FAILS(pread(file, area, 1, PAGE), EFAULT);
	OK(mprotect(area, PAGE, PROT_READ | PROT_WRITE));
	memset(area, 5, PAGE);
	CHECK(file_page_is(file, 0, 5));
	view = OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, OK(open(SELF, O_RDONLY)), 0));
	FAILS(mprotect(view, PAGE, PROT_READ | PROT_WRITE), EACCES);
}

TEST_IN_CHILD(sharing, mremap)
{
	int file = paged_file(3);
	char *area = map_shared(PAGE, file), *moved = map_anonymous(3 * PAGE, PROT_NONE);

	memset(area, 5, PAGE);
	EQ(mremap(area, PAGE, 3 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved), moved);
	CHECK(!readable(area));
	CHECK(all_bytes(moved, PAGE, 5) && all_bytes(moved + 2 * PAGE, PAGE, 3));
	memset(moved + PAGE, 6, PAGE);
	CHECK(file_page_is(file, 1, 6));
}

TEST_IN_CHILD(sharing, serves_as_a_buffer_for_calls)
{
	int source = paged_file(2), sink = temp_file(0);
	char *areas[] = {map_shared(PAGE, -1), map_shared(PAGE, paged_file(1))};

	for (int i = 0; i < COUNT(areas); i++) {
		FORK(child) EQ(pread(source, areas[i], PAGE, PAGE), PAGE);
		EXITS(child, 0);
		EQ(write(sink, areas[i], PAGE), PAGE);
		CHECK(file_page_is(sink, i, 2) && all_bytes(areas[i], PAGE, 2));
	}
}

TEST_IN_CHILD(sharing, memfd)
{
	int file = OK(memfd_create("shared", MFD_ALLOW_SEALING));
	char *area;

	OK(ftruncate(file, 2 * PAGE));
	area = map_shared(2 * PAGE, file);
	converse(area);
	FAILS(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
	OK(munmap(area, 2 * PAGE));
	OK(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE));
	FAILS(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, file, 0), EPERM);
	CHECK(file_page_is(file, 1, 'p'));
}

TEST_IN_CHILD(sharing, posix_memory)
{
	static const char name[] = "/syscalls-memory";
	int file = OK(shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600));
	char *first, *second;

	OK(ftruncate(file, 2 * PAGE));
	first = map_shared(2 * PAGE, file);
	second = map_shared(2 * PAGE, OK(shm_open(name, O_RDWR, 0)));
	OK(shm_unlink(name));
	converse(first);
	CHECK(all_bytes(second + PAGE, PAGE, 'p'));
}

TEST_IN_CHILD(sharing, system_v_memory)
{
	int id = OK(shmget(IPC_PRIVATE, 2 * PAGE, 0600));
	char *area = OK(shmat(id, NULL, 0)), *view = OK(shmat(id, NULL, SHM_RDONLY));
	struct shmid_ds state;

	OK(shmctl(id, IPC_RMID, NULL));
	converse(area);
	CHECK(all_bytes(view + PAGE, PAGE, 'p') && !writable(view));
	OK(shmctl(id, IPC_STAT, &state));
	EQ(state.shm_nattch, 2);
	OK(shmdt(area));
	CHECK(!readable(area));
	OK(shmdt(view));
	FAILS(shmctl(id, IPC_STAT, &state), EINVAL);
}

TEST_IN_CHILD(sharing, process_vm_calls_end_when_the_target_forbids_them)
{
	struct gate inspected = new_gate(), sealed = new_gate();
	char byte = 0;
	struct iovec vector = {&byte, 1};

	/* Root could have CAP_SYS_PTRACE. */
	if (!geteuid())
		OK(setuid(65534));
	OK(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0));
	FORK(child)
	{
		pass_gate(inspected);
		OK(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
		open_gate(sealed);
		pass_gate(inspected);
	}
	EQ(process_vm_readv(child, &vector, 1, &vector, 1, 0), 1);
	open_gate(inspected);
	pass_gate(sealed);
	FAILS(process_vm_readv(child, &vector, 1, &vector, 1, 0), EPERM);
	open_gate(inspected);
	EXITS(child, 0);
}

TEST_IN_CHILD(sharing, process_vm_calls)
{
	char *area = map_filled(3 * PAGE, 1), *copy = map_filled(2 * PAGE, 0);
	struct iovec local = {copy, 2 * PAGE}, both = {area, 2 * PAGE},
		     second = {area + PAGE, PAGE}, hole = {area + 2 * PAGE, PAGE};
	struct gate ready = new_gate(), written = new_gate();

	FORK(child)
	{
		memset(area, 2, PAGE);
		OK(munmap(hole.iov_base, PAGE));
		open_gate(ready);
		pass_gate(written);
		CHECK(all_bytes(area + PAGE, PAGE, 2));
	}
	pass_gate(ready);
	EQ(process_vm_readv(child, &local, 1, &both, 1, 0), 2 * PAGE);
	CHECK(all_bytes(copy, PAGE, 2) && all_bytes(copy + PAGE, PAGE, 1));
	FAILS(process_vm_readv(child, &local, 1, &hole, 1, 0), EFAULT);
	/* This page is still shared with the child, copy-on-write. */
	EQ(process_vm_writev(child, &local, 1, &second, 1, 0), PAGE);
	open_gate(written);
	EXITS(child, 0);
	CHECK(all_bytes(area, 3 * PAGE, 1));
}
