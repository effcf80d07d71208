package shim

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/entrypoint"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/handoff"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/seccomp"
	"skerry.io/skerry/runtime-shim/sysview"
)

// Create makes a container: in an enclave if it holds a grant, and else on Linux beside its pod's enclaves.
func (s *service) Create(ctx context.Context, r *task.CreateTaskRequest) (*task.CreateTaskResponse, error) {
	b, err := bundle.Load(r.Bundle)
	if err != nil {
		return nil, err
	}
	if err := useRuncOptions(r, b); err != nil {
		return nil, err
	}
	if err := bundle.KeepOnline(b.Spec.Linux.Resources, s.node.machine.OnlineCPUs); err != nil {
		return nil, err
	}
	namespace, _ := namespaces.Namespace(ctx)
	cri, inPod := b.CRI(namespace)
	claim, err := s.claimOf(ctx, r.ID, b, cri, inPod)
	if err != nil {
		return nil, err
	}
	if claim == nil {
		if err := b.Save(); err != nil {
			return nil, err
		}
		return s.runcService.Create(ctx, r)
	}
	c := &container{id: r.ID, namespace: namespace, publisher: s.publisher, claim: claim}
	if inPod {
		c.terminationLog = b.TerminationLog(cri)
	}
	if err := s.createInEnclave(ctx, r, b, c); err != nil {
		return nil, err
	}
	return &task.CreateTaskResponse{Pid: c.pid}, nil
}

// useRuncOptions replaces the generic options that containerd sends to runtimes that it does not
// know. runc's service would panic on them.
func useRuncOptions(r *task.CreateTaskRequest, b *bundle.Bundle) (err error) {
	if r.Options == nil || !typeurl.Is(r.Options, &options.Options{}) {
		r.Options, err = typeurl.MarshalAnyToProto(&options.Options{SystemdCgroup: b.UsesSystemd()})
	}
	return err
}

// createInEnclave boots the enclave while runc sets up the container. If it fails, neither remains.
func (s *service) createInEnclave(ctx context.Context, r *task.CreateTaskRequest, b *bundle.Bundle, c *container) (err error) {
	if r.Checkpoint != "" {
		return unsupported("restoring a checkpoint", "start the container afresh")
	}
	p, err := s.node.openPool()
	if err != nil {
		return err
	}
	defer p.Close()
	state, err := p.State()
	if err != nil {
		return err
	}
	if err := grant.CheckSize(c.claim, state); err != nil {
		return err
	}
	if c.proxies, err = handoff.Listen(b.Socket()); err != nil {
		return err
	}

	program, profile := b.Spec.Process, b.Spec.Linux.Seccomp
	bootCtx, cancelBoot := context.WithCancel(ctx)
	defer cancelBoot()
	booted := make(chan error, 1)
	go func() { booted <- s.boot(bootCtx, p, c, profile) }()

	if err = s.createProxy(ctx, r, b, c); err == nil {
		err = entrypoint.Check(s.node.process(c.pid, "root"), program)
	}
	if err != nil {
		cancelBoot()
	}
	if err = cmp.Or(err, <-booted); err == nil {
		err = c.describe(b.View(s.node.machine))
	}
	if err != nil {
		return errors.Join(err, s.abandon(context.WithoutCancel(ctx), c))
	}

	s.mu.Lock()
	s.containers[c.id] = c
	s.mu.Unlock()
	go c.proxies.Serve(c.enclave.NewProcess)
	go s.endAtExit(c)
	return nil
}

func (s *service) boot(ctx context.Context, p pool.Pool, c *container, profile *specs.LinuxSeccomp) (err error) {
	request := pool.Request{Name: c.id}
	if request.Filter, err = seccomp.Compile(profile); err != nil {
		return err
	}
	if request.Image, err = pool.ReadImage(s.node.image); err != nil {
		return err
	}
	c.enclave, err = grant.Boot(ctx, p, c.claim, &request)
	c.cpus = request.CPUs
	return err
}

// describe tells the program, through /sys, what the enclave was given.
func (c *container) describe(view sysview.View) error {
	info, err := c.enclave.Info()
	if err != nil {
		return err
	}
	return view.Fill(sysview.Enclave{CPUs: c.cpus, MemoryBytes: uint64(info.BlockCount) * abi.BlockSize, FreeBytes: info.FreeBytes})
}

// createProxy has runc create the container, with the proxy as its first process.
func (s *service) createProxy(ctx context.Context, r *task.CreateTaskRequest, b *bundle.Bundle, c *container) error {
	if err := b.EnterEnclave(s.node.proxy, s.node.machine); err != nil {
		return err
	}
	if err := b.Save(); err != nil {
		return err
	}
	return c.proxies.Admit(func() (int, error) {
		response, err := s.runcService.Create(ctx, r)
		c.pid = response.GetPid()
		return int(c.pid), err
	})
}

// abandon undoes whatever part of a creation has succeeded.
func (s *service) abandon(ctx context.Context, c *container) error {
	closeErr := c.proxies.Close()
	if c.enclave != nil {
		closeErr = errors.Join(closeErr, c.enclave.Close())
	}
	if c.pid == 0 {
		return closeErr
	}
	// Deleting waits for the container's streams to close, so its process must go first.
	if _, err := s.Kill(ctx, &task.KillRequest{ID: c.id, Signal: uint32(unix.SIGKILL)}); err == nil {
		_, _ = s.runcService.Wait(ctx, &task.WaitRequest{ID: c.id})
	}
	if _, err := s.runcService.Delete(ctx, &task.DeleteRequest{ID: c.id}); err != nil {
		return errors.Join(closeErr, fmt.Errorf("cannot remove the refused container: %w", err))
	}
	return closeErr
}
