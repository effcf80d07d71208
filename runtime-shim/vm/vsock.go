package vm

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/vm/forward"
)

// vsock reaches a guest's ports through a socket of its back ends, which lies in this folder.
type vsock struct{ dir *os.File }

// errNoListener says that the guest has refused a connection, or that the back ends have gone.
var errNoListener = errors.New("nothing listens there")

// withAddress names the socket by its folder's descriptor, because a bundle's path is too long for an address.
func (v vsock) withAddress(use func(address string)) error {
	raw, err := v.dir.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { use(fmt.Sprintf("/proc/self/fd/%d/%s", fd, socketName)) })
}

// listen returns the back ends' end.
func (v vsock) listen() (file *os.File, err error) {
	var listener *net.UnixListener
	failure := v.withAddress(func(address string) { listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address}) })
	if err = errors.Join(failure, err); err != nil {
		return nil, fmt.Errorf("cannot make the VM's socket: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return listener.File()
}

// dial waits until the guest has a vsock driver.
func (v vsock) dial(ctx context.Context, port uint32) (connection *net.UnixConn, err error) {
	failure := v.withAddress(func(address string) { connection, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: address}) })
	if err = errors.Join(failure, err); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoListener, err)
	}
	keep := context.AfterFunc(ctx, func() { _ = connection.Close() })
	err = connect(connection, port)
	if !keep() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		_ = connection.Close()
		return nil, err
	}
	return connection, nil
}

func connect(connection net.Conn, port uint32) error {
	const longestAnswer = len("OK 4294967295\n")
	_, err := fmt.Fprintf(connection, "CONNECT %d\n", port)
	answer := ""
	// What follows the line is the guest's, so nothing may be read ahead.
	for next := []byte{0}; err == nil && next[0] != '\n' && len(answer) < longestAnswer; answer += string(next) {
		_, err = connection.Read(next)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNoListener, err)
	}
	if !strings.HasPrefix(answer, "OK ") || !strings.HasSuffix(answer, "\n") {
		return fmt.Errorf("the back ends have answered a connection with %q: install all parts from one Skerry release", answer)
	}
	return nil
}

// dialLocalhost connects to a TCP port in the guest.
func (v vsock) dialLocalhost(ctx context.Context, port uint16) (forward.Stream, error) {
	connection, err := v.dial(ctx, protocol.ForwardPort)
	if err != nil {
		return nil, err
	}
	if err := binary.Write(connection, binary.BigEndian, port); err != nil {
		return nil, errors.Join(err, connection.Close())
	}
	return connection, nil
}
