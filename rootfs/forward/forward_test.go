package forward

import (
	"encoding/binary"
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func connect(t *testing.T, server net.Listener) *net.UnixConn {
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(t.TempDir(), "relay")}
	listener, err := net.ListenUnix("unix", address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() { _ = Serve(listener, func() bool { return true }) }()

	client, err := net.DialUnix("unix", nil, address)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	require.NoError(t, binary.Write(client, binary.BigEndian, uint16(server.Addr().(*net.TCPAddr).Port)))
	return client
}

func TestRelayPassesHalfCloses(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	client := connect(t, listener)
	server, err := listener.Accept()
	require.NoError(t, err)

	for _, turn := range []struct{ from, to net.Conn }{{client, server}, {server, client}} {
		_, err = io.WriteString(turn.from, "words")
		require.NoError(t, err)
		require.NoError(t, turn.from.(interface{ CloseWrite() error }).CloseWrite())
		received, err := io.ReadAll(turn.to)
		require.NoError(t, err)
		require.Equal(t, "words", string(received))
	}
	require.NoError(t, server.Close())
}
