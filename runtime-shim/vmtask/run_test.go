package vmtask

import (
	"bytes"
	"io"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/anypb"
)

func (f *fixture) hooksRun() []string {
	return regexp.MustCompile(`(?m)^\w+`).FindAllString(f.read("hooks"), -1)
}

func TestARunBootsAfterItsHooksAndEndsWithItsProgram(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.create("run", f.withHooks))
	require.Equal(t, []string{"prestart", "createRuntime"}, f.hooksRun())
	require.Contains(t, f.read("hooks"), `"id":"run","status":"creating","pid":4242,"bundle":"`+f.path("run"))
	require.Empty(t, f.vm.history())
	require.True(t, f.pool.Requests()[0].HostsGuest)

	require.NoError(t, f.start("run", ""))
	require.Equal(t, []string{"boot", "sandbox", "create run", "start run"}, f.vm.history())
	_, err := f.Delete(t.Context(), &task.DeleteRequest{ID: "run"})
	require.ErrorIs(t, err, errdefs.ErrFailedPrecondition)
	f.exec(&task.ExecProcessRequest{ID: "run", ExecID: "shell"})
	f.kill("run", "", unix.SIGTERM)
	f.requireExit("run", "", 143)
	f.requireNoEnclave()
	listed, err := f.Pids(t.Context(), &task.PidsRequest{ID: "run"})
	require.NoError(t, err)
	require.Len(t, listed.Processes, 1)

	f.delete("run")
	require.NoError(t, Cleanup(t.Context(), "run", f.path("run")))
	require.Equal(t, []string{"prestart", "createRuntime", "poststart", "poststop"}, f.hooksRun())
	require.Equal(t, []string{"create", "start", "exec-added", "exec-started", "exit", "exit", "delete"}, f.events())
}

func TestTheCreateHooksRunBeforeAnythingIsShared(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.create("run", volume(f.path("made")), func(spec *specs.Spec) {
		spec.Hooks = &specs.Hooks{CreateContainer: []specs.Hook{{Path: "/bin/mkdir", Args: []string{"mkdir", f.path("made")}}}}
	}))
	require.Contains(t, f.vm.sources(), f.path("made"))
}

func TestCleanupRunsTheHooksThatAKilledShimOwed(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.create("run", f.withHooks))
	require.NoError(t, Cleanup(t.Context(), "run", f.path("run")))
	require.Equal(t, []string{"prestart", "createRuntime", "poststop"}, f.hooksRun())
}

func TestAMissingEntryPointLeavesNothing(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.create("run", f.withHooks, func(spec *specs.Spec) { spec.Process.Args[0] = "missing" }))
	require.EqualError(t, f.start("run", ""), "executable file not found in $PATH")
	f.requireNoEnclave()
	require.Equal(t, []string{"prestart", "createRuntime", "poststop"}, f.hooksRun())
	f.delete("run")
	require.Equal(t, []string{"create", "delete"}, f.events())
}

func TestAFailedHookFailsTheCreationAndIsUndone(t *testing.T) {
	f := newFixture(t)
	err := f.create("run", f.withHooks, func(spec *specs.Spec) {
		spec.Hooks.CreateRuntime = []specs.Hook{{Path: "/bin/sh", Args: []string{"sh", "-c", "echo no bridge >&2; exit 3"}}}
	})
	require.ErrorContains(t, err, "exit status 3: no bridge")
	require.Equal(t, []string{"prestart", "poststop"}, f.hooksRun())
	f.requireNoEnclave()
}

func TestAKillEndsABootThatHangs(t *testing.T) {
	f := newFixture(t)
	f.vm.hung.Store(true)
	require.NoError(t, f.create("run"))
	time.AfterFunc(50*time.Millisecond, func() { _, _ = f.Kill(t.Context(), &task.KillRequest{ID: "run", Signal: uint32(unix.SIGKILL)}) })
	require.ErrorContains(t, f.start("run", ""), "stopped")
	f.requireExit("run", "", 137)
	f.requireNoEnclave()
}

func TestTheExitWaitsForASlowReader(t *testing.T) {
	f := newFixture(t)
	f.run("run")
	chunk := bytes.Repeat([]byte("x"), 50_000)
	for range 4 {
		f.vm.program("run").output <- chunk
	}
	f.vm.program("run").exit(3)
	require.Never(t, func() bool { return f.status("run") != tasktypes.Status_RUNNING }, 300*time.Millisecond, 10*time.Millisecond)
	output, err := io.ReadAll(f.open("run.out", os.O_RDONLY))
	require.NoError(t, err)
	require.Equal(t, 4*len(chunk), len(output))
	f.requireExit("run", "", 3)
}

func TestAKillDoesNotWaitForAReaderThatHasLeft(t *testing.T) {
	f := newFixture(t)
	f.run("run")
	f.vm.program("run").output <- make([]byte, 1<<20)
	f.kill("run", "", unix.SIGKILL)
	f.requireExit("run", "", 137)
	require.ErrorContains(t, f.vm.Err(), "canceled")
}

func TestExecGetsItsInputToTheEnd(t *testing.T) {
	f := newFixture(t)
	f.run("run")
	f.exec(&task.ExecProcessRequest{ID: "run", ExecID: "cat", Stdin: f.fifo("in"), Stdout: f.fifo("out")})
	// A client that detaches does not end the input.
	for _, text := range []string{"first client, ", "second client"} {
		input := f.open("in", os.O_WRONLY)
		_, err := input.WriteString(text)
		require.NoError(t, err)
		require.NoError(t, input.Close())
	}
	reader := f.open("out", os.O_RDONLY)
	_, err := f.CloseIO(t.Context(), &task.CloseIORequest{ID: "run", ExecID: "cat", Stdin: true})
	require.NoError(t, err)
	output, err := io.ReadAll(reader)
	require.NoError(t, err)
	require.Equal(t, "first client, second client", string(output))
	f.requireExit("run", "cat", 7)
}

func TestPauseStatsAndUpdate(t *testing.T) {
	f := newFixture(t)
	f.run("run")
	_, err := f.Pause(t.Context(), &task.PauseRequest{ID: "run"})
	require.NoError(t, err)
	require.Equal(t, tasktypes.Status_PAUSED, f.status("run"))
	_, err = f.Exec(t.Context(), &task.ExecProcessRequest{ID: "run", ExecID: "late", Spec: &anypb.Any{Value: []byte(`{"args": ["sh"]}`)}})
	require.ErrorContains(t, err, "paused")
	_, err = f.Resume(t.Context(), &task.ResumeRequest{ID: "run"})
	require.NoError(t, err)
	require.Equal(t, "create start paused resumed", strings.Join(f.events(), " "))

	metrics, err := f.stats("run")
	require.NoError(t, err)
	require.Nil(t, metrics.MemoryEvents)
	require.Equal(t, []uint64{5, 9, 3, math.MaxUint64},
		[]uint64{metrics.CPU.UsageUsec, metrics.Memory.Usage, metrics.Memory.InactiveFile, metrics.Memory.UsageLimit})

	update := func(limits string) error {
		_, err := f.Update(t.Context(), &task.UpdateTaskRequest{ID: "run", Resources: &anypb.Any{Value: []byte(limits)}})
		return err
	}
	require.NoError(t, update(`{"memory": {"limit": 536870912}, "cpu": {"shares": 0}}`))
	require.ErrorContains(t, update(`{"cpu": {"quota": 200000}}`), "does not support resizing")
	require.ErrorContains(t, update(`{"cpu": {"shares": 5}}`), "--cpu-shares")
}
