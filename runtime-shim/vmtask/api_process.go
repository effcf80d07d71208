package vmtask

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	eventtypes "github.com/containerd/containerd/api/events"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/pkg/stdio"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/streams"
)

const lastSignal = 64

// Exec adds a process to a running container. The guest learns of it at Start.
func (s *Service) Exec(ctx context.Context, r *task.ExecProcessRequest) (*emptypb.Empty, error) {
	c, err := s.running(r.ID, "exec in")
	if err != nil {
		return nil, err
	}
	var spec specs.Process
	if err := json.Unmarshal(r.Spec.GetValue(), &spec); err != nil {
		return nil, fmt.Errorf("%w: %w", errdefs.ErrInvalidArgument, err)
	}
	if len(spec.Args) == 0 {
		return nil, bundle.ErrNoCommand
	}
	spec.Terminal = r.Terminal
	opened, err := streams.Open(ctx, c.ID, stdio.Stdio{Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, Terminal: r.Terminal})
	if err != nil {
		return nil, err
	}
	request := &protocol.ExecProcessRequest{ContainerId: c.ID, ExecId: r.ExecID, Process: protocol.FromProcess(&spec)}
	p := newProcess(c, r.ExecID, opened, func() error { return tell(c.guest, "ExecProcess", c.guest.agent.ExecProcess, request) })
	if err := c.add(p); err != nil {
		p.kill()
		opened.Release()
		return nil, err
	}
	s.publish(&eventtypes.TaskExecAdded{ContainerID: c.ID, ExecID: p.id})
	go p.live()
	return &emptypb.Empty{}, nil
}

// Start returns when the program runs.
func (s *Service) Start(ctx context.Context, r *task.StartRequest) (*task.StartResponse, error) {
	p, err := s.process(r.ID, r.ExecID)
	if err != nil {
		return nil, err
	}
	if p.asked.Swap(true) {
		return nil, fmt.Errorf("the process has been started already: %w", errdefs.ErrFailedPrecondition)
	}
	answer := make(chan error, 1)
	select {
	case p.starts <- answer:
	case <-p.killed.Done():
		if crash := p.guest.crash(); crash != nil {
			return nil, crash
		}
		return nil, fmt.Errorf("cannot start a stopped process: %w", errdefs.ErrFailedPrecondition)
	}
	select {
	case err := <-answer:
		return &task.StartResponse{Pid: p.guest.pid}, err
	case <-ctx.Done():
		// The caller takes this for a failure, so the program must not stay.
		p.kill()
		return nil, ctx.Err()
	}
}

// Kill sends a signal. SIGKILL takes effect whatever the guest does.
func (s *Service) Kill(_ context.Context, r *task.KillRequest) (*emptypb.Empty, error) {
	p, err := s.process(r.ID, r.ExecID)
	if err != nil {
		return nil, err
	}
	switch signal := unix.Signal(r.Signal); {
	case r.Signal > lastSignal:
		return nil, fmt.Errorf("there is no signal %d: use 1 to %d: %w", r.Signal, lastSignal, errdefs.ErrInvalidArgument)
	case p.current().status == tasktypes.Status_STOPPED:
		return nil, fmt.Errorf("process already finished: %w", errdefs.ErrNotFound)
	case signal == unix.SIGKILL:
		// The rest of a container dies with its first process.
		p.kill()
	case p.runsInGuest():
		// After an error containerd would not go on from SIGTERM to SIGKILL.
		err := p.signal(signal, r.All && p.isFirst(), s.patience.brief)
		if err != nil && signal != unix.SIGTERM && strings.Contains(err.Error(), policy.Refusal) {
			return nil, err
		}
	case signal == unix.SIGTERM || signal == unix.SIGINT:
		p.kill()
	}
	return &emptypb.Empty{}, nil
}

// Wait returns after the process's output and its exit event.
func (s *Service) Wait(ctx context.Context, r *task.WaitRequest) (*task.WaitResponse, error) {
	p, err := s.process(r.ID, r.ExecID)
	if err != nil {
		return nil, err
	}
	end, err := p.wait(ctx)
	return &task.WaitResponse{ExitStatus: end.exitStatus, ExitedAt: end.exitedAt}, err
}

// State never asks the guest.
func (s *Service) State(_ context.Context, r *task.StateRequest) (*task.StateResponse, error) {
	p, err := s.process(r.ID, r.ExecID)
	if err != nil {
		return nil, err
	}
	now := p.current()
	if now.status == tasktypes.Status_RUNNING && p.container.paused.Load() {
		now.status = tasktypes.Status_PAUSED
	}
	return &task.StateResponse{
		ID: p.id, ExecID: r.ExecID, Bundle: p.container.Bundle.Dir, Pid: p.guest.pid,
		Status: now.status, ExitStatus: now.exitStatus, ExitedAt: now.exitedAt,
		Stdin: p.streams.Stdin, Stdout: p.streams.Stdout, Stderr: p.streams.Stderr, Terminal: p.streams.Terminal,
	}, nil
}

// Delete forgets a process that is not running, and with a container's first process the container.
func (s *Service) Delete(ctx context.Context, r *task.DeleteRequest) (*task.DeleteResponse, error) {
	p, err := s.process(r.ID, r.ExecID)
	if err != nil {
		return nil, err
	}
	if p.isRunning() {
		return nil, fmt.Errorf("cannot delete a running process: kill it first: %w", errdefs.ErrFailedPrecondition)
	}
	p.kill()
	end, err := p.wait(ctx)
	if err != nil {
		return nil, err
	}
	if c := p.container; p.isFirst() {
		c.deleted.Do(func() {
			c.release()
			s.publish(&eventtypes.TaskDelete{ContainerID: c.ID, Pid: c.guest.pid, ExitStatus: end.exitStatus, ExitedAt: end.exitedAt})
			s.forget(c)
		})
	} else {
		c.remove(p)
	}
	return &task.DeleteResponse{Pid: p.guest.pid, ExitStatus: end.exitStatus, ExitedAt: end.exitedAt}, nil
}

// CloseIO lets the process's input end, after what the client has written.
func (s *Service) CloseIO(_ context.Context, r *task.CloseIORequest) (*emptypb.Empty, error) {
	p, err := s.process(r.ID, r.ExecID)
	if err == nil && r.Stdin {
		p.streams.CloseInput()
	}
	return &emptypb.Empty{}, err
}

// ResizePty does nothing unless the process has a terminal at the moment, as with runc.
func (s *Service) ResizePty(ctx context.Context, r *task.ResizePtyRequest) (*emptypb.Empty, error) {
	p, err := s.process(r.ID, r.ExecID)
	if err != nil || !p.streams.Terminal || !p.runsInGuest() {
		return &emptypb.Empty{}, err
	}
	return ask(ctx, p.guest, "TtyWinResize", p.guest.agent.TtyWinResize,
		&protocol.TtyWinResizeRequest{ContainerId: r.ID, ExecId: p.id, Row: r.Height, Column: r.Width})
}
