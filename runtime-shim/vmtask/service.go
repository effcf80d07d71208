// Package vmtask is containerd's task service for the palacios and hafnium classes, where one VM holds a pod.
//
// A container is only prepared on the node until it is started. One goroutine then leads each process from
// its start to its exit, so its events cannot overtake each other. No request that reads state, waits or kills
// needs a lock that is held during a call to the guest.
package vmtask

import (
	"context"
	"fmt"
	"os"
	"sync"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/core/runtime"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/containerd/log"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/sysview"
	"skerry.io/skerry/runtime-shim/vm"
)

// Node is what the service uses of the machine.
type Node struct {
	OpenPool func() (pool.Pool, error)
	// Image is the co-kernel's path.
	Image   string
	Kubelet grant.Kubelet
	Machine sysview.Machine
	// Root stands for the node's "/", where CDI specifications are.
	Root string
	// Secure makes the class hafnium.
	Secure bool
}

// Service implements the task API.
type Service struct {
	node       Node
	namespace  string
	publisher  events.Publisher
	shutdown   func()
	newMachine func(context.Context, vm.Config) (machine, error)
	patience   patience

	mu         sync.Mutex
	containers map[string]*container // By id. Guarded by mu.
}

// New returns the service for one of containerd's namespaces. It calls shutdown when the shim may exit.
func New(node Node, namespace string, publisher events.Publisher, shutdown func()) *Service {
	return &Service{
		node: node, namespace: namespace, publisher: publisher, shutdown: shutdown,
		newMachine: func(ctx context.Context, config vm.Config) (machine, error) { return vm.New(ctx, config) },
		patience:   defaultPatience, containers: map[string]*container{},
	}
}

// publish returns once containerd has the event, or the publisher has queued it to try again.
func (s *Service) publish(event events.Event) {
	topic := runtime.GetTopic(event)
	if err := s.publisher.Publish(namespaces.WithNamespace(context.Background(), s.namespace), topic, event); err != nil {
		log.L.WithError(err).WithField("topic", topic).Warn("containerd did not take an event")
	}
}

func (s *Service) container(id string) (*container, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.containers[id]; c != nil {
		return c, nil
	}
	return nil, fmt.Errorf("container %s: %w", id, errdefs.ErrNotFound)
}

func (s *Service) forget(c *container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.containers, c.ID)
}

func (s *Service) process(id, execID string) (*process, error) {
	c, err := s.container(id)
	if err != nil {
		return nil, err
	}
	if execID == "" {
		return c.first, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.execs[execID]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("process %s: %w", execID, errdefs.ErrNotFound)
}

// Connect names the shim's process, and the task's.
func (s *Service) Connect(_ context.Context, r *task.ConnectRequest) (*task.ConnectResponse, error) {
	response := &task.ConnectResponse{ShimPid: uint32(os.Getpid())}
	if c, err := s.container(r.ID); err == nil {
		response.TaskPid = c.guest.pid
	}
	return response, nil
}

// Shutdown ends the shim, unless it still has containers.
func (s *Service) Shutdown(context.Context, *task.ShutdownRequest) (*emptypb.Empty, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.containers) == 0 {
		s.shutdown()
	}
	return &emptypb.Empty{}, nil
}
