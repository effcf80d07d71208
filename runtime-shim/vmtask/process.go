package vmtask

import (
	"context"
	"sync"
	"sync/atomic"

	eventtypes "github.com/containerd/containerd/api/events"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"skerry.io/skerry/runtime-shim/streams"
)

// KilledStatus is the exit status of a process that was killed, or lost with its VM.
const KilledStatus = 128 + uint32(unix.SIGKILL)

// process is a container's first process, which has the container's id, or an added one.
type process struct {
	container *container
	guest     *guest
	id        string
	streams   *streams.Set
	launch    func() error

	// starts takes one request to start, with room for its answer.
	starts chan chan<- error
	// killed ends when the process must: on SIGKILL, or with the VM.
	killed context.Context
	kill   context.CancelFunc
	// asked tells whether Start has been called.
	asked atomic.Bool
	// done is closed when the exit has been published.
	done chan struct{}

	mu    sync.Mutex
	state state // Guarded by mu.
}

type state struct {
	status     tasktypes.Status
	exitStatus uint32
	exitedAt   *timestamppb.Timestamp
}

func newProcess(c *container, id string, opened *streams.Set, launch func() error) *process {
	p := &process{
		container: c, guest: c.guest, id: id, streams: opened, launch: launch,
		starts: make(chan chan<- error), done: make(chan struct{}), state: state{status: tasktypes.Status_CREATED},
	}
	p.killed, p.kill = context.WithCancel(c.guest.life)
	return p
}

func (p *process) isFirst() bool { return p == p.container.first }

func (p *process) current() state {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *process) become(next state) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = next
}

func (p *process) isRunning() bool { return p.current().status == tasktypes.Status_RUNNING }

// runsInGuest is false of a sandbox's process, which stands for the VM.
func (p *process) runsInGuest() bool { return p.isRunning() && !p.container.isSandbox() }

func (p *process) wait(ctx context.Context) (state, error) {
	select {
	case <-p.done:
		return p.current(), nil
	case <-ctx.Done():
		return state{}, ctx.Err()
	}
}

// live is the process's whole life.
func (p *process) live() {
	c := p.container
	var answer chan<- error
	select {
	case answer = <-p.starts:
	case <-p.killed.Done():
		p.exit(KilledStatus, p.isFirst())
		return
	}
	if err := p.launch(); err != nil {
		// The caller learns of this failure. An exit event would overwrite what it makes of that.
		p.exit(KilledStatus, false)
		if p.isFirst() {
			c.release()
		}
		answer <- err
		return
	}

	p.become(state{status: tasktypes.Status_RUNNING})
	if p.isFirst() {
		c.service.publish(&eventtypes.TaskStart{ContainerID: c.ID, Pid: p.guest.pid})
	} else {
		c.service.publish(&eventtypes.TaskExecStarted{ContainerID: c.ID, ExecID: p.id, Pid: p.guest.pid})
	}
	answer <- nil
	p.exit(p.attend(), true)
}

// exit makes the end known. By then the container has no other process, and a VM that it owns has ended.
func (p *process) exit(status uint32, publish bool) {
	c := p.container
	p.kill()
	if p.isFirst() {
		c.endExecs()
		if c.ownsGuest() {
			p.guest.stop()
		}
	}
	p.streams.Close()
	now := timestamppb.Now()
	p.become(state{tasktypes.Status_STOPPED, status, now})
	if publish {
		c.service.publish(&eventtypes.TaskExit{ContainerID: c.ID, ID: p.id, Pid: p.guest.pid, ExitStatus: status, ExitedAt: now})
	}
	close(p.done)
}
