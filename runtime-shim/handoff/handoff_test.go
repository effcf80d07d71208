package handoff

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// serve returns a server in a directory too deep for a socket address, and enters that directory.
func serve(t *testing.T) *Server {
	t.Helper()
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	require.NoError(t, os.Mkdir(dir, 0o700))
	t.Chdir(dir)
	server, err := Listen(filepath.Join(dir, "socket"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	go server.Serve(func() (int, error) { return unix.Open(os.DevNull, unix.O_CLOEXEC, 0) })
	return server
}

func connect(t *testing.T) *net.UnixConn {
	t.Helper()
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: "socket"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, connection.Close()) })
	return connection
}

func getsDescriptor(t *testing.T, connection *net.UnixConn) bool {
	t.Helper()
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := connection.ReadMsgUnix(make([]byte, 1), control)
	if errors.Is(err, io.EOF) {
		return false
	}
	require.NoError(t, err)
	messages, err := unix.ParseSocketControlMessage(control[:length])
	require.NoError(t, err)
	fds, err := unix.ParseUnixRights(&messages[0])
	require.NoError(t, err)
	return unix.Close(fds[0]) == nil
}

func TestOnlyAStartedProcessIsServedAndOnlyOnce(t *testing.T) {
	server := serve(t)
	require.NoError(t, server.Admit(func() (int, error) { return os.Getpid() + 1, nil }))
	require.False(t, getsDescriptor(t, connect(t)))

	require.NoError(t, server.Admit(func() (int, error) { return os.Getpid(), nil }))
	require.True(t, getsDescriptor(t, connect(t)))
	require.False(t, getsDescriptor(t, connect(t)))
}

func TestAProcessMayConnectBeforeItsIDIsKnown(t *testing.T) {
	var early *net.UnixConn
	require.NoError(t, serve(t).Admit(func() (int, error) {
		early = connect(t)
		time.Sleep(20 * time.Millisecond)
		return os.Getpid(), nil
	}))
	require.True(t, getsDescriptor(t, early))
}

func TestAFailedOrEndedProcessIsNotServed(t *testing.T) {
	server := serve(t)
	require.ErrorIs(t, server.Admit(func() (int, error) { return os.Getpid(), io.ErrClosedPipe }), io.ErrClosedPipe)
	require.False(t, getsDescriptor(t, connect(t)))

	require.NoError(t, server.Admit(func() (int, error) { return os.Getpid(), nil }))
	server.Forget(os.Getpid())
	require.False(t, getsDescriptor(t, connect(t)))
}
