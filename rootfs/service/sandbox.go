package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/network"
	"skerry.io/skerry/rootfs/protocol"
)

// SetPolicy arrives here only in a guest that the node could change anyway.
func (*agent) SetPolicy(context.Context, *protocol.SetPolicyRequest) (*emptypb.Empty, error) {
	return nil, refusal(errdefs.ErrFailedPrecondition, "only a secure guest enforces a policy; use the hafnium class")
}

// CreateSandbox makes no namespaces: a guest holds one pod, so the agent's own are the sandbox's.
func (a *agent) CreateSandbox(_ context.Context, r *protocol.CreateSandboxRequest) (*emptypb.Empty, error) {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.hasSandbox {
		return nil, refusal(errdefs.ErrAlreadyExists, "the guest has a sandbox already, and can hold only one")
	}
	if r.Hostname != "" {
		if err := unix.Sethostname([]byte(r.Hostname)); err != nil {
			return nil, fmt.Errorf("cannot set the host name %q: %w", r.Hostname, err)
		}
	}
	err := a.storages.Add(r.Storages)
	a.hasSandbox = err == nil
	return empty(err)
}

func (a *agent) DestroySandbox(ctx context.Context, _ *protocol.DestroySandboxRequest) (*emptypb.Empty, error) {
	a.setup.Lock()
	defer a.setup.Unlock()
	a.mu.Lock()
	containers := slices.Collect(maps.Values(a.containers))
	a.mu.Unlock()
	var err error
	for _, c := range containers {
		err = errors.Join(err, a.remove(ctx, c))
	}
	a.hasSandbox, a.first = false, nil
	return empty(errors.Join(err, a.storages.Release()))
}

func (*agent) SetGuestDateTime(_ context.Context, r *protocol.SetGuestDateTimeRequest) (*emptypb.Empty, error) {
	if err := unix.Settimeofday(&unix.Timeval{Sec: r.Sec, Usec: r.Usec}); err != nil {
		return nil, fmt.Errorf("cannot set the clock to %d s and %d µs: %w", r.Sec, r.Usec, err)
	}
	return empty(nil)
}

func (*agent) UpdateInterface(_ context.Context, r *protocol.UpdateInterfaceRequest) (*protocol.Interface, error) {
	return r.Interface, network.UpdateInterface(r.Interface)
}

func (*agent) UpdateRoutes(_ context.Context, r *protocol.UpdateRoutesRequest) (*protocol.Routes, error) {
	routes := r.Routes.GetRoutes()
	return &protocol.Routes{Routes: routes}, network.UpdateRoutes(routes)
}

func (*agent) AddARPNeighbors(_ context.Context, r *protocol.AddARPNeighborsRequest) (*emptypb.Empty, error) {
	return empty(network.AddNeighbors(r.Neighbors.GetARPNeighbors()))
}
