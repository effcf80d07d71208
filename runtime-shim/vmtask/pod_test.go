package vmtask

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
)

func sharingPids(spec *specs.Spec) {
	spec.Linux.Namespaces = []specs.LinuxNamespace{{Type: specs.PIDNamespace, Path: "/proc/4242/ns/pid"}}
}

func volume(source string) func(*specs.Spec) {
	return func(spec *specs.Spec) {
		spec.Mounts = []specs.Mount{{Type: "bind", Source: source, Destination: "/volume"}}
	}
}

func TestAPodsVMHoldsEachGrantedDeviceOnce(t *testing.T) {
	f := newFixture(t)
	require.ErrorContains(t, f.create("stray", inPod("main")), "not part of a running palacios pod")
	_, err := grant.ForVM(grant.Pod{}, "palacios")
	require.ErrorContains(t, err, "this palacios pod has no grant")

	f.kubelet.Assign("job", "init", grant.Grant{Cores: []string{"2", "3"}, Blocks: []string{"n0-0"}})
	f.runPod(func(spec *specs.Spec) { spec.Linux.Sysctl = map[string]string{"net.a": "1"} })
	require.Equal(t, pool.Placement{CPUs: []uint32{2, 3}, Nodes: []uint32{0, 0, 0, 0}}, f.pool.Requests()[0].Placement)
	f.run("id1", inPod("main"))
	f.run("id2", inPod("sidecar"))
	require.Equal(t, []string{"boot", "sandbox", "create id1", "start id1", "create id2", "start id2"}, f.vm.history())
	require.Equal(t, "1", f.vm.request("id1").OCI.Linux.Sysctl["net.a"])
	require.EqualValues(t, 416<<20, f.vm.request("id1").OCI.Linux.Resources.Memory.Limit)
	require.Nil(t, f.vm.request("id2").OCI.Linux.Resources.Memory)

	require.NoError(t, f.create("debugger", inPod("debugger"), sharingPids))
	require.ErrorContains(t, f.start("debugger", ""), "--target")
}

func TestPauseRunsOnlyToHoldSharedPids(t *testing.T) {
	f := newFixture(t)
	f.runPod()
	f.run("id1", inPod("main"), sharingPids)
	f.run("id2", inPod("sidecar"), sharingPids)
	require.Equal(t, []string{"boot", "sandbox", "create sandbox", "start sandbox", "create id1", "start id1", "create id2", "start id2"}, f.vm.history())
	require.True(t, f.vm.request("id2").SandboxPidns)
	f.vm.program("sandbox").exit(0)
	f.requireExit("sandbox", "", 137)
}

func TestAHogDiesAloneAndRestartsInTheSameVM(t *testing.T) {
	f := newFixture(t)
	data := t.TempDir()
	f.runPod()
	f.run("hog", inPod("main"), volume(data))
	f.run("sidecar", inPod("sidecar"), volume(data))
	require.Equal(t, f.vm.request("hog").OCI.Mounts[0].Source, f.vm.request("sidecar").OCI.Mounts[0].Source)
	for _, id := range []string{"hog", "hog", "../invented"} {
		f.vm.ooms <- id
	}
	f.vm.program("hog").exit(137)
	f.requireExit("hog", "", 137)
	metrics, err := f.stats("hog")
	require.NoError(t, err)
	require.EqualValues(t, 1, metrics.GetMemoryEvents().GetOomKill())
	f.delete("hog")
	require.Equal(t, []string{"oom", "exit", "delete"}, f.events()[6:])
	require.ElementsMatch(t, []string{f.path("sandbox/rootfs"), f.path("sidecar/rootfs"), data}, f.vm.sources())
	require.Eventually(t, func() bool { return slices.Contains(f.vm.history(), "remove hog") }, 10*time.Second, time.Millisecond)

	f.run("again", inPod("main"))
	require.Equal(t, tasktypes.Status_RUNNING, f.status("sidecar"))
	require.Len(t, f.pool.Requests(), 1)
}

func TestAReaderJoinsAWritersShareButNotTheReverse(t *testing.T) {
	f := newFixture(t)
	data := t.TempDir()
	f.runPod()
	source := func(id, access string) string {
		f.run(id, inPod(id), volume(data), func(spec *specs.Spec) { spec.Mounts[0].Options = []string{access} })
		mount := f.vm.request(id).OCI.Mounts[0]
		require.Contains(t, mount.Options, access)
		return mount.Source
	}
	early, writer, late := source("early", "ro"), source("writer", "rw"), source("late", "ro")
	require.NotEqual(t, early, writer)
	require.Equal(t, writer, late)
}

