package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/containerd/ttrpc"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/vm/forward"
	"skerry.io/skerry/runtime-shim/vm/network"
)

const (
	// bootPatience suits an emulated node, and ends before the kubelet gives up on a sandbox.
	bootPatience = 220 * time.Second
	// redialPause is not shorter because each try interrupts the booting guest.
	redialPause = 25 * time.Millisecond
)

var errClosed = errors.New("the VM has been closed")

// Agent is the connection to a guest's first process. It closes when the VM ends.
type Agent struct {
	protocol.AgentServiceService
	protocol.HealthService
}

// Boot starts the guest with the interfaces that the network namespace has now, and returns when
// its clock and its network are set. It can be called once. After a failure, call Close.
func (m *Machine) Boot(ctx context.Context) (*Agent, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, bootPatience,
		fmt.Errorf("the guest has not come up within %v: see `skerry log` on the node", bootPatience))
	defer cancel()
	defer context.AfterFunc(m.life, cancel)()

	agent, err := m.boot(ctx)
	if err == nil {
		return agent, nil
	}
	if m.life.Err() != nil || errors.Is(err, ttrpc.ErrClosed) {
		<-m.done
		err = cmp.Or(m.err, errClosed)
	} else {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return nil, fmt.Errorf("cannot boot the VM: %w", err)
}

func (m *Machine) boot(ctx context.Context) (*Agent, error) {
	socket, settings, err := m.launch()
	if err != nil {
		return nil, err
	}
	connection, err := dialAgent(ctx, socket)
	if err != nil {
		return nil, err
	}
	client := ttrpc.NewClient(&metered{Conn: connection, fail: m.fail}, ttrpc.WithOnClose(m.agentHungUp))
	context.AfterFunc(m.life, func() { _ = client.Close() })
	agent := &Agent{protocol.NewAgentServiceClient(client), protocol.NewHealthClient(client)}

	if _, err := agent.Check(ctx, &protocol.CheckRequest{}); err != nil {
		return nil, fmt.Errorf("the guest's agent is unwell: %w", err)
	}
	if err := setClock(ctx, agent); err != nil {
		return nil, fmt.Errorf("cannot set the guest's clock: %w", err)
	}
	return agent, settings.Apply(ctx, agent)
}

// setClock leaves it a little ahead, rather than behind. The node gives files their times, and make complains of those in the future.
func setClock(ctx context.Context, agent *Agent) error {
	set := func(to time.Time) error {
		_, err := agent.SetGuestDateTime(ctx, &protocol.SetGuestDateTimeRequest{Sec: to.Unix(), Usec: int64(to.Nanosecond() / 1000)})
		return err
	}
	start := time.Now()
	if err := set(start); err != nil {
		return err
	}
	return set(time.Now().Add(time.Since(start)))
}

// launch does all of booting that does not wait for the guest.
func (m *Machine) launch() (socket vsock, settings network.Settings, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() != nil {
		return socket, settings, errClosed
	}
	if m.launched {
		return socket, settings, errors.New("it has been booted before")
	}
	m.launched = true

	joined, err := network.Join(m.netns)
	if err != nil {
		return socket, settings, err
	}
	m.held.push(joined.Close)
	if socket.dir, err = os.Open(m.dir); err != nil {
		return socket, settings, err
	}
	m.held.push(socket.dir.Close)
	if err := m.startGuest(socket, joined.Taps); err != nil {
		return socket, settings, err
	}
	stopForwarding, err := forward.Serve(m.netns, socket.dialLocalhost)
	if err != nil {
		return socket, settings, err
	}
	m.held.push(stopForwarding)
	return socket, joined.Guest, nil
}

// startGuest needs mu.
func (m *Machine) startGuest(socket vsock, taps []network.Tap) error {
	listener, err := socket.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	guest, err := m.enclave.OpenGuest()
	if err != nil {
		return cmp.Or(m.crash(), err)
	}
	backEnds, err := m.startBackEnds(guest, listener, taps)
	if err != nil {
		return errors.Join(err, guest.Close())
	}
	m.running.push(backEnds.Kill)
	go func() { m.fail(backEnds.wait()) }()
	go m.watchEnclave(guest)
	return nil
}

func dialAgent(ctx context.Context, socket vsock) (net.Conn, error) {
	for {
		connection, err := socket.dial(ctx, protocol.AgentPort)
		if !errors.Is(err, errNoListener) {
			return connection, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(redialPause):
		}
	}
}
