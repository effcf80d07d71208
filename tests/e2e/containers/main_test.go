//go:build e2e

// Package containers tests docker-style runs, on a node without Kubernetes.
package containers

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// node has 4 CPUs and 4 GiB, of which the pool holds half.
func node(t *testing.T) *h.Node {
	t.Helper()
	return h.Up(t, "--no-kubernetes")
}

// prints returns a check for a run that succeeds with exactly this output.
func prints(stdout string) func(*testing.T, h.Result) {
	return func(t *testing.T, r h.Result) {
		t.Helper()
		h.Equal(t, "result", r, h.Result{Stdout: stdout})
	}
}
