// Package forward makes localhost in a pod's namespace on the node lead to its guest's localhost.
// That is where containerd dials for `kubectl port-forward`, by IPv4 first.
package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/containerd/log"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/vm/namespace"
)

// dialPatience keeps a guest that does not answer from holding its connections for ever.
const dialPatience = time.Minute

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Stream is a connection whose directions end separately.
type Stream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Dialer connects to a TCP port of the guest's localhost.
type Dialer func(ctx context.Context, port uint16) (Stream, error)

// Serve relays connections until stop is called. The namespace's loopback must be up.
func Serve(in *namespace.Namespace, dial Dialer) (stop func() error, err error) {
	listener, err := listen(in)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for port-forward: %w", err)
	}
	steering, err := steer(in, listener)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot set up port-forward: %w", err), listener.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	go accept(ctx, listener, dial)
	return func() error {
		cancel()
		return errors.Join(steering.Close(), listener.Close())
	}, nil
}

func listen(in *namespace.Namespace) (listener *net.TCPListener, err error) {
	// Go would choose multipath TCP, which BPF's maps do not take.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	err = in.Do(func() error {
		opened, err := config.Listen(context.Background(), "tcp4", netip.AddrPortFrom(localhost, 0).String())
		listener, _ = opened.(*net.TCPListener)
		return err
	})
	return listener, err
}

func accept(ctx context.Context, listener *net.TCPListener, dial Dialer) {
	for ctx.Err() == nil {
		if client, err := listener.AcceptTCP(); err == nil {
			go relay(ctx, client, dial)
		} else if ctx.Err() == nil {
			log.L.WithError(err).Warn("cannot accept a connection for port-forward")
			time.Sleep(time.Second)
		}
	}
}

func relay(ctx context.Context, client *net.TCPConn, dial Dialer) {
	defer client.Close()
	// The connection keeps the port that was dialled, whatever the listener's is.
	port := client.LocalAddr().(*net.TCPAddr).AddrPort().Port()
	dialing, cancel := context.WithTimeout(ctx, dialPatience)
	guest, err := dial(dialing, port)
	cancel()
	if err != nil {
		log.L.WithError(err).WithField("port", port).Warn("cannot forward a connection to the guest")
		return
	}
	defer guest.Close()
	abort := func() { _, _ = client.Close(), guest.Close() }
	defer context.AfterFunc(ctx, abort)()

	var upstream sync.WaitGroup
	upstream.Go(func() {
		// A guest that has stopped reading may still have an answer on its way.
		if err := pour(guest, client); err != nil && !errors.Is(err, unix.EPIPE) {
			abort()
		}
	})
	if pour(client, guest) != nil {
		abort()
	}
	upstream.Wait()
}

// pour passes on the end of one direction, and leaves the other to deliver what it still has.
func pour(to, from Stream) error {
	_, err := io.Copy(to, from)
	_ = to.CloseWrite()
	return err
}
