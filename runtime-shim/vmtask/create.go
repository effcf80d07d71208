package vmtask

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	eventtypes "github.com/containerd/containerd/api/events"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/pkg/stdio"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/guestspec"
	"skerry.io/skerry/runtime-shim/hooks"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/rootimage"
	"skerry.io/skerry/runtime-shim/streams"
	"skerry.io/skerry/runtime-shim/vm"
	"skerry.io/skerry/runtime-shim/xemem/admission"
)

// Create prepares a container on the node, and a VM for it unless it joins a pod's. The guest boots at Start,
// because Docker and the hooks set up the network until then.
func (s *Service) Create(ctx context.Context, r *task.CreateTaskRequest) (*task.CreateTaskResponse, error) {
	if r.Checkpoint != "" {
		return nil, guestspec.Unsupported("restoring a checkpoint", "start the container afresh")
	}
	if _, err := s.container(r.ID); err == nil {
		return nil, fmt.Errorf("container %s: %w", r.ID, errdefs.ErrAlreadyExists)
	}
	b, err := bundle.Load(r.Bundle)
	if err != nil {
		return nil, err
	}
	if err := admission.Inject(b, s.node.Root); err != nil {
		return nil, err
	}
	guarded := b.RemoveGuard()
	if err := cmp.Or(guestspec.Check(b), s.checkClass(b)); err != nil {
		return nil, err
	}
	c := &container{Container: hooks.Container{ID: r.ID, Bundle: b}, service: s, execs: map[string]*process{}}
	if cri, inPod := b.CRI(s.namespace); inPod && !cri.IsSandbox {
		err = s.joinPod(c, cri, guarded)
	} else {
		err = s.makeGuest(ctx, c, cri, inPod)
	}
	if err != nil {
		return nil, err
	}
	if err := c.prepare(ctx, r); err != nil {
		c.release()
		return nil, err
	}

	s.mu.Lock()
	s.containers[c.ID] = c
	s.mu.Unlock()
	s.publish(&eventtypes.TaskCreate{
		ContainerID: c.ID, Bundle: r.Bundle, Rootfs: r.Rootfs, Pid: c.guest.pid,
		IO: &eventtypes.TaskIO{Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, Terminal: r.Terminal},
	})
	go c.first.live()
	return &task.CreateTaskResponse{Pid: c.guest.pid}, nil
}

// joinPod finds the VM of a sandbox that this shim runs, whatever else the container says.
func (s *Service) joinPod(c *container, cri bundle.CRI, guarded bool) error {
	sandbox, err := s.container(cri.SandboxID)
	if err != nil || !sandbox.isSandbox() {
		return bundle.NotInPod(s.class())
	}
	c.guest, c.terminationLog = sandbox.guest, c.Bundle.TerminationLog(cri)
	if c.guest.life.Err() != nil {
		return c.guest.gone()
	}
	if !sandbox.first.isRunning() {
		return bundle.NotInPod(s.class())
	}
	if granted := c.guest.grants[cri.ContainerName]; granted != nil {
		c.blocks = len(granted.Blocks)
	} else if guarded {
		return grant.Unrecorded(cri.ContainerName)
	}
	return nil
}

// makeGuest makes the VM of a sandbox or a docker-style run.
func (s *Service) makeGuest(ctx context.Context, c *container, cri bundle.CRI, inPod bool) (err error) {
	spec := &c.Bundle.Spec
	if err := guestspec.CheckIsolation(spec); err != nil {
		return err
	}
	config := vm.Config{Dir: vmDir(c.Bundle.Dir), Cgroup: spec.Linux.CgroupsPath, Resources: spec.Linux.Resources, Secure: s.node.Secure}
	config.NetNS, _ = guestspec.Namespace(spec, specs.NetworkNamespace)
	if err := bundle.KeepOnline(config.Resources, s.node.Machine.OnlineCPUs); err != nil {
		return err
	}
	g := &guest{id: c.ID, owner: c, policy: spec.Annotations[policy.Annotation], patience: s.patience}
	if inPod {
		err = s.claimForPod(ctx, g, cri)
	} else {
		var size grant.Size
		size, err = grant.DefaultSize.With(spec.Linux.Resources)
		g.claim, c.blocks = grant.ForRun(size, s.node.Kubelet), size.Blocks
	}
	if err != nil {
		return err
	}
	if config.Enclave, err = s.bootEnclave(ctx, g); err != nil {
		return err
	}
	m, err := s.newMachine(ctx, config)
	if err != nil {
		return err
	}
	g.run(m)
	c.guest = g
	return nil
}

func (s *Service) claimForPod(ctx context.Context, g *guest, cri bundle.CRI) (err error) {
	if cri.SandboxID != g.id {
		return bundle.NotInPod(s.class())
	}
	if g.grants, err = s.node.Kubelet.Pod(ctx, grant.PodName{Namespace: cri.PodNamespace, Name: cri.PodName, UID: cri.PodUID}); err != nil {
		return err
	}
	g.claim, err = grant.ForVM(g.grants, s.class())
	return err
}

func (s *Service) bootEnclave(ctx context.Context, g *guest) (pool.Enclave, error) {
	p, err := s.node.OpenPool()
	if err != nil {
		return nil, err
	}
	defer p.Close()
	state, err := p.State()
	if err != nil {
		return nil, err
	}
	if err := grant.CheckSize(g.claim, state); err != nil {
		return nil, err
	}
	request := pool.Request{Name: g.id, HostsGuest: true, Secure: s.node.Secure}
	if request.Image, err = pool.ReadImage(s.node.Image); err != nil {
		return nil, err
	}
	return grant.Boot(ctx, p, g.claim, &request)
}

// prepare does all that the container needs on the node. release undoes any part of it.
func (c *container) prepare(ctx context.Context, r *task.CreateTaskRequest) (err error) {
	g := c.guest
	if err := mount.All(mount.FromProto(r.Rootfs), rootDir(r.Bundle)); err != nil {
		return fmt.Errorf("cannot mount the container's root: %w", err)
	}
	// The hooks come before the sharing: a live guest could swap links under them.
	if err := c.Creating(ctx, int(g.pid)); err != nil {
		return err
	}
	// One of the hooks has admitted the VM to its group.
	if c.Bundle.HasXemem() {
		if err := g.machine.JoinXemem(); err != nil {
			return err
		}
	}
	view := guestspec.Guest{Sandbox: &g.owner.Bundle.Spec, Share: c.share, Blocks: g.claim.Size().Blocks, Granted: c.blocks}
	if c.service.node.Secure {
		cache := filepath.Join(c.service.node.Root, rootimage.CacheDir)
		view.Image = func(root string) (rootimage.Image, error) { return rootimage.Provide(cache, r.Rootfs, root) }
	}
	if c.request, err = view.CreateContainer(c.ID, c.Bundle); err != nil {
		return err
	}
	// containerd will not start a container that it has given up on.
	if err := ctx.Err(); err != nil {
		return err
	}
	opened, err := streams.Open(ctx, c.ID, stdio.Stdio{Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, Terminal: r.Terminal})
	if err == nil {
		c.first = newProcess(c, c.ID, opened, c.launch)
	}
	return err
}
