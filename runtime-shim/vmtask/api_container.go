package vmtask

import (
	"context"
	"encoding/json"
	"fmt"

	eventtypes "github.com/containerd/containerd/api/events"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/guestspec"
)

// running returns a container whose program runs in the guest.
func (s *Service) running(id, action string) (*container, error) {
	c, err := s.container(id)
	if err == nil && !c.first.runsInGuest() {
		return nil, fmt.Errorf("cannot %s a container that is not running, or a pod's sandbox: %w", action, errdefs.ErrFailedPrecondition)
	}
	return c, err
}

// Pids lists the VM's process on the node, since a guest's ids mean nothing there. It does so until the container
// is deleted: a containerd that has just restarted discards a task without processes, and its exit status with it.
func (s *Service) Pids(_ context.Context, r *task.PidsRequest) (*task.PidsResponse, error) {
	c, err := s.container(r.ID)
	if err != nil {
		return nil, err
	}
	return &task.PidsResponse{Processes: []*tasktypes.ProcessInfo{{Pid: c.guest.pid}}}, nil
}

// Pause freezes the container in the guest.
func (s *Service) Pause(_ context.Context, r *task.PauseRequest) (*emptypb.Empty, error) {
	return s.setPaused(r.ID, "pause", true, &eventtypes.TaskPaused{ContainerID: r.ID}, func(g *guest) error {
		return tell(g, "PauseContainer", g.agent.PauseContainer, &protocol.PauseContainerRequest{ContainerId: r.ID})
	})
}

// Resume undoes Pause.
func (s *Service) Resume(_ context.Context, r *task.ResumeRequest) (*emptypb.Empty, error) {
	return s.setPaused(r.ID, "resume", false, &eventtypes.TaskResumed{ContainerID: r.ID}, func(g *guest) error {
		return tell(g, "ResumeContainer", g.agent.ResumeContainer, &protocol.ResumeContainerRequest{ContainerId: r.ID})
	})
}

func (s *Service) setPaused(id, action string, paused bool, event any, call func(*guest) error) (*emptypb.Empty, error) {
	c, err := s.running(id, action)
	if err != nil {
		return nil, err
	}
	c.pausing.Lock()
	defer c.pausing.Unlock()
	if c.paused.Load() == paused {
		return nil, fmt.Errorf("cannot %s the container, which is in that state already: %w", action, errdefs.ErrFailedPrecondition)
	}
	if err := call(c.guest); err != nil {
		return nil, err
	}
	c.paused.Store(paused)
	s.publish(event)
	return &emptypb.Empty{}, nil
}

// Update passes on the limit on processes. The VM keeps its size, and the kubelet adjusts a pod's share of the node itself.
func (s *Service) Update(ctx context.Context, r *task.UpdateTaskRequest) (*emptypb.Empty, error) {
	c, err := s.container(r.ID)
	if err != nil {
		return nil, err
	}
	var limits specs.LinuxResources
	if err := json.Unmarshal(r.Resources.GetValue(), &limits); err != nil {
		return nil, fmt.Errorf("%w: %w", errdefs.ErrInvalidArgument, err)
	}
	if grant.Resizes(c.guest.claim, &limits) {
		return nil, guestspec.Unsupported("resizing", "start a new container with the new --cpus and --memory")
	}
	if err := bundle.KeepOnline(&limits, s.node.Machine.OnlineCPUs); err != nil {
		return nil, err
	}
	if c.guest.grants == nil && reshares(c.Bundle.Spec.Linux.Resources, &limits) {
		return nil, guestspec.Unsupported("changing its share of the node's CPUs", "start a new container with the new --cpu-shares and --cpuset-cpus")
	}
	if limits.Pids == nil {
		return &emptypb.Empty{}, nil
	}
	if _, err := s.running(r.ID, "limit the processes of"); err != nil {
		return nil, err
	}
	return ask(ctx, c.guest, "UpdateContainer", c.guest.agent.UpdateContainer,
		&protocol.UpdateContainerRequest{ContainerId: c.ID, Resources: protocol.FromResources(&specs.LinuxResources{Pids: limits.Pids})})
}

// reshares tells whether an update sets a weight or a cpuset other than the container's.
func reshares(created, updated *specs.LinuxResources) bool {
	before, after := protocol.FromResources(created).GetCPU(), protocol.FromResources(updated).GetCPU()
	return (after.GetShares() != 0 && after.GetShares() != before.GetShares()) || (after.GetCpus() != "" && after.GetCpus() != before.GetCpus())
}

// Checkpoint is refused.
func (*Service) Checkpoint(context.Context, *task.CheckpointTaskRequest) (*emptypb.Empty, error) {
	return nil, guestspec.Unsupported("checkpoint", "let the program save its own state")
}
