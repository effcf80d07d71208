/* The helpers that scratch.h declares. */
#include <ftw.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>

#include "scratch.h"

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path);
}

void run_in_scratch(void (*body)(void))
{
	char directory[] = "/tmp/syscalls-XXXXXX";
	int home = OK(open(".", O_PATH));

	CHECK(mkdtemp(directory));
	OK(chdir(directory));
	body();
	OK(fchdir(home));
	/* That was the lowest free number, so the case's own are all above it. */
	CALL(close_range, home, ~0U, 0);
	OK(nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT));
}

void enter_own_namespaces(void)
{
	if (unshare(CLONE_NEWNS | CLONE_NEWUTS))
		FAIL("unshare: %s; run this case in a privileged container", strerror(errno));
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	OK(mount("scratch", "/tmp", "tmpfs", 0, NULL));
	OK(chdir("/tmp"));
}

int file_with(const char *path, const char *text)
{
	int file = OK(open(path, O_CREAT | O_EXCL | O_RDWR, 0600));

	EQ(write(file, text, strlen(text)), strlen(text));
	return file;
}

const char *text_of(int file)
{
	static char text[256];

	text[OK(pread(file, text, sizeof(text) - 1, 0))] = 0;
	return text;
}

const char *next_text(int descriptor)
{
	static char text[256];

	text[OK(read(descriptor, text, sizeof(text) - 1))] = 0;
	return text;
}

struct stat status_at(const char *path)
{
	struct stat status;

	OK(lstat(path, &status));
	return status;
}

bool exists(const char *path)
{
	struct stat status;

	if (!lstat(path, &status))
		return true;
	EQ(errno, ENOENT);
	return false;
}

bool has_input(int descriptor)
{
	return OK(poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0));
}
