/*
 * The in situ workflow of the benchmark. A simulation advances a field, and after each step waits
 * until the analytics lets it go on. The two pass that word over a socket, however the field
 * travels.
 */
#include "peer.h"

#include <err.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <xpmem.h>

/* The arguments of both sides are TRANSPORT CHANNEL HANDLE FIELD SIZE STEPS [ASYNCHRONOUS]. */
struct workflow {
	/* "once" and "each" attach the access id in @handle. "file" has a descriptor there. */
	enum { ONCE, EACH, SOCKET, FILE_IN_MEMORY } transport;
	int channel;
	long handle;
	/* Private memory of this side. */
	uint64_t *field;
	size_t size, words;
	uint64_t steps;
	bool asynchronous;
};

static struct workflow describe(const union argument *a)
{
	static const char *const transports[] = {"once", "each", "socket", "file"};
	struct workflow w = {
		.channel = a[1].number,
		.handle = a[2].number,
		.field = a[3].address,
		.size = a[4].number,
		.words = a[4].number / sizeof(uint64_t),
		.steps = a[5].number,
		.asynchronous = a[6].number,
	};

	while (strcmp(transports[w.transport], a[0].text)) {
		if (++w.transport > FILE_IN_MEMORY)
			errx(2, "there is no transport '%s'", a[0].text);
	}
	return w;
}

static void expect_whole(ssize_t moved, size_t size)
{
	if (moved != (ssize_t)size)
		err(1, "moved %zd of %zu bytes", moved, size);
}

static void transmit(int channel, const void *bytes, size_t size)
{
	for (ssize_t sent; size; bytes += sent, size -= sent) {
		sent = send(channel, bytes, size, 0);
		if (sent < 0)
			err(1, "send");
	}
}

static void receive(int channel, void *bytes, size_t size)
{
	for (ssize_t got; size; bytes += got, size -= got) {
		got = recv(channel, bytes, size, MSG_WAITALL);
		if (got <= 0)
			err(1, "recv");
	}
}

/* Returns the time that the simulation took. */
static long simulate(const union argument *a)
{
	struct workflow w = describe(a);
	char token = 0;
	long start;

	memset(w.field, 0, w.size);
	start = nanoseconds();
	for (uint64_t step = 1; step <= w.steps; step++) {
		for (size_t i = 0; i < w.words; i++)
			w.field[i] += i;
		if (w.transport == FILE_IN_MEMORY)
			expect_whole(pwrite(w.handle, w.field, w.size, 0), w.size);
		transmit(w.channel, &token, 1);
		if (w.transport == SOCKET)
			transmit(w.channel, w.field, w.size);
		receive(w.channel, &token, 1);
	}
	return nanoseconds() - start;
}

/* Returns the step's field. It is a copy if the simulation may go on while it is read. */
static const uint64_t *obtain(const struct workflow *w, void **view)
{
	if (w->transport == SOCKET) {
		receive(w->channel, w->field, w->size);
	} else if (w->transport == FILE_IN_MEMORY) {
		expect_whole(pread(w->handle, w->field, w->size, 0), w->size);
	} else {
		if (!*view)
			*view = xpmem_attach((struct xpmem_addr){.apid = w->handle}, w->size, NULL);
		if (*view == (void *)-1)
			err(1, "xpmem_attach");
		if (!w->asynchronous)
			return *view;
		memcpy(w->field, *view, w->size);
	}
	return w->field;
}

/* Returns how many words were not those of their step. */
static long analyse(const union argument *a)
{
	struct workflow w = describe(a);
	void *view = NULL;
	long wrong = 0;
	char token;

	for (uint64_t step = 1; step <= w.steps; step++) {
		const uint64_t *field;

		receive(w.channel, &token, 1);
		field = obtain(&w, &view);
		if (w.asynchronous)
			transmit(w.channel, &token, 1);
		for (size_t i = 0; i < w.words; i++)
			wrong += field[i] != step * i;
		if (!w.asynchronous)
			transmit(w.channel, &token, 1);
		if (view && (w.transport == EACH || step == w.steps)) {
			if (xpmem_detach(view))
				err(1, "xpmem_detach");
			view = NULL;
		}
	}
	return wrong;
}

/* socket PATH LISTENS returns a socket that listens there, or is connected there. */
static long open_socket(const union argument *a)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int made = socket(AF_UNIX, SOCK_STREAM, 0);

	strncpy(address.sun_path, a[0].text, sizeof(address.sun_path) - 1);
	if (a[1].number ? bind(made, (void *)&address, sizeof(address)) || listen(made, 1)
			: connect(made, (void *)&address, sizeof(address)))
		return -1;
	return made;
}

const struct command workflow_commands[] = {
	{"simulate", simulate},
	{"analyse", analyse},
	{"socket", open_socket},
	{0},
};
