package forward

import (
	"context"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/vm/namespace"
	"skerry.io/skerry/runtime-shim/vm/vmtest"
)

func TestMain(m *testing.M) { vmtest.Main(m) }

// answer reads one connection to its end, and only then replies.
func answer(listener net.Listener, prefix string) {
	connection, err := listener.Accept()
	if err != nil {
		return
	}
	defer connection.Close()
	question, _ := io.ReadAll(connection)
	fmt.Fprintf(connection, "%s %s", prefix, question)
}

func ask(in *namespace.Namespace, address string) (reply string, err error) {
	err = in.Do(func() error {
		connection, err := net.Dial("tcp4", address)
		if err != nil {
			return err
		}
		defer connection.Close()
		fmt.Fprint(connection, "hello")
		if err := connection.(Stream).CloseWrite(); err != nil {
			return err
		}
		data, err := io.ReadAll(connection)
		reply = string(data)
		return err
	})
	return reply, err
}

func TestEveryPortOfLocalhostLeadsToTheGuest(t *testing.T) {
	netns := vmtest.NewNetwork(t)
	vmtest.Shell(t, netns, "ip link set lo up")
	guest, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "guest")})
	require.NoError(t, err)
	defer guest.Close()
	stop, err := Serve(netns, func(_ context.Context, port uint16) (Stream, error) {
		go answer(guest, fmt.Sprint(port))
		return net.DialUnix("unix", nil, guest.Addr().(*net.UnixAddr))
	})
	require.NoError(t, err)

	for _, port := range []string{"80", "65535"} {
		reply, err := ask(netns, "127.0.0.1:"+port)
		require.NoError(t, err)
		require.Equal(t, port+" hello", reply)
	}

	var nameServer net.Listener
	require.NoError(t, netns.Do(func() (err error) {
		nameServer, err = net.Listen("tcp4", "127.0.0.11:53")
		return err
	}))
	defer nameServer.Close()
	go answer(nameServer, "Docker")
	reply, err := ask(netns, "127.0.0.11:53")
	require.NoError(t, err)
	require.Equal(t, "Docker hello", reply)

	require.NoError(t, stop())
	_, err = ask(netns, "127.0.0.1:80")
	require.ErrorIs(t, err, unix.ECONNREFUSED)
}

func TestAClientThatBreaksOffFreesASilentGuestsConnection(t *testing.T) {
	netns := vmtest.NewNetwork(t)
	vmtest.Shell(t, netns, "ip link set lo up")
	guest, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "guest")})
	require.NoError(t, err)
	defer guest.Close()
	stop, err := Serve(netns, func(ctx context.Context, _ uint16) (Stream, error) {
		if _, limited := ctx.Deadline(); !limited {
			t.Error("the dial has no deadline")
		}
		return net.DialUnix("unix", nil, guest.Addr().(*net.UnixAddr))
	})
	require.NoError(t, err)
	defer func() { require.NoError(t, stop()) }()

	var client net.Conn
	require.NoError(t, netns.Do(func() (err error) {
		client, err = net.Dial("tcp4", "127.0.0.1:80")
		return err
	}))
	server, err := guest.Accept()
	require.NoError(t, err)
	defer server.Close()
	require.NoError(t, client.(*net.TCPConn).SetLinger(0))
	require.NoError(t, client.Close())
	// Unlike data, an empty write would not make the relay notice by itself.
	require.Eventually(t, func() bool {
		_, err := server.Write(nil)
		return err != nil
	}, 10*time.Second, 10*time.Millisecond)
}
