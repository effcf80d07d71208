//go:build e2e

// Package hpc runs unmodified HPC software, with the inputs in tests/programs/hpc.
package hpc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const (
	mpi       h.Image = "mpi"
	science   h.Image = "science"
	toolchain h.Image = "toolchain"
	java      h.Image = "java"
	musl      h.Image = "musl"
)

// node leaves Linux two CPUs. Its pool has three, so that a grant can be smaller or larger than that.
func node(t *testing.T) *h.Node {
	t.Helper()
	return h.UpAndKeep(t, "--no-kubernetes", "--cpus", "5", "--pool-cores", "3")
}

// job runs a command on two cores. It is not root, whom mpirun refuses without a flag.
func job(image h.Image, command ...string) h.Container {
	return h.Container{Image: image, Command: command}.With("--cpus 2 --memory 1g --user nobody --workdir /tmp")
}

// start starts a container. If the test fails in an enclave, it logs what the co-kernel has to say.
func start(t *testing.T, n *h.Node, runtime h.Runtime, c h.Container) h.Running {
	t.Helper()
	idFile := fmt.Sprintf("/tmp/id-%d", time.Now().UnixNano())
	r := n.Start(runtime, c.With("--cidfile "+idFile))
	t.Cleanup(func() {
		if t.Failed() && runtime != h.Runc {
			t.Log(n.Exec("sh", "-c", `skerry status --json; skerry log "$(cat "$1")" 2>&1`, "sh", idFile).Wait().Stdout)
		}
	})
	return r
}

// run runs a container that must succeed. A failure of its test shows all the output.
func run(t *testing.T, n *h.Node, runtime h.Runtime, c h.Container) h.Result {
	t.Helper()
	r := start(t, n, runtime, c).Wait()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("stdout:\n%s\nstderr:\n%s", r.Stdout, r.Stderr)
		}
	})
	if r.Code != 0 {
		t.Fatalf("exit code %d", r.Code)
	}
	return r
}

// agree runs a container under both runtimes. What the check returns must be the same for both.
func agree[T any](t *testing.T, c h.Container, check func(*testing.T, h.Result) T) {
	t.Helper()
	var reference T
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		essence := check(t, run(t, n, runtime, c))
		if runtime == h.Runc {
			reference = essence
		}
		h.Equal(t, "compared with runc", essence, reference)
	})
}

// prints wants exactly these lines under both runtimes, and no warning.
func prints(t *testing.T, c h.Container, lines ...string) {
	t.Helper()
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		h.Equal(t, "result", run(t, n, runtime, c), h.Result{Stdout: strings.Join(lines, "\n") + "\n"})
	})
}
