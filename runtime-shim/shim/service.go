package shim

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/entrypoint"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/sysview"
)

// node is what the shim uses of the machine.
type node struct {
	openPool           func() (pool.Pool, error)
	image, proxy, proc string
	kubelet            grant.Kubelet
	machine            sysview.Machine
}

// process returns the path of an entry in a process's directory of /proc.
func (n node) process(pid uint32, entry string) string {
	return fmt.Sprintf("%s/%d/%s", n.proc, pid, entry)
}

type runcService = task.TTRPCTaskService

// service passes each request to runc's task service, and adds the enclave's part.
type service struct {
	runcService
	node      node
	publisher shim.Publisher

	mu         sync.Mutex
	containers map[string]*container    // Those in enclaves, by id. Guarded by mu.
	sandboxes  map[string]grant.PodName // By id. Guarded by mu.
}

func newService(publisher shim.Publisher, n node) *service {
	return &service{node: n, publisher: publisher, containers: map[string]*container{}, sandboxes: map[string]grant.PodName{}}
}

// container returns nil for one that runs on Linux.
func (s *service) container(id string) *container {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.containers[id]
}

// Exec adds a process to the container's enclave.
func (s *service) Exec(ctx context.Context, r *task.ExecProcessRequest) (*emptypb.Empty, error) {
	if c := s.container(r.ID); c != nil {
		err := editJSON(r.Spec, func(process *specs.Process) error {
			proxied, err := bundle.Proxied(process)
			if err != nil {
				return err
			}
			if c.hasEnded() {
				return fmt.Errorf("cannot exec in a stopped container: %w", errdefs.ErrFailedPrecondition)
			}
			if err := entrypoint.Check(s.node.process(c.pid, "root"), process); err != nil {
				return err
			}
			*process = *proxied
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return s.runcService.Exec(ctx, r)
}

// Start starts the container, or admits an added process to its enclave.
func (s *service) Start(ctx context.Context, r *task.StartRequest) (response *task.StartResponse, err error) {
	c := s.container(r.ID)
	if c == nil {
		return s.runcService.Start(ctx, r)
	}
	if r.ExecID == "" {
		c.holdStderr(s.node.process(c.pid, "fd/2"))
		return s.runcService.Start(ctx, r)
	}
	err = c.proxies.Admit(func() (int, error) {
		response, err = s.runcService.Start(ctx, r)
		return int(response.GetPid()), err
	})
	return response, err
}

// Wait reports the container's exit only after the reason for it.
func (s *service) Wait(ctx context.Context, r *task.WaitRequest) (*task.WaitResponse, error) {
	c := s.container(r.ID)
	response, err := s.runcService.Wait(ctx, r)
	if err == nil && c != nil && r.ExecID == "" {
		response.ExitStatus = c.exited(response.ExitStatus)
	}
	return response, err
}

// State agrees with Wait about a container that has stopped.
func (s *service) State(ctx context.Context, r *task.StateRequest) (*task.StateResponse, error) {
	c := s.container(r.ID)
	response, err := s.runcService.State(ctx, r)
	if err == nil && c != nil && r.ExecID == "" && response.Status == tasktypes.Status_STOPPED {
		response.ExitStatus = c.exited(response.ExitStatus)
	}
	return response, err
}

// Pids lists the first process of a stopped container until it is deleted. A containerd that has just
// restarted discards a task without processes, and its exit status with it.
func (s *service) Pids(ctx context.Context, r *task.PidsRequest) (*task.PidsResponse, error) {
	response, err := s.runcService.Pids(ctx, r)
	if len(response.GetProcesses()) > 0 {
		return response, err
	}
	state, stateErr := s.runcService.State(ctx, &task.StateRequest{ID: r.ID})
	if stateErr != nil {
		return response, err
	}
	return &task.PidsResponse{Processes: []*tasktypes.ProcessInfo{{Pid: state.Pid}}}, nil
}

// Delete forgets a container.
func (s *service) Delete(ctx context.Context, r *task.DeleteRequest) (*task.DeleteResponse, error) {
	response, err := s.runcService.Delete(ctx, r)
	if err != nil || r.ExecID != "" {
		return response, err
	}
	if c := s.container(r.ID); c != nil {
		response.ExitStatus = c.exited(response.ExitStatus)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.containers, r.ID)
	delete(s.sandboxes, r.ID)
	return response, nil
}

// Update changes the limits of the container's processes on Linux. An enclave keeps its size.
func (s *service) Update(ctx context.Context, r *task.UpdateTaskRequest) (*emptypb.Empty, error) {
	err := editJSON(r.Resources, func(limits *specs.LinuxResources) error {
		if c := s.container(r.ID); c != nil && grant.Resizes(c.claim, limits) {
			return unsupported("resizing", "start a new container with the new --cpus and --memory")
		}
		return bundle.KeepOnline(limits, s.node.machine.OnlineCPUs)
	})
	if err != nil {
		return nil, err
	}
	return s.runcService.Update(ctx, r)
}

// Checkpoint refuses an enclave: CRIU would save the proxy without the program.
func (s *service) Checkpoint(ctx context.Context, r *task.CheckpointTaskRequest) (*emptypb.Empty, error) {
	if s.container(r.ID) != nil {
		return nil, unsupported("checkpoint", "let the program save its own state")
	}
	return s.runcService.Checkpoint(ctx, r)
}

func unsupported(operation, fix string) error {
	return fmt.Errorf("a kitten enclave does not support %s: %s: %w", operation, fix, errdefs.ErrNotImplemented)
}

// editJSON changes a part of the OCI specification, which travels as JSON.
func editJSON[T any](message *anypb.Any, edit func(*T) error) (err error) {
	var value T
	if err := json.Unmarshal(message.GetValue(), &value); err != nil {
		return fmt.Errorf("%w: %w", errdefs.ErrInvalidArgument, err)
	}
	if err := edit(&value); err != nil {
		return err
	}
	message.Value, err = json.Marshal(&value)
	return err
}
