// Package forward is the guest's end of port-forward.
package forward

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
)

// Serve reads a TCP port, as two big-endian bytes, from each connection, and joins the connection
// to that port of localhost. If nothing listens there, or it is not allowed, it closes the connection.
func Serve(listener net.Listener, allowed func() bool) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		if allowed() {
			go relay(client)
		} else {
			client.Close()
		}
	}
}

func relay(client net.Conn) {
	defer client.Close()
	var port uint16
	if binary.Read(client, binary.BigEndian, &port) != nil {
		return
	}
	server, err := dialLocalhost(port)
	if err != nil {
		return
	}
	defer server.Close()
	sent := make(chan struct{})
	go func() {
		pass(server, client)
		close(sent)
	}()
	pass(client, server)
	<-sent
}

func dialLocalhost(port uint16) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1} // an idle connection must not wake the guest
	conn, err := dialer.Dial("tcp4", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String())
	if err == nil {
		return conn, nil
	}
	return dialer.Dial("tcp6", netip.AddrPortFrom(netip.IPv6Loopback(), port).String())
}

// pass copies one direction, and passes on its end. A failure ends the other direction too.
func pass(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
		to.Close()
	}
}
