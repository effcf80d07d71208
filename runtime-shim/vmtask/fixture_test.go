package vmtask

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2/stats"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/anypb"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/grant/granttest"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
	"skerry.io/skerry/runtime-shim/vm"
)

// fixture is a shim on a node with two cores and 1 GiB, and the containerd that hears its events.
type fixture struct {
	*Service
	t       *testing.T
	dir     string
	vm      *fakeVM
	pool    *pooltest.Pool
	kubelet *granttest.Kubelet

	eventsMu sync.Mutex
	topics   []string // Guarded by eventsMu.
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), vm: newFakeVM(), pool: pooltest.New(1, 2, 8), kubelet: granttest.Start(t)}
	t.Cleanup(func() { f.vm.crash(nil) })
	node := Node{OpenPool: func() (pool.Pool, error) { return f.pool, nil }, Image: f.path("cokernel.img"), Kubelet: f.kubelet.Kubelet}
	pooltest.WriteImage(t, node.Image, pooltest.ImageHeader())
	f.Service = New(node, "k8s.io", f, func() {})
	f.patience.brief = 20 * time.Millisecond
	f.newMachine = func(_ context.Context, config vm.Config) (machine, error) {
		f.vm.config = config
		return f.vm, nil
	}
	return f
}

func (f *fixture) Publish(_ context.Context, topic string, _ events.Event) error {
	f.eventsMu.Lock()
	defer f.eventsMu.Unlock()
	f.topics = append(f.topics, filepath.Base(topic))
	return nil
}

func (f *fixture) events() []string {
	f.eventsMu.Lock()
	defer f.eventsMu.Unlock()
	return slices.Clone(f.topics)
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) fifo(name string) string {
	require.NoError(f.t, unix.Mkfifo(f.path(name), 0o600))
	return f.path(name)
}

// open opens the client's end of a FIFO.
func (f *fixture) open(name string, flags int) *os.File {
	file, err := os.OpenFile(f.path(name), flags|unix.O_NONBLOCK, 0)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { file.Close() })
	return file
}

// create gives the container the FIFOs ID.out and ID.err.
func (f *fixture) create(id string, edits ...func(*specs.Spec)) error {
	b := bundle.Bundle{Dir: f.path(id), Spec: specs.Spec{
		Process: &specs.Process{Args: []string{"program"}}, Root: &specs.Root{Path: "rootfs"},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: "network"}, {Type: "pid"}, {Type: "ipc"}, {Type: "uts"}}},
	}}
	for _, edit := range edits {
		edit(&b.Spec)
	}
	require.NoError(f.t, os.MkdirAll(rootDir(b.Dir), 0o755))
	require.NoError(f.t, b.Save())
	_, err := f.Create(f.t.Context(), &task.CreateTaskRequest{ID: id, Bundle: b.Dir, Stdout: f.fifo(id + ".out"), Stderr: f.fifo(id + ".err")})
	return err
}

func (f *fixture) start(id, execID string) error {
	_, err := f.Start(f.t.Context(), &task.StartRequest{ID: id, ExecID: execID})
	return err
}

func (f *fixture) run(id string, edits ...func(*specs.Spec)) {
	f.t.Helper()
	require.NoError(f.t, f.create(id, edits...))
	require.NoError(f.t, f.start(id, ""))
}

func (f *fixture) exec(r *task.ExecProcessRequest) {
	f.t.Helper()
	r.Spec = &anypb.Any{Value: []byte(`{"args": ["program"]}`)}
	_, err := f.Exec(f.t.Context(), r)
	require.NoError(f.t, err)
	require.NoError(f.t, f.start(r.ID, r.ExecID))
}

// runPod starts the sandbox of a pod whose container "main" has a core and 512 MiB.
func (f *fixture) runPod(edits ...func(*specs.Spec)) {
	f.kubelet.Assign("job", "main", grant.Grant{Cores: []string{"3"}, Blocks: []string{"n0-0", "n0-1", "n0-2", "n0-3"}})
	f.run("sandbox", append(edits, inPod(""))...)
}

func (f *fixture) kill(id, execID string, signal unix.Signal) {
	f.t.Helper()
	_, err := f.Kill(f.t.Context(), &task.KillRequest{ID: id, ExecID: execID, Signal: uint32(signal)})
	require.NoError(f.t, err)
}

func (f *fixture) requireExit(id, execID string, status uint32) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 20*time.Second)
	defer cancel()
	exit, err := f.Wait(ctx, &task.WaitRequest{ID: id, ExecID: execID})
	require.NoError(f.t, err)
	require.Equal(f.t, status, exit.ExitStatus)
}

func (f *fixture) status(id string) tasktypes.Status {
	state, _ := f.State(f.t.Context(), &task.StateRequest{ID: id})
	return state.GetStatus()
}

func (f *fixture) stats(id string) (*stats.Metrics, error) {
	answer, err := f.Stats(f.t.Context(), &task.StatsRequest{ID: id})
	if err != nil {
		return nil, err
	}
	metrics := &stats.Metrics{}
	return metrics, typeurl.UnmarshalTo(answer.Stats, metrics)
}

func (f *fixture) delete(id string) {
	f.t.Helper()
	_, err := f.Delete(f.t.Context(), &task.DeleteRequest{ID: id})
	require.NoError(f.t, err)
}

func (f *fixture) requireNoEnclave() {
	f.t.Helper()
	state, err := f.pool.State()
	require.NoError(f.t, err)
	for _, enclave := range state.Enclaves {
		require.EqualValues(f.t, abi.EnclaveEnded, enclave.State)
	}
}

// inPod makes a container of the pod "job", or its sandbox if the name is empty.
func inPod(name string) func(*specs.Spec) {
	return func(spec *specs.Spec) { spec.Annotations = granttest.Annotations(name) }
}

// withHooks has each hook append its name and its input to the file "hooks".
func (f *fixture) withHooks(spec *specs.Spec) {
	hook := func(name string) []specs.Hook {
		return []specs.Hook{{Path: "/bin/sh", Args: []string{"sh", "-c", `read -r state; echo "$0 $state" >>"$1"`, name, f.path("hooks")}}}
	}
	guard := specs.Hook{Path: pool.CommandPath, Args: []string{"skerry", pool.GuardCommand}}
	spec.Hooks = &specs.Hooks{CreateRuntime: append(hook("createRuntime"), guard), Poststart: hook("poststart"), Poststop: hook("poststop")}
	spec.Hooks.Prestart = hook("prestart") //nolint:staticcheck // Docker still uses these.
}

func (f *fixture) read(name string) string {
	data, err := os.ReadFile(f.path(name))
	require.NoError(f.t, err)
	return string(data)
}
