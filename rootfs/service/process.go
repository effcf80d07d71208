package service

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/runc"
)

type process struct {
	*runc.Process
	id     string
	waited atomic.Bool
}

// processRequest is any request that names a process.
type processRequest interface {
	GetContainerId() string
	GetExecId() string
}

func (a *agent) process(r processRequest) (*container, *process, error) {
	c, err := a.container(r.GetContainerId())
	if err != nil {
		return nil, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.processes[r.GetExecId()]; p != nil {
		return c, p, nil
	}
	return nil, nil, refusal(errdefs.ErrNotFound, "container %q has no process %q", c.id, r.GetExecId())
}

func (a *agent) ExecProcess(_ context.Context, r *protocol.ExecProcessRequest) (*emptypb.Empty, error) {
	c, err := a.container(r.ContainerId)
	if err != nil {
		return nil, err
	}
	if r.ExecId == "" || r.Process == nil {
		return nil, refusal(errdefs.ErrInvalidArgument, "an exec needs an id and a process")
	}
	if err := c.reserve(r.ExecId); err != nil {
		return nil, err
	}
	launched, err := a.runc.Exec(c.id, r.Process.OCI())

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		delete(c.processes, r.ExecId)
		return nil, err
	}
	if c.processes == nil {
		launched.Close()
		return nil, c.errStopped()
	}
	c.processes[r.ExecId] = &process{Process: launched, id: r.ExecId}
	return empty(nil)
}

func (c *container) reserve(execID string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.init.Exited() {
		return c.errStopped()
	}
	if _, taken := c.processes[execID]; taken {
		return refusal(errdefs.ErrAlreadyExists, "container %q has a process %q already", c.id, execID)
	}
	c.processes[execID] = nil
	return nil
}

func (c *container) errStopped() error {
	return refusal(errdefs.ErrFailedPrecondition, "container %q has stopped", c.id)
}

// forgetIfSpent drops an exec once the shim has both its status and all of its output.
func (c *container) forgetIfSpent(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p != c.init && c.processes[p.id] == p && p.waited.Load() && p.Drained() {
		delete(c.processes, p.id)
		p.Close()
	}
}

func (a *agent) SignalProcess(_ context.Context, r *protocol.SignalProcessRequest) (*emptypb.Empty, error) {
	signal := unix.Signal(r.Signal)
	if r.ExecId == "" {
		c, err := a.container(r.ContainerId)
		if err != nil {
			return nil, err
		}
		return empty(c.group.Signal(signal))
	}
	_, p, err := a.process(r)
	if err != nil {
		return nil, err
	}
	if err := p.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return empty(err)
	}
	return nil, refusal(errdefs.ErrNotFound, "process %q has exited", p.id)
}

func (a *agent) WaitProcess(ctx context.Context, r *protocol.WaitProcessRequest) (*protocol.WaitProcessResponse, error) {
	c, p, err := a.process(r)
	if err != nil {
		return nil, err
	}
	select {
	case <-p.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.oom.settle()
	p.waited.Store(true)
	c.forgetIfSpent(p)
	return &protocol.WaitProcessResponse{Status: int32(p.Wait())}, nil
}
