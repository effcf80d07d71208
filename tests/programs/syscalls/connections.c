/* Addresses, options and batches of messages, on sockets of the local domain. */
#include <sys/socket.h>
#include <sys/un.h>

#include "scratch.h"

static const struct sockaddr_un server = {AF_UNIX, "server"}, client = {AF_UNIX, "client"};

static int bound_socket(int type, const struct sockaddr_un *address)
{
	int end = OK(socket(AF_UNIX, type, 0));

	OK(bind(end, (void *)address, sizeof(*address)));
	return end;
}

TEST_IN_SCRATCH(connections, peers_know_each_other_and_shut_down)
{
	int listener = bound_socket(SOCK_STREAM, &server),
	    near = bound_socket(SOCK_STREAM, &client), far;
	struct sockaddr_un peer = {0};
	struct ucred owner;

	OK(listen(listener, 1));
	OK(connect(near, (void *)&server, sizeof(server)));
	far = CALL(accept, listener, &peer, &(socklen_t){sizeof(peer)});
	SAME_TEXT(peer.sun_path, "client");
	OK(getpeername(near, (void *)&peer, &(socklen_t){sizeof(peer)}));
	SAME_TEXT(peer.sun_path, "server");
	OK(getsockopt(far, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)}));
	EQ(owner.pid, getpid());
	OK(shutdown(near, SHUT_WR));
	SAME_TEXT(next_text(far), "");
	EQ(write(far, "reply", 5), 5);
	SAME_TEXT(next_text(near), "reply");
}

TEST_IN_SCRATCH(connections, datagram_carries_its_sender)
{
	int in = bound_socket(SOCK_DGRAM, &server), out = bound_socket(SOCK_DGRAM, &client);
	struct sockaddr_un sender = {0};
	char text[8] = "";

	EQ(sendto(out, "hello", 5, 0, (void *)&server, sizeof(server)), 5);
	EQ(recvfrom(in, text, 4, MSG_TRUNC, (void *)&sender, &(socklen_t){sizeof(sender)}), 5);
	SAME_TEXT(text, "hell");
	SAME_TEXT(sender.sun_path, "client");
}

TEST_IN_SCRATCH(connections, send_buffer_limits_a_datagram)
{
	static const char large[32 * KIB];
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	EQ(write(ends[0], large, sizeof(large)), sizeof(large));
	OK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4 * KIB}, sizeof(int)));
	FAILS(send(ends[0], large, sizeof(large), MSG_DONTWAIT), EMSGSIZE);
}

TEST_IN_SCRATCH(connections, messages_travel_in_batches)
{
	char first[8] = "", second[8] = "";
	struct iovec parts[] = {{"one", 3}, {"three", 5}, {first, 7}, {second, 7}};
	struct mmsghdr messages[COUNT(parts)];
	int ends[2];

	for (int i = 0; i < COUNT(parts); i++)
		messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = parts + i, .msg_iovlen = 1}};
	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	EQ(RAW(sendmmsg, ends[0], messages, 2, 0), 2);
	EQ(RAW(recvmmsg, ends[1], messages + 2, 2, MSG_DONTWAIT, NULL), 2);
	SAME_TEXT(first, "one");
	SAME_TEXT(second, "three");
	EQ(messages[3].msg_len, 5);
}
