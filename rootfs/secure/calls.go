package secure

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/protocol"
)

type call[Request, Response any] = func(context.Context, *Request) (*Response, error)

// atFirst lets the node set something up, but not change it under a policy's containers.
func atFirst[Request, Response any](ctx context.Context, g *Guard, what string, next call[Request, Response], r *Request) (*Response, error) {
	g.setup.Lock()
	defer g.setup.Unlock()
	if g.policy != nil && g.begun {
		return nil, denied("changing the %s once a container has started", what)
	}
	return next(ctx, r)
}

func (g *Guard) SetGuestDateTime(ctx context.Context, r *protocol.SetGuestDateTimeRequest) (*emptypb.Empty, error) {
	return atFirst(ctx, g, "clock", g.Agent.SetGuestDateTime, r)
}

func (g *Guard) UpdateInterface(ctx context.Context, r *protocol.UpdateInterfaceRequest) (*protocol.Interface, error) {
	return atFirst(ctx, g, "network", g.Agent.UpdateInterface, r)
}

func (g *Guard) UpdateRoutes(ctx context.Context, r *protocol.UpdateRoutesRequest) (*protocol.Routes, error) {
	return atFirst(ctx, g, "network", g.Agent.UpdateRoutes, r)
}

func (g *Guard) AddARPNeighbors(ctx context.Context, r *protocol.AddARPNeighborsRequest) (*emptypb.Empty, error) {
	return atFirst(ctx, g, "network", g.Agent.AddARPNeighbors, r)
}

func (g *Guard) UpdateContainer(ctx context.Context, r *protocol.UpdateContainerRequest) (*emptypb.Empty, error) {
	c, _, err := g.find(r.ContainerId)
	if err != nil {
		return nil, err
	}
	if c.rules != nil {
		r.Resources = limits(r.Resources)
	}
	return g.Agent.UpdateContainer(ctx, r)
}

// ExecProcess runs one of the policy's commands as the container's own process was run.
func (g *Guard) ExecProcess(ctx context.Context, r *protocol.ExecProcessRequest) (*emptypb.Empty, error) {
	// Or the node could give the id to another container in between.
	g.setup.Lock()
	defer g.setup.Unlock()
	c, allow, err := g.find(r.ContainerId)
	if err != nil {
		return nil, err
	}
	if !allow.Exec {
		args := r.Process.GetArgs()
		if !slices.ContainsFunc(c.rules.Commands, func(command []string) bool { return slices.Equal(command, args) }) {
			return nil, denied("exec of %q: write it with --allow exec, which shows the node everything", args)
		}
		r.Process = proto.CloneOf(c.process)
		r.Process.Args, r.Process.Terminal = args, false
	}
	return g.Agent.ExecProcess(ctx, r)
}

func (g *Guard) SignalProcess(ctx context.Context, r *protocol.SignalProcessRequest) (*emptypb.Empty, error) {
	if r.Signal == uint32(unix.SIGKILL) {
		return g.Agent.SignalProcess(ctx, r)
	}
	g.setup.Lock() // As in ExecProcess.
	defer g.setup.Unlock()
	c, allow, err := g.find(r.ContainerId)
	if err != nil {
		return nil, err
	}
	if !allow.Exec && !slices.Contains(c.rules.Signals, r.Signal) {
		return nil, denied("signal %d: add it to the container's signals", r.Signal)
	}
	return g.Agent.SignalProcess(ctx, r)
}

func (g *Guard) WriteStdin(ctx context.Context, r *protocol.WriteStreamRequest) (*protocol.WriteStreamResponse, error) {
	_, allow, err := g.find(r.ContainerId)
	if err != nil {
		return nil, err
	}
	if !allow.Exec && (!allow.Stdin || r.ExecId != r.ContainerId) {
		return nil, denied("input: write it with --allow stdin")
	}
	return g.Agent.WriteStdin(ctx, r)
}

func (g *Guard) ReadStdout(ctx context.Context, r *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	return g.read(ctx, g.Agent.ReadStdout, r)
}

func (g *Guard) ReadStderr(ctx context.Context, r *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	return g.read(ctx, g.Agent.ReadStderr, r)
}

// read drains a stream that is withheld, so the program never waits, and the node learns only of its end.
func (g *Guard) read(ctx context.Context, next call[protocol.ReadStreamRequest, protocol.ReadStreamResponse], r *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	_, allow, err := g.find(r.ContainerId)
	if err != nil {
		return nil, err
	}
	if allow.Logs || allow.Exec && r.ExecId != r.ContainerId {
		return next(ctx, r)
	}
	for r.Len = protocol.MaxRead; ; {
		if chunk, err := next(ctx, r); err != nil || len(chunk.Data) == 0 {
			return &protocol.ReadStreamResponse{}, err
		}
	}
}

// The rest start or stall what has been admitted, or tell of its use of resources and its exit.

func (g *Guard) StartContainer(ctx context.Context, r *protocol.StartContainerRequest) (*emptypb.Empty, error) {
	return g.Agent.StartContainer(ctx, r)
}

func (g *Guard) PauseContainer(ctx context.Context, r *protocol.PauseContainerRequest) (*emptypb.Empty, error) {
	return g.Agent.PauseContainer(ctx, r)
}

func (g *Guard) ResumeContainer(ctx context.Context, r *protocol.ResumeContainerRequest) (*emptypb.Empty, error) {
	return g.Agent.ResumeContainer(ctx, r)
}

func (g *Guard) StatsContainer(ctx context.Context, r *protocol.StatsContainerRequest) (*protocol.StatsContainerResponse, error) {
	return g.Agent.StatsContainer(ctx, r)
}

func (g *Guard) GetOOMEvent(ctx context.Context, r *protocol.GetOOMEventRequest) (*protocol.OOMEvent, error) {
	return g.Agent.GetOOMEvent(ctx, r)
}

func (g *Guard) WaitProcess(ctx context.Context, r *protocol.WaitProcessRequest) (*protocol.WaitProcessResponse, error) {
	return g.Agent.WaitProcess(ctx, r)
}

func (g *Guard) CloseStdin(ctx context.Context, r *protocol.CloseStdinRequest) (*emptypb.Empty, error) {
	return g.Agent.CloseStdin(ctx, r)
}

func (g *Guard) TtyWinResize(ctx context.Context, r *protocol.TtyWinResizeRequest) (*emptypb.Empty, error) {
	return g.Agent.TtyWinResize(ctx, r)
}