func TestOverdueStatisticsHoldUpOneRequest(t *testing.T) {
	f := newFixture(t)
	f.patience.stats = 50 * time.Millisecond
	f.runPod()
	f.run("id1", inPod("main"))
	f.run("id2", inPod("sidecar"))
	f.vm.statsGate.Lock()
	_, err := f.stats("id1")
	require.ErrorContains(t, err, "has not answered")
	_, err = f.stats("id2")
	require.ErrorContains(t, err, "an earlier StatsContainer")
	f.vm.statsGate.Unlock()
	require.Eventually(t, func() bool {
		_, err := f.stats("id2")
		return err == nil
	}, 10*time.Second, time.Millisecond)
}

func TestTheLastLineWaitsForARestartingContainerd(t *testing.T) {
	f := newFixture(t)
	f.runPod()
	f.run("id", inPod("main"))
	f.vm.program("id").output <- []byte("last words")
	f.vm.program("id").exit(5)
	require.Never(t, func() bool { return f.status("id") != tasktypes.Status_RUNNING }, 100*time.Millisecond, 10*time.Millisecond)
	output, err := io.ReadAll(f.open("id.out", os.O_RDONLY))
	require.NoError(t, err)
	require.Equal(t, "last words", string(output))
	f.requireExit("id", "", 5)
}

// runWatched starts a pod, and returns a function that checks that it has ended for a reason.
func (f *fixture) runWatched() (requireReason func(string)) {
	const log = "pods/uid/containers/main/0a1b"
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.path(log)), 0o755))
	require.NoError(f.t, os.WriteFile(f.path(log), nil, 0o666))
	f.runPod()
	f.run("id", inPod("main"), volume(f.path(log)))
	f.exec(&task.ExecProcessRequest{ID: "id", ExecID: "shell"})
	stderr := f.open("id.err", os.O_RDONLY)
	return func(reason string) {
		f.t.Helper()
		f.requireExit("id", "shell", 137)
		f.requireExit("id", "", 137)
		f.requireExit("sandbox", "", 137)
		f.requireNoEnclave()
		printed, err := io.ReadAll(stderr)
		require.NoError(f.t, err)
		require.Equal(f.t, "skerry: the VM crashed: "+reason+" (see `skerry log sandbox` on the node)\n", string(printed))
		require.Equal(f.t, string(printed), f.read(log))
	}
}

func TestACrashEndsEveryTaskWithItsReason(t *testing.T) {
	f := newFixture(t)
	requireReason := f.runWatched()
	f.vm.crash(errors.New("triple fault"))
	requireReason("triple fault")
	require.ErrorContains(t, f.create("next", inPod("main")), "triple fault")
}

func TestAKillEndsAGuestThatHangs(t *testing.T) {
	f := newFixture(t)
	f.patience.alive = 100 * time.Millisecond
	requireReason := f.runWatched()
	f.vm.hung.Store(true)
	f.kill("id", "shell", unix.SIGKILL)
	f.requireExit("id", "shell", 137)
	require.NoError(t, f.vm.Err(), "an added process is not worth the VM")
	f.kill("id", "", unix.SIGTERM)
	f.kill("id", "", unix.SIGKILL)
	requireReason("the guest did not answer SIGKILL within 100ms")
}

func TestAKillEndsAGuestThatOnlyPretends(t *testing.T) {
	f := newFixture(t)
	f.patience.kill = 100 * time.Millisecond
	requireReason := f.runWatched()
	f.vm.program("id").once.Do(func() {})
	f.kill("id", "", unix.SIGKILL)
	requireReason("the guest did not end a killed container within 100ms")
}

func TestAnUnansweredCallEndsTheGuest(t *testing.T) {
	f := newFixture(t)
	f.patience.call, f.patience.stats = time.Second, 10*time.Millisecond
	requireReason := f.runWatched()
	f.vm.hung.Store(true)
	_, err := f.Stats(t.Context(), &task.StatsRequest{ID: "id"})
	require.ErrorContains(t, err, "has not answered StatsContainer")
	requireReason("the guest did not answer StatsContainer within 1s")
}
