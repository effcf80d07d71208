package shim

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/grant/granttest"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
)

const initPID = 100

// fakeRunc stands in for runc's service and for containerd. Its containers all exit together.
type fakeRunc struct {
	runcService
	shim.Publisher
	exited chan struct{}
	exit   func()

	mu      sync.Mutex
	history []string // Guarded by mu.
}

func (f *fakeRunc) record(entry string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.history = append(f.history, entry)
}

func (f *fakeRunc) seen() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.history)
}

func (f *fakeRunc) Publish(_ context.Context, topic string, _ events.Event) error {
	f.record(topic)
	return nil
}

func (f *fakeRunc) Create(context.Context, *task.CreateTaskRequest) (*task.CreateTaskResponse, error) {
	f.record("create")
	return &task.CreateTaskResponse{Pid: initPID}, nil
}

func (*fakeRunc) Start(context.Context, *task.StartRequest) (*task.StartResponse, error) {
	return &task.StartResponse{Pid: initPID}, nil
}

func (*fakeRunc) Exec(context.Context, *task.ExecProcessRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (*fakeRunc) Update(context.Context, *task.UpdateTaskRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (*fakeRunc) Pids(context.Context, *task.PidsRequest) (*task.PidsResponse, error) {
	return &task.PidsResponse{}, nil
}

func (*fakeRunc) State(context.Context, *task.StateRequest) (*task.StateResponse, error) {
	return &task.StateResponse{Pid: initPID}, nil
}

func (f *fakeRunc) Kill(context.Context, *task.KillRequest) (*emptypb.Empty, error) {
	f.exit()
	return &emptypb.Empty{}, nil
}

func (f *fakeRunc) Wait(context.Context, *task.WaitRequest) (*task.WaitResponse, error) {
	<-f.exited
	return &task.WaitResponse{}, nil
}

func (f *fakeRunc) Delete(context.Context, *task.DeleteRequest) (*task.DeleteResponse, error) {
	f.record("delete")
	return &task.DeleteResponse{}, nil
}

// fixture is a shim on a node with two cores and 1 GiB.
type fixture struct {
	*service
	t       *testing.T
	runc    *fakeRunc
	pool    *pooltest.Pool
	kubelet *granttest.Kubelet
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, runc: &fakeRunc{exited: make(chan struct{})}, pool: pooltest.New(1, 2, 8), kubelet: granttest.Start(t)}
	f.runc.exit = sync.OnceFunc(func() { close(f.runc.exited) })
	t.Cleanup(f.runc.exit)
	self, err := os.Executable()
	require.NoError(t, err)
	f.service = newService(f.runc, node{
		openPool: func() (pool.Pool, error) { return f.pool, nil },
		image:    filepath.Join(t.TempDir(), "cokernel.img"),
		proxy:    self,
		proc:     t.TempDir(),
		kubelet:  f.kubelet.Kubelet,
	})
	f.runcService = f.runc
	pooltest.WriteImage(t, f.node.image, pooltest.ImageHeader())
	require.NoError(t, os.MkdirAll(f.node.process(initPID, "fd"), 0o755))
	require.NoError(t, os.Symlink("/", f.node.process(initPID, "root")))
	return f
}

// create returns the specification that runc was given.
func (f *fixture) create(id string, edits ...func(*specs.Spec)) (specs.Spec, error) {
	b := bundle.Bundle{Dir: f.t.TempDir(), Spec: specs.Spec{Process: &specs.Process{Args: []string{f.program()}}, Linux: &specs.Linux{}}}
	for _, edit := range edits {
		edit(&b.Spec)
	}
	require.NoError(f.t, b.Save())
	_, err := f.Create(namespaces.WithNamespace(f.t.Context(), "k8s.io"), &task.CreateTaskRequest{ID: id, Bundle: b.Dir})
	saved, loadErr := bundle.Load(b.Dir)
	require.NoError(f.t, loadErr)
	return saved.Spec, err
}

func (f *fixture) mustCreate(id string, edits ...func(*specs.Spec)) specs.Spec {
	f.t.Helper()
	spec, err := f.create(id, edits...)
	require.NoError(f.t, err)
	return spec
}

// program is a valid entry point.
func (f *fixture) program() string { return f.node.proxy }

// inPod makes a container of the pod "job", or its sandbox if the name is empty.
func inPod(name string) func(*specs.Spec) {
	return func(spec *specs.Spec) { spec.Annotations = granttest.Annotations(name) }
}

func guarded(spec *specs.Spec) {
	spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{{Path: pool.CommandPath, Args: []string{"skerry", pool.GuardCommand}}}}
}
