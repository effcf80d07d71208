package shim

import (
	"context"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/ttrpc"
)

// taskAPI offers a class's service to containerd.
type taskAPI struct{ task.TTRPCTaskService }

// RegisterTTRPC serves version 2 of the task API, which every containerd accepts. Its messages are
// those of version 3 under another name, so they need no conversion.
func (s taskAPI) RegisterTTRPC(server *ttrpc.Server) error {
	server.RegisterService("containerd.task.v2.Task", &ttrpc.ServiceDesc{Methods: map[string]ttrpc.Method{
		"Checkpoint": method(s.Checkpoint),
		"CloseIO":    method(s.CloseIO),
		"Connect":    method(s.Connect),
		"Create":     method(s.Create),
		"Delete":     method(s.Delete),
		"Exec":       method(s.Exec),
		"Kill":       method(s.Kill),
		"Pause":      method(s.Pause),
		"Pids":       method(s.Pids),
		"ResizePty":  method(s.ResizePty),
		"Resume":     method(s.Resume),
		"Shutdown":   method(s.Shutdown),
		"Start":      method(s.Start),
		"State":      method(s.State),
		"Stats":      method(s.Stats),
		"Update":     method(s.Update),
		"Wait":       method(s.Wait),
	}})
	return nil
}

func method[Request, Response any](call func(context.Context, *Request) (*Response, error)) ttrpc.Method {
	return func(ctx context.Context, unmarshal func(any) error) (any, error) {
		var request Request
		if err := unmarshal(&request); err != nil {
			return nil, err
		}
		response, err := call(ctx, &request)
		return response, errgrpc.ToGRPC(err)
	}
}
