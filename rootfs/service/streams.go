package service

import (
	"context"
	"math"

	"github.com/containerd/errdefs"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/stdio"
)

func (a *agent) ReadStdout(_ context.Context, r *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	return a.read(r, func(p *process) *stdio.Output { return p.Stdout })
}

func (a *agent) ReadStderr(_ context.Context, r *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	return a.read(r, func(p *process) *stdio.Output { return p.Stderr })
}

func (a *agent) read(r *protocol.ReadStreamRequest, stream func(*process) *stdio.Output) (*protocol.ReadStreamResponse, error) {
	c, p, err := a.process(r)
	if err != nil {
		return nil, err
	}
	if r.Len == 0 {
		return nil, refusal(errdefs.ErrInvalidArgument, "a read must ask for at least one byte")
	}
	data, err := stream(p).Next(int(r.Len))
	if len(data) == 0 {
		c.forgetIfSpent(p)
	}
	return &protocol.ReadStreamResponse{Data: data}, err
}

func (a *agent) WriteStdin(_ context.Context, r *protocol.WriteStreamRequest) (*protocol.WriteStreamResponse, error) {
	_, p, err := a.process(r)
	if err != nil {
		return nil, err
	}
	n, err := p.Write(r.Data)
	if err != nil {
		return nil, refusal(errdefs.ErrFailedPrecondition, "the input of process %q is closed", p.id)
	}
	return &protocol.WriteStreamResponse{Len: uint32(n)}, nil
}

func (a *agent) CloseStdin(_ context.Context, r *protocol.CloseStdinRequest) (*emptypb.Empty, error) {
	_, p, err := a.process(r)
	if err == nil {
		p.CloseStdin()
	}
	return empty(err)
}

func (a *agent) TtyWinResize(_ context.Context, r *protocol.TtyWinResizeRequest) (*emptypb.Empty, error) {
	_, p, err := a.process(r)
	if err != nil {
		return nil, err
	}
	return empty(p.Resize(uint16(min(r.Row, math.MaxUint16)), uint16(min(r.Column, math.MaxUint16))))
}
