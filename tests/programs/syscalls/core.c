/* Core files. Whether gdb understands them is a test of the containers suite. */
#include <elf.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "children.h"

/* Where a core file has the program's `address`, or NULL. */
static const char *find(const char *file, const void *address)
{
	const Elf64_Ehdr *header = (const void *)file;
	const Elf64_Phdr *segment = (const void *)(file + header->e_phoff);

	EQ(header->e_type, ET_CORE);
	for (int i = 0; i < header->e_phnum; i++, segment++)
		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)address - segment->p_vaddr < segment->p_filesz)
			return file + segment->p_offset + ((uintptr_t)address - segment->p_vaddr);
	return NULL;
}

static int status_after_abort(rlim_t limit)
{
	FORK(child)
	{
		OK(setrlimit(RLIMIT_CORE, &(struct rlimit){limit, limit}));
		abort();
	}
	return status_of(child, 0);
}

/* This needs Linux's default core_pattern, as nodes have it. */
TEST_IN_CHILD(core, holds_memory_but_for_secrets_and_holes)
{
	char folder[] = "/tmp/core-XXXXXX", *sparse = map_anonymous(GIB, PROT_READ | PROT_WRITE);
	char *secret = map_filled(PAGE, 's'), *file;
	struct stat status;
	int core;

	CHECK(mkdtemp(folder));
	OK(chdir(folder));
	OK(madvise(secret, PAGE, MADV_DONTDUMP));
	strcpy(sparse + GIB / 2, "evidence");
	EQ(status_after_abort(0), SIGABRT);
	FAILS(access("core", F_OK), ENOENT);

	EQ(status_after_abort(RLIM_INFINITY), SIGABRT | WCOREFLAG);
	core = OK(open("core", O_RDONLY));
	OK(unlink("core"));
	OK(rmdir(folder));
	OK(fstat(core, &status));
	LT(status.st_blocks * 512, 256 * MIB);
	file = OK(mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, core, 0));
	CHECK(!strcmp(find(file, sparse + GIB / 2), "evidence"));
	CHECK(!strcmp(find(file, folder), folder));
	CHECK(!find(file, secret));
}
