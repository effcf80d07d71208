package vmtask

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"github.com/containerd/log"
	"github.com/containerd/ttrpc"
	"google.golang.org/grpc/status"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/vm"
)

// machine is what the service uses of a vm.Machine.
type machine interface {
	Pid() int
	Boot(context.Context) (*vm.Agent, error)
	Share(name, source string, readOnly bool) (string, error)
	Unshare(name string) error
	JoinXemem() error
	Metrics() (*stats.Metrics, error)
	Done() <-chan struct{}
	Err() error
	Close() error
}

// patience holds the service's time limits.
type patience struct {
	// call is for a call that the guest should answer at once.
	call time.Duration
	// alive is for the guest to acknowledge SIGKILL, and kill for the process to obey it.
	alive, kill time.Duration
	// stats keeps one slow guest from holding up the kubelet's figures for the whole node.
	stats time.Duration
	// brief is for what is only worth a moment: a stalled reader at the end, or the answer to a signal.
	brief time.Duration
}

var defaultPatience = patience{call: 2 * time.Minute, alive: 6 * time.Second, kill: 15 * time.Second, stats: 10 * time.Second, brief: 2 * time.Second}

// maxComplaint bounds what we repeat of an error that the guest sends.
const maxComplaint = 1024

// guest is a VM. It lives as long as the first process of its owner: a pod's sandbox, or the only container.
type guest struct {
	id       string
	pid      uint32
	claim    grant.Claim
	grants   grant.Pod // Nil outside a pod.
	policy   string    // Empty if there is none.
	owner    *container
	machine  machine
	shares   shares
	patience patience

	// life ends with the VM. A crash is its cause.
	life context.Context
	end  context.CancelCauseFunc
	// closed follows life, once the VM's resources are on their way back.
	closed chan struct{}
	// agent is set before the owner's first process is running.
	agent protocol.AgentServiceService

	launching sync.Mutex
	launched  bool // Whether any container has started in the guest. Guarded by launching.
	hasPause  bool // Guarded by launching.

	measuring sync.Mutex  // Held while a caller waits for statistics.
	owesStats atomic.Bool // Whether a call for statistics is unanswered.
}

// run ties the guest's life to the machine's.
func (g *guest) run(m machine) {
	g.machine, g.pid, g.closed = m, uint32(m.Pid()), make(chan struct{})
	g.shares = shares{machine: m, byKey: map[shareKey]*share{}}
	g.life, g.end = context.WithCancelCause(context.Background())
	go func() {
		defer close(g.closed)
		select {
		case <-m.Done():
			g.end(m.Err())
		case <-g.life.Done():
		}
		if err := g.crash(); err != nil {
			log.L.WithField("id", g.id).Error(err)
		}
		if err := m.Close(); err != nil {
			log.L.WithField("id", g.id).WithError(err).Warn("trouble while ending the VM")
		}
	}()
}

// stop ends the VM, and waits for that.
func (g *guest) stop() {
	g.end(nil)
	<-g.closed
}

// crash tells why the VM has ended, unless it was stopped.
func (g *guest) crash() error {
	cause := context.Cause(g.life)
	if cause == nil || errors.Is(cause, context.Canceled) {
		return nil
	}
	return fmt.Errorf("the VM crashed: %w (see `skerry log %s` on the node)", cause, g.id)
}

// gone explains why nothing more can be done in a VM that has ended.
func (g *guest) gone() error {
	if err := g.crash(); err != nil {
		return err
	}
	return errors.New("the VM has been stopped")
}

// fail ends a VM whose agent has failed. That is often the first sign of a crash, whose reason is the better one.
func (g *guest) fail(err error) {
	delay := g.patience.brief
	if errors.Is(err, ttrpc.ErrClosed) {
		// The machine sees this too, and ends once it knows why.
		delay = g.patience.kill
	}
	select {
	case <-g.life.Done():
	case <-time.After(delay):
		g.end(fmt.Errorf("the guest's agent has failed: %w", complaint(err)))
	}
}

// complaint keeps the words of the guest's error, and drops its code: containerd would act on that.
func complaint(err error) error {
	return fmt.Errorf("%.*s", maxComplaint, strings.ToValidUTF8(status.Convert(err).Message(), "?"))
}

// ask makes a call that the guest should answer at once, and ends a guest that does not. The context only
// limits how long the caller waits: to abandon the call itself would leave its outcome unknown.
func ask[Request, Response any](ctx context.Context, g *guest, name string,
	call func(context.Context, *Request) (*Response, error), request *Request,
) (*Response, error) {
	var response *Response
	answered := make(chan error, 1)
	go func() {
		watchdog := time.AfterFunc(g.patience.call, func() {
			g.end(fmt.Errorf("the guest did not answer %s within %v", name, g.patience.call))
		})
		defer watchdog.Stop()
		var err error
		response, err = call(g.life, request)
		answered <- err
	}()
	select {
	case err := <-answered:
		if err == nil {
			return response, nil
		}
		if errors.Is(err, ttrpc.ErrClosed) {
			g.fail(err)
		}
		if g.life.Err() == nil {
			return nil, complaint(err)
		}
	case <-g.life.Done():
	case <-ctx.Done():
		return nil, fmt.Errorf("the guest has not answered %s: %w", name, ctx.Err())
	}
	return nil, g.gone()
}

// tell is ask for a call whose answer is empty, and always waited for.
func tell[Request, Response any](g *guest, name string, call func(context.Context, *Request) (*Response, error), request *Request) error {
	_, err := ask(context.Background(), g, name, call, request)
	return err
}
