package shim

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	cgroup2 "github.com/containerd/cgroups/v3/cgroup2/stats"
	eventtypes "github.com/containerd/containerd/api/events"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/anypb"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/xemem"
)

var secondCore = grant.Grant{Cores: []string{"3"}, Blocks: []string{"n0-5"}}

func asJSON(t *testing.T, value any) *anypb.Any {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return &anypb.Any{Value: data}
}

func (f *fixture) requireNoEnclave() {
	f.t.Helper()
	state, err := f.pool.State()
	require.NoError(f.t, err)
	for _, enclave := range state.Enclaves {
		require.EqualValues(f.t, abi.EnclaveEnded, enclave.State)
	}
}

func TestOnlyTheContainerWithTheGrantEntersAnEnclave(t *testing.T) {
	f := newFixture(t)
	f.kubelet.Assign("job", "main", secondCore)
	require.Len(t, f.mustCreate("sandbox", inPod("")).Process.Args, 1)
	require.Len(t, f.mustCreate("id1", inPod("sidecar"), func(spec *specs.Spec) {
		spec.Process.Env = []string{"SKERRY_CORES=2"}
		spec.Annotations[grant.CoresResource] = "2"
	}).Process.Args, 1)
	require.Empty(t, f.pool.Requests())

	spec := f.mustCreate("id2", inPod("main"), guarded, func(spec *specs.Spec) {
		spec.Linux.Resources = &specs.LinuxResources{CPU: &specs.LinuxCPU{Quota: new(int64(50_000))}}
		spec.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActLog}
	})
	require.Equal(t, []string{"/dev/.skerry/proxy", f.program()}, spec.Process.Args)
	require.Empty(t, spec.Hooks.CreateRuntime)
	request := f.pool.Requests()[0]
	require.Equal(t, pool.Placement{CPUs: []uint32{3}, Nodes: []uint32{0}}, request.Placement)
	require.Equal(t, "id2", request.Name)
	require.True(t, request.FromKubelet)
	require.NotEmpty(t, request.Filter)

	_, err := f.create("id3", inPod("unknown"), guarded)
	require.ErrorContains(t, err, "the kubelet has no record of its grant")
}

func TestXememIsNoGrant(t *testing.T) {
	f := newFixture(t)
	f.kubelet.Assign("job", "main", secondCore)
	f.kubelet.AssignOther("sidecar", xemem.Resource, "0")
	admit := specs.Hook{Path: pool.CommandPath, Args: []string{"skerry", "xemem", "admit"}}
	device, library := specs.LinuxDevice{Path: xemem.DevicePath}, specs.Mount{Source: xemem.LibraryPath, Destination: "/usr/lib/libxpmem.so.0"}
	withXemem := func(spec *specs.Spec) {
		spec.Hooks = cmp.Or(spec.Hooks, &specs.Hooks{})
		spec.Hooks.CreateRuntime = append(spec.Hooks.CreateRuntime, admit)
		spec.Linux.Devices, spec.Mounts = []specs.LinuxDevice{device}, []specs.Mount{library}
	}
	f.mustCreate("sandbox", inPod(""))
	sidecar := f.mustCreate("id1", inPod("sidecar"), withXemem)
	require.Equal(t, []string{f.program()}, sidecar.Process.Args)
	require.Empty(t, f.pool.Requests())

	for _, spec := range []specs.Spec{sidecar, f.mustCreate("id2", inPod("main"), guarded, withXemem)} {
		require.Equal(t, []specs.Hook{admit}, spec.Hooks.CreateRuntime)
		require.Contains(t, spec.Linux.Devices, device)
		require.Contains(t, spec.Mounts, library)
	}
}

func TestAnnotationsDoNotMakeAPod(t *testing.T) {
	f := newFixture(t)
	_, err := f.create("sandbox", inPod(""))
	require.ErrorContains(t, err, "has no grant")

	f.kubelet.Assign("job", "main", secondCore)
	for _, name := range []string{"", "main", "sidecar"} {
		_, err = f.create("pretender", inPod(name))
		require.ErrorIs(t, err, errNotInPod)
	}
	require.Empty(t, f.runc.seen())
}

func TestARefusalLeavesNothingBehind(t *testing.T) {
	for want, edit := range map[string]func(*specs.Spec){
		"no such file or directory": func(spec *specs.Spec) { spec.Process.Args = []string{"/no/such/program"} },
		"SCMP_ACT_NOTIFY":           func(spec *specs.Spec) { spec.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActNotify} },
	} {
		f := newFixture(t)
		_, err := f.create("run", edit)
		require.ErrorContains(t, err, want)
		require.Equal(t, []string{"create", "delete"}, f.runc.seen())
		require.Nil(t, f.container("run"))
		f.requireNoEnclave()
	}
}

