//go:build e2e && full

// Package guests tests the VMM, the back ends and the agent, on a small node that has no container runtime.
package guests

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestGuestRunsAProgramOnTwoCores(t *testing.T) {
	n := h.UpGuestNode(t)
	r := n.Exec("run-guest", "sh", "-c", "probe grant; probe relay 20 >&2; exit 3").Wait()
	t.Log(r.Stderr)
	h.Equal(t, "exit code", r.Code, 3)
	h.Contains(t, r.Stderr, `"rounds": 20,`)
	h.Equal(t, "grant", h.Decode[h.Grant](t, r.Stdout).IsGuest(2, 2*h.Block), nil)
	n.AwaitIdlePool()
}
