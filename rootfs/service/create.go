package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/cgroup"
	"skerry.io/skerry/rootfs/network"
	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/storage"
)

func (a *agent) CreateContainer(_ context.Context, r *protocol.CreateContainerRequest) (*emptypb.Empty, error) {
	a.setup.Lock()
	defer a.setup.Unlock()
	id := r.ContainerId
	if !a.hasSandbox {
		return nil, refusal(errdefs.ErrFailedPrecondition, "the guest has no sandbox; call CreateSandbox first")
	}
	if !filepath.IsLocal(id) || strings.Contains(id, "/") || id == "." {
		return nil, refusal(errdefs.ErrInvalidArgument, "a container's id must be fit for a file's name, and %q is not", id)
	}
	if _, err := a.container(id); err == nil {
		return nil, refusal(errdefs.ErrAlreadyExists, "the guest has a container %q already", id)
	}
	spec, err := a.guestSpec(r)
	if err != nil {
		return nil, err
	}
	if err := provideXemem(a.moduleDir, spec.Linux.Devices); err != nil {
		return nil, err
	}
	if err := a.storages.Add(r.Storages); err != nil {
		return nil, err
	}
	if err := network.TakeSysctls(spec.Linux.Sysctl); err != nil {
		return nil, err
	}
	releaseRoot, err := storage.MountRoot(r.Storages)
	if err != nil {
		return nil, err
	}
	releaseShares := a.shares.Hold(spec)
	releaseFiles := func() error { return errors.Join(releaseRoot(), releaseShares()) }
	init, err := a.runc.Create(id, spec)
	if err != nil {
		return nil, errors.Join(err, releaseFiles())
	}
	group := cgroup.Group(cgroup.Mount + spec.Linux.CgroupsPath)
	c, err := newContainer(id, cmp.Or(r.ExecId, id), init, group, a.ooms)
	if err != nil {
		init.Close()
		return nil, errors.Join(err, a.runc.Delete(id), releaseFiles())
	}
	c.releaseFiles = releaseFiles
	a.first = cmp.Or(a.first, c)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.containers[id] = c
	return empty(nil)
}

func (a *agent) guestSpec(r *protocol.CreateContainerRequest) (*specs.Spec, error) {
	spec, err := r.OCI.OCI()
	if err != nil {
		return nil, refusal(errdefs.ErrInvalidArgument, "%v", err)
	}
	spec.Linux.CgroupsPath = path.Join(cgroup.Pod, r.ContainerId)
	// With equal scores, the victim of a guest that runs out is the process that holds the most.
	spec.Process.OOMScoreAdj = new(0)

	pids := ""
	if r.SandboxPidns && a.first != nil {
		if a.first.init.Exited() {
			return nil, refusal(errdefs.ErrFailedPrecondition, "the pod's pid namespace ended with container %q; make a new pod", a.first.id)
		}
		pids = namespacePath(a.first.init.Pid, specs.PIDNamespace)
	}
	spec.Linux.Namespaces, err = guestNamespaces(spec.Linux.Namespaces, pids)
	return spec, err
}

// guestNamespaces joins the pid namespace at the path pids, or makes a new one if that is empty.
func guestNamespaces(asked []specs.LinuxNamespace, pids string) ([]specs.LinuxNamespace, error) {
	// ipc and uts are named, although they are the agent's own, so that runc sets their sysctls and the host name.
	namespaces := []specs.LinuxNamespace{
		{Type: specs.MountNamespace},
		{Type: specs.PIDNamespace, Path: pids},
		{Type: specs.IPCNamespace, Path: namespacePath(os.Getpid(), specs.IPCNamespace)},
		{Type: specs.UTSNamespace, Path: namespacePath(os.Getpid(), specs.UTSNamespace)},
	}
	for _, namespace := range asked {
		switch namespace.Type {
		case specs.MountNamespace, specs.PIDNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.NetworkNamespace:
		case specs.CgroupNamespace, specs.TimeNamespace:
			namespaces = append(namespaces, namespace)
		default:
			return nil, refusal(errdefs.ErrInvalidArgument, "a container in a guest cannot have a %s namespace; leave it out", namespace.Type)
		}
	}
	return namespaces, nil
}

func namespacePath(pid int, kind specs.LinuxNamespaceType) string {
	return fmt.Sprintf("/proc/%d/ns/%s", pid, kind)
}