func TestOutOfMemoryIsPublishedOnceAndBeforeTheExit(t *testing.T) {
	f := newFixture(t)
	f.mustCreate("run")
	f.pool.Edit(func(s *pool.State) { s.Enclaves[0].OOMKills = 1 })
	gate := exitGate{f.runc, f.service}
	require.NoError(t, gate.Publish(t.Context(), "exec exit", &eventtypes.TaskExit{ContainerID: "run", ID: "exec", Pid: initPID + 1}))
	f.runc.exit()
	require.NoError(t, gate.Publish(t.Context(), "exit", &eventtypes.TaskExit{ContainerID: "run", ID: "run", Pid: initPID}))
	_, err := f.Delete(t.Context(), &task.DeleteRequest{ID: "run"})
	require.NoError(t, err)
	require.Equal(t, []string{"create", "exec exit", "/tasks/oom", "exit", "delete"}, f.runc.seen())
	f.requireNoEnclave()
}

func TestACrashIsExplained(t *testing.T) {
	f := newFixture(t)
	message := filepath.Join(t.TempDir(), "pods/uid/containers/main/0a1b")
	require.NoError(t, os.MkdirAll(filepath.Dir(message), 0o755))
	require.NoError(t, os.WriteFile(message, nil, 0o666))
	require.NoError(t, unix.Mkfifo(f.node.process(initPID, "fd/2"), 0o600))
	stderr, err := os.OpenFile(f.node.process(initPID, "fd/2"), os.O_RDONLY|unix.O_NONBLOCK, 0)
	require.NoError(t, err)

	f.kubelet.Assign("job", "main", secondCore)
	f.mustCreate("sandbox", inPod(""))
	f.mustCreate("id", inPod("main"), func(spec *specs.Spec) { spec.Mounts = []specs.Mount{{Source: message, Destination: "/why"}} })
	_, err = f.Start(t.Context(), &task.StartRequest{ID: "id"})
	require.NoError(t, err)
	f.pool.Edit(func(s *pool.State) { copy(s.Enclaves[0].Reason[:], "double fault") })
	f.runc.exit()
	exit, err := f.Wait(t.Context(), &task.WaitRequest{ID: "id"})
	require.NoError(t, err)
	require.EqualValues(t, 137, exit.ExitStatus)

	f.requireNoEnclave()
	written, err := os.ReadFile(message)
	require.NoError(t, err)
	require.Contains(t, string(written), "skerry: the enclave crashed: double fault")
	printed, err := io.ReadAll(stderr)
	require.NoError(t, err)
	require.Equal(t, written, printed)
}

func TestAStoppedContainerStillListsAProcess(t *testing.T) {
	f := newFixture(t)
	f.mustCreate("run")
	f.runc.exit()
	listed, err := f.Pids(t.Context(), &task.PidsRequest{ID: "run"})
	require.NoError(t, err)
	require.Len(t, listed.Processes, 1)
	require.EqualValues(t, initPID, listed.Processes[0].Pid)
}

func TestExecGoesThroughTheProxy(t *testing.T) {
	f := newFixture(t)
	f.mustCreate("run")
	request := &task.ExecProcessRequest{ID: "run", Spec: asJSON(t, specs.Process{Args: []string{f.program(), "-v"}})}
	_, err := f.Exec(t.Context(), request)
	require.NoError(t, err)
	require.JSONEq(t, string(asJSON(t, specs.Process{Args: []string{"/dev/.skerry/proxy", f.program(), "-v"}}).Value), string(request.Spec.Value))

	_, err = f.Exec(t.Context(), &task.ExecProcessRequest{ID: "run", Spec: asJSON(t, specs.Process{Args: []string{"no-such-program"}})})
	require.ErrorContains(t, err, "executable file not found")
}

func TestUnsupportedOperationsAreRefusedByName(t *testing.T) {
	f := newFixture(t)
	f.mustCreate("run")
	_, err := f.Checkpoint(t.Context(), &task.CheckpointTaskRequest{ID: "run"})
	require.ErrorContains(t, err, "does not support checkpoint")
	require.ErrorIs(t, err, errdefs.ErrNotImplemented)

	limit := func(bytes int64) error {
		limits := specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: &bytes}}
		_, err := f.Update(t.Context(), &task.UpdateTaskRequest{ID: "run", Resources: asJSON(t, limits)})
		return err
	}
	require.ErrorContains(t, limit(1<<30), "does not support resizing")
	require.NoError(t, limit(512<<20))
}

func TestStatsCountTheEnclave(t *testing.T) {
	info := &abi.EnclaveInfo{BlockCount: 2, FreeBytes: abi.BlockSize, BusyNanoseconds: 5000}
	for limit, want := range map[uint64]uint64{1000: 1000 + 2*abi.BlockSize, math.MaxUint64: math.MaxUint64} {
		metrics := &cgroup2.Metrics{CPU: &cgroup2.CPUStat{UsageUsec: 1}, Memory: &cgroup2.MemoryStat{Usage: 1, UsageLimit: limit}}
		addEnclave(metrics, info)
		require.EqualValues(t, 6, metrics.CPU.UsageUsec)
		require.EqualValues(t, 1+abi.BlockSize, metrics.Memory.Usage)
		require.Equal(t, want, metrics.Memory.UsageLimit)
	}
}
