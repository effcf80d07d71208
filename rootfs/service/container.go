package service

import (
	"context"
	"io"
	"log"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/cgroup"
	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/runc"
)

type container struct {
	id      string
	init    *process
	group   cgroup.Group
	oom     *oomCounter
	watch   io.Closer
	stopped chan struct{} // closed when init has exited, and the rest have been killed

	releaseFiles func() error

	mu        sync.Mutex
	processes map[string]*process // by exec id; nil while one starts. The map is nil after removal
}

func newContainer(id, execID string, init *runc.Process, group cgroup.Group, ooms *oomQueue) (c *container, err error) {
	c = &container{
		id:      id,
		init:    &process{Process: init, id: execID},
		group:   group,
		oom:     &oomCounter{container: id, count: group.OOMKills, queue: ooms},
		stopped: make(chan struct{}),
	}
	c.processes = map[string]*process{execID: c.init}
	if c.watch, err = group.WatchMemory(func() { c.oom.check() }); err != nil {
		return nil, err
	}
	go func() {
		<-init.Done()
		// In a shared pid namespace nothing else would end them.
		if err := group.Signal(unix.SIGKILL); err != nil {
			log.Printf("cannot kill what is left of container %s: %v", id, err)
		}
		close(c.stopped)
	}()
	return c, nil
}

func (a *agent) RemoveContainer(ctx context.Context, r *protocol.RemoveContainerRequest) (*emptypb.Empty, error) {
	c, err := a.container(r.ContainerId)
	if err != nil {
		return nil, err
	}
	return empty(a.remove(ctx, c))
}

// remove can be tried again after a failure.
func (a *agent) remove(ctx context.Context, c *container) error {
	_ = c.init.Signal(unix.SIGKILL) // fails only if it has exited
	select {
	case <-c.stopped:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.oom.check() // while there is a cgroup to ask
	if err := a.runc.Delete(c.id); err != nil {
		return err
	}
	c.watch.Close()
	err := c.releaseFiles()

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.containers[c.id] == c {
		delete(a.containers, c.id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.processes {
		if p != nil {
			p.Close()
		}
	}
	c.processes = nil
	return err
}

func (a *agent) StartContainer(_ context.Context, r *protocol.StartContainerRequest) (*emptypb.Empty, error) {
	return a.command(r.ContainerId, a.runc.Start)
}

func (a *agent) PauseContainer(_ context.Context, r *protocol.PauseContainerRequest) (*emptypb.Empty, error) {
	return a.command(r.ContainerId, a.runc.Pause)
}

func (a *agent) ResumeContainer(_ context.Context, r *protocol.ResumeContainerRequest) (*emptypb.Empty, error) {
	return a.command(r.ContainerId, a.runc.Resume)
}

func (a *agent) UpdateContainer(_ context.Context, r *protocol.UpdateContainerRequest) (*emptypb.Empty, error) {
	return a.command(r.ContainerId, func(id string) error { return a.runc.Update(id, r.Resources.OCI()) })
}

func (a *agent) command(id string, run func(id string) error) (*emptypb.Empty, error) {
	if _, err := a.container(id); err != nil {
		return nil, err
	}
	return empty(run(id))
}

func (a *agent) StatsContainer(_ context.Context, r *protocol.StatsContainerRequest) (*protocol.StatsContainerResponse, error) {
	c, err := a.container(r.ContainerId)
	if err != nil {
		return nil, err
	}
	stats, err := c.group.Stats()
	return &protocol.StatsContainerResponse{CgroupStats: stats}, err
}
