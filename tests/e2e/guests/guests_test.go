//go:build e2e && full

// Package guests tests the VMM, the back ends and the agent, on a small node that has no container runtime.
package guests

import (
	"slices"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func node(t *testing.T, flags ...string) *h.Node {
	t.Helper()
	return h.Up(t, slices.Concat([]string{"--no-kubernetes", "--memory", "2GiB", "--root-image", h.Built("tests/guest-node.img")}, flags)...)
}

func TestGuestRunsAProgramOnTwoCores(t *testing.T) {
	n := node(t)
	r := n.Exec("run-guest", "sh", "-c", "probe grant; probe relay 20 >&2; exit 3").Wait()
	t.Log(r.Stderr)
	h.Equal(t, "exit code", r.Code, 3)
	h.Contains(t, r.Stderr, `"rounds": 20,`)
	h.Equal(t, "grant", h.Decode[h.Grant](t, r.Stdout).IsGuest(2, 2*h.Block), nil)
	n.AwaitIdlePool()
}

// withoutFeatures holds the flags of a node that can boot an enclave, but no guest.
var withoutFeatures = map[string][]string{
	"amd64": {"--cpu-model", "max,vendor=AuthenticAMD,-la57,-svm"},
}

func TestCPUWithoutTheFeaturesIsRefused(t *testing.T) {
	flags, known := withoutFeatures[h.Arch()]
	if !known {
		t.Skipf("every emulated %s CPU can host a guest", h.Arch())
	}
	n := node(t, flags...)
	h.Refused(t, n.Exec("run-guest", "probe", "grant").Wait(), "cannot host a guest")
	n.AwaitIdlePool()
}
