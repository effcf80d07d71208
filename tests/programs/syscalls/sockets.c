/* Pipes, sockets and readiness. Nothing here leaves the container's loopback interface. */
#include <arpa/inet.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "test.h"

#define STREAM_BYTES (2 * MIB)

static void *send_stream(void *descriptor)
{
	char *data = map_filled(STREAM_BYTES, 0x31);

	EQ(write((long)descriptor, data, STREAM_BYTES), STREAM_BYTES);
	OK(munmap(data, STREAM_BYTES));
	close((long)descriptor);
	return NULL;
}

static void check_stream(long in, long out)
{
	pthread_t sender = spawn(send_stream, (void *)out);
	size_t total = 0, count;
	char chunk[64 * KIB];

	while ((count = OK(read(in, chunk, sizeof(chunk))))) {
		CHECK(all_bytes(chunk, count, 0x31));
		total += count;
	}
	EQ(total, STREAM_BYTES);
	join(sender);
	close(in);
}

TEST(sockets, pipe_carries_a_stream)
{
	int ends[2];

	OK(pipe(ends));
	check_stream(ends[0], ends[1]);
}

TEST(sockets, tcp_carries_a_stream)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0)),
	    client = OK(socket(AF_INET, SOCK_STREAM, 0));
	socklen_t length = sizeof(address);

	OK(bind(listener, (void *)&address, length));
	OK(listen(listener, 1));
	OK(getsockname(listener, (void *)&address, &length));
	OK(connect(client, (void *)&address, length));
	check_stream(OK(accept4(listener, NULL, NULL, SOCK_CLOEXEC)), client);
	close(listener);
}

TEST(sockets, pass_a_descriptor)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	char byte = 0;
	struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	int pair[2], file = paged_file(1);

	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	*header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)),
				   .cmsg_level = SOL_SOCKET,
				   .cmsg_type = SCM_RIGHTS};
	memcpy(CMSG_DATA(header), &file, sizeof(file));
	EQ(sendmsg(pair[0], &message, 0), 1);
	close(file);
	EQ(recvmsg(pair[1], &message, 0), 1);
	memcpy(&file, CMSG_DATA(header), sizeof(file));
	EQ(lseek(file, 0, SEEK_END), PAGE);
	close(file);
	close(pair[0]);
	close(pair[1]);
}

static void *post_soon(void *counter)
{
	sleep_for(20 * MS);
	OK(eventfd_write((long)counter, 3));
	return NULL;
}

TEST(sockets, epoll_wakes_on_an_event)
{
	long counter = OK(eventfd(0, EFD_NONBLOCK)), poller = OK(epoll_create1(0));
	struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = 0xfeed};
	struct pollfd level = {.fd = counter, .events = POLLIN};
	pthread_t poster;

	OK(epoll_ctl(poller, EPOLL_CTL_ADD, counter, &event));
	EQ(poll(&level, 1, 5), 0);
	poster = spawn(post_soon, (void *)counter);
	event.data.u64 = 0;
	EQ(epoll_wait(poller, &event, 1, 20000), 1);
	EQ(event.data.u64, 0xfeed);
	EQ(epoll_wait(poller, &event, 1, 5), 0);
	EQ(poll(&level, 1, 0), 1);
	join(poster);
	close(counter);
	close(poller);
}
