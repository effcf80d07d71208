package vmtask

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"github.com/containerd/log"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/hooks"
	"skerry.io/skerry/runtime-shim/vm"
)

// container is a pod's sandbox, or a container in a guest. The fields above inGuest are set by Create.
type container struct {
	hooks.Container
	service        *Service
	guest          *guest
	blocks         int // Its own part of the VM's memory.
	terminationLog string
	shared         []*share
	request        *protocol.CreateContainerRequest
	first          *process

	inGuest, paused, toldOOM atomic.Bool
	released, deleted        sync.Once
	pausing                  sync.Mutex

	mu     sync.Mutex
	execs  map[string]*process // Guarded by mu.
	ending bool                // No exec can be added. Guarded by mu.
}

func rootDir(bundleDir string) string { return filepath.Join(bundleDir, "rootfs") }

func vmDir(bundleDir string) string { return filepath.Join(bundleDir, "vm") }

func (c *container) ownsGuest() bool { return c.guest.owner == c }

func (c *container) isSandbox() bool { return c.ownsGuest() && c.guest.grants != nil }

func (c *container) share(source string, readOnly bool) (string, error) {
	taken, err := c.guest.shares.take(source, readOnly)
	if err != nil {
		return "", err
	}
	c.shared = append(c.shared, taken)
	return taken.guestPath, nil
}

func (c *container) add(p *process) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ending:
		return fmt.Errorf("cannot exec in a stopped container: %w", errdefs.ErrFailedPrecondition)
	case c.paused.Load():
		return fmt.Errorf("cannot exec in a paused container: resume it first: %w", errdefs.ErrFailedPrecondition)
	case p.id == "" || p.id == c.ID || c.execs[p.id] != nil:
		return fmt.Errorf("process %q: %w", p.id, errdefs.ErrAlreadyExists)
	}
	c.execs[p.id] = p
	return nil
}

func (c *container) remove(p *process) {
	c.mu.Lock()
	delete(c.execs, p.id)
	c.mu.Unlock()
	p.streams.Release()
}

// endExecs returns once the exits of all added processes are published. No more can be added then.
func (c *container) endExecs() []*process {
	c.mu.Lock()
	c.ending = true
	execs := slices.Collect(maps.Values(c.execs))
	c.mu.Unlock()
	for _, p := range execs {
		p.kill()
	}
	for _, p := range execs {
		<-p.done
	}
	return execs
}

// release removes all that the container has on the node and in the guest. None of its processes is running.
func (c *container) release() {
	c.released.Do(func() {
		if g := c.guest; c.ownsGuest() {
			g.stop()
		} else if g.life.Err() == nil {
			if c.inGuest.Load() {
				// containerd records an exit only after Delete, and gives that a few seconds.
				go func() {
					c.warn(tell(g, "RemoveContainer", g.agent.RemoveContainer, &protocol.RemoveContainerRequest{ContainerId: c.ID}))
				}()
			}
			for _, taken := range c.shared {
				c.warn(g.shares.drop(taken))
			}
		}
		for _, p := range c.endExecs() {
			p.streams.Release()
		}
		if c.first != nil {
			c.first.streams.Release()
		}
		c.warn(leaveNode(context.Background(), c.Container))
	})
}

// warn logs a failure that no caller could act on.
func (c *container) warn(err error) {
	if err != nil {
		log.L.WithField("id", c.ID).WithError(err).Warn("trouble with a container")
	}
}

func leaveNode(ctx context.Context, c hooks.Container) error {
	return errors.Join(mount.UnmountRecursive(rootDir(c.Bundle.Dir), 0), c.Stopped(ctx))
}

// Cleanup removes what a killed shim has left of the container in a bundle.
func Cleanup(ctx context.Context, id, dir string) error {
	err := vm.Cleanup(vmDir(dir))
	b, loadErr := bundle.Load(dir)
	if loadErr != nil {
		// Create has refused this bundle before it did anything.
		return err
	}
	return errors.Join(err, leaveNode(ctx, hooks.Container{ID: id, Bundle: b}))
}
