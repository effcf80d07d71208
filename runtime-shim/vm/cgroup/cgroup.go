// Package cgroup accounts for the part of a VM that runs on the node's Linux.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Root is where a node mounts its cgroups.
const Root = "/sys/fs/cgroup"

// removalPatience fits into the 5 s that containerd gives to the cleanup after a shim.
const removalPatience = 3 * time.Second

// Group is a cgroup, which need not exist.
type Group struct {
	root, path string
	scope      *scope // Nil unless systemd manages the group.
	manager    *cgroup2.Manager
}

// Parse takes an OCI spec's cgroupsPath: a path below the root, or systemd's slice:prefix:name.
func Parse(root, name string) (g *Group, err error) {
	var mount unix.Statfs_t
	if err := unix.Statfs(root, &mount); err != nil || mount.Type != unix.CGROUP2_SUPER_MAGIC {
		return nil, fmt.Errorf("a VM needs version 2 of cgroups at %s: boot the node with the unified hierarchy", root)
	}
	g = &Group{root: root, path: filepath.Join("/", name)}
	if parts := strings.Split(name, ":"); len(parts) == 3 && !filepath.IsAbs(name) {
		if g.scope, err = newScope(parts[0], parts[1], parts[2]); err != nil {
			return nil, err
		}
		g.path = g.scope.leaf()
	}
	if g.path == "/" {
		return nil, fmt.Errorf("a VM needs a cgroup of its own, and %q names none: set the container's cgroupsPath", name)
	}
	g.manager, err = cgroup2.Load(g.path, cgroup2.WithMountpoint(root))
	return g, err
}

// Dir returns the group's folder.
func (g *Group) Dir() string { return filepath.Join(g.root, g.path) }

// CheckUnused must pass before the group is taken, because Remove kills all that is in it.
func (g *Group) CheckUnused() error {
	if pids, _ := g.manager.Procs(true); len(pids) > 0 {
		return fmt.Errorf("the cgroup %s has other processes: give the container one of its own", g.path)
	}
	return nil
}

// Create makes the group, with one process in it.
func (g *Group) Create(ctx context.Context, pid int, resources *specs.LinuxResources) error {
	if err := g.create(ctx, pid, resources); err != nil {
		return fmt.Errorf("cannot set up the cgroup %s: %w", g.path, err)
	}
	return nil
}

func (g *Group) create(ctx context.Context, pid int, resources *specs.LinuxResources) error {
	if g.scope != nil {
		if err := g.scope.start(ctx, pid); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(g.Dir(), 0o755); err != nil {
		return err
	}
	// A scope can pass on controllers only once the process has left it for the leaf.
	if err := g.manager.AddProc(uint64(pid)); err != nil {
		return err
	}
	if err := g.enableControllers(); err != nil {
		return err
	}
	return g.manager.Update(limits(resources))
}

// enableControllers takes those without a limit too, for their statistics.
func (g *Group) enableControllers() error {
	offered, err := g.manager.RootControllers()
	if err != nil {
		return err
	}
	enabled, err := g.manager.Controllers()
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc([]string{"cpu", "cpuset", "io", "memory", "pids"}, func(name string) bool {
		return !slices.Contains(offered, name) || slices.Contains(enabled, name)
	})
	if len(missing) == 0 {
		return nil
	}
	return g.manager.ToggleControllers(missing, cgroup2.Enable)
}

// Metrics reads the group's statistics.
func (g *Group) Metrics() (*stats.Metrics, error) { return g.manager.Stat() }

// Remove kills the group's processes, and removes it if it exists. systemd collects an empty scope.
func (g *Group) Remove() error {
	for deadline := time.Now().Add(removalPatience); ; time.Sleep(10 * time.Millisecond) {
		err := unix.Rmdir(g.Dir())
		if errors.Is(err, unix.EBUSY) && time.Now().Before(deadline) {
			if err = g.manager.Kill(); err == nil {
				continue
			}
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return fmt.Errorf("cannot remove the cgroup %s: %w", g.path, err)
	}
}
