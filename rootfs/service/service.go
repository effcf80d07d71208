// Package service answers the shim's calls. docs/guest.md gives their contracts.
//
// Lock order: agent.setup, agent.mu, container.mu, oomQueue.mu. Only setup is held while runc runs.
package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/containerd/ttrpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/reaper"
	"skerry.io/skerry/rootfs/runc"
	"skerry.io/skerry/rootfs/secure"
	"skerry.io/skerry/rootfs/storage"
)

// Config says where things are in the guest.
type Config struct {
	Runc      string
	StateDir  string
	ModuleDir string
	// Guard, if set, gets each call first.
	Guard *secure.Guard
}

type agent struct {
	runc      *runc.Runc
	ooms      *oomQueue
	shares    *storage.Shares
	moduleDir string

	setup      sync.Mutex // held while the sandbox or a container is made; guards the next three
	hasSandbox bool
	storages   storage.Set
	first      *container // its pid namespace is the sandbox's

	mu         sync.Mutex
	containers map[string]*container
}

// Serve answers calls until the listener fails. It takes over the reaping of the program's children.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	if err := os.MkdirAll(config.StateDir, 0o700); err != nil {
		return err
	}
	server, err := ttrpc.NewServer(ttrpc.WithUnaryServerInterceptor(withStatusCodes))
	if err != nil {
		return err
	}
	protocol.RegisterHealthService(server, health{})
	var service protocol.AgentServiceService = &agent{
		runc:       &runc.Runc{Path: config.Runc, Dir: config.StateDir, Reaper: reaper.Start()},
		ooms:       newOOMQueue(),
		shares:     &storage.Shares{Dir: protocol.ShareDir},
		moduleDir:  config.ModuleDir,
		containers: map[string]*container{},
	}
	if config.Guard != nil {
		config.Guard.Agent, service = service, config.Guard
	}
	protocol.RegisterAgentServiceService(server, service)
	return server.Serve(ctx, listener)
}

// statusCodes does errgrpc's job, without the second protobuf library that it brings.
var statusCodes = map[error]codes.Code{
	errdefs.ErrInvalidArgument:    codes.InvalidArgument,
	errdefs.ErrPermissionDenied:   codes.PermissionDenied,
	errdefs.ErrNotFound:           codes.NotFound,
	errdefs.ErrAlreadyExists:      codes.AlreadyExists,
	errdefs.ErrFailedPrecondition: codes.FailedPrecondition,
}

func withStatusCodes(ctx context.Context, unmarshal ttrpc.Unmarshaler, _ *ttrpc.UnaryServerInfo, method ttrpc.Method) (any, error) {
	response, err := method(ctx, unmarshal)
	for kind, code := range statusCodes {
		if errors.Is(err, kind) {
			return nil, status.Error(code, err.Error())
		}
	}
	return response, err
}

// refusal is an error of one of errdefs' kinds, which becomes the call's status code.
func refusal(kind interface{ WithMessage(string) error }, format string, args ...any) error {
	return kind.WithMessage(fmt.Sprintf(format, args...))
}

func empty(err error) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, err
}

func (a *agent) container(id string) (*container, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.containers[id]; c != nil {
		return c, nil
	}
	return nil, refusal(errdefs.ErrNotFound, "the guest has no container %q", id)
}

type health struct{}

func (health) Check(context.Context, *protocol.CheckRequest) (*protocol.HealthCheckResponse, error) {
	return &protocol.HealthCheckResponse{Status: protocol.HealthCheckResponse_SERVING}, nil
}

// Version gives the protocol's version, and tells this agent from the stock one.
func (health) Version(context.Context, *protocol.CheckRequest) (*protocol.VersionCheckResponse, error) {
	return &protocol.VersionCheckResponse{GrpcVersion: "0.0.1", AgentVersion: "skerry"}, nil
}
